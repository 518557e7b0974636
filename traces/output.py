"""Writing files so that none is left half-written or silently replaced."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError, writing
from .inputs import refuse_input
from .scratch import scratch_folder


def check_output(path: Path, force: bool = False) -> None:
    """Refuse a path that cannot or may not be written. Call it before any long work."""
    with writing(path):
        if path.is_dir():
            raise InputError(f"{path} is a folder; give a file name")
        refuse_input(path)
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file; give a file name")
        if path.exists() and not force:
            raise InputError(f"{path} exists; pass --force to replace it, or choose another name")
        folder = next(each for each in path.absolute().parents if each.exists())
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: {folder} is not a folder")
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: the folder {folder} is read-only; choose another")


@contextmanager
def atomic_output(path: Path, force: bool = False) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    check_output(path, force)
    with scratch_folder(path) as folder, writing(path):
        scratch = folder / path.name
        yield scratch
        check_output(path, force)
        scratch.replace(path)


def write_text(path: Path, text: str, force: bool = False) -> None:
    with atomic_output(path, force) as scratch:
        scratch.write_text(text, encoding="utf-8")


def json_value(value: object) -> object:
    """For the `default` of `json.dumps`: NumPy's numbers and arrays as Python's, anything else as text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
