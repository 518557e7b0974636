"""The kinds of step that a config can name."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from leaklab import analysis
from leaklab.attacks.mesd import mesd, obstacle
from leaklab.attribution import Culprits, check_in_step, locate_leaks
from leaklab.capture import Span, find_plan
from leaklab.traces import Window

from .fault import FaultStep
from .horizontal import HorizontalStep
from .many_traces import ManyTracesStep
from .step import Finding, Result, Setting, Step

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
        if reason := obstacle(setting.operation.spec):
            return Finding("open", "does not apply", reason, 0, {})
        found = mesd(setting.operation, setting.bench, setting.seed, setting.progress)
        outcome = setting.judge(found.exponent, "fails")
        return Finding(*outcome, found.summary(), found.traces, found.to_json(), analysis.plot_mesd(found))


class TvlaStep(Step):
    kind: Literal["tvla"]
    plan: Annotated[str, AfterValidator(lambda name: find_plan(name).name)] = "input"
    phase: Annotated[str, AfterValidator(lambda name: Span(name).phase)] = "core"
    traces: int = Field(200, ge=2)
    window: WindowText | None = None
    samples_per_cycle: float | None = Field(None, gt=0)
    order: int = Field(1, ge=1, le=3)
    alpha: float = Field(1e-5, gt=0, lt=1)
    locate: bool = False  # rank the source lines that leak

    def default_heading(self) -> str:
        return f"TVLA {self.plan}" + f" in {self.phase}" * (self.phase != "core")

    def run(self, setting: Setting) -> Finding:
        plan = self.model_dump(include={"plan", "phase", "traces", "window", "samples_per_cycle"})
        with setting.recording(**plan) as traces:
            found = analysis.tvla(traces, order=self.order, alpha=self.alpha)
            found = check_in_step(traces, found, firmware=setting.operation)
            rate = traces.attributes["samples_per_cycle"]
            culprits = Culprits(())
            if self.locate and traces.source == "simulated":
                culprits = locate_leaks(traces, found, firmware=setting.operation)
        return Finding(
            *_outcome(found),
            found.summary(),
            self.traces,
            found.to_json() | ({"culprits": culprits.to_json()} if culprits.found else {}),
            analysis.plot_tvla(found),
            lines=culprits.rows(),
            peak=None
            if found.at is None
            else (self.phase, int((Window.parse(self.window).start + found.at) / rate)),
        )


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
    SpaStep | MesdStep | TvlaStep | ManyTracesStep | FaultStep | HorizontalStep, Field(discriminator="kind")
]
