"""Motifs: short shapes that come back at about even intervals, looked for at every time scale.

Nothing here knows what an operation is. Inner loops, operations and groups of operations all have motifs.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
from scipy.ndimage import uniform_filter1d

from leaklab.analysis import _native

from ..signal.arrays import Floats, Integers
from ..signal.decimation import Decimation, Level, Signal
from ..signal.matching import energies, products

MOST_MARKS = 30_000  # over the operations of a 16,384-bit exponent
_WIDTHS = (16, 64, 256)  # in frames: a landmark in uneven code, up to a whole operation in noise
_WIDE = (512, 2048, 8192)  # at the finest level only, and only where the others fail
_SEEDS = 8  # shapes tried for each level and width
_EXCERPT = 1 << 13  # frames in which a motif is learnt
_ROWS, _PRODUCTS = 3.5, 12  # in a product, and in a trace, at least
_FAINTEST = 0.03  # clarity; white noise seldom reaches it


@dataclass(frozen=True)
class Motif:
    level: Level
    interval: float  # the shorter of the usual ones between matches, in samples
    clarity: float  # by how much its matches beat the next best; up to about 1
    find: Callable[[], Floats]

    @cached_property
    def marks(self) -> Floats:
        """The samples at which its middle occurs in the whole trace, ascending."""
        return self.find()


class _Matcher:
    def __init__(self, frames: Signal, width: int) -> None:
        self.wide = width > _WIDTHS[-1]
        self.signal, self.width = frames - uniform_filter1d(frames, 17 if self.wide else 2 * width + 1), width
        self.energy = energies(self.signal, width)

    def match(self, shape: Signal) -> tuple[Signal, Integers]:
        """The similarity at each place, 1 if equal but for an offset and 0 if unrelated; and its peaks."""
        shape = shape - shape.sum() / self.width
        if self.wide:
            similarity = 2 * products(self.signal, shape) / (self.energy + shape @ shape + 1e-6)
        else:
            similarity = _native.similarity(self.signal, shape, self.energy, shape @ shape + 1e-6)
        return similarity, _native.peaks(similarity, self.width // 2)


def find_motifs(scales: Decimation) -> list[Motif]:
    """The clearest first."""
    found = [
        motif
        for level in scales.levels
        for width in _WIDTHS
        if len(level.frames) >= 4 * width
        for motif in _motifs_at(level, width)
        if scales.samples < MOST_MARKS * motif.interval
    ]
    return sorted(found, key=lambda each: -each.clarity)


def find_breaks(motifs: list[Motif]) -> Iterator[Motif]:
    """Where the rows of a product break step, at even intervals. The mean power may show nothing there."""
    for motif in motifs:
        if len(gaps := np.diff(motif.marks)) < _ROWS * _PRODUCTS:
            continue
        # Rows alone take less time than a row and a junction.
        longest = np.convolve(gaps, np.ones(2), "same") > 2.2 * np.median(gaps)
        marks = motif.marks[1:][longest & ~np.append(longest[1:], False)]
        if _PRODUCTS < len(marks) < len(gaps) / _ROWS:
            interval = float(np.quantile(np.diff(marks), 0.3))
            near = np.abs(np.diff(marks) / interval - 1)
            if np.mean(near < 0.12) > 0.8:
                yield Motif(motif.level, interval, motif.clarity * float(np.mean(near < 0.12)), marks.copy)


def find_wide_motifs(scales: Decimation) -> Iterator[Motif]:
    """Thousands of samples that recur in step, as those of constant-time code do on the target's own clock.
    They stand out of heavy noise, and tell one series of products from another."""
    level = scales.levels[0]
    for width in _WIDE:
        if len(level.frames) >= 16 * width:
            yield from _motifs_at(level, width)


def _motifs_at(level: Level, width: int) -> list[Motif]:
    """Seeds are the liveliest places, ever more thinly down the ranking."""
    matcher = _Matcher(_busiest(level.frames, max(_EXCERPT, 48 * width * (width > _WIDTHS[-1]))), width)
    whole = cache(
        lambda: matcher if len(matcher.signal) == len(level.frames) else _Matcher(level.frames, width)
    )
    lively = _native.peaks(matcher.energy, width // 2)
    lively = lively[np.argsort(-matcher.energy[lively])]
    ranks = np.unique(np.geomspace(2, len(lively) + 2, _SEEDS, endpoint=False).astype(int) - 2)
    motifs, taken = [], np.array([-width])
    for seed in lively[ranks[: len(lively)]]:
        if np.abs(taken - seed).min() > width / 4 and (found := _learn(level, matcher, whole, seed)):
            motifs.append(found[0])
            taken = np.append(taken, found[1])
    return motifs


def _busiest(frames: Signal, length: int) -> Signal:
    """An excerpt about the middle of the activity, which idle time at either end hardly moves."""
    if len(frames) <= length:
        return frames
    stride = len(frames) // length
    energy = np.cumsum(frames[: len(frames) // 128 * 128].reshape(-1, 128)[::stride].std(axis=1))
    middle = 128 * stride * int(np.searchsorted(energy, energy[-1] / 2))
    return frames[max(0, min(middle - length // 2, len(frames) - length)) :][:length]


def _learn(
    level: Level, matcher: _Matcher, whole: Callable[[], _Matcher], seed: int
) -> tuple[Motif, Integers] | None:
    """Grow a motif from one place, by averaging its best matches and looking again."""
    span = np.arange(matcher.width)
    shape = matcher.signal[seed + span]
    for turn in range(3):
        similarity, peaks = matcher.match(shape)
        heights = similarity[peaks]
        if len(peaks) < 3:
            return None
        if turn == 0:
            heights = np.minimum(heights, np.sort(heights)[-2])  # that it matches itself says nothing
        threshold = _break(heights, len(similarity) // matcher.width)
        matches = peaks[heights > threshold]
        gaps = np.sort(np.diff(matches))
        if len(matches) < 3 or (short := gaps[len(gaps) * 3 // 10]) < 0.45 * turn * matcher.width:
            return None
        if (even := np.mean((gaps > 0.6 * short) & (gaps < 3.3 * short))) < 0.4 * turn:
            return None
        if turn < 2:
            shape, parents = matcher.signal[matches[:, None] + span].mean(axis=0), matches
    # A match is judged as if it had not gone into the shape.
    own = 2 * matcher.energy[parents] / (matcher.energy[parents] + shape @ shape + 1e-6)
    similarity[parents] = (len(parents) * similarity[parents] - own) / (len(parents) - 1)
    clarity = _margin(similarity, matches, int(min(matcher.width / 2, short / 5)))
    clarity *= even**2 * len(matches) / (len(matches) + 4)
    if clarity < _FAINTEST:
        return None
    find = partial(_marks, whole, level.step, shape, threshold)
    return Motif(level, float(short) * level.step, float(clarity), find), matches


def _marks(whole: Callable[[], _Matcher], step: int, shape: Signal, threshold: float) -> Floats:
    similarity, peaks = whole().match(shape)
    peaks = peaks[similarity[peaks] > threshold]
    low, top, high = similarity.take(peaks + np.array([[-1], [0], [1]]), mode="clip")
    tops = peaks + (high - low) / (4 * top - 2 * low - 2 * high + 1e-9)  # of the parabolas through them
    return (tops + len(shape) / 2) * step


def _margin(similarity: Signal, matches: Integers, reach: int) -> float:
    """By how much the weaker matches beat the stronger of their rivals, one between each two."""
    edges = np.column_stack([matches[:-1] + reach, np.maximum(matches[1:], matches[:-1] + 2 * reach) - reach])
    rivals = np.sort(np.maximum.reduceat(similarity, np.minimum(edges.ravel(), len(similarity) - 1))[::2])
    height = np.sort(similarity[matches])[len(matches) * 3 // 10]
    return float((height - rivals[len(rivals) * 7 // 10]) / np.sqrt(max(height, 0.1)))


def _break(heights: Signal, most: int) -> float:
    """A height that parts those which stand clear, `most` at most, from the rest."""
    heights = np.append(np.sort(heights)[::-1], 0)
    counts = np.arange(3, len(heights))
    lower = np.minimum(counts + counts // 8, len(heights) - 1)
    above = heights[counts - 1 - counts // 8]
    best = int(
        counts[
            ((above - heights[lower]) * above * counts / (counts + 4))[
                : max(1, min(most - 2, len(counts) * 7 // 8 - 1))
            ].argmax()
        ]
    )
    near = heights[max(2, best - 1 - best // 8) : best + best // 8 + 1]
    step = int(np.diff(near).argmin())
    return float(near[step] + near[step + 1]) / 2
