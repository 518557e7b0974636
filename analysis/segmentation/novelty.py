"""Where a trace stops repeating itself.

In a long product the data can move the mean power more than the few instructions between two products do. But
a product's rows repeat to the sample, and those instructions do not.
"""

from dataclasses import replace

import numpy as np
from scipy.signal import correlate

from ..signal.decimation import MOST_FRAMES, Decimation
from ..signal.samples import Samples

_EXCERPT = 1 << 18  # samples
_LAGS = slice(256, 1 << 14)  # among which a row is looked for; the passes within one are shorter
_PIECE = 1 << 20


def novelty(samples: Samples, step: int = 1) -> Decimation:
    """The squared difference from the trace one row earlier, at each scale from `step`, a power of two."""
    middle = np.diff(samples.piece(max(0, len(samples) - _EXCERPT) // 2, _EXCERPT))
    lag = _LAGS.start + int(correlate(middle, middle)[len(middle) - 1 :][_LAGS].argmax())
    step = max(step, 1 << (len(samples) // MOST_FRAMES).bit_length())
    frames = []
    for start in range(0, len(samples), _PIECE):
        piece = samples.piece(start - lag, _PIECE + lag)
        frames.append(((piece[lag:] - piece[:-lag]) ** 2).reshape(-1, step).mean(axis=1))
    scales = Decimation.read(np.concatenate(frames)[: len(samples) // step])
    levels = [replace(level, step=level.step * step) for level in scales.levels]
    return replace(scales, levels=levels, samples=len(samples))
