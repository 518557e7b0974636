"""Whether the passes of a regular loop are alike. A ladder's order is the same if it branches."""

import numpy as np

from ....signal.arrays import Flags
from ..timed.examples import Examples
from .classes import splits
from .loop import CutLoop

_COUNTERS = (1, 2, 4, 8, 16, 32)  # passes after which the fetching of bits repeats
_FEWEST = 24  # passes in which two kinds can be made out
_TRIED = 4  # ways to split the passes, at each of their two junctions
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
    """Whether each pass of two operations takes as long as one a fixed number before it, as a counter alone
    would have it. If not, there is a branch on data, or jitter in which one could hide."""
    starts = loop.edges[loop.best.span][2:-1:2].round()
    examples = Examples.of(loop.source, starts, min(loop.lengths.min(), _LONGEST), 1, 1)
    times = np.diff(starts + examples.laid(starts)[1])
    apart = (passes for passes in _COUNTERS if 2 * passes < len(times))
    return any(np.array_equal(times[each:], times[:-each]) for each in apart)
