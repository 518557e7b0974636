"""Each guess's best sample, found a block of columns and a batch of rows at a time.

A sample that depends on an input byte in any way, as when the byte is merely loaded, correlates a little with
every guess. With enough traces one of those ghost peaks looks certain. So a correlation is weighed against
what the other guesses still show at that sample once the best is taken out: for a true leak, only noise.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import TraceSet

from ...leakage.reading import batches, column_blocks
from ...statistics.class_correlation import ClassCorrelation
from ...statistics.correlation import Correlation
from .models import GUESSES, Hypotheses

_CELLS = 1 << 23  # parts x guesses x samples in one block
_PREDICTED_AT_ONCE = 1 << 12  # traces
_BY_CHANCE = 3 * (2 / GUESSES) ** 0.5  # three standard errors of a mean square over all guesses
_BUSY = 0.1  # the share of samples that are taken to depend on any one byte of the input
_LEAST_NOISE = 1e-5  # of a sample's variance; single precision leaves about this much

Batches = Iterator[tuple[NDArray[Any], NDArray[np.uint8]]]  # of samples, with their inputs
Correlations = tuple[NDArray[Any], NDArray[Any]]  # of the guesses with the samples, and with each other


@dataclass
class Peaks:
    """Each array is parts x guesses."""

    traces: int
    classes: NDArray[np.int64]  # for each part, how many values its input took
    explained: NDArray[np.float64]  # r squared, lowered where ghosts are
    r: NDArray[np.float64]
    sample: NDArray[np.int64]
    curves: list[list[NDArray[Any]]]  # for each part and block, the largest |r| at each sample

    @classmethod
    def none(cls, traces: int, classes: list[int]) -> Self:
        zeros = np.zeros((len(classes), GUESSES))
        return cls(traces, np.array(classes), zeros, zeros.copy(), zeros.astype(int), [[] for _ in classes])

    @property
    def scores(self) -> NDArray[np.float64]:
        """The log-likelihood that each guess gains over Gaussian noise or, if that is less, over a mean of
        its own for each value of the input: among a few values, some guess fits by luck."""
        explained = np.minimum(self.explained, 1 - _LEAST_NOISE)
        fisher = (self.traces - 2) * explained / (1 - explained)

        def gain(free: Any) -> NDArray[np.float64]:
            return free / 2 * np.log1p(fisher / np.maximum(free, 1))

        return np.minimum(
            gain(self.traces - 2), gain(np.maximum(self.classes[:, None] - 2, 0)) - np.log(_BUSY)
        )

    def add(self, part: int, first_sample: int, r: NDArray[Any], between: NDArray[Any]) -> None:
        r = np.ascontiguousarray(r.T, np.float32)  # samples x guesses
        squares = r * r
        best = squares.argmax(axis=1)
        top = r[np.arange(len(r)), best].astype(np.float64)
        shared = (between**2).sum(axis=1)[best]
        along = np.einsum("ij,ij->i", r, between.astype(np.float32)[best])
        left = squares.sum(axis=1) - 2 * top * along + top**2 * shared
        free = np.maximum(np.trace(between) - shared, 1)
        ghosts = (self.traces - 2) * left / free / np.maximum(1 - top**2, _LEAST_NOISE)
        squares /= np.maximum(ghosts - _BY_CHANCE, 1).astype(np.float32)[:, None]
        highest = squares.max(axis=0)
        better = np.flatnonzero(highest > self.explained[part])
        at = (squares == highest).T[better].argmax(axis=1)
        self.explained[part, better] = highest[better]
        self.r[part, better], self.sample[part, better] = r[at, better], first_sample + at
        self.curves[part].append(np.abs(top).astype(np.float32))


def peaks(
    traces: TraceSet,
    values: NDArray[np.uint8],
    parts: Sequence[int],
    model: Hypotheses,
    rows: NDArray[np.intp],
    columns: slice,
    read: Callable[[int], None],
) -> Peaks:
    """For these rows. `read` is told of each batch's size."""
    wanted = np.zeros(len(traces), bool)
    wanted[rows] = True
    seen = [len(np.flatnonzero(np.bincount(values[rows, part]))) for part in parts]
    found = Peaks.none(len(rows), [len(rows)] * len(parts) if model.table is None else seen)

    def stream(block: slice) -> Batches:
        for numbers, batch in batches([traces], wanted, block):
            yield batch, values[numbers]
            read(batch.size)

    correlate = _by_class if model.table is not None else _by_trace
    for block in column_blocks(columns, max(1, _CELLS // (GUESSES * len(parts)))):
        for part, (r, between) in enumerate(correlate(stream(block), block.stop - block.start, parts, model)):
            found.add(part, block.start, r, between)
    return found


def _by_class(stream: Batches, width: int, parts: Sequence[int], model: Hypotheses) -> Iterator[Correlations]:
    assert model.table is not None
    sums = ClassCorrelation(len(parts), width)
    for batch, values in stream:
        sums.update(batch, values[:, parts])
    for part, counts in enumerate(sums.counts):
        seen = counts > 0
        weighed = (sums.standardised(part, model.table)[:, seen] * np.sqrt(counts[seen])).astype(np.float32)
        yield sums.r(part, model.table), weighed @ weighed.T


def _by_trace(stream: Batches, width: int, parts: Sequence[int], model: Hypotheses) -> Iterator[Correlations]:
    assert model.predict is not None
    sums = [(Correlation(), Correlation()) for _ in parts]
    for batch, values in stream:
        for first in range(0, len(batch), _PREDICTED_AT_ONCE):
            rows = slice(first, first + _PREDICTED_AT_ONCE)
            for part, (with_samples, between) in zip(parts, sums, strict=True):
                predicted = model.predict(values[rows], part)
                with_samples.update(batch[rows], predicted)
                between.update(predicted, predicted)
    for with_samples, between in sums:
        yield with_samples.r(), between.r()
