"""From the marks of a motif to segments of one operation each."""

from collections.abc import Iterator

import numpy as np

from ..signal.arrays import Floats
from ..signal.decimation import Decimation
from ..statistics.otsu import otsu_split
from .segments import FRAMES, Segments

_SHORTEST = 20  # frames in an operation
_RATIO = 2.4  # the most by which one operation is longer than another


def segmentations(scales: Decimation, marks: Floats) -> Iterator[Segments]:
    """The ways to read marks, given in samples: once in every square, or once in every operation."""
    gaps = np.diff(marks)
    if len(gaps) < 2:
        return
    usual = np.median(gaps)
    plausible = (gaps > usual / 3.5) & (gaps < usual * 3.5)
    long, distance = otsu_split(np.log(gaps[plausible]), 0.01)
    if distance > 4 and len(gaps) >= 4:
        square, both = (float(np.median(gaps[plausible][each])) for each in (~long, long))
        if 1.6 < both / square < 1 + _RATIO:
            yield from _segments(scales, _with_multiplications(scales, marks, square, both))
    yield from _segments(scales, marks)


def _segments(scales: Decimation, marks: Floats) -> Iterator[Segments]:
    gaps = np.diff(marks)
    usual = float(np.median(gaps))
    # A gap that is just twice the usual one has lost its mark, unless there are many such.
    reach = _RATIO if np.mean((gaps > 1.6 * usual) | (gaps < usual / 1.6)) > 0.2 else 1.6
    plausible = (gaps > usual / reach) & (gaps < usual * reach)
    if plausible.sum() >= max(2, 0.6 * len(gaps)) and usual >= _SHORTEST * scales.levels[0].step:
        level = scales.level(usual, FRAMES)
        yield Segments(level, marks[:-1] / level.step, marks[1:] / level.step)[plausible]


def _with_multiplications(scales: Decimation, marks: Floats, square: float, both: float) -> Floats:
    """Move marks that lie in squares to where a multiplication may come between, and add one after each."""
    level = scales.level(square, FRAMES)
    gaps = Segments(level, marks[:-1] / level.step, marks[1:] / level.step)
    short, long = (np.abs(np.diff(marks) / each - 1) < 0.15 for each in (square, both))
    if not short.any() or not long.any():
        return marks
    points = round(square / level.step)
    alone = gaps.examples(short).rows(points).mean(axis=0)
    joined = gaps.examples(long).rows(round(both / level.step)).mean(axis=0)
    before, after = (
        np.cumsum((each - np.median(each)) ** 2)
        for each in (joined[:points] - alone, joined[-points:] - alone)
    )
    offset = float((before - after).argmin()) * level.step
    moved = marks[np.append(short | long, True)] + offset
    return np.sort(np.concatenate([moved, marks[1:][long] - square + offset])).clip(0, scales.samples)
