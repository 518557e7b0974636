"""Otsu's method: the threshold that best divides values into two groups."""

import numpy as np

from ..signal.arrays import Flags, Floats


def otsu_split(values: Floats, floor: float = 0.0) -> tuple[Flags, float]:
    """Whether each value is in the upper group, and how many standard deviations apart the two are."""
    ordered = np.sort(values - values.mean())
    below = np.arange(1, len(values))
    sums = np.cumsum(ordered)[:-1]
    between = sums**2 * len(values) / (below * (len(values) - below))
    upper = values - values.mean() > ordered[between.argmax()]
    if not upper.any():
        return upper, 0.0
    within = max(0.0, ordered @ ordered - between.max()) / max(1, len(values) - 2)
    return upper, float((values[upper].mean() - values[~upper].mean()) / (np.sqrt(within + floor**2) + 1e-12))
