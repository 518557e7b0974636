"""NumPy's .npy: one bare array."""

import io
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from numpy.lib import format as npy_format
from numpy.typing import NDArray

from ..errors import InputError, damaged
from ..progress import Progress
from ..samples import Lazy, transposed
from ..traceset import Samples, TraceSet
from .arrays import Array, as_traces, from_arrays, matrix_shape
from .contents import Contents
from .tree import Folder, Tree

_MAX_HEADER = 16_384


def npy_array(tree: Tree, name: str) -> Array:
    """The array in a .npy file. Only its header is read now."""
    label = str(tree.path / name)
    with tree.open(name) as stream:
        head = io.BytesIO(stream.read(_MAX_HEADER))
    if head.getvalue().startswith(b"\x80"):
        raise InputError(f"{label} is a pickle, which can run code and is never loaded; use numpy.save")
    old = npy_format.read_magic(head) == (1, 0)
    with warnings.catch_warnings(action="ignore"):  # about headers from Python 2
        shape, fortran, dtype = (
            npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
        )(head)
    offset, (count, width) = head.tell(), matrix_shape(shape)
    needed = offset + count * width * dtype.itemsize
    if not dtype.hasobject and (needed > tree.size(name) or min(shape, default=0) < 0):
        raise damaged(label, f"its shape {shape} needs {needed:,} bytes, and it has {tree.size(name):,}")
    opened: list[Samples] = []

    def read(rows: slice, columns: slice) -> NDArray[Any]:
        if not opened:  # an archive unpacks its member here, so only what is used gets unpacked
            region = tree.region(name)
            stored = region.matrix(offset, (width, count) if fortran else (count, width), dtype)
            opened.append(transposed(stored) if fortran else stored)
        return opened[0][rows, columns]

    def matrix() -> Samples:
        if dtype.hasobject:
            raise InputError(f"{label} holds pickled Python objects, which can run code and are never loaded")
        return Lazy((count, width), dtype, read)

    return Array(shape, dtype, matrix)


def read(path: Path, stack: ExitStack) -> Contents:
    array = npy_array(Folder(path.parent, stack), path.name)
    if array.dtype.names and not array.dtype.hasobject:
        return from_arrays(path, "NumPy array", {"records": array})
    traces = as_traces(path, array)
    traces.samples[:1, :1]  # opens the file now, so that it may be renamed or replaced afterwards
    return Contents.single("NumPy array", traces)


def write_samples(stream: IO[bytes], traces: TraceSet, progress: Progress | None) -> None:
    header = {"descr": traces.samples.dtype.str, "fortran_order": False, "shape": traces.samples.shape}
    npy_format.write_array_header_1_0(stream, header)
    for _, _, block in traces.blocks(progress):
        stream.write(block.tobytes())


def write(path: Path, traces: TraceSet, progress: Progress | None) -> list[str]:
    with path.open("wb") as stream:
        write_samples(stream, traces, progress)
    lost = ([] if traces.source == "imported" else [f"the label {traces.source!r}"]) + list(traces.metadata)
    return [f".npy holds only the samples, not {', '.join(lost)}; .npz holds all"] if lost else []
