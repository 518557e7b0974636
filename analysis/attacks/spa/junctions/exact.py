"""Junctions whose places are known to the sample. Their times tell most, and they need no aligning."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import minimum_filter1d
from scipy.stats import mode, rankdata

from ....signal.arrays import Floats, Integers
from ..rows import Rows, middle
from ..sequences import Sequence, kinds_of
from .anchors import SAMPLE, with_spare
from .measuring import WHOLE, Junctions

_FRAME = 6.0  # least errors of a time in one frame
_SPANS = 48, 128  # frames that are compared as they lie
_NEAR = 3 * _SPANS[-1]  # frames about a junction in which the calls are sought
_OTHER_TIME = 0.7  # the chance that other code takes a time of its own
_BRANCH = 16  # frames; a jump and the setting up of a call take fewer
_MOSTLY = 0.4  # of the junctions
_OTHER = 10.0  # standard deviations that stand for other code
_PASSES = range(2, 8)  # operations in a regular pass


@dataclass(frozen=True)
class ExactJunctions(Junctions):
    exact = True

    times: Floats = field(default_factory=lambda: np.zeros(0))  # frames from the one before; NaN if unknown

    @classmethod
    def between(cls, source: Rows, starts: Integers, others: Floats, step: int, period: float) -> Junctions:
        """From where each operation starts, and the edges of other pieces about them."""
        anchors = np.sort(np.concatenate([starts, [starts[-1] + period], others]))
        anchors = with_spare(anchors, period, source.scales.samples)
        known = dict(zip(starts[1:].tolist(), np.diff(starts).tolist(), strict=True))
        times = np.array([known.get(each, np.nan) for each in anchors.tolist()]) / step
        return replace(cls.at(source, anchors, step, period), times=times)

    @cached_property
    def works(self) -> Floats:
        odds, followed = super().works, np.convolve(~np.isnan(self.times), [1, 1]) > 0
        return np.where(followed, odds.clip(1), odds)

    def timed(self, odds: Floats) -> Floats:
        """Other code seldom takes just as long as some in mid-loop, and hardly three times in a row."""
        every = np.arange(len(self))
        inner = every[middle(len(self), min(4 * SAMPLE, len(self) * 3 // 4))]
        usual = np.any((self.times[:, None] == self.times[inner]) & (every[:, None] != inner), axis=1)
        against = min(0, math.log((np.sum(~usual[inner]) + 0.5) / len(inner) / _OTHER_TIME))
        odds = odds + against * (~usual & ~np.isnan(self.times))[:, None]
        return np.where(minimum_filter1d(usual, 3, mode="constant")[:, None], odds.clip(1), odds)

    @property
    def sparse(self) -> bool:
        return bool(mode(self.times, nan_policy="omit").count > _MOSTLY * len(self))

    def by_times(self, apart: Floats) -> Floats:
        """Two that take one time are alike, and two that differ by a branch are not. More is the data's."""
        differ = np.abs(self.times[:, None] - self.times)
        found = np.where(differ < 2 * _BRANCH, _OTHER * (differ > 0), apart)
        return np.where(np.eye(len(self), dtype=bool), apart, found)

    def save_time(self, sequence: Sequence) -> bool:
        usual = self._usual_times(sequence)
        return len(set(usual)) == 3 and min(usual) < usual[0]

    def follow_data(self, sequence: Sequence) -> bool:
        """It too seldom comes twice in a row. But it lengthens one kind alone, and by much; or none, if a
        mask stands in for it."""
        usual = sorted(self._usual_times(sequence))
        return bool(len(usual) == 3 and usual[0] == usual[1] and not 0 < usual[2] - usual[0] < _BRANCH)

    def take_turns(self, sequence: Sequence) -> bool:
        ranks = rankdata(self._known(sequence))

        def unexplained(groups: Integers) -> float:
            return float(np.var(ranks - (np.bincount(groups, ranks) / np.bincount(groups).clip(1))[groups]))

        turns = min(unexplained(np.arange(len(ranks)) % each) for each in _PASSES)
        return bool(turns < min(ranks.var() / 2, 0.8 * unexplained(kinds_of(sequence.multiplies))))

    def _usual_times(self, sequence: Sequence) -> list[float]:
        times, kinds = self._known(sequence), kinds_of(sequence.multiplies)
        return [mode(times[kinds == kind]).mode for kind in np.unique(kinds)]

    def _known(self, sequence: Sequence) -> Floats:
        return np.nan_to_num(self.times, nan=float(np.nanmedian(self.times)))[sequence.junctions]

    def _first_measurements(self) -> list[Floats]:
        """Nothing of whole operations, so that no trait of one shows at both of its junctions."""
        late = np.nan_to_num(self.times - np.nanmedian(self.times), nan=-1e6)
        whole = np.pad(_FRAME * np.arcsinh(late)[:, None], ((0, 0), (0, WHOLE - 1)))
        return [whole, *(_components(self.rows, each) for each in _SPANS)]


def _components(rows: Floats, size: int) -> Floats:
    """The two ways in which the rows differ most, in each stretch of `size` frames near their middle. A few
    cycles more in the calls move all the code before them."""
    near = rows[:, middle(rows.shape[1], _NEAR + 2 * size)]
    stretches = sliding_window_view(near - near.mean(axis=0), size, axis=1)[:, :: size // 2].swapaxes(0, 1)
    spreads, axes = np.linalg.eigh(stretches.swapaxes(1, 2) @ stretches / len(rows))
    return np.hstack(list(stretches @ axes[..., -2:] / np.sqrt(spreads[:, -5, None, None].clip(1e-9))))
