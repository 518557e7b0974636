"""Whether a square and a longer multiplication come in the order that the cut gives them.

In heavy noise a cut can give two neighbours each other's lengths, and the lengths then vouch for the wrong
classes. So the outline of each such pair is held against both orders. That only raises doubt, and mends
nothing, since jitter or a branch on data can spoil an outline too.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import median_abs_deviation

from ...segmentation.operations import Cut
from ...signal.arrays import Flags, Floats, Integers
from .rows import Rows

_HEAVY = 0.7  # of the variance; with less noise the junctions' code shows, and an odd outline is the data's
_POINTS = (96, 256)  # in an outline: few bear a wandering clock, and many tell more
_SLACK = 0.02  # of an operation: by so much an outline may be shifted
_UNEQUAL = 0.08  # lengths that differ by less do not decide the classes
_FEWEST = 24  # pairs, from which their spread can be told
_BLIND = 0.4  # of the usual margin: outlines whose margins spread more say nothing
_SURE = 16.0  # log odds


def order_odds(rows: Rows, cut: Cut, multiplies: Flags, noise: float) -> Floats:
    """For each junction, the log odds against a swap of its operations; infinite if there is no doubt."""
    odds, lengths = np.full(len(cut) - 1, np.inf), cut.stops - cut.starts
    pairs = np.flatnonzero((multiplies[1:] != multiplies[:-1]) & (cut.starts[1:] == cut.stops[:-1]))
    if noise < _HEAVY or len(pairs) < _FEWEST:
        return odds
    if abs(np.log(np.median(lengths[multiplies]) / np.median(lengths[~multiplies]))) < _UNEQUAL:
        return odds
    least = _BLIND
    for points in _POINTS:
        margins = _margins(rows, cut, multiplies, pairs, max(1, cut.period / points))
        usual = np.median(margins)
        if (spread := median_abs_deviation(margins, scale="normal") + 1e-9) < least * usual:
            least, odds[pairs] = spread / usual, 2 * margins * usual / spread**2
        if odds[pairs].min() > _SURE and least < _BLIND:
            break
    return odds


def _margins(rows: Rows, cut: Cut, multiplies: Flags, pairs: Integers, step: float) -> Floats:
    """By how much each pair's squared error is less in the cut's order than in the other."""
    frames, slack = rows.frames(step), max(1, round(_SLACK * cut.period / step))

    def outlines(starts: Floats, stops: Floats, points: int) -> Floats:
        shares = (np.arange(-slack, points + slack) + 0.5) / points
        places = starts[:, None] + np.outer(stops - starts, shares)
        return np.interp(places / step - 0.5, np.arange(len(frames)), frames)

    def mean_of(members: Flags) -> Floats:
        starts, stops = cut.starts[members], cut.stops[members]
        points = max(1, round(np.median(stops - starts) / step))
        shifted = sliding_window_view(outlines(starts, stops, points), points, axis=1)
        mean = shifted[:, slack].mean(axis=0)
        for _ in range(2):
            best = (shifted @ (mean - mean.mean())).argmax(axis=1)
            mean = shifted[np.arange(len(shifted)), best].mean(axis=0)
        return mean

    def error(mean: Floats, start: int) -> Floats:
        shifted = sliding_window_view(seen[:, start : start + len(mean) + 2 * slack], len(mean), axis=1)
        return np.min([np.sum((each - mean) ** 2, axis=1) for each in shifted.swapaxes(0, 1)], axis=0)

    square, multiply = mean_of(~multiplies), mean_of(multiplies)
    seen = outlines(cut.starts[pairs], cut.stops[pairs + 1], len(square) + len(multiply))
    rising = error(square, 0) + error(multiply, len(square))
    falling = error(multiply, 0) + error(square, len(multiply))
    return np.where(multiplies[pairs], rising - falling, falling - rising)
