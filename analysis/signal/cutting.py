"""Long traces as many short ones, each of which holds one operation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.signal import find_peaks

from leaklab.traces import InputError, Progress, TraceSet, Window, reporting
from leaklab.traces.limits import MAX_METADATA_BYTES, MAX_TRACES
from leaklab.traces.samples import Lazy

from .derived import POSITIONS, as_set, extended
from .matching import correlations

LIKENESS = 0.7  # the correlation with a pattern from which on a place is a match
_SHORTEST_PATTERN = 8  # samples; fewer match anything
_BLOCK = 1 << 20
_FLAT = 1e-3  # of the pattern's variance
_OF_THE_WHOLE = ("cycles", *POSITIONS)  # fields that say nothing of a piece


def cut(
    traces: TraceSet | ArrayLike,
    *,
    stride: int | None = None,
    pattern: Window | str | None = None,
    reference: int = 0,
    likeness: float = LIKENESS,
    length: int | None = None,
    window: Window | str | None = None,
    progress: Progress | None = None,
) -> TraceSet:
    """Cut every `stride` samples, or wherever a trace resembles the samples `pattern` of trace `reference`.

    Pieces have `length` samples, by default the stride's or the pattern's, and lie within `window`.
    """
    whole = as_set(traces)
    if (stride is None) == (pattern is None):
        raise InputError("cut by one of --stride, --pattern and --function")
    if min(1 if stride is None else stride, 1 if length is None else length) < 1 or not 0 < likeness <= 1:
        raise InputError("the stride and the length must be 1 or more, and the likeness above 0 and up to 1")
    parts = [Window.parse(window).within(int(each)) for each in whole.lengths]
    if stride:
        length = length or stride
        _check_count(sum(len(range(part.start, part.stop - length + 1, stride)) for part in parts))
        starts = [np.arange(part.start, part.stop - length + 1, stride) for part in parts]
        return pieces(whole, starts, length, f"cut every {stride} samples")
    place = whole.trace(reference, pattern)
    shape = extended(whole, reference, place.start, place.stop)
    if len(shape) < _SHORTEST_PATTERN or not shape.var():
        raise InputError(f"the pattern must have at least {_SHORTEST_PATTERN} samples, and not be flat")
    length, starts = length or len(shape), []
    for row, part in reporting(enumerate(parts), progress, len(parts)):
        found = _matches(whole, row, part, shape, likeness)
        starts.append(found[found + length <= part.stop])
    return pieces(
        whole, starts, length, f"cut at the pattern {place.start}:{place.stop} of trace {reference}"
    )


def _matches(
    traces: TraceSet, row: int, part: slice, shape: NDArray[Any], likeness: float
) -> NDArray[np.int64]:
    """The best places, none overlapping a better one by over a tenth: operations vary in length."""
    apart, places, found = max(1, len(shape) * 9 // 10), part.stop - len(shape) + 1, [np.zeros(0, np.int64)]
    step = max(_BLOCK, 8 * len(shape))
    for first in range(part.start, places, step):
        start, stop = max(part.start, first - 2 * apart), min(places, first + step + 2 * apart)
        signal = extended(traces, row, start, stop + len(shape) - 1) - shape.mean()
        match = np.pad(correlations(signal, shape, _FLAT * shape.var()), 1, constant_values=-1)
        peaks = start - 1 + find_peaks(match, height=likeness - 1e-6, distance=apart)[0]
        found.append(peaks[(peaks >= first) & (peaks < first + step)])
    return np.concatenate(found)


def pieces(
    traces: TraceSet, starts: Sequence[NDArray[np.int64]], lengths: int | NDArray[np.int64], step: str
) -> TraceSet:
    """`starts` has an array for each trace. A piece keeps its trace's fields, and gains three: `trace`, its
    number as a `piece` of that, and its `start`."""
    counts = np.array([len(each) for each in starts])
    _check_count(int(counts.sum()))
    rows, first = np.repeat(np.arange(len(traces)), counts), np.concatenate(starts).astype(np.int64)
    sizes = np.broadcast_to(lengths, first.shape).astype(np.int64)

    def read(wanted: slice, columns: slice) -> NDArray[Any]:
        block = np.zeros((wanted.stop - wanted.start, columns.stop - columns.start), traces.samples.dtype)
        held, begins, row = np.zeros(0), 0, -1
        for out, piece in zip(block, range(wanted.start, wanted.stop), strict=True):
            start, stop = first[piece] + columns.start, first[piece] + min(columns.stop, sizes[piece])
            if start >= stop:
                continue
            if rows[piece] != row or start < begins or stop > begins + len(held):  # one read serves many
                row, begins = int(rows[piece]), int(start)
                held = traces.trace(row)[begins : max(int(stop), begins + _BLOCK)]
            out[: stop - start] = held[start - begins : stop - begins]
        return block

    fields = {name: each for name, each in traces.metadata.items() if name not in _OF_THE_WHOLE}
    for name, each in fields.items():
        if each[:1].nbytes * len(rows) > MAX_METADATA_BYTES:
            raise InputError(f"the field {name!r} is too large to copy to {len(rows):,} pieces; cut fewer")
    numbers = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    # The rest of a capture's settings would promise that row i is run i.
    kept = {
        name: value for name, value in traces.attributes.items() if name not in ("seed", "planned_traces")
    }
    return replace(
        traces,
        samples=Lazy((len(rows), int(sizes.max())), traces.samples.dtype, read),
        lengths=sizes,
        metadata={name: each[rows] for name, each in fields.items()}
        | {"trace": rows, "piece": numbers, "start": first},
        attributes=kept | {"processing": [*traces.attributes.get("processing", []), step]},
    )


def _check_count(count: int) -> None:
    if not count:
        raise InputError("no whole piece fits in these traces; try a shorter --length, or a wider --window")
    if count > MAX_TRACES:
        raise InputError(f"that makes {count:,} pieces, and the limit is {MAX_TRACES:,}")
