"""Sums of powers for each group of traces and each sample: the state behind the t-test and the SNR."""

import copy
import os
from math import comb
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis import _native
from leaklab.traces import InputError

_NATIVE_TYPES = tuple(map(np.dtype, ("i1", "u1", "i2", "u2", "i4", "f4", "f8")))
_CONVERTED_AT_ONCE = 1 << 22  # values


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def shifted(
    sums: NDArray[np.float64], count: NDArray[np.int64], by: NDArray[np.float64]
) -> NDArray[np.float64]:
    """From the sums of d, d^2, ... over `count` values, those of d + by, (d + by)^2, ..."""
    result = np.empty_like(sums)
    for power in range(1, len(sums) + 1):
        total = count * by + power * sums[0]
        for k in range(2, power + 1):
            total = total * by + comb(power, k) * sums[k - 1]
        result[power - 1] = total
    return result


class Moments:
    """Sums of (x - origin)^p for p up to `powers`, where a group's origin is its first trace.

    That origin lies among the data, so an offset costs no precision; and for integer samples it is an
    integer, so their sums are exact up to 2^53.
    """

    _missing: NDArray[np.int64] | None = None  # groups x samples: the traces that end before each sample

    def __init__(self, groups: int, powers: int, samples: int, threads: int | None = None) -> None:
        self.counts = np.zeros(groups, np.int64)
        self.origins = np.zeros((groups, samples))
        self.sums = np.zeros((groups, powers, samples))
        self.threads = threads

    @property
    def samples(self) -> int:
        return self.origins.shape[1]

    @property
    def sizes(self) -> NDArray[np.int64]:
        """How many of each group's traces reach each sample: groups x samples, or groups x 1 if all do."""
        return self.counts[:, None] - (0 if self._missing is None else self._missing)

    def update(
        self, batch: NDArray[Any], groups: NDArray[np.int64], lengths: NDArray[np.int64] | None = None
    ) -> None:
        """Add each row to its group, up to its length if that is given. A negative group leaves it out."""
        if lengths is not None and (self._missing is not None or lengths.min() < self.samples):
            batch, groups = self._padded(batch, groups, lengths)
        state = (self.counts, self.origins, self.sums, self.threads or usable_cores())
        native = batch.dtype in _NATIVE_TYPES
        if native and batch.flags.aligned and batch.strides[1] == batch.itemsize:
            _native.accumulate(batch, groups, *state)
            return
        rows = max(1, _CONVERTED_AT_ONCE // self.samples)
        for first in range(0, len(batch), rows):
            part = np.array(batch[first : first + rows], batch.dtype if native else np.float64, order="C")
            _native.accumulate(part, groups[first : first + rows], *state)

    def _padded(
        self, batch: NDArray[Any], groups: NDArray[np.int64], lengths: NDArray[np.int64]
    ) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """The rows, longest first, continued with their group's origin, which adds nothing to its sums."""
        order = np.argsort(-lengths, kind="stable")
        groups, ended = groups[order], np.arange(self.samples) >= lengths[order, None]
        batch = np.where(ended, 0, batch[order])
        sizes = np.broadcast_to(self.sizes, self.origins.shape)
        missing = self.counts[:, None] - sizes
        for group in np.unique(groups[groups >= 0]).tolist():
            rows = np.flatnonzero(groups == group)
            self.origins[group] = np.where(sizes[group], self.origins[group], batch[rows[0]])
            batch[rows] = np.where(ended[rows], self.origins[group].astype(batch.dtype), batch[rows])
            missing[group] += ended[rows].sum(axis=0)
        self._missing = missing
        return batch, groups

    def merge(self, other: Self) -> None:
        if other.sums.shape != self.sums.shape:
            raise InputError(
                "cannot merge statistics of different (classes, powers, samples): "
                f"{self.sums.shape} and {other.sums.shape}"
            )
        sizes = self.sizes
        for group in np.flatnonzero(other.counts).tolist():
            self.origins[group] = np.where(sizes[group], self.origins[group], other.origins[group])
            self.sums[group] += other.about(group, self.origins[group])
            self.counts[group] += other.counts[group]
        if other._missing is not None:
            self._missing = other._missing + (0 if self._missing is None else self._missing)

    def take(
        self, groups: slice | list[int] = slice(None), samples: NDArray[np.intp] | slice = slice(None)
    ) -> Self:
        """A copy of some groups or some samples."""
        part = copy.copy(self)
        part.counts = self.counts[groups].copy()
        part.origins = self.origins[:, samples][groups].copy()
        part.sums = self.sums[:, :, samples][groups].copy()
        if self._missing is not None:
            part._missing = self._missing[:, samples][groups].copy()
        return part

    def about(self, group: int, centre: NDArray[np.float64]) -> NDArray[np.float64]:
        """A group's sums of (x - centre)^p, as powers x samples."""
        return shifted(self.sums[group], self.sizes[group], self.origins[group] - centre)

    def scatter(self) -> NDArray[np.float64]:
        """The sum of squared distances from each group's own mean, as groups x samples."""
        return np.maximum(self.sums[:, 1] - self.sums[:, 0] ** 2 / np.maximum(self.sizes, 1), 0)

    def welch(
        self, order: int, step: float, with_errors: bool = False
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """t of group 0 against group 1 and, if asked for, the two squared standard errors.

        t is 0 at a sample that under two traces of a group reach.
        """
        sizes, threads = self.sizes, self.threads or usable_cores()
        counts = np.maximum(sizes, 2).astype(np.float64)
        t, errors = _native.welch(counts, self.origins, self.sums, order, step**2 / 12, with_errors, threads)
        if sizes.min(initial=2) < 2:
            t *= sizes.min(axis=0) >= 2
        return t, errors
