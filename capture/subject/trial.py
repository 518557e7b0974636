"""One run of a subject."""

from dataclasses import dataclass
from typing import Protocol

from ..bench import Bench


class Trial(Protocol):
    """One run, with all its random choices made. It can be run again, on any bench.

    If the target masks or blinds it, it says so in an attribute `randomised`.
    """

    @property
    def input(self) -> bytes: ...

    @property
    def output_bytes(self) -> int: ...

    def prepare(self, bench: Bench) -> None:
        """Load all that the run needs, so that it does not depend on the runs before."""

    def start(self, bench: Bench) -> None:
        """Send the command that raises the trigger."""

    def finish(self, bench: Bench) -> bytes:
        """Wait for the end and return the output. One that is known to be wrong raises."""


def is_randomised(trial: Trial) -> bool:
    return getattr(trial, "randomised", False)


@dataclass(frozen=True)
class Wrapper:
    """A trial that is another, but for the steps that a subclass changes."""

    whole: Trial

    @property
    def input(self) -> bytes:
        return self.whole.input

    @property
    def output_bytes(self) -> int:
        return self.whole.output_bytes

    @property
    def randomised(self) -> bool:
        return is_randomised(self.whole)

    def prepare(self, bench: Bench) -> None:
        self.whole.prepare(bench)

    def start(self, bench: Bench) -> None:
        self.whole.start(bench)

    def finish(self, bench: Bench) -> bytes:
        return self.whole.finish(bench)
