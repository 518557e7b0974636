"""Cuts whose pieces are whole passes, and not operations."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from ....segmentation.operations import Cut
from ....signal.arrays import Flags, Floats
from ....signal.changes import change_point
from ....signal.matching import distances
from ....signal.warp import BLOCK, warp
from ..rows import Rows, middle
from .anchors import FEW

_FRAMES = 4096  # in a pass, at most
_BAND = 48  # frames by which a cut may be off
_SAME = 0.03  # of a pass: lengths that differ by less are one
_AMISS = 0.03  # of the blocks of two pieces that run the same code
_LONGER = (1.25, 2.6)  # a pass with a multiplication, over one without; less is what a square saves
_SHARED = 0.35  # of what is let in: so much of a multiplication is a square's code, and of a subtraction not


def passes_split(source: Rows, cut: Cut) -> Cut | None:
    """If the longer pieces are the shorter with a multiplication let in: with that as a piece of its own."""
    lengths = cut.stops - cut.starts
    common, other = _two_lengths(lengths)
    if not other.any() or np.mean((common | other)[2:-1] if len(cut) > 3 else 0) < 0.9:
        return None
    shorts, longs = sorted((common, other), key=lambda each: lengths[each].mean())
    if len(cut) > FEW and not np.any(longs[1:] & longs[:-1]):
        return None  # they never come twice in a row, and so are multiplications themselves
    short, extra = np.median(lengths[shorts]), np.median(lengths[longs]) - np.median(lengths[shorts])
    step = 1 << int(short // _FRAMES).bit_length()
    width = int(short / step) // BLOCK * BLOCK
    # A piece that is longer by half is three operations to its two.
    if shorts.sum() < 2 or 0.4 < extra / short < 0.6 or min(width / 4, extra / step) < 2 * BLOCK:
        return None
    # The long piece matches the short one from its start up to some place, and from there to its end.
    start = cut.starts[longs][longs.sum() // 2]
    starts = np.array([*cut.starts[shorts][middle(shorts.sum(), 2)], start, start + extra])
    rows = source.read((starts / step).astype(int) - _BAND, width + 2 * _BAND, step)
    rows -= uniform_filter1d(rows, 4 * BLOCK + 1, axis=1)
    twin, head, tail = warp(rows[1:], rows[0, _BAND:-_BAND], rows[0].var() / 3)[1]
    at, limit = change_point(head - tail), 2 * np.quantile(twin, 0.8) + 0.1 * rows[0].var()
    if np.mean(np.append(head[:at], tail[at:]) > limit) > _AMISS + 2 / len(twin):
        return None
    added = source.read(np.array([int(start / step) + at * BLOCK]), int(extra / step), step)[0]
    snippets = sliding_window_view(added - uniform_filter1d(added, 4 * BLOCK + 1), 2 * BLOCK)[::BLOCK]
    if np.mean(distances(snippets, rows[0]).min(axis=1) < limit) < _SHARED:
        return None
    share = at * BLOCK * step / short
    late = share > 0.5
    starts, stops = (each + (share - late) * short for each in (cut.starts, cut.stops))
    inner = (starts + (short if late else extra))[longs]
    return replace(cut, starts=np.sort(np.append(starts, inner)), stops=np.sort(np.append(stops, inner)))


def _two_lengths(lengths: Floats) -> tuple[Flags, Flags]:
    """Those of the commonest length, and those of the commonest other that a pass may have."""
    same = np.abs(lengths[middle(len(lengths), 200), None] - lengths) < _SAME * np.quantile(lengths, 0.7)
    common = same[same.sum(axis=1).argmax()]
    apart = np.exp(np.abs(np.log(lengths.clip(1) / np.median(lengths[common]))))
    rest = same & (apart > _LONGER[0]) & (apart < _LONGER[1])
    return common, rest[rest[:, 2:].sum(axis=1).argmax()]
