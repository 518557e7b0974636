"""What every attack says of its target, and what each verdict must have earned."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

Verdict = Literal["recovered", "leaks", "resists", "inconclusive"]


@dataclass(frozen=True)
class Control:
    """The same attack with the same settings, on a target that it ought to break."""

    target: str
    fired: bool
    trusting: bool = False  # it is the user's, so it cannot show that the victim's config is true


@dataclass(frozen=True, kw_only=True)
class AttackResult:
    """Each attack adds its evidence, and the fields `exponent` and `source`.

    The attack itself sets `leak` and `doubt`. The rest is for whoever ran it, and knows the target.
    """

    name: ClassVar[str] = "The attack"

    leak: str | None = None  # what of the secret showed beyond chance, though no key may have come of it
    doubt: str | None = None  # why a failure says nothing of the target, as when no loop was found
    control: Control | None = None
    wrong: bool = False  # the true secret refutes the claim
    model: str | None = None  # that made simulated traces, and whether it is fitted
    unmodelled: tuple[str, ...] = ()  # what a simulator was told to let through

    if TYPE_CHECKING:

        @property
        def exponent(self) -> int | None: ...

        @property
        def source(self) -> str: ...

    @property
    def readings(self) -> list[int]:
        """The attack's best guesses at the secret or its parts, claimed or not. A few at most."""
        return [] if self.exponent is None else [self.exponent]

    @property
    def verdict(self) -> Verdict:
        if self.exponent is not None and not self.wrong:
            return "recovered"
        if self.leak:
            return "leaks"
        if self.control and self.control.fired and not (self.doubt or self.wrong):
            return "resists"
        return "inconclusive"

    def summary(self) -> str:
        """What the attack did and found."""
        raise NotImplementedError

    @property
    def grounds(self) -> str:
        """What the verdict rests on, as a clause."""
        if self.verdict == "recovered":
            return "the secret falls to this attack"
        if found := self.leak or ("the exponent that it claims is wrong" if self.wrong else self.doubt):
            return found
        if not self.control:
            return "it found nothing, but no control shows that it could have worked here"
        fares = "breaks" if self.control.fired else "also fails on"
        proviso = "; this holds only if [attack] is true of the victim" * (
            self.control.fired and self.control.trusting
        )
        return f"with the same settings the attack {fares} its control, {self.control.target}{proviso}"

    def conclusion(self) -> str:
        model = f" Model: {self.model}." if self.model else ""
        return f"{self.verdict.capitalize()}: {self.grounds}.{model}"

    def account(self) -> tuple[str, str]:
        """The summary and the conclusion, with no reason given twice."""
        summary, conclusion = self.summary(), self.conclusion()
        return summary, conclusion.replace(f": {self.grounds}", "") if self.grounds in summary else conclusion

    def to_json(self) -> dict[str, Any]:
        return {
            "exponent": None if self.exponent is None else f"{self.exponent:x}",
            "verdict": self.verdict,
            "leak": self.leak,
            "doubt": self.doubt,
            "control": self.control and {"target": self.control.target, "fired": self.control.fired},
            "source": self.source,
            "model": self.model,
            "unmodelled": list(self.unmodelled),
            "summary": self.summary(),
            "conclusion": self.conclusion(),
        }
