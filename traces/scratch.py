"""Hidden folders for work in progress. One that a kill leaves behind is removed by the next run there."""

import itertools
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .errors import InputError, writing
from .store.lock import sole_writer

_SUFFIX = ".leaklab-part"
_SWEPT_ENTRIES = 10_000  # so that filling a folder with files does not take quadratic time


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """A private folder beside `path`, for its only writer."""
    folder = path.with_name(f".{path.name}{_SUFFIX}")
    with ExitStack() as stack:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(sole_writer(path))
            _sweep(path.parent)
            shutil.rmtree(folder, ignore_errors=True)
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            folder.mkdir(0o700)
        yield folder


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """The same in the system's temporary folder."""
    with scratch_folder(Path(tempfile.gettempdir(), f"leaklab-{secrets.token_hex(8)}")) as folder:
        yield folder


def _sweep(parent: Path) -> None:
    """A lock dies with its process, so a folder whose lock can be had has no owner."""
    with suppress(OSError), os.scandir(parent) as entries:
        for entry in itertools.islice(entries, _SWEPT_ENTRIES):
            name = entry.name[1:].removesuffix(_SUFFIX)
            if name and entry.name == f".{name}{_SUFFIX}":
                with suppress(InputError, OSError), sole_writer(parent / name):
                    shutil.rmtree(entry.path)
