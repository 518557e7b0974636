"""Finding operations: a motif is a short shape that comes back at about even intervals.

Nothing here knows what an operation is. Inner loops, operations and groups of operations all have
motifs, and the caller picks the ones whose period makes sense to it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from ..signal.arrays import Floats, Integers
from ..signal.decimation import Decimation, Level, Signal
from ..signal.matching import energies, products

MOST_MARKS = 30_000
_WIDTHS = (16, 64)  # of a motif, in frames
_SEEDS = 12  # shapes tried for each level and width
_EXCERPT = 1 << 14  # frames in which a motif is learnt
_FAINTEST = 0.03
_SHORT = 1 << 16  # samples; a shorter trace has few operations, and more shapes are tried
_KEPT = 3  # motifs for each level and width


@dataclass(frozen=True)
class Motif:
    level: Level
    shape: Signal
    threshold: float  # the similarity from which a segment counts as a match
    interval: float  # the usual one between matches, in samples
    clarity: float  # by how much its matches beat the next best; up to about 1

    def marks(self) -> Floats:
        """The samples at which its middle occurs in the whole trace, ascending."""
        width = len(self.shape)
        matcher = _Matcher(_without_drift(self.level.frames, width), width)
        similarity = matcher.similarity(self.shape)
        peaks = matcher.peaks(similarity)
        peaks = np.sort(peaks[similarity[peaks] > self.threshold])
        return (_between_frames(similarity, peaks) + width / 2) * self.level.step


class _Matcher:
    """Similarity of shapes to every segment of a signal: 1 if equal but for an offset, 0 if unrelated."""

    def __init__(self, signal: Signal, width: int) -> None:
        self.signal, self.width = signal, width
        self.energy = energies(signal, width)

    def similarity(self, shape: Signal) -> Signal:
        shape = shape - shape.mean()
        return 2 * products(self.signal, shape) / (self.energy + shape @ shape + 1e-6)

    def peaks(self, values: Signal) -> Integers:
        """Local maxima, highest first."""
        found = np.flatnonzero((values == maximum_filter1d(values, self.width + 1)) & (values > 1e-3))
        return found[np.argsort(-values[found], kind="stable")]


def find_motifs(scales: Decimation) -> list[Motif]:
    """The motifs of a trace at all time scales, clearest first."""
    found = [
        motif
        for level in scales.levels
        for width in _WIDTHS
        if len(level.frames) >= 4 * width
        for motif in _motifs_at(level, width, thorough=scales.samples < _SHORT)
    ]
    return sorted(found, key=lambda each: -each.clarity)


def _motifs_at(level: Level, width: int, thorough: bool) -> list[Motif]:
    excerpt = _Matcher(_without_drift(busiest(level.frames), width), width)
    learnt: list[tuple[Motif, Integers]] = []
    for seed in _seeds(excerpt, _SEEDS * (4 if thorough and len(level.frames) < _EXCERPT // 8 else 1)):
        fresh = all(np.abs(matches - seed).min() > width / 8 for _, matches in learnt)
        if fresh and (found := _learn(level, excerpt, seed)):
            learnt.append(found)
    kept: list[tuple[Motif, Integers]] = []
    for motif, matches in sorted(learnt, key=lambda each: -each[0].clarity):
        crowded = len(matches) * len(level.frames) / len(excerpt.signal) > MOST_MARKS
        if not crowded and not any(_same(matches, other, width) for _, other in kept):
            kept.append((motif, matches))
    return [motif for motif, _ in kept[:_KEPT]]


def _without_drift(frames: Signal, width: int) -> Signal:
    return frames - uniform_filter1d(frames, 2 * width + 1)


def busiest(frames: Signal) -> Signal:
    """An excerpt about the middle of the activity, which idle time at either end hardly moves."""
    if len(frames) <= _EXCERPT:
        return frames
    energy = np.cumsum(frames[: len(frames) // 128 * 128].reshape(-1, 128).var(axis=1))
    middle = 128 * int(np.searchsorted(energy, energy[-1] / 2))
    start = max(0, min(middle - _EXCERPT // 2, len(frames) - _EXCERPT))
    return frames[start : start + _EXCERPT]


def _seeds(matcher: _Matcher, count: int) -> Integers:
    """Where to take shapes from: the liveliest segments, ever more thinly down the ranking."""
    ranked = matcher.peaks(matcher.energy)
    if not len(ranked):
        return ranked
    return ranked[np.unique(np.geomspace(2, len(ranked) + 1, count).astype(int) - 2)]


def _learn(level: Level, matcher: _Matcher, seed: int) -> tuple[Motif, Integers] | None:
    """Grow a motif from one segment, by averaging its best matches and looking again."""
    span = np.arange(matcher.width)
    shape = matcher.signal[seed + span]
    for turn in range(3):
        similarity = matcher.similarity(shape)
        peaks = matcher.peaks(similarity)
        if turn == 0:
            similarity[seed] = similarity[peaks[:2]].min(initial=1)  # that it matches itself says nothing
        heights = np.append(similarity[peaks], 0)
        count, threshold = _break(heights)
        if count < 3 or (turn and count < 0.02 * len(peaks)):
            return None
        shape, used = matcher.signal[peaks[:count, None] + span].mean(axis=0), shape
    matches = np.sort(peaks[:count])
    gaps = np.diff(matches)
    short = np.quantile(gaps, 0.3)
    even = np.mean((gaps > 0.6 * short) & (gaps < 3.3 * short))
    if even < 0.8 or short < 0.9 * matcher.width:
        return None
    clarity = _margin(similarity, matches, int(min(matcher.width / 2, short / 5)))
    clarity *= even**2 * _two_valued(gaps) ** 2 * count / (count + 4)
    if clarity < _FAINTEST:
        return None
    return Motif(level, used, threshold, float(np.median(gaps)) * level.step, float(clarity)), matches


def _two_valued(gaps: Integers) -> float:
    """The share of the gaps that are near one of two lengths, as those between operations or bits are."""
    logs = np.log(gaps[:200])
    near = np.abs(logs[:, None] - logs) < 0.1
    rest = ~near[near.sum(axis=1).argmax()]
    return float(1 - (rest.sum() - near[:, rest].sum(axis=1).max()) / len(logs))


def _margin(similarity: Signal, matches: Integers, reach: int) -> float:
    """By how much the weaker matches beat the stronger of their candidates, one between each two."""
    edges = np.column_stack([matches[:-1] + reach, np.maximum(matches[1:], matches[:-1] + 2 * reach) - reach])
    runners_up = np.maximum.reduceat(similarity, np.minimum(edges.ravel(), len(similarity) - 1))[::2]
    return float(np.quantile(similarity[matches], 0.3) - np.quantile(runners_up, 0.7))


def _break(heights: Signal) -> tuple[int, float]:
    """How many of the descending `heights` stand clear of the rest, and a height between the two."""
    if len(heights) < 4:
        return 0, 0.0
    counts = np.arange(3, len(heights))
    above = heights[counts - 1 - counts // 8]
    below = heights[np.minimum(counts + counts // 8, len(heights) - 1)]
    drops = (above - below) * above * counts / (counts + 4) * (counts + counts // 8 < len(heights) - 1)
    best = int(drops.argmax())
    near = np.flatnonzero(np.abs(counts - counts[best]) <= counts[best] // 8)
    count = int(counts[near[(heights[counts[near] - 1] - heights[counts[near]]).argmax()]])
    return count, float(heights[count - 1] + heights[count]) / 2


def _same(one: Integers, other: Integers, width: int) -> bool:
    if abs(len(one) - len(other)) > len(one) // 8:
        return False
    nearest = np.abs(one[:32, None] - other).min(axis=1)
    return bool(np.median(nearest) < width / 2)


def _between_frames(values: Signal, peaks: Integers) -> Floats:
    """The tops of parabolas through each peak and its neighbours."""
    left, top, right = (values[np.clip(peaks + shift, 0, len(values) - 1)] for shift in (-1, 0, 1))
    return peaks + (right - left) / (2 * np.maximum(2 * top - left - right, 1e-9)).astype(np.float64)
