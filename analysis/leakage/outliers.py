"""Bad traces: those that a glitch, a loose probe or a stale buffer has made unlike the others."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from .. import _native
from .baseline import Baseline, Split, Spread

SHORTEST_FLAT = 16  # samples; fewer can be equal by chance
_GLANCE = 32  # samples; nearly every live trace moves within so many
_BURST = 16  # samples, as in the native kernel
_NEIGHBOURS = 17  # traces, whose median level follows a drift and not a jump
_FEWEST_UNIQUE = 64  # noisy samples, which two traces do not share by chance
_FINGERPRINT = np.random.default_rng(0).integers(1 << 63, size=2 * _FEWEST_UNIQUE, dtype=np.uint64) * 2 + 1
_JUMP = 3  # deviations that count as one, since a level varies more freely than a sample
_FAR = np.log(20**2)
_ABSURD = np.log(1e12**2)  # no noise reaches 10^12 deviations, and a scope's 9.9e37 does
_MANY = 0.02  # of the traces
_UNEVEN = 0.01  # a chance below which traces do not just happen to gather in one class

# A fence lies above a quantile by a multiple of its distance from a lower one, and at least by a least step.
# On a logarithmic scale the largest of heavy-tailed values follow Gumbel's law, whatever the tail, and the
# multiples are those that it passes about once in 100,000 traces.
_FENCE = (0.1, 0.5, 10, np.log(4))  # lower quantile, quantile, multiple, least step
_LOW_FENCE = (0.04, 0.2, 17, np.log(16))  # holds when most traces are bad
_HIGH_FENCE = (0.5, 0.9, 6, 0.0)  # holds when the tail is heavier than the bulk suggests
_FEWEST_FOR_LOW = 50  # traces


@dataclass(frozen=True)
class Marks:
    """For each trace. Distances from the baseline are log(1 + z^2), so that no value outweighs the rest."""

    peak: NDArray[np.float32]  # the largest distance
    at: NDArray[np.int64]  # its column
    burst: NDArray[np.float32]  # the largest mean distance over 16 samples
    total: NDArray[np.float32]  # the sum of all
    level: NDArray[np.float32]  # in deviations of the noise, times the number of samples
    moving: NDArray[np.bool_]  # it is not one constant value
    fingerprint: NDArray[np.uint64]  # of samples that noise moves; 0 where they are too few to be unique

    @classmethod
    def blank(cls, traces: int) -> Self:
        peak, burst, total, level = np.zeros((4, traces), np.float32)
        at, moving, fingerprint = (np.zeros(traces, kind) for kind in (np.int64, bool, np.uint64))
        return cls(peak, at, burst, total, level, moving, fingerprint)

    def take_in(
        self, rows: NDArray[np.intp], batch: NDArray[Any], split: Split, baseline: Baseline, start: int
    ) -> None:
        sums, at = _native.distances(split.rest, baseline.noise)
        farthest = split.rest[np.arange(len(rows)), at] / baseline.noise[at]
        self.peak[rows], self.at[rows] = np.log(1 + farthest**2), start + at
        self.total[rows], self.burst[rows] = sums.sum(axis=1), sums.max(axis=1) / _BURST
        self.level[rows] = split.levels[:, 0] * split.lengths

        moving = (batch[:, : min(_GLANCE, split.lengths.min())] != batch[:, :1]).any(axis=1)
        inside = np.arange(batch.shape[1]) < split.lengths[~moving, None]
        moving[~moving] = ((batch[~moving] != batch[~moving, :1]) & inside).any(axis=1)
        self.moving[rows] = moving

        noisy = baseline.noisy
        if len(noisy) >= _FEWEST_UNIQUE:
            # From all along, as neighbours move together.
            noisy = noisy[:: -(-len(noisy) // len(_FINGERPRINT))]
            bits = np.ascontiguousarray(batch[:, noisy] - baseline.pattern[noisy], np.float32).view(np.uint32)
            unique = split.lengths > noisy[_FEWEST_UNIQUE - 1]
            self.fingerprint[rows] = (bits @ _FINGERPRINT[: len(noisy)]) * unique

    def join(self, later: "Marks") -> "Marks":
        return Marks(
            np.maximum(self.peak, later.peak),
            np.where(later.peak > self.peak, later.at, self.at),
            np.maximum(self.burst, later.burst),
            self.total + later.total,
            self.level + later.level,
            self.moving | later.moving,
            self.fingerprint + later.fingerprint,
        )


@dataclass(frozen=True)
class BadTraces:
    broken: dict[str, NDArray[np.bool_]]  # by what is wrong with them; they hold no measurement
    outlying: NDArray[np.bool_]  # a fault, or something rare that the device did
    struck: NDArray[np.bool_]  # not bad, but with far values at one place, where they could hide a leak

    @property
    def causes(self) -> dict[str, NDArray[np.bool_]]:
        return {**self.broken, "far from the others": self.outlying, "far values at one place": self.struck}

    @property
    def all(self) -> NDArray[np.bool_]:
        return np.any([*self.broken.values(), self.outlying], axis=0)


def find_bad(marks: Marks, lengths: NDArray[np.int64], labels: NDArray[np.int8], noisy: bool) -> BadTraces:
    """Labels never put a trace out. Where those found gather in a class, as they do in a noisier one, labels
    keep in the ones that are ordinary for it.

    `noisy` says that the set has noise, so that a trace without any, or with another's, is a fault.
    """
    used = (labels >= 0) & (lengths > 0)
    flat = used & ~marks.moving & (lengths >= SHORTEST_FLAT) & (noisy and marks.moving[used].any())
    absurd = used & ~flat & (marks.peak > _ABSURD)
    repeated = _repeats(np.where(used & ~flat & ~absurd & noisy, marks.fingerprint, 0), labels)
    rest = np.where(used & ~flat & ~absurd & ~repeated, labels, -1)

    means = (
        marks.total / np.maximum(lengths, 1),
        marks.burst,
        _jumps(marks.level / np.maximum(lengths, 1), rest),
    )
    outlying = np.any([_outlying(each, rest, lengths) for each in means], axis=0)
    spiked = _outlying(marks.peak, rest, lengths) & ~outlying
    if are_many(spiked, labels) and _unevenness(spiked, labels) > _UNEVEN**2:
        spiked[:] = False  # they are the noise's own tails, which clamping deals with
    outlying |= spiked
    struck = _in_one_place(marks.at, (rest >= 0) & ~outlying & (marks.peak > _FAR), rest, int(lengths.max()))
    broken = {"flat": flat, "a value out of all range": absurd, "a copy of an earlier one": repeated}
    return BadTraces(broken, outlying, struck)


def _repeats(fingerprints: NDArray[np.uint64], labels: NDArray[np.int8]) -> NDArray[np.bool_]:
    repeated = fingerprints != 0
    classes = (fingerprints[repeated & (labels == label)] for label in (0, 1))
    if any(len(each) and (each == each[0]).all() for each in classes):
        return np.zeros_like(repeated)  # fixed data without noise
    repeated[np.unique(fingerprints, return_index=True)[1]] = False
    return repeated


def _in_one_place(
    at: NDArray[np.int64], rows: NDArray[np.bool_], labels: NDArray[Any], samples: int
) -> NDArray[np.bool_]:
    """Those of the rows whose peak is at a sample, or in a stretch, with far more than its share of them."""
    found = np.zeros_like(rows)
    for width in (1, 2 * _BURST):
        places, hits = np.unique(at[rows] // width, return_counts=True)
        most = _MANY * np.count_nonzero(labels >= 0) + 4 * (1 + rows.sum() * width / samples)
        found |= rows & np.isin(at // width, places[hits > most])
    return found


def _jumps(levels: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    """Each trace's distance in level from those recorded around it."""
    distances, used = np.zeros(len(levels)), labels >= 0
    if used.sum() > _NEIGHBOURS:
        jumps = levels[used] - ndimage.median_filter(levels[used], _NEIGHBOURS)
        # A trace is its own neighbours' median by chance, or all along a steady drift.
        deviation = max(Spread.of(np.diff(levels[used])[:, None]).deviation[0], 1)
        distances[used] = np.log1p((jumps / (_JUMP * deviation)) ** 2)
    return distances


def _outlying(distances: NDArray[Any], labels: NDArray[Any], lengths: NDArray[np.int64]) -> NDArray[np.bool_]:
    def beyond(rows: NDArray[np.bool_]) -> NDArray[np.bool_]:
        if rows.sum() < 2:
            return np.zeros_like(rows)
        # The largest of few values is smaller, so short traces do not place the fence.
        return rows & (distances > _fence(distances[rows & (lengths >= np.median(lengths[rows]))]))

    found = beyond(labels >= 0)
    if found.any() and _unevenness(found, labels) < _UNEVEN**2:
        own = labels == favoured_class(found, labels)
        found &= ~own | beyond(own)
    return found


def _fence(distances: NDArray[Any]) -> float:
    def place(lower: float, quantile: float, multiple: float, least: float) -> float:
        low, anchor = np.quantile(distances, [lower, quantile])
        return float(anchor + max(multiple * (anchor - low), least))

    fence = min(place(*_FENCE), place(*_LOW_FENCE) if len(distances) >= _FEWEST_FOR_LOW else np.inf)
    beyond = np.count_nonzero(distances > fence)
    near = np.count_nonzero(distances > (fence + np.quantile(distances, _LOW_FENCE[1])) / 2) - beyond
    # Faults stand apart. If half as many traces lead up to them, they are the end of the noise's tail.
    return max(fence, place(*_HIGH_FENCE)) if 2 * near >= beyond else fence


def are_many(rows: NDArray[np.bool_], labels: NDArray[np.int8]) -> bool:
    return bool(rows.sum() > max(2, _MANY * np.sum(labels >= 0)))


def _unevenness(rows: NDArray[np.bool_], labels: NDArray[np.int8]) -> float:
    """The two-sided chance that so few of the rows would be of one class."""
    count = np.count_nonzero(rows)
    chances = (
        special.bdtr(np.count_nonzero(rows & (labels == label)), count, (labels[labels >= 0] == label).mean())
        for label in (0, 1)
    )
    return 2 * float(min(chances))


def favoured_class(rows: NDArray[np.bool_], labels: NDArray[np.int8], tests: int = 1) -> int | None:
    """The class in which some traces gather, if they do; `tests` is the number of such groups looked at.

    Rare events can never be significant. So it is enough that they are all of one class, from three on.
    """
    counts = np.bincount(labels[rows], minlength=2)
    if counts.sum() < 3:
        return None
    limit = _UNEVEN if counts.all() else 0.3
    if _unevenness(rows, labels) * tests > limit:
        return None
    return int((counts / np.bincount(labels[labels >= 0], minlength=2)).argmax())
