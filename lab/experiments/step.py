"""What all steps of an experiment share."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from matplotlib.figure import Figure

from leaklab.api.operations import record
from leaklab.capture import Bench, Operation
from leaklab.capture.settings import Settings
from leaklab.traces import Progress, TraceSet

Result = Literal["broken", "held", "open"]


@dataclass(frozen=True)
class Finding:
    """The outcome of one step on one variant."""

    result: Result  # "open" where the step could not tell, or does not apply
    headline: str  # a few words, for the table
    summary: str
    traces: int
    details: dict[str, Any]
    figure: Figure | None = None
    unit: str = "trace"  # what `traces` counts
    lines: Sequence[Sequence[str]] = ()  # the source lines that leak, as a table with a header
    peak: tuple[str, int] | None = None  # the phase, and the cycle in it, that is worth a close look


@dataclass(frozen=True)
class Setting:
    """Where a step runs."""

    operation: Operation
    bench: Bench
    seed: int
    trace_file: Path
    progress: Progress | None

    @contextmanager
    def recording(self, **plan: Any) -> Iterator[TraceSet]:
        with record(
            self.operation, self.trace_file, bench=self.bench, seed=self.seed, progress=self.progress, **plan
        ) as traces:
            yield traces

    def judge(self, claimed: int | None, silent: str) -> tuple[Result, str]:
        """Hold an attack's exponent against the truth, which the attack never saw."""
        operation = self.operation
        if claimed is None:
            return "held", silent
        if claimed in operation.scheme.exponents(operation.fixed_case(self.seed), operation.spec):
            return "broken", "secret recovered"
        return "open", "wrong exponent"


class Step(Settings):
    name: str | None = None  # the heading of its column

    @property
    def heading(self) -> str:
        return self.name or self.default_heading()

    @abstractmethod
    def default_heading(self) -> str: ...

    @abstractmethod
    def run(self, setting: Setting) -> Finding: ...
