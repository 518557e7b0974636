"""What to capture: a subject, a plan, and the part of each run to record."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from leaklab.traces import InputError, Window

from ..bench import Acquisition
from ..subject.base import Subject
from ..subject.handwritten import as_subject
from ..subject.phases import Span
from ..subject.plans import PLANS, Plan, find_plan
from ..subject.randomness import stream
from ..subject.trial import Trial

TRACES_LIMIT = 10_000_000

# A whole trace is taken at one sample a cycle up to this length, and at a lower rate past it.
LONGEST_TRACE = 1 << 27


def secret_column(name: str) -> str:
    """A field's name may be any text, and that of metadata is an identifier."""
    return "secret_" + re.sub(r"[^A-Za-z0-9_]", lambda match: f"_{ord(match[0]):x}_", name)


@dataclass(frozen=True)
class Campaign:
    """Trace i depends on these settings and i alone, and not on `traces`."""

    subject: Subject[Any]
    traces: int = 1
    plan: Plan = PLANS["repeat"]
    span: Span = field(default_factory=Span)
    window: Window = field(default_factory=Window)
    seed: int = 0
    samples_per_cycle: float | None = None  # None: see `fitted_to`
    store_key: bool = False
    annotate: bool = False  # store where each Montgomery operation starts; simulator only
    coverage: dict[str, Any] | None = None  # how a board records the run, and which part; see `settle`

    def __post_init__(self) -> None:
        object.__setattr__(self, "subject", as_subject(self.subject))
        if not 1 <= self.traces <= TRACES_LIMIT:
            raise InputError(f"a capture takes 1 to {TRACES_LIMIT:,} traces, not {self.traces}")
        if self.samples_per_cycle is not None and not 0 < self.samples_per_cycle < float("inf"):
            raise InputError(f"the samples a cycle must be above zero, not {self.samples_per_cycle}")

    @classmethod
    def parse(
        cls,
        subject: Subject[Any],
        *,
        plan: str = "repeat",
        phase: str = "core",
        iterations: Window | str | None = None,
        function: str | None = None,
        calls: Window | str | None = None,
        window: Window | str | None = None,
        **others: Any,
    ) -> "Campaign":
        """From settings as a config or the command line gives them."""
        span = Span.parse(phase, iterations, function, calls)
        return cls(subject, plan=find_plan(plan), span=span, window=Window.parse(window), **others)

    def fitted_to(self, cycles: int) -> "Campaign":
        """Settle the rate for a run of `cycles`. A window counts samples, so with one the rate stays at 1."""
        if self.samples_per_cycle is not None:
            return self
        halvings = ((cycles - 1) // LONGEST_TRACE).bit_length() if self.window == Window() else 0
        return replace(self, samples_per_cycle=0.5**halvings)

    def label(self, index: int) -> int:
        return self.plan.label(self.seed, index)

    def trial(self, index: int) -> Trial:
        return self.subject.trial(self.plan, self.span, self.seed, index)

    @property
    def stores_secrets(self) -> bool:
        """Whether each trace is stored with its own secrets. A fixed one is among the attributes."""
        return self.store_key and self.plan.varies_secret and bool(self.subject.draw_order)

    def secrets(self, index: int) -> dict[str, bytes]:
        """The metadata that `store_key` adds to a trace."""
        if not self.stores_secrets:
            return {}
        values, _ = self.subject.values(self.plan, self.seed, index)
        return {secret_column(name): value for name, value in self.subject.secrets(values).items()}

    def acquisition(self, index: int) -> Acquisition:
        noise = stream(self.seed, "noise", index).getrandbits(64)
        return Acquisition(self.window, self.samples_per_cycle or 1.0, noise)

    def describe(self) -> dict[str, Any]:
        return {
            **self.subject.describe(secrets=self.store_key),
            "plan": self.plan.name,
            **self.span.describe(),
            "window": str(self.window),
            "seed": self.seed,
            "samples_per_cycle": self.samples_per_cycle or 1.0,
            "planned_traces": self.traces,
            **({"coverage": self.coverage} if self.coverage else {}),
        }
