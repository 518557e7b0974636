"""Where the junctions of a cut lie. They are brought into step at one scale after another."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from ....segmentation.operations import Cut
from ....signal.arrays import Flags, Floats
from ....signal.matching import distances
from ....signal.warp import BLOCK
from ..rows import Rows, middle

FEW = 36  # operations; so few are all compared with each other, and no classes are learnt
COARSEST = 96  # frames in an operation, at least
WIDEST = 2048  # frames about a junction that are compared
BAND = 96  # frames by which a branch may move what follows it
SAMPLE = 64  # junctions from which a mean is taken
LENGTH = 0.02  # of an operation: the least error of its length

_ZOOM = 4  # from one scale to the next
_SIDE = 96  # frames on each side of a junction by which it is brought into step
_REACH = 7  # frames by which it may lie off the place that the scale before gave it
_SMOOTH = 0.4  # of the correlation of slopes two frames apart: if so much is left at four, half the frames do
_SLIVER = 0.12  # of an operation; less at the end of a trace is not one
_STEADY = 0.45  # marks that keep time so well, and better than the cut, are trusted wherever it lies
_PINNED = 0.04, 0.25  # of an operation: by so much an anchor is usually off its mark, and at most


def anchors_of(source: Rows, cut: Cut, wide: bool, forward: bool) -> tuple[Floats, int]:
    """A sample in each junction, and the samples in a frame at which to compare them.

    If `wide`, the calls may lie far from the cut's boundaries. If `forward`, junctions are brought into step
    by what follows them, which a final subtraction does not move.
    """
    period, samples, step = cut.period, source.scales.samples, finest(source, cut)
    anchors, pinned = _pinned(
        with_spare(np.unique([cut.starts, cut.stops]), period, samples), cut.marks, period
    )
    coarse = 1 << max(0, int(np.log2(period / COARSEST)))
    while coarse > step:
        moved = _in_step(source, anchors, coarse, int(min(_SIDE, period / coarse / 3)), forward)
        anchors, pinned = _evened(np.where(pinned, anchors, moved)), False
        width = int(min(period / coarse, WIDEST))
        if wide and len(cut) > FEW and width * coarse > 3 * WIDEST * step:  # they lie where no row repeats
            some = (anchors[middle(len(anchors), SAMPLE)] / coarse).astype(int) - width // 2
            block = novelty(source.read(some, width, coarse).mean(axis=0), 0).argmax()
            anchors += (BLOCK * (block + 0.5) - width // 2) * coarse
        coarse //= _ZOOM
    return anchors[(anchors > 0) & (anchors < samples)], step


def finest(source: Rows, cut: Cut) -> int:
    """The samples in a frame: 1, unless the scope was much faster than the target."""
    step = 1
    while cut.period > 4 * COARSEST * step:
        frames = source.read(np.array([int(cut.starts[len(cut) // 2] / step)]), 4 * WIDEST, step)[0]
        steps = np.diff(frames)
        # White noise is in lags 0 and 1.
        own, *near = (steps[lag:] @ steps[: len(steps) - lag] for lag in (0, 2, 3, 4))
        if near[0] < 0.03 * own or min(near[1:]) < _SMOOTH * near[0]:
            break
        step *= 2
    return step


def with_spare(edges: Floats, period: float, samples: int) -> Floats:
    """With room for an operation that may have been missed at each end."""
    edges = np.concatenate([edges[:1] - period, edges, edges[-1:] + period])
    return edges[(edges > _SLIVER * period) & (edges < samples - _SLIVER * period)]


def _pinned(anchors: Floats, marks: Floats | None, period: float) -> tuple[Floats, Flags | bool]:
    """A cut can slip by a turn of an inner loop where its motif does not. So each anchor goes to the usual
    distance from its mark, if there is one: from the next if that will do, as no final subtraction lies
    between them."""
    if marks is None:
        return anchors, False
    ahead = marks.take(np.searchsorted(marks, anchors), mode="clip") - anchors
    phase = np.angle(np.exp(2j * np.pi * ahead[ahead < period] / period).sum()) / (2 * np.pi) % 1
    for distance in (phase * period, (phase - 1) * period)[:: -1 if phase > 1 - _PINNED[0] else 1]:
        misses = marks[np.searchsorted((marks[1:] + marks[:-1]) / 2, anchors + distance)] - anchors - distance
        if np.mean(near := np.abs(misses) < _PINNED[1] * period) > 0.5:
            misses -= np.median(misses[near])
            moved = np.sort(anchors + near * misses)
            steadier = len(anchors) > FEW and _steadiness(moved) > max(_STEADY, _steadiness(anchors))
            if np.mean(np.abs(misses[near]) < _PINNED[0] * period) > 0.8 or (steadier and near.mean() > 0.9):
                return moved, near
    return anchors, False


def _steadiness(anchors: Floats) -> float:
    """The chance that two operations take one time."""
    lengths = np.log(np.diff(anchors[middle(len(anchors), 2 * SAMPLE)]).clip(1))
    return float(np.mean(np.abs(lengths[:, None] - lengths) < LENGTH))


def _evened(anchors: Floats) -> Floats:
    """Where operations keep time, one that is short by what its neighbour is long shows a stray anchor."""
    if len(extra := np.diff(anchors)) < FEW:
        return anchors
    extra -= (period := np.median(extra))
    least = max(min(LENGTH * period, BAND), -2 * np.quantile(extra, 0.15))
    moves = (extra[1:] - extra[:-1]) / 2
    return anchors + np.pad(
        moves * (np.abs(moves) > least) * (np.abs(extra[1:] + extra[:-1]) < np.abs(moves) / 4), 1
    )


def _in_step(source: Rows, anchors: Floats, step: int, side: int, forward: bool) -> Floats:
    """Each anchor moved until the frames about it best match the others'."""
    starts = np.round(anchors / step).astype(int)
    wide = source.read(starts - (side // 3 if forward else side) - _REACH, 2 * (side + _REACH), step)
    windows = sliding_window_view(wide - uniform_filter1d(wide, side | 1), 2 * side, axis=1)
    best = np.full(len(wide), _REACH)
    for _ in range(2):
        mean = windows[np.arange(len(wide)), best].mean(axis=0)
        best = np.einsum("ijk,k->ij", windows, mean).argmax(axis=1)
    return (starts + best - _REACH) * float(step)


def novelty(row: Floats, band: int) -> Floats:
    """For each block, its least error against any other place in the row."""
    places = np.arange(band - BLOCK // 2, len(row) - band - BLOCK, BLOCK).clip(0)
    errors = distances(row.take(places[:, None] + np.arange(2 * BLOCK), mode="clip"), row)
    np.put_along_axis(errors, (places[:, None] + np.arange(-4, 5)).clip(0, errors.shape[1] - 1), np.inf, 1)
    return errors.min(axis=1)
