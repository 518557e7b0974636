"""Whether the passes of a regular loop are passes, and alike. A ladder's order is the same if it branches."""

import numpy as np

from ....signal.arrays import Flags
from ..timed.examples import Examples
from .classes import splits
from .loop import CutLoop

_COUNTERS = (1, 2, 4, 8, 16, 32)  # passes after which the fetching of bits repeats
_FEWEST = 24  # passes in which two kinds can be made out
_TRIED = 4  # ways to split the passes, at each of their two junctions
_LAST_ROW = 1.15  # of the others, at least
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


def keeps_time(loop: CutLoop) -> bool:
    """Whether each operation takes as long as one a fixed number of passes before it, as a counter alone
    would have it. If not, there is a branch on data, or jitter in which one could hide."""
    edges = loop.edges[loop.best.span][2:-1].round()
    for starts in edges[::2], edges[1::2]:
        starts += Examples.of(loop.source, starts, min(loop.lengths.min(), _LONGEST), 1, 1).laid(starts)[1]
    times = np.diff(edges)
    return any(
        np.array_equal(times[2 * each :], times[: -2 * each]) for each in _COUNTERS if 4 * each < len(times)
    )


def resumes(loop: CutLoop, width: int) -> bool:
    """Whether a regular loop seems to end only because a pass differs, as where a product is skipped."""
    best = loop.best
    recurring = np.sum(loop.likelihoods[best.stop :].max(axis=1) > 1.5)
    unfinished = width > 1 and not best.multiplies[-width:].any()
    return bool(recurring >= 3 or (unfinished and np.sum(loop.routine[best.stop :] > 0) >= width))


def may_be_rows(loop: CutLoop, width: int) -> bool:
    """Whether a fixed window's passes may be products of a few words. Their rows are alike too, and the last
    is much longer. But that pattern holds from the first product on, where a window has its table."""
    lengths, period = np.diff(loop.edges), width + 1
    own = lengths[loop.best.span]
    usual = np.array([np.median(own[len(own) // 4 :][: 16 * period][at::period]) for at in range(period)])
    if usual.max() < _LAST_ROW * usual.min():
        return False
    long = np.flatnonzero(lengths > np.sort(usual)[-2:].mean())
    in_turn = np.flatnonzero(np.diff(long) == period)
    first = long[in_turn[0]] if len(in_turn) else 0
    return bool(np.sum(loop.routine[: first + 1] > 0) < (1 << width) - 2)
