"""Finding the operations of one routine that keeps time to the sample, wherever a cut's boundaries lie.

Its beginning is one long shape, which neither noise nor the likeness of its rows can hide. From one beginning
to the next a few cycles more or less go by. That time tells most of a junction, and the calls are where it is
lost.
"""

import numpy as np

from ....segmentation.ends import Ends, in_step
from ....segmentation.operations import Cut
from ....signal.arrays import Floats, Integers
from ....signal.changes import change_point
from ....signal.samples import Samples
from ..rows import Rows, middle
from .anchors import BAND, FEW, SAMPLE, WIDEST, finest
from .exact import ExactJunctions
from .measuring import Junctions

_SHORTEST = 200  # samples of an operation
_TRIAL = 12  # operations on each side, by which it shows whether they can be followed
_MISSED = 0.03  # of the cut's operations
_STEADY = 0.7  # of them take just as long as another
_ALIKE = 0.05, 0.35, 0.6  # of an operation: from there on all must run the same code
_COMMON = 0.12  # of them take each of two times, at least
_PAIRS = 6  # of operations that are compared, at most
_SAMPLES = 1 << 20  # and in so many samples of each class
_CYCLES = 512  # in an operation, from which they are taken as frames
_RATE = 8  # samples a cycle, at most, by which that is known


class _Backwards(Samples):
    """The last sample first, so that beginnings are ends."""

    def __init__(self, source: Rows) -> None:
        self._source = source

    def __len__(self) -> int:
        return self._source.scales.samples

    def piece(self, start: int, length: int) -> Floats:
        return self._source.read(np.array([len(self) - start - length]), length, 1)[0, ::-1].copy()


def junctions_at(source: Rows, cut: Cut, starts: Integers) -> Junctions | None:
    """None if what begins there is not all one routine."""
    times = np.diff(starts)
    twinned = times[np.sum(times[:, None] == times, axis=1) > 1]
    # A frame must divide the times, or its edges would meet like operations in turns, and make classes.
    most = max(1.5 * finest(source, cut), min(_RATE, cut.period / _CYCLES))
    step = max(each for each in range(1, int(most) + 1) if not np.any(twinned % each))
    late = _to_calls(source, starts, step)
    # Two routines share some code too, such as their reduction.
    some = (starts[middle(len(starts), SAMPLE // 2)] + max(0, late)) // step
    length, width = cut.period / step, int(min(cut.period / step / 4, 2 * WIDEST))
    if not all(in_step(source.read(some + int(share * length), width, step)) for share in _ALIKE):
        return None
    # What the cut has beyond them is kept. It may be more of the loop.
    starts, edges = starts + late, np.unique([cut.starts, cut.stops])
    others = edges[(edges < starts[0] - cut.period / 2) | (edges > starts[-1] + 1.5 * cut.period)]
    return ExactJunctions.between(source, starts, others, step, cut.period)


def beginnings(source: Rows, cut: Cut) -> Integers | None:
    """None if the cut's operations do not all begin alike, or do not keep time."""
    if cut.period < _SHORTEST:
        return None
    total = source.scales.samples
    mirrored = Cut(total - cut.stops[::-1], total - cut.starts[::-1], cut.open_ends[::-1])
    ends = Ends(_Backwards(source), mirrored, one_routine=True)
    times, few = np.diff(ends.around(_TRIAL)), len(cut) <= FEW + 2
    if len(times) < min(_TRIAL, 0.6 * len(cut)) or np.quantile(times, 0.8 if few else 0.9) > 1.5 * cut.period:
        return None
    starts = total - ends.around(2 * len(cut))[::-1]
    times = np.diff(starts[middle(len(starts), 2 * SAMPLE)])
    inside = np.sum((cut.starts > starts[0] - cut.period / 2) & (cut.starts < starts[-1] + cut.period / 2))
    among = np.sum((starts > cut.starts[0] - cut.period / 2) & (starts < cut.stops[-1] - cut.period / 2))
    apart = np.abs(times[:, None] - times)[~np.eye(len(times), dtype=bool)].reshape(len(times), -1)
    # A free clock gives equal times by chance, but then just as often times that are nearly so.
    steady = np.mean(apart.min(axis=1) == 0) > _STEADY and np.sum(apart == 0) > np.sum(apart <= 3) / 3
    return (
        starts
        if (steady or few) and among > len(cut) / 2 and abs(inside - among) <= 2 + _MISSED * among
        else None
    )


def _to_calls(source: Rows, starts: Integers, step: int) -> int:
    """How far past the beginnings two kinds of operation lose step; 0 if that is near, or does not show."""
    times = np.diff(starts)
    apart = np.abs(times[middle(len(times), 2 * SAMPLE), None] - times)
    first = apart[(apart == 0).sum(axis=1).argmax()]
    others = (apart == 0) & (first > 0) & (first < 2 * BAND * step)
    if (second := others[others.sum(axis=1).argmax()]).mean() < _COMMON:
        return 0
    classes = np.flatnonzero(first == 0), np.flatnonzero(second)
    width = int(min(times[each[0]] for each in classes))
    some = [each[middle(len(each), min(_PAIRS, 1 + _SAMPLES // width))] for each in classes]
    heads, tails = (
        np.diff(np.subtract(*(source.read(edges[each], width, 1).mean(axis=0) for each in some))) ** 2
        for edges in (starts + width // 2, starts[1:] - width // 2)
    )
    at = change_point(heads - tails) - width // 2
    return at if abs(at) > WIDEST * step / 8 else 0
