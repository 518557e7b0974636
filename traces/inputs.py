"""What a command or call reads, so that none of its outputs replaces it.

Readers call `note_input`, and `check_output` looks here. So a new command needs no line of its own.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from .errors import InputError

_inputs: ContextVar[set[Path] | None] = ContextVar("inputs", default=None)


@contextmanager
def guarding_inputs(*paths: Path) -> Iterator[None]:
    """Within the block, `paths` and all that is read are refused as outputs. It also decorates a function."""
    outer = _inputs.get()
    token = _inputs.set(set() if outer is None else outer)
    try:
        for path in paths:
            note_input(path)
        yield
    finally:
        _inputs.reset(token)


def note_input(path: Path) -> None:
    if (inputs := _inputs.get()) is not None:
        inputs.add(path.absolute())
        if path.suffix.lower() == ".cwp":  # a ChipWhisperer project keeps its traces beside it
            inputs.add(path.with_name(f"{path.stem}_data").absolute())


def refuse_input(output: Path) -> None:
    """Links and other spellings make no difference. A new file would change a folder of traces too."""
    existing = [output] if output.exists() else []
    around = {*Path(os.path.realpath(output)).parents, *Path(os.path.realpath(output.parent), "_").parents}
    for source in _inputs.get() or ():
        if not source.is_dir():
            if _is_among(source, existing):
                raise InputError(f"{output} is also an input, and is never replaced; choose another name")
        elif _is_among(source, around) or (existing and _is_among(output, _links_in(source, output))):
            raise InputError(f"{output} would change the folder {source}, which is an input; write elsewhere")


def _is_among(path: Path, others: Iterable[Path]) -> bool:
    for other in others:
        with suppress(OSError, ValueError):
            if path.samefile(other):
                return True
    return False


def _links_in(folder: Path, output: Path) -> Iterator[Path]:
    """The files of a folder that may be other names of `output`."""
    hard_linked, pending = output.stat().st_nlink > 1, [folder]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(Path(entry))
                elif hard_linked or entry.is_symlink():
                    yield Path(entry)
