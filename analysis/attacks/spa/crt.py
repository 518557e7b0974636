"""Noticing that one run of operations is really two loops back to back, as under CRT."""

import numpy as np

from ...segmentation.segments import Segments
from ...signal.arrays import Flags
from .classifier import Classification, Classifier

_FEWEST = 96  # operations
_UNEVEN = 8  # bits by which the first loop may miss the half
_CHANGE = 2.6  # one loop gives about 1, and two 5 to 15
_PAUSE = 1.5  # beyond the longest of the others, in units of their range


def find_crt_boundary(segments: Segments, classified: Classification, classifier: Classifier) -> float | None:
    """Where a second loop begins, in frames, if half-way the operations stall or change their looks."""
    multiplies = classified.odds > 0
    squares = classified.known & ~multiplies
    if min(2 * squares.sum(), 4 * multiplies.sum()) < _FEWEST:
        return None
    bits = np.cumsum(~multiplies)
    halfway = np.abs(bits - bits[-1] / 2) <= _UNEVEN
    excess = np.full(len(segments), -np.inf)
    for members in (multiplies, ~multiplies):
        if len(others := segments.lengths[2:-2][(members & ~halfway)[2:-2]]):
            low, high, longest = np.quantile(others, [0.1, 0.9, 0.995], method="lower")
            excess[members & halfway] = (segments.lengths[members & halfway] - longest) / (high - low + 0.05)
    at = int(excess.argmax())
    if excess[at] > _PAUSE or _change(segments, squares & ~halfway, classifier) > _CHANGE:
        return float(segments.starts[at] + segments.stops[at]) / 2
    return None


def _change(segments: Segments, squares: Flags, classifier: Classifier) -> float:
    """How much more the mean square changes across the middle than within a half.

    Another modulus draws other power. Drift would change the squares as much from each quarter to the next.
    """
    shape, means = classifier.classes[0].shape, []
    for quarter in np.array_split(np.flatnonzero(squares), 4):
        some = segments[quarter[:: 1 + len(quarter) // 64]]
        means.append(np.nan_to_num(shape.fit(some).errors).mean(axis=0))
    first, across, last = (np.diff(means, axis=0) ** 2 / classifier.classes[0].variance).sum(axis=1)
    return float(across / (max(first, last) + 1e-12))
