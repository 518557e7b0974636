"""Bringing traces into step with one of them: by one shift each, or by a shift that changes as they go."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leaklab.traces import InputError, Progress, TraceSet, Window, reporting

from .derived import as_set, derive, extended
from .matching import correlations, energies

_PATTERN = 1 << 20  # samples that a static shift is judged on, unless a window says otherwise
_MOST_SHIFT = 1 << 22
_BLOCK = 32  # samples that share an elastic shift
_SECTION = 512  # blocks that are aligned at one time
_MOST_ROOM = 2048
_FLAT = 1e-9  # of the variance around it; a window with less holds only rounding errors
_JUMP = 0.4  # what changing the shift costs, in blocks that do not match at all
_DRIFT = 0.5  # and what more it costs to change it by a whole block


@dataclass(frozen=True)
class Alignment:
    traces: TraceSet  # in step with the reference
    original: TraceSet = field(repr=False)
    reference: int
    window: slice  # the samples of the reference that `shifts` and `likeness` are about
    shifts: NDArray[np.int64]  # by how many samples each trace was late
    likeness: NDArray[np.float64]  # each trace's correlation with the reference at that shift
    elastic: bool


def align(
    traces: TraceSet | ArrayLike,
    *,
    reference: int = 0,
    window: Window | str | None = None,
    max_shift: int | None = None,
    elastic: bool = False,
    progress: Progress | None = None,
) -> Alignment:
    """Shift each trace so that it best matches the `window` of trace `reference`.

    With `elastic` the shift then follows the reference through the whole trace. Either way every new
    sample is an old one, unchanged; where a trace has none to give, its nearest ones are mirrored.
    """
    source = as_set(traces)
    length = len(source.trace(reference))
    margin = min(length // 4, _PATTERN)
    part = (
        Window.parse(window).within(length)
        if window
        else slice(margin, min(length - margin, margin + _PATTERN))
    )
    reach = margin if max_shift is None else max_shift
    if not 0 <= reach <= _MOST_SHIFT:
        raise InputError(f"the largest shift must be from 0 to {_MOST_SHIFT:,} samples, not {reach}")
    pattern = extended(source, reference, part.start, part.stop)
    if not np.ptp(pattern):
        raise InputError(
            f"samples {part.start}:{part.stop} of trace {reference} are flat; choose another window"
        )

    shifts, likeness = np.zeros(len(source), np.int64), np.zeros(len(source))
    for row in reporting(range(len(source)), progress, len(source)):
        samples = extended(source, row, part.start - reach, part.stop + reach)
        scores = correlations(samples - samples.mean(), pattern, _FLAT * samples.var())
        best = int((scores - 1e-9 * np.abs(np.arange(-reach, reach + 1))).argmax())
        shifts[row], likeness[row] = best - reach, scores[best]

    if elastic:
        piece = _elastic(source, reference, shifts, (part.start + part.stop) // 2, min(reach, _MOST_ROOM))
        lengths, kind = np.full(len(source), length, np.int64), "elastic"
    else:
        lengths, kind = source.lengths, "static"

        def piece(row: int, start: int, stop: int) -> NDArray[Any]:
            return extended(source, row, start + int(shifts[row]), stop + int(shifts[row]))

    step = f"align {kind} to trace {reference}, window {part.start}:{part.stop}"
    aligned = derive(source, piece, step, lengths=lengths, dtype=source.samples.dtype)
    return Alignment(aligned, source, reference, part, shifts, likeness, elastic)


def _elastic(
    source: TraceSet, reference: int, shifts: NDArray[np.int64], anchor: int, room: int
) -> Callable[[int, int, int], NDArray[Any]]:
    """Samples by a shift for each block, found section by section outward from the anchor's known shift."""
    size = _BLOCK * _SECTION
    home = anchor // size
    centres: dict[tuple[int, int], int] = {}  # the shift with which a row enters a section

    @lru_cache(maxsize=4)
    def section(row: int, index: int) -> NDArray[np.intp]:
        centre = centres.get((row, index), int(shifts[row]))
        start = index * size
        blocks = min(_SECTION, -(-(int(source.lengths[reference]) - start) // _BLOCK))
        wanted = extended(source, reference, start, start + blocks * _BLOCK)
        found = extended(source, row, start + centre - room, start + blocks * _BLOCK + centre + room)
        pinned = min(max((anchor - start) // _BLOCK, 0), blocks - 1)
        path = centre - room + _follow(_mismatch(wanted, found), pinned, room)
        if index >= home:
            centres[row, index + 1] = int(path[-1])
        if index <= home:
            centres[row, index - 1] = int(path[0])
        return path

    def piece(row: int, start: int, stop: int) -> NDArray[Any]:
        parts = []
        for index in range(start // size, (stop - 1) // size + 1):
            for between in range(home, index, 1 if index > home else -1):
                if (row, between + (1 if index > home else -1)) not in centres:
                    section(row, between)
            columns = np.arange(max(start, index * size), min(stop, (index + 1) * size))
            columns += section(row, index)[columns % size // _BLOCK]
            first = int(columns.min())
            parts.append(extended(source, row, first, int(columns.max()) + 1)[columns - first])
        return np.concatenate(parts)

    return piece


def _mismatch(wanted: NDArray[np.float64], found: NDArray[np.float64]) -> NDArray[np.float64]:
    """One minus the correlation of each block of `wanted` at each place in `found`."""
    blocks = wanted.reshape(-1, _BLOCK)
    blocks = blocks - blocks.mean(axis=1, keepdims=True)
    blocks /= np.linalg.norm(blocks, axis=1, keepdims=True) + 1e-300
    found, places = found - found.mean(), len(found) - len(wanted) + 1
    norms = np.sqrt(np.maximum(energies(found, _BLOCK), _FLAT * _BLOCK * found.var()) + 1e-300)
    return 1 - np.array(
        [
            np.correlate(found[at : at + places + _BLOCK - 1], block) / norms[at : at + places]
            for at, block in zip(range(0, len(found), _BLOCK), blocks, strict=False)
        ]
    )


def _follow(cost: NDArray[np.float64], pinned: int, place: int) -> NDArray[np.intp]:
    """The cheapest places in blocks x places, given one block's. Delays make jumps, so any is allowed."""
    cost = cost.copy()
    slope = _DRIFT / _BLOCK * np.arange(cost.shape[1])
    cost[pinned] += np.abs(slope - slope[place])
    for block in range(1, len(cost)):
        before = cost[block - 1]
        rising = np.minimum.accumulate(before - slope) + slope
        falling = np.minimum.accumulate((before + slope)[::-1])[::-1] - slope
        cost[block] += np.minimum(before, np.minimum(rising, falling) + _JUMP)
    path = np.empty(len(cost), np.intp)
    path[-1] = cost[-1].argmin()
    for block in range(len(cost) - 2, -1, -1):
        away = np.abs(slope - slope[path[block + 1]])
        path[block] = (cost[block] + away + _JUMP * (away > 0)).argmin()
    return path
