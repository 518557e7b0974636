"""Pieces of a trace at any scale, down to single samples, and without hum.

Divided clocks and interleaved converters add a pattern whose period is a power of two. It meets operations
of one length in turns, and would make classes of them.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import Trace

from ...signal.arrays import Floats, Integers
from ...signal.decimation import Decimation, Signal
from ...signal.matching import excerpt

_HUM = 64  # samples in its longest period
_HEARD = 1 << 18  # samples from which it is learnt


@dataclass(frozen=True)
class Rows:
    trace: NDArray[Any] | Trace
    scales: Decimation
    busy: tuple[int, int] = (0, 0)  # the samples in which the hum is sought
    _hums: dict[int, Signal] = field(default_factory=dict)

    def about(self, first: float, last: float) -> "Rows":
        """Without the hum that these samples have."""
        start, stop = max(0, int(first)), min(self.scales.samples, int(last))
        spare = max(0, stop - start - _HEARD) // 2
        return Rows(self.trace, self.scales, (start + spare, stop - spare))

    def read(self, starts: Integers, width: int, step: int) -> Signal:
        """A row of `width` frames from each start, with `step` samples to a frame."""
        hum = self._hum(step)
        return self._raw(starts, width, step) - hum[(starts[:, None] + np.arange(width)) & len(hum) - 1]

    def _hum(self, step: int) -> Signal:
        if step not in self._hums:
            period = _HUM // math.gcd(_HUM, step)  # in frames
            first, turns = (
                self.busy[0] // (period * step),
                (self.busy[1] - self.busy[0]) // (2 * period * step),
            )
            hum = np.zeros(1)
            if period > 1 and turns > 8:
                frames = self._raw(np.array([first * period]), 2 * turns * period, step)
                early, late = np.fft.rfft(frames.reshape(2, turns, period).mean(axis=1))
                # Of each frequency, as much as both halves agree on.
                mean, error = (early + late) / 2, np.median(np.abs(early - late) ** 2) / 4
                hum = np.fft.irfft(mean * (np.abs(mean) ** 2 > 9 * error), period)
            self._hums[step] = (hum - hum.mean()).astype(np.float32)
        return self._hums[step]

    def _raw(self, starts: Integers, width: int, step: int) -> Signal:
        for level in self.scales.levels:
            if level.step == step:
                return level.frames.take(starts[:, None] + np.arange(width), mode="clip")
        pieces = np.zeros((len(starts), width * step), np.float32)
        for piece, start in zip(pieces, (starts * step).tolist(), strict=True):
            first = min(max(0, start), len(self.trace) - 1)
            piece[:] = excerpt(
                self.trace[first : max(first + 1, start + len(piece))], start - first, len(piece)
            )
        means = pieces.reshape(-1, width, step).mean(axis=2)
        return ((means - self.scales.offset) / self.scales.scale).astype(np.float32)


def step_midway(rows: Floats) -> tuple[float, Floats]:
    """Under CRT another modulus draws other power. Gives how much the rows change midway, over what noise and
    drift do from the first quarter to the second and the third to the last; and how late each row looks."""
    rows = np.clip((rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-9), -2, 2)
    steps = np.diff([quarter.mean(axis=0) for quarter in np.array_split(rows, 4)], axis=0)
    first, across, last = (steps**2).sum(axis=1) + 1e-9
    return float(2 * across / (first + last)), rows @ steps[1]


def middle(count: int, most: int) -> slice:
    first = max(0, count - most) // 2
    return slice(first, first + most)
