"""What can be measured about the junction between two operations.

Squares and multiplications are often one routine. Then only the few instructions between two calls tell them
apart, so junctions are compared cycle by cycle.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from ....segmentation.operations import Cut
from ....signal.arrays import Floats, Integers
from ....signal.warp import BLOCK, warp, warped
from ..rows import Rows, middle
from ..sequences import Sequence
from .anchors import BAND, COARSEST, FEW, LENGTH, SAMPLE, WIDEST, anchors_of, novelty

WHOLE = 4  # measurements come first: the lengths of the operations on either side, and then their shapes
_DATA = 0.04  # of a signal's variance: what the data alone may change, though a few junctions do not show it
_EXAMPLES = 6  # junctions in a row hold every kind, up to a window of 5 bits
_LONG = 1.3  # over the usual length
_MENDED = 16  # junctions that are sought again
_FAR = 3.0  # frames; beyond them it matters little how much a time differs


@dataclass(frozen=True)
class Junctions:
    exact: ClassVar[bool] = False  # they were followed to the sample

    edges: Floats  # of the operations, in samples; all but the first and the last are junctions
    source: Rows
    step: int  # samples in a frame
    rows: Floats  # the frames about each junction, with `band` to spare on each side
    band: int
    total: float  # their variance
    mean: Floats
    variance: float  # about the mean, once they are aligned with it

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def of(cls, source: Rows, cut: Cut, wide: bool, forward: bool) -> "Junctions":
        return cls.at(source, *anchors_of(source, cut, wide, forward), cut.period, wide)._mended(cut.period)

    @classmethod
    def at(cls, source: Rows, anchors: Floats, step: int, period: float, wide: bool = False) -> Self:
        width = max(1, round(min(WIDEST * (3 if wide else 1), period / step) / BLOCK / 2)) * 2 * BLOCK
        band = max(2, min(BAND, int(period / step / 3)))
        rows = _read(source, anchors, width + 2 * band, step)
        some = rows[middle(len(rows), min(SAMPLE, 2 + len(rows) // 2))]
        total = float(np.median(some.var(axis=1))) + 1e-12
        frames = warped(some, warp(some, some[len(some) // 2, band:-band], 0.6 * total)[0])
        variance = float(np.median(frames.var(axis=0))) + _DATA * total
        edges = _edges(anchors, period, source.scales.samples)
        return cls(edges, source, step, rows, band, total, frames.mean(axis=0), variance)

    def _mended(self, period: float) -> "Junctions":
        """A cut can miss a junction by a turn of an inner loop, or wholly if an operation is quick. So those
        that match no example are sought again nearby, and one more in each operation that is too long."""
        anchors, lengths, (usual, slack) = self.edges[1:-1], self.lengths[1:-1], self._usual
        # Noise can spoil a junction in its right place. Its operations then take as long as many others.
        beside = sliding_window_view(self.lengths, 2)[self.strange][..., None]
        common = np.sum(np.abs(lengths - beside) < LENGTH * period, axis=2) > 1 + len(self) // 16
        common[:, 1] |= self.strange == len(self) - 1
        poor = self.strange[~common.all(axis=1) | (self.strange < 3)]
        long = np.flatnonzero(lengths > _LONG * np.quantile(lengths, 0.75))[:_MENDED]
        if not len(tried := np.append(anchors[poor], anchors[long] + lengths[long] / 2)):
            return self
        band, shapes = (
            min(WIDEST, int(0.4 * period / self.step)),
            self.rows[self.examples, self.band : -self.band],
        )
        lags, errors = _warps(
            _read(self.source, tried, len(self.mean) + 2 * band, self.step), shapes, self.variance
        )
        errors = np.minimum(errors / self.variance, 8).mean(axis=2)
        errors[:, : len(poor)][self.examples[:, None] == poor] = 8
        best = errors.argmin(axis=0), np.arange(len(tried))
        moved = tried + self.step * np.median(lags[best][:, middle(lags.shape[2], 3)], axis=1)
        before = np.append(self._misfits[poor], np.full(len(long), usual + 5 * slack))
        nearest = np.abs(moved[:, None] - np.append(anchors, tried)).min(axis=1)
        # In mid-loop one of a rare kind matches no example either, and must not go to a place that half does.
        sure = np.append((poor > 0) & (poor < len(anchors) - 1), long < 0)
        most = np.where(sure, usual + 1.5 * slack, before - np.maximum(slack, 0.3 * (before - usual)))
        if not np.any(gains := (errors[best] < most) & (np.abs(moved - tried) <= nearest)):
            return self
        anchors = np.sort(np.append(np.delete(anchors, poor[gains[: len(poor)]]), moved[gains]))
        rows = _read(self.source, anchors, self.rows.shape[1], self.step)
        return replace(self, edges=_edges(anchors, period, self.source.scales.samples), rows=rows)

    @cached_property
    def _misfits(self) -> Floats:
        return np.minimum(self.matches[1] * (self.total / self.variance), 8).mean(axis=2).min(axis=0)

    @cached_property
    def _usual(self) -> tuple[float, float]:
        """A misfit in mid-loop, and by how much it varies."""
        low, usual = np.quantile(self._misfits[middle(len(self), 2 + len(self) // 2)], [0.2, 0.7])
        return usual, max(usual - low, 0.1 * usual)

    @property
    def strange(self) -> Integers:
        """The junctions that match the examples worst, if that is far worse than usual."""
        worst = np.argsort(-self._misfits)[:_MENDED]
        return worst[self._misfits[worst] > self._usual[0] + 1.5 * self._usual[1]]

    @cached_property
    def lengths(self) -> Floats:
        return np.diff(self.edges).clip(1)

    @cached_property
    def lags(self) -> Integers:
        """Of each junction's blocks, against the mean."""
        return warp(self.rows, self.mean, self.variance)[0]

    @cached_property
    def bodies(self) -> Floats:
        """Coarse frames of each operation."""
        period = np.median(self.lengths)
        step = 1 << max(0, int(np.log2(period / COARSEST)))
        frames = self.source.read((self.edges[:-1] / step).round().astype(int), int(period / step), step)
        return frames - uniform_filter1d(frames, COARSEST // 2, axis=1)

    def against(self, examples: Integers, others: Integers) -> tuple[Integers, Floats]:
        """Lags, and errors over the frames' variance: examples x others x blocks."""
        lags, errors = _warps(self.rows[others], self.rows[examples, self.band : -self.band], self.variance)
        errors[examples[:, None] == others] = np.inf  # that an example matches itself says nothing
        return lags, np.minimum(errors / self.total, 4)

    @cached_property
    def examples(self) -> Integers:
        return np.arange(len(self))[middle(len(self), min(_EXAMPLES, 1 + len(self) // 2))]

    @cached_property
    def matches(self) -> tuple[Integers, Floats]:
        return self.against(self.examples, np.arange(len(self)))

    @cached_property
    def works(self) -> Floats:
        """For each operation, the log odds that it begins or ends with the code of one in the middle."""
        errors, some = self.matches[1].min(axis=0), self.rows[self.examples]
        # Other code matches about as well as this does backwards.
        other = (
            _warps(some, some[:, self.band : -self.band][:, ::-1], self.variance)[1].min(axis=0) / self.total
        )
        usual, other = np.quantile(errors[self.examples], 0.6), np.median(other)
        limit = min(3 * usual + 0.02, (2 * usual + other) / 3 if other > usual else usual)
        tails, heads = (side.mean(axis=1) for side in np.array_split(errors < limit, 2, axis=1))
        inner = np.array([tails, heads])[:, middle(len(self), len(self) // 2 + 1)]
        least = np.quantile(inner, 0.1, method="higher")
        shares = np.maximum(np.append(tails, 0), np.append(0, heads)) / max(0.3, least)
        strays = np.mean(inner < 0.2 * max(0.3, least))  # in noise, some in mid-loop do not match either
        return np.clip(14 * (shares - 0.4), np.log(2 * strays * (len(self) > FEW) + 0.0025), 6)

    @cached_property
    def inside(self) -> Floats:
        """For each junction and each kind, the log odds against it if it adjoins other code: in mid-loop, and
        after a first operation, which may work on 1."""
        before, after = self.works[:-1].clip(max=0), (self.works[1:] - 2).clip(max=0)
        return np.minimum([before, 0.4 * before], after)[..., None] + np.zeros(3)

    def timed(self, odds: Floats) -> Floats:
        """These log odds that each is of the loop, given also what exact times tell."""
        return odds

    @property
    def sparse(self) -> bool:
        """Whether most take just one time, as where the ones are few."""
        return False

    def by_times(self, apart: Floats) -> Floats | None:
        """How far apart each two are, given also their exact times."""
        return None

    def save_time(self, sequence: Sequence) -> bool:
        """Whether exact times show a junction of its multiplications to be the quickest. An interrupt, a
        subtraction or a counter only adds time."""
        return False

    def follow_data(self, sequence: Sequence) -> bool:
        """Whether exact times show these kinds to be those of a final subtraction."""
        return False

    def take_turns(self, sequence: Sequence) -> bool:
        """Whether exact times follow the place in a regular pass, more than these kinds. A ladder that
        branches has kinds enough to spell any order."""
        return False

    def once(self) -> Floats:
        """For each block, from 0 if its code comes again about the same junction, as an inner loop's does, to
        1."""
        nearest = np.median([novelty(row, self.band) for row in self.rows[self.examples[:3]]], axis=0)
        low, high = np.quantile(nearest, 0.3), np.quantile(nearest, 0.98)
        return ((nearest - low) / (high - low + 1e-9)).clip(0, 1)

    def _first_measurements(self) -> list[Floats]:
        bodies = self.bodies - self.bodies.mean(axis=0)
        spreads, axes = np.linalg.svd(bodies[middle(len(bodies), 2 * SAMPLE)], full_matrices=False)[1:]
        shapes = bodies @ axes[0] / (spreads[1] / min(len(bodies), 2 * SAMPLE) ** 0.5 + 1e-9)
        return [sliding_window_view(each, 2) for each in (np.log(self.lengths) / LENGTH, shapes)]

    @cached_property
    def measurements(self) -> Floats:
        """A row for each junction, in units of the least error. How far it is from each of a few examples, in
        each stretch, tells most. Times hold up better in noise."""
        found = self._first_measurements()
        for half in (1, 2, 8):
            times = across(self.lags, half)[:, ::half]
            found.append(_FAR * np.arcsinh((times - np.median(times, axis=0)) / _FAR))
        for example, lags, errors in zip(self.examples, *self.matches, strict=True):
            errors = np.minimum(errors * (self.total / 2 / self.variance), 4)
            for half in (1, 2, 4):
                far = 2 * half * uniform_filter1d(errors, 2 * half)[:, ::half]
                far += np.minimum(0.4 * np.abs(across(lags, half)[:, ::half]), 1.5)
                far[example] = far.min(axis=0)
                found.append(4 * far / half**0.5)
        strange = uniform_filter1d(self.matches[1], 4, axis=2)[..., ::2].min(axis=0) * (
            self.total / 2 / self.variance
        )
        found.append(8 * strange.clip(max=4))
        values = np.hstack(found, dtype=np.float32)
        return (values - values.mean(axis=0))[
            :, (np.ptp(values[1:-1], axis=0) > 3) | (np.arange(values.shape[1]) < WHOLE)
        ]


def _read(source: Rows, anchors: Floats, width: int, step: int) -> Floats:
    rows = source.read((anchors / step + 0.5).astype(int) - width // 2, width, step)
    return rows - uniform_filter1d(rows, 4 * BLOCK + 1, axis=1)


def _edges(anchors: Floats, period: float, samples: int) -> Floats:
    first, last = (room if room < 1.5 * period else period for room in (anchors[0], samples - anchors[-1]))
    return np.concatenate([[anchors[0] - first], anchors, [anchors[-1] + last]])


def _warps(rows: Floats, shapes: Floats, variance: float) -> tuple[Integers, Floats]:
    """With shapes that are as noisy as the rows."""
    lags, errors = zip(*(warp(rows, each, 2 * variance) for each in shapes), strict=True)
    return np.array(lags), np.array(errors)


def across(lags: Integers, half: int) -> Integers:
    """By how many frames the lag grows from `half` blocks before each block to as many after it."""
    at = np.arange(lags.shape[-1])
    return lags[..., (at + half).clip(max=at[-1])] - lags[..., (at - half).clip(0)]
