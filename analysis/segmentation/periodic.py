"""Finding operations in a trace so noisy that no single segment can serve as a motif.

This leans on a steady clock instead: the autocorrelation suggests a length, and shapes are averaged over
the best chain of operations of about that length, again and again, until they stand out of the noise.
"""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from ..signal.arrays import Floats, Integers
from ..signal.decimation import Decimation, Level, Signal
from ..signal.matching import products
from .motifs import MOST_MARKS, busiest

_LAGS = 80, 160  # frames; each level covers one octave
_SHORTEST = 20  # lag at the finest level
_FEWEST = 32  # operations
_HYPOTHESES = 4
_SEEDS = 3
_ROUNDS = 5
_ENERGY = 25  # of a shape over the noise's variance; less, and the chain itself would slip


def periodic_marks(scales: Decimation) -> Iterator[Floats]:
    """For the likeliest lengths of an operation, one mark in each operation, in samples."""
    hypotheses = [found for level in scales.levels if (found := _period(level, level is scales.levels[0]))]
    for _, period, level in sorted(hypotheses, key=lambda each: -each[0])[:_HYPOTHESES]:
        frames = level.frames - uniform_filter1d(level.frames, period | 1)
        if (marks := _track(frames, period)) is not None:
            yield marks.astype(np.float64) * level.step


def _period(level: Level, finest: bool) -> tuple[float, int, Level] | None:
    """How far the best lag of this level's octave stands out, if it does."""
    low, high = _SHORTEST if finest else _LAGS[0], min(_LAGS[1], len(level.frames) // _FEWEST)
    if high <= low or len(level.frames) > MOST_MARKS * high:
        return None
    frames = level.frames[max(0, len(level.frames) // 2 - (1 << 16)) :][: 1 << 17]
    frames = frames - uniform_filter1d(frames, 33)
    lags = products(frames, frames[: -high - 1])
    lags /= lags[0] + 1e-30
    period = low + int(lags[low : high + 1].argmax())
    chance = np.sqrt(2 * np.sum(lags[:8] ** 2) / len(frames))
    return (float(lags[period]), period, level) if lags[period] > 5 * chance else None


def _track(frames: Signal, period: int) -> Integers | None:
    excerpt, gaps = busiest(frames), [(int(0.7 * period), int(1.42 * period))]
    width = gaps[0][0]
    liveliest = np.argsort(-uniform_filter1d(excerpt**2, width)[width : -2 * width : width])[:_SEEDS]
    tries = [_settle(excerpt, [excerpt[width // 2 + width * seed :][:width]], gaps) for seed in liveliest]
    shapes, marks = max(tries, key=lambda each: each[0][0] @ each[0][0])

    # Now give each of the two commonest lengths a whole shape of its own.
    counts = np.convolve(np.bincount(np.diff(marks)), [1, 2, 1], "same")
    first = int(counts.argmax())
    second = int(np.where(np.abs(np.arange(len(counts)) - first) > 3, counts, 0).argmax())
    lengths = [first, second] if counts[second] > 0.1 * counts[first] else [first]
    gaps = [(length - 1 - length // 100, length + 1 + length // 100) for length in lengths]
    shapes, marks = _settle(excerpt, _averages(excerpt, marks, gaps), gaps)
    energy = min(shape @ shape for shape in shapes)
    noise = excerpt.var() - np.mean([shape.var() for shape in shapes])
    return _chain(frames, shapes, gaps) if energy > _ENERGY * noise else None


def _settle(
    frames: Signal, shapes: list[Signal], gaps: list[tuple[int, int]]
) -> tuple[list[Signal], Integers]:
    for _ in range(_ROUNDS):
        marks = _chain(frames, shapes, gaps)
        shapes = _averages(frames, marks, gaps)
    return shapes, marks


def _averages(frames: Signal, marks: Integers, gaps: list[tuple[int, int]]) -> list[Signal]:
    """For each range of gaps, the mean of the segments that such a gap follows."""
    shapes = []
    for low, high in gaps:
        starts = marks[:-1][(np.diff(marks) >= low) & (np.diff(marks) <= high)]
        shapes.append(frames[starts[:, None] + np.arange(low)].sum(axis=0) / np.float32(max(1, len(starts))))
    return shapes


def _chain(frames: Signal, shapes: list[Signal], gaps: list[tuple[int, int]]) -> Integers:
    """The likeliest chain of shapes from end to end of the frames, each followed after one of its gaps."""
    step, reach, count = min(low for low, _ in gaps), max(high for _, high in gaps), len(frames)
    # totals[k, reach + t] is the score of the best chain whose last shape is number k and starts at t.
    totals = np.full((len(shapes), reach + count), -np.inf)
    for total, shape in zip(totals, shapes, strict=True):
        scores = products(frames, shape) - shape @ shape / 2
        total[reach : reach + len(scores)] = scores
    best = np.zeros(count)
    for start in range(step, count, step):
        stop = min(count, start + step)
        arrivals = [
            maximum_filter1d(total[reach + start - high : reach + stop - low], high - low + 1)[
                (high - low + 1) // 2 :
            ]
            for total, (low, high) in zip(totals, gaps, strict=True)
        ]
        best[start:stop] = np.max([each[: stop - start] for each in arrivals], axis=0)
        best[start:reach] = np.maximum(best[start:reach], 0)
        totals[:, reach + start : reach + stop] += best[start:stop]

    marks = [count - reach + int(best[-reach:].argmax())]
    while True:
        options = [
            total[reach + marks[-1] - high : reach + marks[-1] - low + 1]
            for total, (low, high) in zip(totals, gaps, strict=True)
        ]
        number = int(np.argmax([each.max() for each in options]))
        if options[number].max() <= (0 if marks[-1] < reach else -np.inf):
            return np.array(marks[::-1])
        marks.append(marks[-1] - gaps[number][1] + int(options[number].argmax()))
