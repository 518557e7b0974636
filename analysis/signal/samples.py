"""Pieces of a trace that may be too long for memory, and shapes in them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leaklab.traces import InputError, Trace

from .arrays import Floats
from .matching import correlations

LEAST_VARIANCE = 1e-3  # of a window of `Samples`; with less it is flat


class UnreadableError(Exception):
    """The trace does not show what the attack needs. The message says what is missing."""


def one_trace(trace: ArrayLike | Trace) -> NDArray[Any] | Trace:
    samples = trace if isinstance(trace, Trace) else np.asarray(trace)
    if isinstance(samples, np.ndarray):
        if samples.dtype.kind not in "iuf":
            raise InputError(f"a trace holds real numbers, not {samples.dtype}")
        if samples.ndim == 0 or samples.size != max(samples.shape):
            raise InputError(
                f"the attack reads one trace, not an array of shape {samples.shape}; pass one row"
            )
        samples = samples.reshape(-1)
    if not len(samples):
        raise InputError("the trace has no samples")
    return samples


class Samples:
    """A trace, read as floats of about unit standard deviation. Beyond its ends it is zero."""

    def __init__(self, trace: NDArray[Any] | Trace) -> None:
        self._trace = trace
        middle = self._raw(max(0, len(trace) // 2 - (1 << 17)), len(trace) // 2 + (1 << 17))
        self._mean, self._std = (float(each(dtype=np.float64)) for each in (middle.mean, middle.std))
        if not self._std:
            raise UnreadableError("it is flat")

    def __len__(self) -> int:
        return len(self._trace)

    def _raw(self, start: int, stop: int) -> Floats:
        values = np.asarray(self._trace[start:stop])
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise InputError("the trace has samples that are NaN or infinite; cut them off with --window")
        return values.astype(np.result_type(values, np.float32), copy=False)

    def piece(self, start: int, length: int) -> Floats:
        piece = np.zeros(length, np.float32)
        first, stop = max(start, 0), min(start + length, len(self))
        if first < stop:
            piece[first - start : stop - start] = (self._raw(first, stop) - self._mean) / self._std
        return piece

    def rows(self, starts: Iterable[int], length: int) -> Floats:
        return np.array([self.piece(int(start), length) for start in starts])

    def locate(self, shape: Floats, near: int, reach: int) -> tuple[int, float]:
        """Where within `reach` of `near` the shape starts, and its correlation there."""
        match = correlations(self.piece(near - reach, len(shape) + 2 * reach), shape, LEAST_VARIANCE)
        best = int(match.argmax())
        return near - reach + best, float(match[best])


def standardised(rows: Floats) -> Floats:
    """Each column with no mean and unit variance: what is left when the code's own pattern is gone."""
    rows = rows - rows.mean(axis=0)
    rows /= rows.std(axis=0) + 1e-6
    return rows
