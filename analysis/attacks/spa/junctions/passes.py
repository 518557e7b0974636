"""Whether the passes of a regular loop are passes, and alike. A ladder's order is the same if it branches."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from ....signal.arrays import Flags, Floats, Integers
from ..grammar import intervals
from ..rows import Rows
from ..timed.examples import SLACK, Examples
from .classes import splits
from .loop import CutLoop

_COUNTERS = (1, 2, 4, 8, 16, 32)  # passes after which the fetching of bits repeats
_FEWEST = 24  # passes in which two kinds can be made out
_TRIED = 4  # ways to split the passes, at each of their two junctions
_UNEQUAL = 1.08  # the ratio of two lengths, from which they tell routines apart
_CALLS = 0.25  # of the code about a junction: the most in which two calls of one routine differ
_ALL = 0.85  # of the operations; the others fetch a byte
_ALIKE = 3  # places that are out of time within this factor as often are so for one cause
_STRETCH, _LEVEL = 24, 16  # frames in which two passes are compared; and whose mean is taken out
_RIPPLE = 0.1  # the share of a pass's variance from which the clock counts
_CHANCE = 6.0  # standard errors, as if neighbouring samples were independent
_LONGEST = 8192  # samples of an operation by which its time is taken


def ways_to_split(loop: CutLoop) -> list[list[Flags]]:
    """Where two operations take turns: for each junction of a pass, the two kinds that the passes come in
    there, as if by tossing a coin. The plainest first; the data make such kinds too."""
    values, found = loop.junctions.measurements[loop.best.junctions], []
    for start in (0, 1) if len(values) >= 2 * _FEWEST else ():
        upper, gains = splits(values[start : len(values) // 2 * 2 : 2])
        changes = [np.mean(upper[lag:] != upper[:-lag], axis=0) for lag in (1, 2, 8)]
        gains[np.max(np.abs(np.array(changes) - 0.5), axis=0) > 1.5 / np.sqrt(len(upper))] = 0
        plain = [upper[:, at] for at in np.argsort(-gains) if gains[at] > len(upper) / 2]
        found.append(list({(each ^ each[0]).tobytes(): each for each in plain}.values())[:_TRIED])
    return found


def branches(loop: CutLoop) -> bool:
    """Whether both junctions split the passes alike, as two pairs of calls do, however even their times."""
    first, second = ways_to_split(loop) or ([], [])
    shares = (np.mean(one == np.roll(other, shift)) for one in first for other in second for shift in (0, 1))
    return any(abs(each - 0.5) > 0.4 for each in shares)


def keeps_time(loop: CutLoop, width: int) -> bool:
    """Whether no branch can hide in its passes. Where a window has two routines their order shows anyway, so
    there jitter and final subtractions may move all places alike."""
    late, usual = np.sort(_out_of_time(loop, width)), _usual_pass(loop, width + 1)
    two = width > 1 and (loop.bodies is not None or usual.max() > _UNEQUAL * usual.min())
    return bool(late[-1] == 0 or (two and late[-1] < _ALIKE * late[-3]))


def _out_of_time(loop: CutLoop, width: int) -> Floats:
    """For each place in a pass, the share of its operations that do not take as long as one a fixed number of
    passes before, as a counter alone would have it."""
    times = np.diff(_passes(loop, width)).reshape(-1, width + 1)
    lags = (each for each in _COUNTERS if 2 * each <= len(times))
    shares = (np.mean(times[lag:] != times[:-lag], axis=0) for lag in lags)
    return min(shares, key=np.sum)


def runs_other_code(loop: CutLoop, width: int) -> bool:
    """Whether passes that keep time have a stretch in which they differ more than they agree. A branch may
    cost each pass the same, as where a scan of the table copies the one entry that matches."""
    starts = _passes(loop, width)[:: width + 1].astype(int)
    lag = max((each for each in _COUNTERS if 2 * each < len(starts)), default=1)
    lengths = np.diff(starts)
    if len(lengths) <= lag or np.any(lengths[lag:] != lengths[:-lag]):
        return False
    pairs, length = np.column_stack([starts[: -lag - 1], starts[lag:-1]]), lengths.min()
    cycle = _ripple(loop.source.read(starts[:-1], min(length, _LONGEST), 1).mean(axis=0))
    return any(_differ(loop.source, pairs, length, step) for step in {1, cycle})


def _ripple(mean: Floats) -> int:
    """The samples in a cycle, where the clock shows, or else 1. Any two passes agree in its ripple."""
    fast = mean - uniform_filter1d(mean, _LEVEL)
    periods = range(1, min(_LEVEL, len(fast) // _STRETCH) + 1)
    powers = np.array([np.var([fast[at::each].mean() for at in range(each)]) for each in periods] or [0])
    # Multiples of the period hold as much.
    return int(np.argmax(powers > max(0.9 * powers.max(), _RIPPLE * fast.var()))) + 1


def _differ(source: Rows, pairs: Integers, length: int, step: int) -> bool:
    """In frames of `step` samples, each pair of passes being given by their starts."""
    shared, apart = np.zeros((2, length // step))
    for pair in pairs:
        rows = source.read(pair, len(shared) * step, 1).reshape(2, -1, step).mean(axis=2)
        one, other = rows - uniform_filter1d(rows, _LEVEL)
        shared += one * other
        apart += (one - other) ** 2 / 2
    shared, apart = uniform_filter1d([shared, apart], _STRETCH)
    noise = float(np.median(apart))
    chance = _CHANCE * noise / np.sqrt(_STRETCH * len(pairs))
    return bool(np.any(apart - noise > shared.clip(0) + chance))


def one_call(loop: CutLoop) -> bool:
    """Whether all operations take one time to the sample. Then it is the cut's rounding that takes turns, and
    one call may serve squares and multiplications in any order."""
    times = np.diff(_edges(loop, 1, loop.best.start + 2))
    return bool(np.mean(times == np.median(times)) > _ALL)


def _passes(loop: CutLoop, width: int) -> Floats:
    first = min(_first_pass(loop, width) + 1, loop.best.stop - 2 * width - 4)  # two passes at least
    return _edges(loop, width + 1, max(loop.best.start + 2, first))


def _edges(loop: CutLoop, period: int, first: int) -> Floats:
    """To the sample, from this piece on, for as many whole passes as there are."""
    edges = loop.edges[first : loop.best.stop - 1].round()
    if period > 2:
        edges[1:-1] -= _slips(np.diff(edges), period)
    for starts in (edges[at::period] for at in range(period)):
        starts += Examples.of(loop.source, starts, min(loop.lengths.min(), _LONGEST), 1, 1).laid(starts)[1]
    return edges[: (len(edges) - 1) // period * period + 1]


def _slips(lengths: Floats, period: int) -> Floats:
    """By how much each boundary is late, where a cut has given two neighbours each other's lengths. If the
    code really did that, it does not match at the mended place, and is out of time there."""
    usual = [np.quantile(lengths[at::period], 0.5, method="lower") for at in range(period)]
    extra = lengths - np.resize(usual, len(lengths))
    swapped = np.abs(extra[:-1] + extra[1:]) < np.abs(extra[:-1]) / 4
    return extra[:-1] * (swapped & (np.abs(extra[:-1]) > SLACK * min(usual)))


def resumes(loop: CutLoop, width: int) -> bool:
    """Whether a regular loop seems to end only because a pass differs, as where a product is skipped."""
    best = loop.best
    recurring = np.sum(loop.likelihoods[best.stop :].max(axis=1) > 1.5)
    unfinished = width > 1 and not best.multiplies[-width:].any()
    # A conversion may stand in the last product's place.
    converts = width > 1 and best.multiplies[-1] and loop.off_level[best.stop - 1]
    return bool(recurring >= 3 or converts or (unfinished and np.sum(loop.routine[best.stop :] > 0) >= width))


def has_table(loop: CutLoop, width: int) -> bool:
    """Whether about as many operations come before a fixed window's first pass as make its table. The rows of
    short products are alike too, but for the last, and that pattern holds from the first product on."""
    first, lengths, period = _first_pass(loop, width), np.diff(loop.edges), width + 1
    usual = _usual_pass(loop, period)
    if usual.max() > _UNEQUAL * usual.min():  # labels may give out where the lengths go on
        turns = np.array([np.roll(usual, each) for each in range(period)])
        misses = np.abs(sliding_window_view(lengths, period)[:, None] / turns - 1).max(axis=2).min(axis=1)
        first = min([first, *np.flatnonzero(misses < (usual.max() / usual.min() - 1) / 3)[:1]])
    return bool(
        (1 << width) - 2 - period // 2 <= np.sum(loop.routine[: max(0, first)] > 0) <= (2 << width) + 4
    )


def one_routine(loop: CutLoop, width: int) -> bool:
    """Whether all operations of a pass are so alike that none can be the last row of a product."""
    usual = _usual_pass(loop, width + 1)
    return bool(usual.max() < _UNEQUAL * usual.min() and loop.differ < _CALLS)


def _first_pass(loop: CutLoop, width: int) -> int:
    """The piece with which it begins. The products of a table may pass for squares."""
    marked = loop.best.multiplies
    return loop.best.start + int(np.flatnonzero(marked)[np.argmax(intervals(marked) == width)]) - width


def _usual_pass(loop: CutLoop, period: int) -> Floats:
    lengths = np.diff(loop.edges)[loop.best.span]
    return np.array(
        [np.median(lengths[len(lengths) // 4 :][: 16 * period][at::period]) for at in range(period)]
    )
