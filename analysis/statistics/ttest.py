"""Welch's t-test between two classes of traces, at orders 1 to 3."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import InputError

from .accumulator import Accumulator
from .checks import require_finite


def check_order(order: int, highest: int = 3) -> None:
    if not isinstance(order, int | np.integer) or not 1 <= order <= highest:
        raise InputError(f"the order must be a whole number from 1 to {highest}, not {order!r}")


class TTest(Accumulator):
    """Welch's t of class 0 against class 1, for each sample.

    Order 1 compares x, order 2 (x - mean)^2 and order 3 ((x - mean) / deviation)^3, each class with its own
    mean and deviation. t equals SciPy's on those values, except that a class's variance counts as at least
    `step`^2 / 12, the noise of rounding to an ADC code. `step` is 1 for integer samples and 0 for floats
    unless given. t is always finite: 0 for a constant sample, and about 10^15 for a noise-free float leak.
    """

    def __init__(self, order: int = 1, *, step: float | None = None, threads: int | None = None) -> None:
        check_order(order)
        self.order = order
        super().__init__(2, 2 * order, step, threads)

    @property
    def counts(self) -> tuple[int, int]:
        """How many traces each class has."""
        fixed, random = self._moments.counts.tolist() if self._moments else (0, 0)
        return fixed, random

    def merge(self, other: Self) -> Self:
        if other.order != self.order:
            raise InputError(f"cannot merge a test of order {other.order} into one of order {self.order}")
        return super().merge(other)

    def t(self, order: int | None = None) -> NDArray[np.float64]:
        """One t for each sample: at the test's own order, or at the lower `order` asked for."""
        order = self.order if order is None else order
        check_order(order, self.order)
        if not self._moments or min(self.counts) < 2:
            raise InputError(f"t needs at least 2 traces in each class, and these have {self.counts}")
        t, _ = self._moments.welch(order, self._step)
        require_finite(t)
        return t
