"""One trace at every time scale, read once and in pieces."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import InputError, Progress, Trace

from .arrays import Floats

MOST_FRAMES = 1 << 22  # at the finest level: over 150 for each operation of a 16,384-bit exponent
_FEWEST_FRAMES = 32
_PIECE = 1 << 21

Signal = NDArray[np.float32]


@dataclass(frozen=True)
class Level:
    """The trace with `step` samples averaged into each frame. Frame i starts at sample i * step."""

    step: int
    frames: Signal


@dataclass(frozen=True)
class Decimation:
    """Levels from fine to coarse, each half as long as the one before, scaled to unit variance."""

    levels: list[Level]
    samples: int
    offset: float
    scale: float  # 0 for a flat trace

    @classmethod
    def read(
        cls, trace: NDArray[Any] | Trace, progress: Progress | None = None, step: int = 1
    ) -> "Decimation":
        """With no level finer than `step`."""
        step = max(step, 1 << ((len(trace) - 1) // MOST_FRAMES).bit_length())
        means = _block_means(trace, step, progress)
        offset = float(means.mean())
        means -= offset
        peak = float(np.abs(means).max()) if np.ptp(means) else 0.0
        scale = peak * float((means / peak).std()) if peak else 0.0
        levels = [Level(step, (means / (scale or 1)).astype(np.float32))]
        while len(levels[-1].frames) >= 2 * _FEWEST_FRAMES:
            levels.append(Level(2 * levels[-1].step, _halve(levels[-1].frames)))
        return cls(levels, len(trace), offset, scale)

    def level(self, samples: float, frames: int) -> Level:
        """The coarsest level at which so many samples still make so many frames, or else the finest."""
        return next((each for each in self.levels[::-1] if samples >= frames * each.step), self.levels[0])

    def frames(self, step: float) -> Signal:
        """The trace with any `step`: frame i is a mean about sample (i + 1/2) * step."""
        level = self.level(step, 2)
        ratio = step / level.step
        totals = np.append(0, np.cumsum(level.frames, dtype=np.float64))
        middles, half = (np.arange(int(len(level.frames) / ratio)) + 0.5) * ratio, max(0.5, 0.75 * ratio)
        low, high = (np.clip(middles + side, 0, len(level.frames)) for side in (-half, half))
        sums = np.diff(np.interp([low, high], np.arange(len(totals)), totals), axis=0)[0]
        return (sums / (high - low)).astype(np.float32)


def _block_means(trace: NDArray[Any] | Trace, step: int, progress: Progress | None) -> Floats:
    means = np.empty(len(trace) // step)
    frames = max(1, _PIECE // step)
    for start in range(0, len(means), frames):
        part = means[start : start + frames]
        piece = trace[start * step : (start + len(part)) * step].reshape(-1, step)
        part[:] = np.einsum("ij->i", piece, dtype=np.float64, casting="same_kind") / step
        if not np.isfinite(part).all():
            at = (start + int(np.isfinite(part).argmin())) * step
            raise InputError(f"the trace holds NaN or infinity near sample {at}; choose a window without it")
        if progress:
            progress(start + len(part), len(means))
    return means


def _halve(frames: Signal) -> Signal:
    """Every second frame, filtered first so that inner loops do not fold into slow beats."""
    kernel = np.array([1, 5, 10, 10, 5, 1], np.float32) / 32
    return np.convolve(np.pad(frames, 2, mode="reflect"), kernel, "valid")[::2].astype(np.float32)
