"""What the capture loop needs of the code under test, whoever wrote it."""

from typing import Any, Protocol

from leaklab.firmware import Image

from ..bench import Bench
from .phases import Span
from .plans import Plan


class Trial(Protocol):
    """One run, with all its random choices made. It can be run again, on any bench."""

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


class Subject(Protocol):
    @property
    def image(self) -> Image: ...

    def describe(self, secrets: bool = False) -> dict[str, Any]:
        """JSON values to store with the traces."""

    def trial(self, plan: Plan, span: Span, seed: int, index: int) -> Trial:
        """Run number `index` of a plan. It depends on the arguments alone."""
