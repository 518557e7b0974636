"""The signal-to-noise ratio of each sample with respect to an intermediate value."""

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import InputError

from .accumulator import Accumulator
from .checks import require_finite
from .moments import Moments


class SNR(Accumulator):
    """The variance of the class means over the variance within the classes, for each sample.

    Classes weigh by their size, and empty ones do not count. As in `TTest`, the noise is at least
    `step`^2 / 12, where `step` is 1 for integer samples and 0 for floats unless given.
    """

    def __init__(self, classes: int = 256, *, step: float | None = None, threads: int | None = None) -> None:
        if classes < 2:
            raise InputError(f"the SNR needs at least 2 classes, not {classes}")
        super().__init__(classes, 2, step, threads)

    def snr(self) -> NDArray[np.float64]:
        """One ratio for each sample. Noise alone gives about (classes seen - 1) / (traces - classes seen)."""
        if not self._moments:
            raise InputError("the SNR has seen no traces yet")
        ratio = signal_to_noise(self._moments, self._step)
        require_finite(ratio)
        return ratio


def signal_to_noise(moments: Moments, step: float) -> NDArray[np.float64]:
    seen = np.flatnonzero(moments.counts)
    counts = moments.counts[seen]
    if len(seen) < 2 or counts.max() < 2:
        raise InputError(
            f"the SNR needs two values or more, one of them repeated; {counts.sum()} traces have {len(seen)}"
        )
    with np.errstate(invalid="ignore", over="ignore"):  # the caller reports NaN, with its sample
        means = moments.origins[seen] - moments.origins[seen[0]] + moments.sums[seen, 0] / counts[:, None]
        weights = counts / counts.sum()
        signal = weights @ (means - weights @ means) ** 2
        noise = moments.scatter().sum(axis=0) / counts.sum()
        return signal / np.maximum(noise, np.maximum(1e-30 * signal, max(step**2 / 12, np.finfo(float).tiny)))
