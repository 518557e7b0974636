"""Finding the same places in traces whose timing varies, from the samples alone."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import InputError

from ..keys.target import PublicFacts
from ..signal.arrays import Integers
from ..signal.matching import excerpt, locate, matches_near
from .window_loop import WindowLoop, window_loops

_LEAST_OPERATION = 200  # samples
_CANDIDATES = 16  # tried for each anchor


def operation_samples(trace: NDArray[Any], facts: PublicFacts) -> int:
    """The mean length of a square or multiplication."""
    length = len(trace) // (facts.operations + 1)
    if length < _LEAST_OPERATION:
        raise InputError(
            f"a trace of {len(trace):,} samples is too short for {facts.operations} Montgomery operations; "
            "record the whole of phase core, at one sample a cycle or more"
        )
    return length


def _follow(trace: NDArray[Any], steps: Iterable[tuple[NDArray[Any], int, int]]) -> Integers:
    """Where each template starts. With it come its usual distance from the one before, and the slack."""
    starts = [0]
    for template, distance, reach in steps:
        starts.append(locate(trace, template, starts[-1] + distance, reach))
    return np.array(starts[1:])


class Anchors:
    """Short segments of a reference trace, one in each zone, to be found again in other traces."""

    def __init__(self, reference: NDArray[Any], zones: Iterable[tuple[int, int]], facts: PublicFacts) -> None:
        # A subtraction takes some 3 cycles a byte longer than a copy.
        self._reach = reach = 7 * facts.byte_samples
        length = min(16 * facts.byte_samples, operation_samples(reference, facts) // 4)
        self.starts = np.array([self._plainest(reference, zone, length) for zone in zones])
        self.centres = self.starts + length // 2
        templates = [excerpt(reference, start, length) for start in self.starts]
        reaches = [reach + facts.jitter] + [reach] * (len(templates) - 1)
        self._steps = list(zip(templates, np.diff(self.starts, prepend=0).tolist(), reaches, strict=True))

    def _plainest(self, reference: NDArray[Any], zone: tuple[int, int], length: int) -> int:
        """The segment that is least like its neighbourhood. Within a loop, every turn would match."""

        def margin(start: int) -> float:
            match = matches_near(reference, excerpt(reference, start, length), start, self._reach)
            return float(match[self._reach] - np.delete(match, self._reach).max())

        return max(np.linspace(zone[0], zone[1] - length, _CANDIDATES, dtype=int).tolist(), key=margin)

    def lags(self, trace: NDArray[Any]) -> Integers:
        """By how many samples each anchor comes later in this trace than in the reference."""
        return _follow(trace, self._steps) - self.starts


class Passes:
    """Cuts traces of the window method into the passes of its loop. A trace ends in a multiplication."""

    def __init__(self, reference: NDArray[Any], facts: PublicFacts) -> None:
        self._facts = facts
        self.operation = operation = operation_samples(reference, facts)
        self.length = operation * (facts.digit_bits + 1)
        self._from_end = operation + operation // 10  # short of the final subtraction
        self._template = excerpt(reference, len(reference) - self._from_end, operation)

    def multiplications(self, trace: NDArray[Any], table: bool = False) -> Integers:
        """The middle of each pass's multiplication; with `table`, those that build the table come first."""
        steps = [self.length] * (self._facts.passes - 1)
        if table and self._facts.table_operations:
            steps += [self.length] + [round(2.1 * self.operation)] * (self._facts.table_operations // 2 - 1)
        distances = [len(trace) - self._from_end, *(-step for step in steps)]
        starts = _follow(trace, ((self._template, each, self.operation // 3) for each in distances))
        return starts[::-1] + self.operation // 2

    def starts(self, trace: NDArray[Any]) -> Integers:
        """Of the segments that `cut` gives."""
        return np.maximum(self.multiplications(trace) + self.operation // 2 - self.length, 0)

    def cut(self, trace: NDArray[Any]) -> NDArray[Any]:
        """Passes x samples, in step at their multiplications."""
        last = len(trace) - self.length
        return np.array(
            [trace[start : start + self.length] for start in np.minimum(self.starts(trace), last)]
        )


class FoundPasses(Passes):
    """The same for a loop that was found in the reference, so that other work may come before and after."""

    def __init__(self, reference: NDArray[Any], facts: PublicFacts, loop: WindowLoop) -> None:
        ends = loop.ends[::-1, -1][: facts.passes]
        self.operation, self.length = int(loop.lengths.min()), int(-np.diff(ends).max())
        self._template = excerpt(reference, ends[0] - self.operation, self.operation)
        self._from_end, self._steps = len(reference) - ends[0] + self.operation, np.diff(ends).tolist()

    def multiplications(self, trace: NDArray[Any], table: bool = False) -> Integers:
        distances = [len(trace) - self._from_end, *self._steps]
        starts = _follow(trace, ((self._template, each, self.operation // 3) for each in distances))
        return starts[::-1] + self.operation * 2 // 5  # so that a pass stops short of the trace's end


def passes_in(reference: NDArray[Any], facts: PublicFacts) -> Passes:
    """Where no loop shows, the trace is taken for a table and a loop, and nothing more."""
    if np.ptp(reference):
        for loop, *_ in window_loops(reference):
            if loop.width == facts.digit_bits and 0 <= len(loop.ends) - facts.passes <= 1:
                return FoundPasses(reference, facts, loop)
    return Passes(reference, facts)
