"""HDF5 with one dataset a trace, as Keysight's segmented captures and pyecsca have it."""

import math
import posixpath
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from ..fields import LABEL_NAMES, as_classes, text_field
from ..limits import MAX_METADATA_BYTES, check_expansion
from ..metadata import field_from_rows
from ..samples import Lazy
from ..store.datasets import Entry, check_dataset
from ..traceset import Samples, TraceSet
from .arrays import Array
from .series import find_series, gaps, numbers_in

_KEYSIGHT_TIME = "SegmentedTimeTag"  # a segment's ten other attributes are about the scope's memory


def dataset_series(file: h5py.File, entries: Mapping[str, Entry]) -> dict[str, list[str]]:
    """The datasets that are rows of one array, in recording order, by the pattern of their names."""
    vectors = [name for name, entry in entries.items() if entry.dtype.kind in "iuf" and _is_vector(entry)]
    heights = {entry.shape[0] for entry in entries.values() if not _is_vector(entry)}
    series = {}
    for pattern, names in find_series(vectors).items():
        sizes = {math.prod(entries[name].shape) for name in names}
        describe_a_matrix = sizes <= heights and len(names) not in heights  # as `mask1` and `mask2` may
        if len(names) > 1 and not describe_a_matrix:
            series[pattern] = names if _is_numbered(names) else _as_recorded(file, names) or names
    return series


def _is_vector(entry: Entry) -> bool:
    return math.prod(entry.shape) == max(entry.shape, default=1)


def _is_numbered(names: list[str]) -> bool:
    return numbers_in(names[0]) != numbers_in(names[-1])


def _as_recorded(file: h5py.File, names: list[str]) -> list[str] | None:
    """pyecsca names traces at random. Its group tracks their order, or once listed it."""
    folder = posixpath.dirname(names[0])
    group = file[folder or "/"]
    if "_ordering" in group.attrs:
        order = [each.decode() if isinstance(each, bytes) else each for each in group.attrs["_ordering"]]
    elif group.id.get_create_plist().get_link_creation_order():
        order = list(group)
    else:
        return None
    wanted = set(names)
    ordered = [name for leaf in order if (name := posixpath.join(folder, leaf)) in wanted]
    return ordered if sorted(ordered) == sorted(names) else None


def open_series(path: Path, file: h5py.File, entries: Mapping[str, Entry]) -> Array:
    """No dataset stays open, since there may be a million."""
    rows = list(entries.values())
    lengths = np.array([math.prod(row.shape) for row in rows], np.int64)
    shape, dtype = (len(rows), int(lengths.max())), np.result_type(*{row.dtype for row in rows})

    def read(some: slice, columns: slice) -> NDArray[Any]:
        block = np.zeros((some.stop - some.start, columns.stop - columns.start), dtype)
        for target, row, length in zip(block, rows[some], lengths[some].tolist(), strict=True):
            if (count := min(columns.stop, length) - columns.start) > 0:
                dataset = h5py.h5d.open(file.id, row.name)
                space = dataset.get_space()
                if length > 1:
                    start = tuple(columns.start if size > 1 else 0 for size in row.shape)
                    space.select_hyperslab(start, tuple(min(size, count) for size in row.shape))
                dataset.read(h5py.h5s.create_simple((count,)), space, target[:count])
        return block

    def matrix() -> Samples:
        check_expansion(path, sum(lengths.tolist()) * dtype.itemsize, file.id.get_filesize())
        for row in rows:
            if not row.plain:
                check_dataset(path, file[row.name])
        return Lazy(shape, dtype, read)

    return Array(shape, dtype, matrix, lengths=lengths, finish=partial(_finish, file, entries))


def _finish(file: h5py.File, entries: Mapping[str, Entry], traces: TraceSet) -> TraceSet:
    names = list(entries)
    notes = gaps(names)
    if not _is_numbered(names) and not _as_recorded(file, names):
        notes.append(
            "the file does not say in which order its traces were recorded; they are in that of their names"
        )
    fields = _fields(file, list(entries.values()))
    return replace(traces, metadata={**fields, **traces.metadata}, notes=(*traces.notes, *notes))


def _fields(file: h5py.File, rows: list[Entry]) -> dict[str, NDArray[Any]]:
    """The attributes that every trace has. pyecsca's are pickled, and so are never read."""
    first = file[rows[0].name].attrs
    values: dict[str, list[Any]] = {}
    for name in [_KEYSIGHT_TIME] if _KEYSIGHT_TIME in first else first:
        stored = first.get_id(name)
        usable = stored.dtype.kind in "biuf" or (h5py.check_string_dtype(stored.dtype) and stored.shape == ())
        if (
            usable
            and stored.shape is not None
            and stored.get_storage_size() * len(rows) <= MAX_METADATA_BYTES
        ):
            values[name] = []
    for row in rows if values else ():
        attributes = h5py.Dataset(h5py.h5d.open(file.id, row.name)).attrs
        for name, column in values.items():
            column.append(attributes.get(name))
    fields = {}
    for name, column in values.items():
        if all(isinstance(value, str | bytes) for value in column):
            texts = [each.decode(errors="replace") if isinstance(each, bytes) else each for each in column]
            fields[name] = text_field(f"the attribute {name!r}", texts)
        elif len({(np.ndim(each), np.asarray(each).dtype.kind in "biuf") for each in column}) == 1:
            fields[name] = field_from_rows([np.asarray(value) for value in column])
    for name in [name for name in fields if name.lower() in LABEL_NAMES][:1]:
        fields["label"] = as_classes(fields.pop(name))
    return fields
