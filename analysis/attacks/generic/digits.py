"""Finding the moments in a trace at which the firmware takes up each digit of its secret."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import Window

from ...signal.changes import change_point
from ...signal.matching import correlations, excerpt, locate
from ..mesd.divergence import squared_difference
from .survey import Comparer

_SURVEYED = range(8, 26)  # ranks of bits: past those that may be special, and three of the widest digits
_DIGIT_GAP = 0.4  # passes: bits of one digit part within the operation that uses it
_LONGEST_SEGMENT = 1 << 18  # samples; it bounds the memory for the moments of all classes

# A branch is known by the instructions about it: the fetch of the bit, and the call that follows.
_BRANCH_BEFORE, _BRANCH_AFTER = 24, 40
_BRANCH_SLIP = 12  # samples by which noise may misplace it
_SHARP = 3  # times the noise: runs that are out of step differ by far more
_CHUNK = 1 << 22  # samples that are searched at once
_FEWEST_BRANCHES = 4
_STRAY_BRANCHES = 4  # the code that skips leading zeros tests bits just as the loop does


@dataclass(frozen=True)
class Digits(ABC):
    bits: list[list[int]]  # of each digit, in the order of reading
    before: int  # samples of a segment, up to the digit's moment
    length: int

    @property
    def width(self) -> int:
        return max(map(len, self.bits))

    @abstractmethod
    def moments(self, trace: NDArray[Any]) -> tuple[range, list[int]]:
        """Which digits the trace has, and their samples."""

    def cut(self, trace: NDArray[Any]) -> tuple[range, NDArray[Any]]:
        """Which digits the trace has, and a row of samples for each."""
        places, moments = self.moments(trace)
        segments = np.empty((len(moments), self.length), trace.dtype)
        for row, moment in zip(segments, moments, strict=True):
            row[:] = excerpt(trace, moment - self.before, self.length)
        return places, segments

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

    def moments(self, trace: NDArray[Any]) -> tuple[range, list[int]]:
        def near(sample: float) -> int:
            return locate(trace, self.pattern, round(sample) - self.before, self.reach) + self.before

        moments = [near(self.moment)]
        for _ in range(self.known):
            moments.insert(0, near(moments[0] - self.spacing))
        while len(moments) < len(self.bits):
            moments.append(near(moments[-1] + self.spacing))
        return range(len(self.bits)), moments


@dataclass(frozen=True)
class _Branching(Digits):
    """Each bit is found by the branch on it. A loop may leave out leading zeros, and the top one."""

    patterns: NDArray[np.float32]  # for a zero and for a one
    apart: int  # samples, at least

    def moments(self, trace: NDArray[Any]) -> tuple[range, list[int]]:
        count, match = len(self.bits), self._match(trace)
        rows = match[: len(match) // self.apart * self.apart].reshape(-1, self.apart)
        peaks: list[int] = []
        for row in np.argsort(-rows.max(axis=1)):
            peak = int(row * self.apart + rows[row].argmax())
            if all(abs(peak - other) >= self.apart for other in peaks):
                peaks.append(peak)
            if len(peaks) > count + _STRAY_BRANCHES:
                break
        if len(drops := -np.diff(match[peaks])[_FEWEST_BRANCHES - 1 :]) == 0:
            return range(0), []
        moments = [peak + self.before for peak in sorted(peaks[: _FEWEST_BRANCHES + int(drops.argmax())])]
        if self.bits[0][0] % 8 == 7:  # from the top down
            return range(count)[-len(moments) :], moments[-count:]
        return range(count)[: len(moments)], moments[:count]

    def _match(self, trace: NDArray[Any]) -> NDArray[np.float16]:
        match = np.zeros(len(trace), np.float16)
        for start in range(0, len(trace) - self.length, _CHUNK):
            part = trace[start : start + _CHUNK + self.length - 1].astype(np.float32)
            best = np.maximum(*(correlations(part - part.mean(), each, 1) for each in self.patterns))
            match[start : start + len(best)] = best
        return match


def find_digits(comparer: Comparer, order: list[int]) -> Digits | None:
    """From the second device. None if its bits are read in no rhythm that is known here."""
    devices, ranks = comparer.devices, [rank for rank in _SURVEYED if rank < len(order)]
    onsets = comparer.onsets([order[rank] for rank in ranks])
    seen = {rank: onset for rank, onset in zip(ranks, onsets, strict=True) if onset is not None}
    gap = _DIGIT_GAP * comparer.pass_samples
    firsts = [rank for rank in seen if rank - 1 in seen and seen[rank] - seen[rank - 1] > gap]
    if len(firsts) < 2:
        return None
    width = int(np.median(np.diff(firsts)))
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
    for rank, onset in onsets.items():
        start = max(onset - comparer.lead, 0)
        secrets = [comparer.own & ~(1 << order[rank]), comparer.own | 1 << order[rank]]
        zero, one = comparer.record(secrets, Window(start, onset + comparer.lead))
        one = comparer.aligned(one, zero)
        parting = change_point(squared_difference(zero, one) - _SHARP * comparer.noise)
        wide = (parting - _BRANCH_BEFORE - _BRANCH_SLIP, length + 2 * _BRANCH_SLIP)
        pairs.append(np.array([excerpt(zero, *wide), excerpt(one, *wide)]))

    patterns = pairs[0][:, _BRANCH_SLIP:-_BRANCH_SLIP]
    for _ in range(2):  # first on the one pair, then on the mean of all
        best = [
            np.argmax(sum(correlations(*each, 1) for each in zip(pair, patterns, strict=True)))
            for pair in pairs
        ]
        patterns = np.mean([pair[:, at : at + length] for pair, at in zip(pairs, best, strict=True)], axis=0)
    return _Branching([[bit] for bit in order], _BRANCH_BEFORE, length, patterns, comparer.lead)
