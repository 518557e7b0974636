"""Noticing that one run of operations is really two loops back to back, as under CRT."""

import numpy as np

from .model import Model, Verdicts
from .shapes import Flags, Stretches

_FEWEST = 96  # operations
_UNEVEN = 8  # bits by which the first loop may miss the half
_CHANGE = 2.6  # one loop gives about 1, and two 5 to 15
_PAUSE = 1.5  # beyond the longest of the others, in units of their range


def find_pause(stretches: Stretches, verdicts: Verdicts, model: Model) -> float | None:
    """Where a second loop begins, in frames, if half-way the operations stall or change their looks."""
    multiplies = verdicts.odds > 0
    squares = verdicts.known & ~multiplies
    if min(2 * squares.sum(), 4 * multiplies.sum()) < _FEWEST:
        return None
    bits = np.cumsum(~multiplies)
    halfway = np.abs(bits - bits[-1] / 2) <= _UNEVEN
    excess = np.full(len(stretches), -np.inf)
    for kind in (multiplies, ~multiplies):
        if len(others := stretches.lengths[2:-2][(kind & ~halfway)[2:-2]]):
            low, high, longest = np.quantile(others, [0.1, 0.9, 0.995], method="lower")
            excess[kind & halfway] = (stretches.lengths[kind & halfway] - longest) / (high - low + 0.05)
    at = int(excess.argmax())
    if excess[at] > _PAUSE or _change(stretches, squares & ~halfway, model) > _CHANGE:
        return float(stretches.starts[at] + stretches.stops[at]) / 2
    return None


def _change(stretches: Stretches, squares: Flags, model: Model) -> float:
    """How much more the mean square changes across the middle than within a half.

    Another modulus draws other power. Drift would change the squares as much from each quarter to the next.
    """
    shape, means = model.kinds[0].shape, []
    for quarter in np.array_split(np.flatnonzero(squares), 4):
        some = stretches[quarter[:: 1 + len(quarter) // 64]]
        means.append(np.nan_to_num(shape.match(some.level, some.starts, some.stops).errors).mean(axis=0))
    first, across, last = (np.diff(means, axis=0) ** 2 / model.kinds[0].variance).sum(axis=1)
    return float(across / (max(first, last) + 1e-12))
