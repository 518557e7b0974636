"""Which Montgomery operations ended in a subtraction: those that took longer or shorter than is usual."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from ...keys.target import PublicFacts
from ...segmentation.tracking import Anchors, Passes
from ...signal.arrays import Flags, Integers

_MULTIPLICATION = 1.15  # in squares, roughly; it only has to put an anchor inside each operation


class Stopwatch:
    """Times every operation against a reference trace, from an anchor within it to one in the next."""

    def __init__(self, reference: NDArray[Any], facts: PublicFacts) -> None:
        passes = Passes(reference, facts)
        multiplications = passes.multiplications(reference, table=True).tolist()
        squares = [1] * (facts.table_operations // 2) + [facts.digit_bits] * facts.passes
        before_first = multiplications[0] - passes.operation * (squares[0] + 1)
        middles = []
        for count, (previous, this) in zip(squares, pairwise([before_first, *multiplications]), strict=True):
            square = (this - previous) / (count + _MULTIPLICATION)
            middles += [previous + square * (_MULTIPLICATION / 2 + 0.5 + index) for index in range(count)]
            middles.append(this)
        half = 0.3 * passes.operation
        self._anchors = Anchors(reference, [(int(at - half), int(at + half)) for at in middles], facts)
        self._length = len(reference)

    def delays(self, trace: NDArray[Any]) -> Integers:
        """By how many samples each operation outlasts that of the reference."""
        return np.diff(self._anchors.lags(trace), append=len(trace) - self._length)


def beyond_usual(delays: Integers) -> Integers:
    """Traces x operations, counted from each operation's commonest time. Most have no subtraction."""
    return delays - stats.mode(delays, axis=0).mode


def subtractions(unusual: Integers, facts: PublicFacts) -> Flags:
    return np.abs(unusual) > facts.samples_per_cycle
