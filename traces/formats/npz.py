"""NumPy's .npz: named arrays in a zip archive. Ours holds all that our HDF5 file does."""

import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from ..errors import damaged
from ..limits import MAX_ARRAYS, check_count
from ..metadata import pad_field, unpad_field
from ..progress import Progress
from ..store.attributes import ATTRIBUTES, encode_attributes, with_attributes
from ..traceset import TraceSet
from .arrays import Array, from_arrays
from .contents import Contents, imported
from .guessed import stored_set
from .npy import npy_array, write_samples
from .tree import Tree

_ROW_LENGTHS = "metadata_lengths/"
_RESERVED = ("traces", "lengths", ATTRIBUTES)


def read(tree: Tree) -> Contents:
    names = [name for name in tree.names if name.lower().endswith(".npy")]
    check_count(tree.path, len(names), MAX_ARRAYS, "arrays")
    arrays = {name[: -len(".npy")]: npy_array(tree, name) for name in names}
    if ATTRIBUTES in arrays:
        return stored_set(tree.path, "NumPy archive", _ours(tree.path, arrays))
    return from_arrays(tree.path, "NumPy archive", arrays)


def _ours(path: Path, arrays: Mapping[str, Array]) -> TraceSet:
    traces = imported(path, arrays["traces"].matrix())
    small = {name: array.load(path) for name, array in arrays.items() if name != "traces"}
    lengths = small["lengths"].astype(np.int64)
    if lengths.shape != (len(traces),) or np.any((lengths < 1) | (lengths > traces.lengths)):
        raise damaged(path, "`lengths` does not match `traces`")
    metadata = {
        name.removeprefix("metadata/"): unpad_field(field, small.get(_ROW_LENGTHS + name))
        for name, field in small.items()
        if name not in _RESERVED and not name.startswith(_ROW_LENGTHS) and field.shape[:1] == lengths.shape
    }
    return with_attributes(
        path, replace(traces, lengths=lengths, metadata=metadata), small[ATTRIBUTES].item()
    )


def write(path: Path, traces: TraceSet, progress: Progress | None) -> None:
    arrays = {"lengths": traces.lengths, ATTRIBUTES: np.array(encode_attributes(traces).encode())}
    for field_name, field in traces.metadata.items():
        name = f"metadata/{field_name}" if field_name in _RESERVED else field_name
        arrays[name], lengths = pad_field(field)
        if lengths is not None:
            arrays[_ROW_LENGTHS + name] = lengths
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open("traces.npy", "w", force_zip64=True) as stream:
            write_samples(stream, traces, progress)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                npy_format.write_array(stream, array, allow_pickle=False)
