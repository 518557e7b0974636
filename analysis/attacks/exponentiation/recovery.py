"""When an attack on many traces tries for the exponent, and what it found."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from leaklab.traces import Progress

from ...signal.arrays import Floats

T = TypeVar("T")


@dataclass(frozen=True)
class Recovery:
    name: ClassVar[str]

    exponent: int | None  # only ever one that the public key confirms
    reason: str  # why there is none
    traces: int  # that the attack took before it succeeded or gave up
    source: str
    scores: Floats = field(repr=False)  # digits from the top x their values; higher is likelier

    def summary(self) -> str:
        traces = f"{self.traces:,} {self.source} trace{'' if self.traces == 1 else 's'}"
        if self.exponent is None:
            return f"{self.name} failed after {traces}: {self.reason}."
        return (
            f"{self.name} recovered a {self.exponent.bit_length()}-bit exponent from {traces}; "
            "the public key confirms it."
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "exponent": None if self.exponent is None else f"{self.exponent:x}",
            "reason": self.reason or None,
            "traces": self.traces,
            "source": self.source,
            "summary": self.summary(),
        }


def checkpoints(
    results: Iterable[T], first: int, limit: int, growth: float, progress: Progress | None, pilot: int = 0
) -> Iterator[list[T]]:
    """All results so far, each time that an attack should try its luck, and where they run out.

    That is after `first` traces and then at each growth of their number; and after a `pilot`, if any.
    """
    steps = math.ceil(math.log(max(limit / first, 1), growth))
    goals = {pilot, *(round(first * growth**step) for step in range(steps + 1))}
    taken: list[T] = []
    for result in results:
        taken.append(result)
        if progress:
            progress(len(taken), limit)
        if len(taken) in goals:
            yield taken
    if len(taken) not in goals:
        yield taken
