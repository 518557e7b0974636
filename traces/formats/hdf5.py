"""HDF5: our own files, eShard's .ets, ASCAD's, lascar's, scopes', and any other with arrays in it."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..fields import text_field
from ..limits import MAX_ARRAYS, MAX_METADATA_BYTES, check_count
from ..store.datasets import check_dataset, open_hdf5, scan_datasets
from ..store.journal import read_store
from ..store.layout import is_ours, write_hdf5
from ..traceset import Samples, TraceSet
from .arrays import Array, as_traces, from_arrays, matrix_shape, members, rate_named, sliceable
from .contents import Contents, left_out
from .guessed import stored_set
from .hdf5_series import dataset_series, open_series

write = write_hdf5

_TEXT_BATCH = 1024


def read(path: Path, stack: ExitStack) -> Contents:
    file = stack.enter_context(open_hdf5(path))
    if is_ours(file):
        return stored_set(path, "leaklab HDF5", read_store(path, file)[0])
    entries = scan_datasets(path, file)
    series = dataset_series(file, entries)
    joined = {name for names in series.values() for name in names}
    check_count(path, len(entries) - len(joined) + len(series), MAX_ARRAYS, "arrays")

    def single(name: str) -> Array:
        dataset = file[entries[name].name]
        array = sliceable(dataset, partial(check_dataset, path, dataset))
        return replace(array, finish=partial(_with_settings, dataset))

    arrays: dict[str, Array] = {}
    for name in entries:
        if name not in joined:
            arrays |= {
                leaf: _decoded(f"{leaf!r} in {path}", each) for leaf, each in members(name, single(name))
            }
    for pattern, names in series.items():
        array = open_series(path, file, {name: entries[name] for name in names})
        arrays[pattern] = replace(array, finish=partial(_finish_series, file[entries[names[0]].name], array))
    contents = from_arrays(path, "HDF5", arrays)

    def open_one(name: str) -> TraceSet:
        return single(name).finish(as_traces(f"{name!r} in {path}", single(name)))

    return replace(contents, others={**{name: partial(open_one, name) for name in joined}, **contents.others})


def _decoded(label: str, array: Array) -> Array:
    """Text as str, whether its length is fixed or not. Other objects are never read."""
    if not h5py.check_string_dtype(array.dtype):
        return replace(array, dtype=np.dtype("V1")) if array.dtype.hasobject else array

    def matrix() -> Samples:
        stored, texts, longest = array.matrix(), list[str](), 0
        for _, _, block in TraceSet(stored, np.empty(0, np.int64)).blocks(size=_TEXT_BATCH):
            batch = [text.decode(errors="replace") for text in block.ravel().tolist()]
            longest = max(longest, *map(len, batch))
            check_count(label, 4 * longest * array.size, MAX_METADATA_BYTES, "bytes of metadata")
            texts += batch
        return text_field(label, texts).reshape(matrix_shape(array.shape))

    return replace(array, dtype=np.dtype("U"), matrix=matrix)


def _lineage(item: h5py.HLObject) -> Iterator[h5py.HLObject]:
    yield item
    while item.name != "/":
        yield (item := item.parent)


def _finish_series(first: h5py.Dataset, array: Array, traces: TraceSet) -> TraceSet:
    return _with_settings(first, array.finish(traces))


def _with_settings(dataset: h5py.Dataset, traces: TraceSet) -> TraceSet:
    """The attributes of the dataset and of the groups around it. Keysight keeps its scales there."""
    known: dict[str, Any] = {}
    unread = []
    for item in _lineage(dataset):
        for name in item.attrs:
            value = _scalar(item, name)
            number = value if isinstance(value, int | float) and np.isfinite(value) else None
            if number is not None and (rate := rate_named(name, number)):
                known.setdefault("sample_rate", rate)
            elif number is not None and name in ("YInc", "YOrg") and dataset.dtype.kind != "f":
                known.setdefault("gain" if name == "YInc" else "offset", number)
            elif name == "YUnits" and value == b"Volt" and dataset.dtype.kind == "f":
                known["unit"] = "V"
            elif name not in traces.metadata:
                unread.append(name)
    notes = (*traces.notes, *left_out("HDF5 attributes", unread))
    return replace(traces, attributes={**known, **traces.attributes}, notes=notes)


def _scalar(item: h5py.HLObject, name: str) -> Any:
    stored = item.attrs.get_id(name)
    if stored.shape in ((), (1,), (1, 1)) and stored.dtype.kind in "iufS":
        return np.asarray(item.attrs[name]).item()
    return None
