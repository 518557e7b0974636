"""Files that are a bag of named arrays: which ones are traces, and which describe them."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..fields import LABEL_NAMES, as_classes
from ..limits import MAX_METADATA_BYTES, check_count
from ..metadata import unpad_field
from ..samples import Lazy, cropped, transposed
from ..traceset import Samples, TraceSet
from .contents import Contents, imported, left_out, rate_of, time_step

_TRACE_NAMES = {"traces", "trace", "samples", "waves", "wave", "trace_array", "leakages"}
_SIDE_NAMES = {"label", "time", "times", "t", "key", "plaintext", "ciphertext", "textin", "textout", "cycles"}
_SIDE_NAMES |= {"input", "output"}
_RATE_NAMES = {"sample_rate", "samplerate", "sampling_rate", "sampling_frequency", "fs"}
_INTERVAL_NAMES = {"tinterval", "dt", "sample_interval", "xinc", "spacing"}
_WIDEST_BYTE_FIELD = 1024
_TIME_AXIS_PROBE = 100_000
_RECORD_BYTES = 1 << 23


@dataclass(frozen=True)
class Array:
    """An array that has not been read. `matrix` gives it as (first axis) x (the others), lazily."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    matrix: Callable[[], Samples]
    lengths: NDArray[np.int64] | None = None  # of its rows, if each was stored as a trace of its own
    is_member: bool = False  # of a compound type
    finish: Callable[[TraceSet], TraceSet] = lambda traces: traces  # adds what only its format knows

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "iuf"

    @property
    def is_vector(self) -> bool:
        return self.size == max(self.shape, default=1)

    def transposed(self) -> "Array":
        return Array(self.shape[::-1], self.dtype, lambda: transposed(self.matrix()), finish=self.finish)

    def load(self, name: Path | str) -> NDArray[Any]:
        check_count(name, self.size * self.dtype.itemsize, MAX_METADATA_BYTES, "bytes of metadata")
        return self.matrix()[:, :].reshape(self.shape).astype(self.dtype.newbyteorder("="), copy=False)


# Stands for what a format cannot read, so that it is named among what is left out.
UNREAD = Array((0,), np.dtype("V1"), lambda: np.empty((1, 0)))


def matrix_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    return (shape[0], math.prod(shape[1:])) if len(shape) > 1 else (1, math.prod(shape))


def sliceable(array: Any, check: Callable[[], None] = lambda: None) -> Array:
    """Wrap what slices like a NumPy array. `check` runs before it is first used."""
    shape = tuple(array.shape)

    def read(rows: slice, columns: slice) -> NDArray[Any]:
        if len(shape) == 2:
            return np.asarray(array[rows, columns])
        if len(shape) == 1:
            return np.asarray(array[columns])[None]
        return np.asarray(array[rows] if shape else array[...]).reshape(-1, matrix_shape(shape)[1])[
            :, columns
        ]

    def matrix() -> Samples:
        check()
        return Lazy(matrix_shape(shape), array.dtype, read)

    return Array(shape, array.dtype, matrix)


def members(name: str, array: Array) -> Iterator[tuple[str, Array]]:
    """A list of records as one array for each member, named `name/member`. Any other array as it is."""
    if not array.dtype.names or not array.size or array.shape[:1] != (array.size,):
        yield name, array
        return
    for member in array.dtype.names:
        yield from members(f"{name}/{member}", _member(array, member))


def _member(records: Array, name: str) -> Array:
    kind = records.dtype[name]
    shape, batch = (records.size, *kind.shape), max(1, _RECORD_BYTES // records.dtype.itemsize)

    def matrix() -> Samples:
        stored = records.matrix()
        column = stored if len(records.shape) > 1 else transposed(stored)

        def read(rows: slice, columns: slice) -> NDArray[Any]:
            parts = []
            for start in range(rows.start, rows.stop, batch):
                values = column[start : min(start + batch, rows.stop), :][name]
                parts.append(values.reshape(len(values), -1)[:, columns].copy())
            return np.concatenate(parts)

        table = Lazy((records.size, math.prod(kind.shape)), kind.base, read)
        return table if kind.shape else transposed(table)

    return Array(shape, kind.base, matrix, is_member=True, finish=records.finish)


def as_traces(name: Path | str, array: Array) -> TraceSet:
    """A vector is one trace, as are (time, value) rows; any other matrix has one trace a row."""
    if array.dtype.hasobject:
        raise InputError(
            f"{name} holds pickled Python objects, which can run code and are never loaded; "
            "save the traces as a plain array of numbers"
        )
    if not array.is_numeric:
        raise InputError(f"{name} holds {array.dtype} values, and traces are real numbers")
    if not _could_be_traces(array):
        raise InputError(f"{name} has the shape {array.shape}; save one trace, or traces x samples")
    samples = array.matrix()
    count, width = samples.shape
    if array.lengths is not None:
        if not array.lengths.min():
            raise InputError(f"trace {array.lengths.argmin()} of {name} has no samples; remove it")
        return replace(imported(name, samples), lengths=array.lengths)
    if width == 1:
        return imported(name, transposed(samples))
    if width == 2 and count >= 16 and (step := time_step(samples[:_TIME_AXIS_PROBE, :1][:, 0])):
        values = transposed(cropped(samples, range(count), range(1, 2)))
        return imported(name, values, sample_rate=rate_of(step) if step != 1 else None)
    return imported(name, samples)


def _could_be_traces(array: Array) -> bool:
    return len(array.shape) > 0 and sum(size != 1 for size in array.shape[1:]) <= 1


def _leaf(name: str) -> str:
    return name.rpartition("/")[2]


def _is_named_traces(name: str) -> bool:
    return _leaf(name).lower() in _TRACE_NAMES


def _describes(array: Array, count: int, width: int) -> bool:
    """Whether `array` looks like metadata of `count` traces that have `width` samples."""
    if array.is_vector:
        return array.size == count > 1
    narrow = array.shape[0] == count and array.size // count < width
    return narrow and array.size // count <= (_WIDEST_BYTE_FIELD if array.dtype == np.uint8 else 64)


def _candidates(arrays: Mapping[str, Array]) -> list[str]:
    usable = {
        name: array
        for name, array in arrays.items()
        if array.is_numeric and array.size > 1 and _could_be_traces(array)
    }
    widest: dict[int, int] = {}
    for count, width in (matrix_shape(array.shape) for array in usable.values() if not array.is_vector):
        widest[count] = max(width, widest.get(count, 0))

    def is_side_data(name: str, array: Array) -> bool:
        count = array.size if array.is_vector else array.shape[0]
        named = _leaf(name).lower().removesuffix("s") in _SIDE_NAMES or name.lower().startswith("metadata/")
        return named or array.is_member or (count in widest and _describes(array, count, widest[count]))

    likely = [
        name
        for name, array in arrays.items()
        if _is_named_traces(name) or (name in usable and not is_side_data(name, array))
    ]
    return likely or list(usable)


def _metadata(
    path: Path, arrays: Mapping[str, Array], count: int
) -> tuple[dict[str, NDArray[Any]], set[str]]:
    """The fields, and the arrays that they come from."""
    metadata, used = {}, set()
    for name, array in arrays.items():
        per_trace = array.shape[:1] == (count,) or array.shape == (1, count)
        if per_trace and array.size and array.dtype.kind in "biufSU":
            field = "label" if _leaf(name).lower() in LABEL_NAMES else _leaf(name)
            field = name.replace("/", "_") if field in metadata else field
            values = array.load(f"{name!r} in {path}")
            if array.lengths is not None:
                values = unpad_field(values, array.lengths)
            values = values.reshape(count) if array.size == count else values
            metadata[field] = as_classes(values) if field == "label" else values
            used.add(name)
    return metadata, used


def rate_named(name: str, value: float) -> float | None:
    """The sample rate, if `name` is a name for it or for its inverse."""
    if name.lower() in _RATE_NAMES and value:
        return rate_of(1 / value)
    return rate_of(value) if name.lower() in _INTERVAL_NAMES else None


def _sample_rate(path: Path, arrays: Mapping[str, Array]) -> tuple[str | None, float | None]:
    for name, array in arrays.items():
        if array.is_numeric and array.size == 1 and rate_named(_leaf(name), 1):
            return name, rate_named(_leaf(name), float(array.load(path).item()))
    return None, None


def _folders(name: str) -> Iterator[str]:
    """From the nearest to the top, which is the empty name."""
    while name:
        yield (name := name.rpartition("/")[0])


def _homes(arrays: Iterable[str], candidates: Iterable[str]) -> dict[str, str | None]:
    """For each array the folder of the traces that it describes: the nearest, unless several are as near."""
    below: dict[str, set[str]] = {}
    for name in candidates:
        for folder in _folders(name):
            below.setdefault(folder, set()).add(name.rpartition("/")[0])
    homes: dict[str, str | None] = {}
    for name in arrays:
        nearest = next((folder for folder in _folders(name) if folder in below), "")
        found = {nearest} if nearest in below[nearest] else below[nearest]
        homes[name] = next(iter(found)) if len(found) == 1 else None
    return homes


def _aliases(candidates: Iterable[str]) -> dict[str, str]:
    """A group stands for the one set in it: `Attack_traces`, or Keysight's `Channel 2`."""
    owners: dict[str, set[str]] = {}
    for name in candidates:
        for folder in _folders(name):
            for alias in (folder, _leaf(folder), _leaf(name).strip("#_- ")):
                owners.setdefault(alias, set()).add(name)
    return {alias: names.pop() for alias, names in owners.items() if len(names) == 1}


def _split(name: str, array: Array) -> Iterable[tuple[str, Array]]:
    return [(name, array)] if array.dtype.hasobject else members(name, array)


def from_arrays(path: Path, format: str, given: Mapping[str, Array]) -> Contents:
    arrays = dict(pair for name, array in given.items() for pair in _split(name, array))
    candidates = dict.fromkeys(_candidates(arrays))
    if not candidates:
        for name, array in arrays.items():
            if array.dtype.kind != "V":
                as_traces(f"{name!r} in {path}", array)  # says what is wrong with it
        raise InputError(f"{path} holds no array of samples")
    homes = _homes((name for name in arrays if name not in candidates), candidates)

    def open_array(name: str, chosen: Array) -> TraceSet:
        traces = as_traces(f"{name!r} in {path}", chosen)
        folder = homes.get(name) or name.rpartition("/")[0]
        beside = {other: arrays[other] for other, home in homes.items() if home == folder and other != name}
        rate_name, rate = _sample_rate(path, beside)
        metadata, used = _metadata(path, beside, len(traces))
        used |= {name, rate_name or name}
        unused = [other for other, home in homes.items() if home in (folder, None) and other not in used]
        attributes = {**traces.attributes, **({"sample_rate": rate} if rate else {})}
        notes = left_out("arrays", unused)
        return chosen.finish(replace(traces, metadata=metadata, attributes=attributes, notes=notes))

    matrices = [name for name in candidates if len(arrays[name].shape) == 2 and arrays[name].lengths is None]
    others = {name: partial(open_array, name, arrays[name]) for name in homes}
    others |= {f"{name}.T": partial(open_array, name, arrays[name].transposed()) for name in matrices}
    obvious = [name for name in candidates if _is_named_traces(name)]
    return Contents(
        format,
        {name: partial(open_array, name, arrays[name]) for name in candidates},
        obvious[0] if len(obvious) == 1 else None,
        others,
        aliases=_aliases(candidates),
    )
