"""The t-test as a step of an experiment."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from leaklab import analysis
from leaklab.attacks.runs import Memo
from leaklab.attacks.victim import Victim
from leaklab.attribution import Culprits, check_in_step, locate_leaks
from leaklab.attribution.replay import is_replayable, stored_runs
from leaklab.audit.variations import has_effect
from leaklab.capture import Span, Subject, find_plan
from leaklab.capture.errors import ShortRunError
from leaklab.traces import TraceSet, Window

from .step import Finding, Step

WindowText = Annotated[str, AfterValidator(lambda text: str(Window.parse(text)))]


class TvlaStep(Step):
    kind: Literal["tvla"]
    plan: Annotated[str, AfterValidator(lambda name: find_plan(name).name)] = "input"
    phase: Annotated[str, AfterValidator(lambda name: Span(name).phase)] = "core"
    traces: int = Field(200, ge=2)
    function: str | None = None
    calls: WindowText | None = None
    window: WindowText | None = None
    clip: bool = False  # end the window with the run, if that is shorter
    samples_per_cycle: float | None = Field(None, gt=0)
    order: int = Field(1, ge=1, le=3)
    alpha: float = Field(1e-5, gt=0, lt=1)
    locate: bool = False  # rank the source lines that leak

    def default_heading(self) -> str:
        part = self.function or self.phase
        return f"TVLA {self.plan}" if part == "core" else f"TVLA {self.plan} in {part}"

    def run(self, victim: Victim, memo: Memo | None = None) -> Finding:
        try:
            return self._test(victim)
        except ShortRunError:
            if not self.clip:
                raise
            return self.model_copy(update={"window": f"{Window.parse(self.window).start}:"})._test(victim)

    def _test(self, victim: Victim) -> Finding:
        plan = self.model_dump(exclude={"kind", "name", "order", "alpha", "locate", "clip"})
        with victim.recording(**plan) as traces:
            found = analysis.tvla(traces, order=self.order, alpha=self.alpha)
            subject = victim.subject if is_replayable(traces) else None
            found = check_in_step(traces, found, firmware=subject)
            culprits = (
                locate_leaks(traces, found, firmware=subject) if self.locate and subject else Culprits(())
            )
            verdict, summary, grounds = found.verdict, found.summary(), found.reason or ""
            if verdict == "leak":
                grounds = _what_leaks(found, culprits, find_plan(self.plan).varies_secret)
            if verdict == "pass" and subject and not _could_show(traces, found, subject):
                grounds = f"what the plan {self.plan} varies has no effect in the cycles that were tested"
                verdict, summary = "inconclusive", f"No leak was found, but {grounds}, so none could show."
            count, rate = len(traces), traces.attributes.get("samples_per_cycle") or 1
        return Finding(
            verdict,
            verdict if verdict == "inconclusive" else _headline(found),
            summary,
            count,
            found.to_json() | ({"culprits": culprits.to_json()} if culprits.found else {}),
            analysis.plot_tvla(found),
            lines=culprits.rows(),
            peak=None
            if found.at is None or self.function  # its samples do not count from a phase
            else (self.phase, int((Window.parse(self.window).start + found.at) / rate)),
            grounds=grounds,
        )


def _could_show(traces: TraceSet, found: analysis.TvlaResult, subject: Subject[Any]) -> bool:
    replay = stored_runs(traces, subject)
    return has_effect(replay.campaign, replay.cycles(Window(found.start, found.stop)))


def _what_leaks(found: analysis.TvlaResult, culprits: Culprits, of_secret: bool) -> str:
    faint = "sums of samples" if found.difference else "the time"
    where = f"the power, with |t| up to {found.max_t:.1f}" if found.leaking else faint
    text = f"the {'secret' if of_secret else 'input'} shows in {where}"
    if not culprits.found:
        return text
    worst = culprits.lines[0].place
    return f"{text}, most at {worst.source}" + (f" in {worst.function}" if worst.function else "")


def _headline(found: analysis.TvlaResult) -> str:
    if found.verdict == "pass":
        assert found.extent
        return f"pass, |t| {found.max_t:.1f} < {found.threshold:.1f}, {found.extent.percent} of the run"
    if found.leaking:
        return f"leak, |t| {found.max_t:.1f}"
    return f"thin leak, |t| {abs(found.difference.t):.1f}" if found.difference else "timing leak"
