"""The kinds of step that a config can name."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from leaklab import analysis
from leaklab.attacks.mesd import mesd, obstacle
from leaklab.attribution import Culprits, check_in_step, locate_leaks
from leaklab.attribution.replay import stored_runs
from leaklab.audit.variations import has_effect
from leaklab.capture import Operation, Span, find_plan
from leaklab.capture.subject.custom import CustomFirmware
from leaklab.traces import TraceSet, Window

from .fault import FaultStep
from .horizontal import HorizontalStep
from .inspection import AuditStep, ProfileStep
from .many_traces import ManyTracesStep, confirmed
from .step import Finding, Result, Setting, Step, not_applicable

WindowText = Annotated[str, AfterValidator(lambda text: str(Window.parse(text)))]


class SpaStep(Step):
    kind: Literal["spa"]
    samples_per_cycle: float | None = Field(None, gt=0)

    def default_heading(self) -> str:
        return "SPA"

    def run(self, setting: Setting) -> Finding:
        with setting.recording(samples_per_cycle=self.samples_per_cycle) as traces:
            found = analysis.spa(traces.trace(), source=traces.source)
            figure = analysis.plot_spa(found)
        return Finding(
            *setting.judge(found.exponent, "reads nothing"), found.summary(), 1, found.to_json(), figure
        )


class MesdStep(Step):
    kind: Literal["mesd"]

    def default_heading(self) -> str:
        return "MESD"

    def run(self, setting: Setting) -> Finding:
        subject = setting.operation
        assert isinstance(subject, Operation | CustomFirmware)
        if setting.ours and (reason := obstacle(setting.ours.spec)):
            return not_applicable(reason)
        found = mesd(subject, setting.bench, setting.seed, setting.progress)
        if not setting.ours:
            return confirmed(found, analysis.plot_mesd(found))
        outcome = setting.judge(found.exponent, "fails")
        return Finding(*outcome, found.summary(), found.traces, found.to_json(), analysis.plot_mesd(found))


class TvlaStep(Step):
    kind: Literal["tvla"]
    plan: Annotated[str, AfterValidator(lambda name: find_plan(name).name)] = "input"
    phase: Annotated[str, AfterValidator(lambda name: Span(name).phase)] = "core"
    traces: int = Field(200, ge=2)
    function: str | None = None
    calls: WindowText | None = None
    window: WindowText | None = None
    samples_per_cycle: float | None = Field(None, gt=0)
    order: int = Field(1, ge=1, le=3)
    alpha: float = Field(1e-5, gt=0, lt=1)
    locate: bool = False  # rank the source lines that leak

    def default_heading(self) -> str:
        part = self.function or self.phase
        return f"TVLA {self.plan}" if part == "core" else f"TVLA {self.plan} in {part}"

    def run(self, setting: Setting) -> Finding:
        plan = self.model_dump(
            include={"plan", "phase", "traces", "function", "calls", "window", "samples_per_cycle"}
        )
        with setting.recording(**plan) as traces:
            found = analysis.tvla(traces, order=self.order, alpha=self.alpha)
            found = check_in_step(traces, found, firmware=setting.operation)
            rate = traces.attributes["samples_per_cycle"]
            culprits = Culprits(())
            if self.locate and traces.source == "simulated":
                culprits = locate_leaks(traces, found, firmware=setting.operation)
            outcome, summary = _outcome(found), found.summary()
            if found.verdict == "pass" and not _could_show(traces, found, setting):
                outcome = "open", "inconclusive"
                summary = (
                    f"No leak was found, but what the plan {self.plan} varies has no effect in the cycles "
                    "that were tested, so none could show."
                )
        return Finding(
            *outcome,
            summary,
            self.traces,
            found.to_json() | ({"culprits": culprits.to_json()} if culprits.found else {}),
            analysis.plot_tvla(found),
            lines=culprits.rows(),
            peak=None
            if found.at is None or self.function  # its samples do not count from a phase
            else (self.phase, int((Window.parse(self.window).start + found.at) / rate)),
        )


def _could_show(traces: TraceSet, found: analysis.TvlaResult, setting: Setting) -> bool:
    if traces.source != "simulated":
        return True
    replay = stored_runs(traces, setting.operation)
    campaign, cycles = replay.campaign, replay.cycles(Window(found.start, found.stop))
    return has_effect(setting.operation, campaign.plan.name, campaign.span, cycles, campaign.seed)


def _outcome(found: analysis.TvlaResult) -> tuple[Result, str]:
    if found.verdict == "inconclusive":
        return "open", "inconclusive"
    if found.verdict == "pass":
        assert found.extent
        return (
            "held",
            f"pass, |t| {found.max_t:.1f} < {found.threshold:.1f}, {found.extent.percent} of the run",
        )
    if found.leaking:
        return "broken", f"leak, |t| {found.max_t:.1f}"
    return "broken", f"thin leak, |t| {abs(found.difference.t):.1f}" if found.difference else "timing leak"


AnyStep = Annotated[
    SpaStep | MesdStep | TvlaStep | ManyTracesStep | FaultStep | HorizontalStep | AuditStep | ProfileStep,
    Field(discriminator="kind"),
]
