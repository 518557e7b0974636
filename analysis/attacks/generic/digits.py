"""Finding the moments in a trace at which the firmware takes up each digit of its secret."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.signal import find_peaks

from leaklab.traces import Window

from ...signal.changes import change_point
from ...signal.matching import correlations, excerpt, locate
from ..mesd.divergence import squared_difference
from .survey import WIDEST_DIGIT, Comparer

_SURVEYED = range(8, 26)  # ranks of bits: past those that may be special, and three of the widest digits
_DIGIT_GAP = 0.4  # passes: bits of one digit part within the operation that uses it
_LONGEST_SEGMENT = 1 << 18  # samples; it bounds the memory for the moments of all classes

# A branch is known by the code about it, from within the operation before to within the one that follows.
_BRANCH_BEFORE, _BRANCH_AFTER = 64, 96
_BRANCH_SLIP = 32  # samples by which noise may misplace it
_BRANCH_REPEATS = 8  # traces averaged, to place it to the sample
_SHARP = 3  # times the noise: runs that are out of step differ by far more
_CHUNK = 1 << 22  # samples that are searched at once
_FEWEST_BRANCHES = 15 / 16  # of the bits: a secret has few leading zeros
_STRAY_BRANCHES = 3  # at either end: the first and last run other code, and so may code outside the loop
_CLEARLY = 0.1  # by which the match for one value of a bit must beat the other's
_ALONE = 0.6  # of the usual time to the next branch: a product that follows it ends halfway, and looks alike


@dataclass(frozen=True)
class Digits(ABC):
    bits: list[list[int]]  # of each digit, in the order of reading
    before: int  # samples of a segment, up to the digit's moment
    length: int

    @property
    def width(self) -> int:
        return max(map(len, self.bits))

    @abstractmethod
    def moments(self, trace: NDArray[Any]) -> list[int]: ...

    def placements(self, moments: int) -> list[int]:
        """The places that the first of so many moments may have among the digits, the likeliest first."""
        return [0]

    def cut(self, trace: NDArray[Any], moments: list[int]) -> NDArray[Any]:
        segments = np.empty((len(moments), self.length), trace.dtype)
        for row, moment in zip(segments, moments, strict=True):
            row[:] = excerpt(trace, moment - self.before, self.length)
        return segments

    def overlap(self, first: int, moments: int) -> tuple[range, slice]:
        """For a placement: the digits that have a moment, and those moments."""
        places = range(max(first, 0), max(min(first + moments, len(self.bits)), first, 0))
        return places, slice(places.start - first, places.stop - first)

    def place(self, moments: list[int], secret: int) -> int:
        """For a known secret: the placement at which the time after each moment follows its digit."""

        def fit(first: int) -> float:
            places, which = self.overlap(first, len(moments) - 1)
            times, values = np.diff(moments)[which], self.values(secret)[places]
            return abs(np.corrcoef(times, values)[0, 1]) if len(times) and times.std() * values.std() else 0

        usual, *_ = placements = self.placements(len(moments))
        best = max(placements, key=fit)
        return best if fit(best) > 1 / 2 else usual

    def values(self, secret: int) -> NDArray[np.int64]:
        return np.array([sum((secret >> bit & 1) << n for n, bit in enumerate(each)) for each in self.bits])

    def secret(self, place: int, value: int) -> int:
        """The secret that has this one digit."""
        return sum((value >> n & 1) << bit for n, bit in enumerate(self.bits[place]))


@dataclass(frozen=True)
class _Regular(Digits):
    """Each digit is looked for one spacing on from the last, by the code that all digits run."""

    pattern: NDArray[np.float32]
    known: int  # the digit from which that is
    moment: int
    spacing: float
    reach: int

    def moments(self, trace: NDArray[Any]) -> list[int]:
        def near(sample: float) -> int:
            return locate(trace, self.pattern, round(sample) - self.before, self.reach) + self.before

        moments = [near(self.moment)]
        for _ in range(self.known):
            moments.insert(0, near(moments[0] - self.spacing))
        while len(moments) < len(self.bits):
            moments.append(near(moments[-1] + self.spacing))
        return moments


@dataclass(frozen=True)
class _Branching(Digits):
    """Each bit is found by the branch on it. A loop may leave out leading zeros, and the top one."""

    patterns: NDArray[np.float32]  # for the start, middle and end of a byte x a zero and a one x samples
    gaps: tuple[float, float]  # to the next branch, after a zero and after a one

    def moments(self, trace: NDArray[Any]) -> list[int]:
        branches: list[tuple[int, float]] = []  # each with the samples after it that it takes up
        peaks = sorted(self._peaks(trace), reverse=True)[: 2 * len(self.bits)]
        fewest = int(_FEWEST_BRANCHES * len(self.bits)) - _STRAY_BRANCHES
        drops = -np.diff([match for match, _, _ in peaks])[fewest - 1 :]
        for _, start, taken in peaks[: fewest + int(drops.argmax())] if len(drops) else peaks:
            if not any(-taken < start - other < others for other, others in branches):
                branches.append((start, taken))
        return sorted(start + self.before for start, _ in branches)

    def placements(self, moments: int) -> list[int]:
        from_the_top = self.bits[0][0] % 8 == 7  # so the digits that are left out come first
        usual = len(self.bits) - moments if from_the_top else 0
        return [usual + shift for shift in sorted(range(-_STRAY_BRANCHES, _STRAY_BRANCHES + 1), key=abs)]

    def _peaks(self, trace: NDArray[Any]) -> Iterator[tuple[float, int, float]]:
        """The best matches of each stretch, with their starts and the samples that they take up."""
        for start in range(0, len(trace) - self.length, _CHUNK):
            part = trace[start : start + _CHUNK + self.length - 1].astype(np.float32)
            part -= part.mean()
            zero, one = (
                reduce(np.maximum, (correlations(part, each, 1) for each in self.patterns[:, bit]))
                for bit in (0, 1)
            )
            match = np.maximum(zero, one)
            for peak in find_peaks(match, distance=max(min(self.gaps) / 4, 1))[0].tolist():
                lead = float(one[peak] - zero[peak])
                gap = self.gaps[lead > 0] if abs(lead) > _CLEARLY else min(self.gaps)
                yield float(match[peak]), start + peak, _ALONE * gap


def find_digits(comparer: Comparer, order: list[int]) -> Digits | None:
    """From the second device. None if its bits are read in no rhythm that is known here."""
    devices, ranks = comparer.devices, [rank for rank in _SURVEYED if rank < len(order)]
    onsets = comparer.onsets([order[rank] for rank in ranks])
    seen = {rank: onset for rank, onset in zip(ranks, onsets, strict=True) if onset is not None}
    gap = _DIGIT_GAP * comparer.pass_samples
    firsts = [rank for rank in seen if rank - 1 in seen and seen[rank] - seen[rank - 1] > gap]
    if len(firsts) < 2:
        return None
    if (width := int(np.median(np.diff(firsts)))) > WIDEST_DIGIT:
        return None
    regular = len({devices.cycles(devices.own_secret(number)) for number in range(3)}) == 1
    if width == 1 and not regular:
        return _branching(comparer, order, seen)

    first, *_, last = firsts
    spacing = (seen[last] - seen[first]) * width / (last - first)
    length = min(round(spacing), _LONGEST_SEGMENT)
    start = max(seen[first] - length // 2, 0)  # a digit is fetched before runs are seen to part over it
    (pattern,) = comparer.record([comparer.own], Window(start, start + length))
    bits = [order[max(rank, 0) : rank + width] for rank in range(first % width - width, len(order), width)]
    bits = [each for each in bits if each]
    known = next(place for place, each in enumerate(bits) if order[first] in each)
    reach = comparer.lead // 2 + devices.jitter
    return _Regular(bits, seen[first] - start, len(pattern), pattern, known, seen[first], spacing, reach)


def _branching(comparer: Comparer, order: list[int], onsets: dict[int, int]) -> Digits:
    length, pairs = _BRANCH_BEFORE + _BRANCH_AFTER, []
    gaps: list[list[int]] = [[], []]
    comparer.calibrate(_BRANCH_REPEATS)
    for rank, onset in onsets.items():
        start = max(onset - comparer.lead, 0)
        secrets = [comparer.own & ~(1 << order[rank]), comparer.own | 1 << order[rank]]
        zero, one = comparer.record(secrets, Window(start, onset + comparer.lead + length))
        one = comparer.aligned(one, zero)
        parting = change_point(squared_difference(zero, one) - _SHARP * comparer.noise)
        wide = parting - _BRANCH_BEFORE - _BRANCH_SLIP, length + 2 * _BRANCH_SLIP
        pairs.append(np.array([excerpt(zero, *wide), excerpt(one, *wide)]))
        if rank + 1 in onsets:
            gaps[comparer.own >> order[rank] & 1].append(onsets[rank + 1] - onset)
    groups = defaultdict(list)
    for rank, pair in zip(onsets, _aligned(pairs, length), strict=True):
        groups[rank % 8 == 0, rank % 8 == 7].append(pair)
    patterns = np.array([np.mean(group, axis=0) for group in groups.values()])
    after_zero, after_one = (float(np.median(each or gaps[0] + gaps[1])) for each in gaps)
    return _Branching([[bit] for bit in order], _BRANCH_BEFORE, length, patterns, (after_zero, after_one))


def _aligned(pairs: list[NDArray[np.float32]], length: int) -> list[NDArray[np.float32]]:
    aligned = [pairs[0][:, _BRANCH_SLIP:-_BRANCH_SLIP]]
    for _ in range(2):  # first on the one pair, then on the mean of all
        mean = np.mean(aligned, axis=0)
        matches = (correlations(zero, mean[0], 1) + correlations(one, mean[1], 1) for zero, one in pairs)
        aligned = [pair[:, at : at + length] for pair, at in zip(pairs, map(np.argmax, matches), strict=True)]
    return aligned
