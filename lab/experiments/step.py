"""What all steps of an experiment share."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from matplotlib.figure import Figure

from leaklab.api.operations import record
from leaklab.capture import Bench, Operation, Subject
from leaklab.capture.settings import Settings
from leaklab.traces import Progress, TraceSet

Result = Literal["broken", "held", "open"]

RESULTS: dict[str, Result] = {"leak": "broken", "pass": "held", "inconclusive": "open"}  # by verdict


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


def not_applicable(reason: str = "This attack is for leaklab's own firmware.") -> Finding:
    return Finding("open", "does not apply", reason, 0, {})


@dataclass(frozen=True)
class Setting:
    """Where a step runs."""

    operation: Subject[Any]
    bench: Bench
    seed: int
    trace_file: Path
    progress: Progress | None

    @property
    def ours(self) -> Operation | None:
        """For the attacks that know how our own firmware works."""
        return self.operation if isinstance(self.operation, Operation) else None

    @contextmanager
    def recording(self, **plan: Any) -> Iterator[TraceSet]:
        with record(
            self.operation, self.trace_file, bench=self.bench, seed=self.seed, progress=self.progress, **plan
        ) as traces:
            yield traces

    def judge(self, claimed: int | None, silent: str) -> tuple[Result, str]:
        """Hold an attack's exponent against the truth, which the attack never saw."""
        if claimed is None:  # only on our own firmware is it known that the attack could have worked
            return "held" if self.ours else "open", silent
        if claimed in self.operation.exponents(self.operation.fixed(self.seed)):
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
