"""The steps for the attacks that take many traces, of the victim or of a second device."""

from collections.abc import Callable
from typing import Any, Literal

from matplotlib.figure import Figure
from pydantic import Field

from leaklab import analysis
from leaklab.analysis import MesdResult, PublicFacts
from leaklab.analysis.attacks import semd
from leaklab.analysis.attacks.exponentiation.recovery import Recovery
from leaklab.analysis.attacks.profiled import exponent as profiled
from leaklab.analysis.attacks.subtraction import attack as subtraction
from leaklab.analysis.attacks.zemd import attack as zemd
from leaklab.capture.subject.custom import CustomFirmware

from ..attacks import runs
from ..attacks.victim import facts_of_operation, obstacle
from .step import Finding, Result, Setting, Step, not_applicable


def _finding(
    setting: Setting,
    attack: Callable[..., Recovery],
    plot: Callable[[Any], Figure],
    own_obstacle: Callable[[PublicFacts], str | None] = lambda facts: None,
    **options: Any,
) -> Finding:
    if not (operation := setting.ours):
        return not_applicable()
    if reason := obstacle(operation.spec) or own_obstacle(facts_of_operation(operation, setting.bench)):
        return not_applicable(reason)
    found = attack(operation, setting.bench, setting.seed, setting.progress, **options)
    claimed, key = found.exponent, operation.key
    if claimed and all((claimed - key.d) % (prime - 1) == 0 for prime in key.primes):
        claimed = key.d  # a blinded exponent is as good
    return Finding(
        *setting.judge(claimed, "fails"), found.summary(), found.traces, found.to_json(), plot(found)
    )


def confirmed(found: Recovery | MesdResult, figure: Figure) -> Finding:
    """Of a user's firmware. A secret is claimed only if it does what the victim's does."""
    outcome: tuple[Result, str] = (
        ("open", "fails") if found.exponent is None else ("broken", "secret recovered")
    )
    return Finding(*outcome, found.summary(), found.traces, found.to_json(), figure)


class SubtractionStep(Step):
    kind: Literal["subtraction"]
    traces: int = Field(subtraction.LIMIT, ge=8)  # at most

    def default_heading(self) -> str:
        return "Final subtraction"

    def run(self, setting: Setting) -> Finding:
        return _finding(
            setting,
            runs.subtraction,
            analysis.plot_subtraction,
            subtraction.subtraction_obstacle,
            limit=self.traces,
        )


class ZemdStep(Step):
    kind: Literal["zemd"]
    traces: int = Field(zemd.LIMIT, ge=8)  # at most

    def default_heading(self) -> str:
        return "ZEMD"

    def run(self, setting: Setting) -> Finding:
        return _finding(setting, runs.zemd, analysis.plot_zemd, limit=self.traces)


class SemdStep(Step):
    kind: Literal["semd"]
    traces: int = Field(semd.LIMIT, ge=1)  # at most, of each exponent

    def default_heading(self) -> str:
        return "SEMD"

    def run(self, setting: Setting) -> Finding:
        return _finding(setting, runs.semd, analysis.plot_semd, semd.semd_obstacle, limit=self.traces)


class TemplateStep(Step):
    kind: Literal["template"]
    traces: int = Field(profiled.TRAINING, ge=profiled.LEAST_TRAINING)  # of the second device
    method: Literal["lda", "gaussian"] = "lda"

    def default_heading(self) -> str:
        return "Templates"

    def run(self, setting: Setting) -> Finding:
        options = self.model_dump(include={"traces", "method"}, exclude_unset=True)
        if isinstance(yours := setting.operation, CustomFirmware):
            found = runs.template(yours, setting.bench, setting.seed, setting.progress, **options)
            return confirmed(found, analysis.plot_template(found))
        return _finding(
            setting, runs.template, analysis.plot_template, profiled.profiling_obstacle, **options
        )


ManyTracesStep = SubtractionStep | ZemdStep | SemdStep | TemplateStep
