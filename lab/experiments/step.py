"""What all steps of an experiment share."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from matplotlib.figure import Figure

from leaklab.analysis.attacks.result import AttackResult
from leaklab.attacks.runs import Memo
from leaklab.attacks.victim import Victim
from leaklab.capture.settings import Settings

Result = Literal["broken", "held", "open"]

# A test's verdict, an attack's, or none: the step does not apply, or only measures.
RESULTS: dict[str | None, Result] = {
    **dict.fromkeys(("leak", "leaks", "recovered"), "broken"),
    **dict.fromkeys(("pass", "resists"), "held"),
    **dict.fromkeys(("inconclusive", None), "open"),
}

_HEADLINES = {"recovered": "secret recovered", "leaks": "leaks in part"}


@dataclass(frozen=True)
class Finding:
    """The outcome of one step on one variant."""

    verdict: str | None
    headline: str  # a few words, for the table
    summary: str
    traces: int = 0
    details: dict[str, Any] = field(default_factory=dict)
    figure: Figure | None = None
    unit: str = "trace"  # what `traces` counts
    lines: Sequence[Sequence[str]] = ()  # the source lines that leak, as a table with a header
    peak: tuple[str, int] | None = None  # the phase, and the cycle in it, that is worth a close look
    grounds: str = ""  # of the verdict, as a clause

    @classmethod
    def of(cls, found: AttackResult, figure: Figure | None, unit: str = "trace") -> "Finding":
        details = found.to_json()
        return cls(
            found.verdict,
            _HEADLINES.get(found.verdict, "wrong exponent" if found.wrong else found.verdict),
            " ".join(found.account()),
            details.get("traces", 1),
            details,
            figure,
            unit,
            grounds=found.grounds,
        )

    @property
    def result(self) -> Result:
        return RESULTS[self.verdict]

    @property
    def effort(self) -> str:
        return f"{self.traces:,} {self.unit}{'' if self.traces == 1 else 's'}"


class Step(Settings):
    name: str | None = None  # the heading of its column
    kind: str

    @property
    def heading(self) -> str:
        return self.name or self.default_heading()

    def default_heading(self) -> str:
        return self.kind.capitalize()

    @abstractmethod
    def run(self, victim: Victim, memo: Memo | None = None) -> Finding:
        """It may raise NotApplicableError."""
