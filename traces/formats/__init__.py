"""The registry of file formats. A module has `read(path, stack) -> Contents`, and may have `write`."""

from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from ..errors import InputError, reading
from ..progress import Progress
from ..selection import Selection
from ..traceset import TraceSet
from .contents import Contents

# Modules are imported on first use, since some bring other libraries with them.
READERS = {
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".ets": "hdf5",
    ".npy": "npy",
    ".npz": "containers",
    ".zip": "containers",
    ".cwp": "chipwhisperer",
    ".trs": "trs",
    ".trc": "lecroy",
    ".bin": "keysight",
    ".wfm": "tektronix",
    ".mat": "matlab",
    ".csv": "text",
    ".tsv": "text",
    ".txt": "text",
    ".dat": "text",
}


@dataclass(frozen=True)
class Writer:
    module: str
    keeps_lengths: bool = True
    keeps_attributes: bool = True

    def write(self, path: Path, traces: TraceSet, progress: Progress | None) -> list[str]:
        """Write the file, and return a sentence for each thing that it could not hold."""
        return import_module(f"{__name__}.{self.module}").write(path, traces, progress) or []


WRITERS = {
    ".h5": Writer("hdf5"),
    ".hdf5": Writer("hdf5"),
    ".npz": Writer("npz"),
    ".npy": Writer("npy", keeps_lengths=False, keeps_attributes=False),
    ".trs": Writer("trs", keeps_lengths=False),
    ".csv": Writer("text", keeps_attributes=False),
}


def read_contents(path: Path, stack: ExitStack, options: Selection) -> Contents:
    """Open a file by its suffix. `stack` gets whatever has to be closed afterwards."""
    with reading(path):
        name = _reader(path)
        read = import_module(f"{__name__}.{name}").read
        if name in ("text", "containers"):  # a folder may hold text
            return read(path, stack, options)
        if options.delimiter or options.skip_rows:
            raise InputError(f"--delimiter and --skip-rows are for text, which {path} is not")
        return read(path, stack)


def _reader(path: Path) -> str:
    if path.is_dir():
        return "containers"
    if not path.is_file():
        raise InputError(f"{path} is not a regular file" if path.exists() else f"{path} does not exist")
    if path.suffix.lower() == ".isf":
        raise InputError(
            f"{path} is in Tektronix's internal format, which is not read; save it as CSV or .wfm"
        )
    if path.suffix.lower() not in READERS:
        raise InputError(f"cannot tell the format of {path}: its name should end in {', '.join(READERS)}")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty; copy or export it again")
    return READERS[path.suffix.lower()]


def writer_for(path: Path) -> Writer:
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"cannot write {path}: end the name in one of {', '.join(WRITERS)}")
    return WRITERS[path.suffix.lower()]
