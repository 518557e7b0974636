"""What the samples say about the ADC: its step, and the range that they cover."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PROBE_ROWS, _PROBE_COLUMNS = 16, 1024


@dataclass(frozen=True)
class Extreme:
    """The lowest or highest value seen, and how often."""

    value: float
    count: int


class Survey:
    """Watches the batches of one block of columns go by."""

    def __init__(self, samples: int, integers: bool) -> None:
        self.low, self.high = np.full(samples, np.inf), np.full(samples, -np.inf)
        self.lowest, self.highest = Extreme(np.inf, 0), Extreme(-np.inf, 0)
        self._integers = integers
        self._probes: dict[int, NDArray[np.float64]] = {}

    def update(self, batch: NDArray[Any], labels: NDArray[np.int64]) -> None:
        low, high = batch.min(axis=0), batch.max(axis=0)
        np.minimum(self.low, low, out=self.low)
        np.maximum(self.high, high, out=self.high)
        if low.min() <= self.lowest.value:
            self.lowest = lowest([self.lowest, _tally(batch, low, low.min())])
        if high.max() >= self.highest.value:
            self.highest = highest([self.highest, _tally(batch, high, high.max())])

        stride = -(-batch.shape[1] // _PROBE_COLUMNS)
        for label in (0, 1):
            probe = self._probes.get(label, np.empty((0, len(self.low[::stride]))))
            more = np.flatnonzero(labels == label)[: _PROBE_ROWS - len(probe)]
            self._probes[label] = np.vstack([probe, batch[more, ::stride]])

    def step(self) -> float:
        """The distance between neighbouring ADC codes, whatever their unit.

        It is the smallest gap between two values of one sample. Volts and left-aligned codes so get their
        true step, and unrounded floats one too small to matter. Where no noise shows a step, integers have 1
        and floats none.
        """
        if not any(len(probe) and np.ptp(probe, axis=0).any() for probe in self._probes.values()):
            return float(self._integers)
        gaps = np.diff(np.sort(np.vstack(list(self._probes.values())), axis=0), axis=0)
        # The ranges cover the samples that the probe skips: a step must not exceed a small noise-free leak.
        gaps = np.append(gaps, self.high - self.low)
        return float(gaps[gaps > 0].min())


def _tally(batch: NDArray[Any], column_extremes: NDArray[Any], value: Any) -> Extreme:
    return Extreme(float(value), int(np.count_nonzero(batch[:, column_extremes == value] == value)))


def lowest(extremes: Sequence[Extreme]) -> Extreme:
    return _joined(extremes, min(each.value for each in extremes))


def highest(extremes: Sequence[Extreme]) -> Extreme:
    return _joined(extremes, max(each.value for each in extremes))


def _joined(extremes: Sequence[Extreme], value: float) -> Extreme:
    return Extreme(value, sum(each.count for each in extremes if each.value == value))
