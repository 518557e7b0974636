"""What the statistics of labelled traces share: they take batches, and can be merged."""

from typing import Self

from numpy.typing import ArrayLike

from .checks import as_batch, as_labels
from .moments import Moments


class Accumulator:
    def __init__(self, classes: int, powers: int, step: float | None, threads: int | None) -> None:
        self.classes, self.step, self.threads = classes, step, threads
        self._powers, self._integers = powers, True
        self._moments: Moments | None = None

    def update(self, traces: ArrayLike, labels: ArrayLike) -> Self:
        """Add traces x samples, with a label from 0 to `classes` - 1 for each trace."""
        batch = as_batch(traces, self._moments.samples if self._moments else None)
        classes = as_labels(labels, len(batch), self.classes)
        self._sized(batch.shape[1]).update(batch, classes)
        self._integers &= batch.dtype.kind != "f"
        return self

    def merge(self, other: Self) -> Self:
        """Add the traces that `other` has seen. `other` is left as it is."""
        if other._moments:
            self._sized(other._moments.samples).merge(other._moments)
            self._integers &= other._integers
        return self

    @property
    def _step(self) -> float:
        return float(self._integers) if self.step is None else self.step

    def _sized(self, samples: int) -> Moments:
        self._moments = self._moments or Moments(self.classes, self._powers, samples, self.threads)
        return self._moments
