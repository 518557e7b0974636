"""NumPy's indexing for a matrix on disk: fetch the rows and columns named, and let NumPy do the rest."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Read = Callable[[slice, slice], NDArray[Any]]
Wanted = range | NDArray[np.intp]  # rising, and none twice

_PIECE = 1 << 18  # the most samples read at once to pick some of them


def take(read: Read, shape: tuple[int, ...], dtype: np.dtype[Any], index: Any) -> Any:
    match index:
        case tuple([slice(step=None) as down, slice(step=None) as across]):  # by far the commonest
            return _gather(read, range(shape[0])[down], range(shape[1])[across], dtype)
    wanted: list[Wanted] = []
    within: list[Any] = []
    for part in _parts(index, shape):
        if _is_axis(part):
            indices, part = _narrowed(part, shape[len(wanted)])
            wanted.append(indices)
        elif part is ...:
            wanted += [range(size) for size in shape[len(wanted) :][: 2 - _count_axes(index)]]
        within.append(part)
    wanted += [range(size) for size in shape[len(wanted) :]]
    rows, columns = wanted
    return _gather(read, rows, columns, dtype)[tuple(within)]


def _is_axis(part: Any) -> bool:
    return part is not None and part is not ... and not isinstance(part, bool | np.bool_)


def _count_axes(index: Any) -> int:
    parts = index if isinstance(index, tuple) else (index,)
    return sum(2 if _is_table_mask(part) else 1 for part in parts if _is_axis(part))


def _is_table_mask(part: Any) -> bool:
    return isinstance(part, np.ndarray | list) and np.ndim(part) == 2 and np.asarray(part).dtype == bool


def _parts(index: Any, shape: tuple[int, ...]) -> list[Any]:
    """One part an axis, besides None and `...`."""
    given = index if isinstance(index, tuple) else (index,)
    if _count_axes(index) > 2 or sum(part is ... for part in given) > 1:
        raise IndexError("too many indices: the samples are traces x samples")
    parts: list[Any] = []
    for part in given:
        if not _is_table_mask(part):
            parts.append(part)
        elif np.shape(part) == shape:
            parts += np.nonzero(part)
        else:
            raise IndexError(f"a mask of the shape {np.shape(part)} does not match {shape}")
    return parts


def _narrowed(part: Any, size: int) -> tuple[Wanted, Any]:
    """The places that `part` names, and the index that does the same among these alone."""
    if isinstance(part, slice):
        places = range(size)[part]
        return (places, slice(None)) if places.step > 0 else (places[::-1], slice(None, None, -1))
    indices = np.asarray(part)
    if indices.dtype == bool:
        if indices.shape != (size,):
            raise IndexError(f"a mask of the shape {indices.shape} does not match an axis of {size}")
        indices = np.flatnonzero(indices)
    if indices.size and indices.dtype.kind not in "iu":
        raise IndexError("only integers, slices, and arrays of integers or booleans are valid indices")
    indices = indices.astype(np.intp)
    if (outside := indices[(indices < -size) | (indices >= size)]).size:
        raise IndexError(f"index {outside[0]} is out of bounds for an axis of {size}")
    indices = np.where(indices < 0, indices + size, indices)
    unique = np.unique(indices)
    return unique, np.searchsorted(unique, indices)


def _gather(read: Read, rows: Wanted, columns: Wanted, dtype: np.dtype[Any]) -> NDArray[Any]:
    if not len(rows) or not len(columns):
        return np.empty((len(rows), len(columns)), dtype)
    if all(each[-1] - each[0] < len(each) for each in (rows, columns)):
        return np.asarray(read(_span(rows), _span(columns)), dtype)
    block = np.empty((len(rows), len(columns)), dtype)
    for across, some_columns in _pieces(columns, _PIECE):
        for down, some_rows in _pieces(rows, _PIECE // (some_columns[-1] - some_columns[0] + 1)):
            piece = read(_span(some_rows), _span(some_columns))
            block[down, across] = piece[np.ix_(some_rows - some_rows[0], some_columns - some_columns[0])]
    return block


def _span(indices: Wanted) -> slice:
    return slice(int(indices[0]), int(indices[-1]) + 1)


def _pieces(wanted: Wanted, most: int) -> list[tuple[slice, NDArray[np.intp]]]:
    """Runs of the wanted places that each span at most `most`, with where they stand among all."""
    places = np.arange(wanted.start, wanted.stop, wanted.step) if isinstance(wanted, range) else wanted
    starts = [0, *(np.flatnonzero(np.diff(places // most)) + 1).tolist()]
    runs = map(slice, starts, [*starts[1:], len(places)])
    return [(run, places[run]) for run in runs]
