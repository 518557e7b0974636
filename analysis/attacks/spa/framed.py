"""From tiles to bits: a long set-up before the loop, and one routine for both kinds of operation."""

from bisect import bisect
from dataclasses import replace

import numpy as np

from .splits import split
from .tiling import Samples, Tiling, likeness, tile

_PROBE = 512  # samples
_LONGEST = 1 << 25  # samples of a trace in which a long set-up is looked for
_REACH = 256  # samples either side of a tile's edge, in which the call of the routine lies
_SPOT = 16  # samples
_APART = 6.0  # spreads
_FEWEST = 12  # multiplications; fewer may avoid one another by chance


def read_framed(samples: Samples) -> Tiling | None:
    """The bits of a trace that ends with a left-to-right loop, or else its equal tiles."""
    tiling = tile(samples) or _after_set_up(samples)
    if tiling and not tiling.ones.any():
        return _by_calls(tiling, samples) or tiling
    return tiling


def _after_set_up(samples: Samples) -> Tiling | None:
    """Skip what never comes back, such as the search for a short scalar's top bit."""
    if not 16 * _PROBE < len(samples) <= _LONGEST:
        return None
    later = samples[max(len(samples) // 2, len(samples) - (1 << 19)) :]

    def recurs(start: int) -> bool:
        return bool(likeness(later, samples[start : start + _PROBE], 8)[1].max() > 0.45)

    if recurs(0):
        return None
    starts = range(0, min(len(samples) // 3, 1 << 18), 32)
    start = starts[bisect(starts, False, lo=1, key=recurs) - 1]
    if not (tiling := tile(samples[start:])):
        return None
    first, width = start + round(tiling.edges[0]), round(tiling.square / 2)
    skipped, opening = samples[: first + width // 2], samples[first : first + width]
    if len(skipped) > width and likeness(skipped, opening, 1)[1].max() > 0.7 * tiling.likeness:
        return None
    return replace(tiling, edges=tiling.edges + start)


def _by_calls(tiling: Tiling, samples: Samples) -> Tiling | None:
    """Where each tile is one operation, the last few cycles in which they differ name the one that begins."""
    edges = tiling.edges.round().astype(int)
    if len(edges) < 3 * _FEWEST or tiling.square < 4 * _REACH:
        return None
    rows = np.array([samples[edge - _REACH : edge + _REACH] for edge in edges[1:-1]], np.float64)
    rows -= rows.mean(axis=0)
    for stop in range(2 * _REACH, _SPOT, -_SPOT // 4):
        spot = rows[:, stop - _SPOT : stop]
        upper, distance = split(spot @ np.linalg.eigh(spot.T @ spot)[1][:, -1])
        multiplies = np.append(False, upper if upper.mean() < 0.5 else ~upper)
        if distance > _APART and multiplies.sum() >= _FEWEST and not (multiplies[1:] & multiplies[:-1]).any():
            ones = np.append(multiplies[1:], False)[~multiplies]
            return replace(tiling, edges=tiling.edges[np.append(~multiplies, True)], ones=ones)
    return None
