"""Traces as the power of short windows, in step with the first trace."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...keys.target import PublicFacts
from ...segmentation.tracking import Anchors, operation_samples

_STRIDE = 4  # in cycles for each byte of a number
_STRIDES_SUMMED = 4  # long enough for an operation to load or store all of a number


class Bins:
    """Sums over overlapping windows. One that handles a whole number shows that number's Hamming weight."""

    def __init__(self, reference: NDArray[Any], facts: PublicFacts, steady: bool) -> None:
        """`steady` traces all have the same timing, and are only shifted by their jitter."""
        self.stride = _STRIDE * facts.byte_samples
        operation = operation_samples(reference, facts)
        self.per_operation = operation / self.stride
        self._width = _STRIDES_SUMMED * self.stride
        self._starts = np.arange(0, len(reference) - self._width, self.stride)
        step = operation // 2
        zones = [(start, start + step) for start in range(step // 2, len(reference) - step, step)]
        self._anchors = Anchors(reference, zones[:1] if steady else zones, facts)
        centres = self._anchors.centres
        self._nearest = np.searchsorted((centres[1:] + centres[:-1]) // 2, self._starts + self._width // 2)

    def of(self, trace: NDArray[Any]) -> NDArray[np.float32]:
        starts = self._starts + self._anchors.lags(trace)[self._nearest]
        starts = np.clip(starts, 0, len(trace) - 1 - self._width)
        running = np.cumsum(trace, dtype=np.float64 if trace.dtype.kind == "f" else np.int64)
        return np.asarray(running[starts + self._width] - running[starts], np.float32)
