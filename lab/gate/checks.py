"""Running one check, and judging it."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from leaklab import analysis
from leaklab.analysis.leakage.verdict import OUT_OF_STEP
from leaklab.api.benches import open_bench
from leaklab.api.cluster import capture_on, tvla_on_cluster
from leaklab.api.firmware import load_firmware
from leaklab.api.operations import prepare
from leaklab.attribution import Culprits, check_in_step, locate_leaks
from leaklab.audit import AuditResult, run_audit
from leaklab.audit.baseline import is_baseline
from leaklab.audit.files import sources_of
from leaklab.audit.sarif import Alert
from leaklab.capture import Bench, BenchError, Campaign, SimulatorBench, Span, Subject
from leaklab.capture.recording.streamed import streamed
from leaklab.firmware import SpecError, ToolchainError
from leaklab.traces import (
    InputError,
    Progress,
    Selection,
    TraceSet,
    Window,
    open_traces,
    read_labels,
    temporary_folder,
)
from leaklab.traces.store.attributes import UNMODELLED

from .builder import Builder
from .config import AuditCheck, Check, FreshCheck, MatrixCheck, OurFirmware, RecordedCheck, TvlaCheck
from .doubts import check_origin, check_secrets, check_vectors, missed_code, too_few
from .result import CheckResult, Outcome
from .waivers import Waived

_NOT_FOR_AN_AUDIT = {*Check.model_fields, "baseline", "call", "matrix"}
_OF_A_CAMPAIGN = {each.name for each in fields(Campaign)} | {each.name for each in fields(Span)}
_SURVEY_SHARE = 0.2  # of a streamed check's time passes before its test begins
_UNMIXED = (
    "the samples that waived code reaches were left out, so this comes from a second test, in which each "
    "cycle has a sample to itself"
)


def run_check(
    check: Check,
    folder: Path,
    progress: Progress | None = None,
    cluster: str | None = None,
    renew_baseline: bool = False,
) -> CheckResult:
    """Paths count from `folder`. Whatever stops the check is raised."""
    subject = None if check.firmware is None else _subject(check, folder)
    if isinstance(check, RecordedCheck):
        return _recorded(check, subject, folder, progress, cluster)
    assert subject
    if isinstance(check, FreshCheck):
        return _fresh(check, subject, folder, progress, cluster)
    assert isinstance(check, AuditCheck)
    return _audit(check, subject, folder, progress, renew_baseline)


def run_build(
    check: MatrixCheck, folder: Path, builder: Builder, progress: Progress | None, renew_baseline: bool
) -> CheckResult:
    result = _audit(check, builder.subject(check), folder, progress, renew_baseline)
    return _noted(result, [f"compiled by {builder.version(check.build)}"]) if check.build.compiler else result


def _audit(
    check: AuditCheck, subject: Subject[Any], folder: Path, progress: Progress | None, renew_baseline: bool
) -> CheckResult:
    settings = {name: getattr(check, name) for name in AuditCheck.model_fields.keys() - _NOT_FOR_AN_AUDIT}
    if check.baseline is not None:
        path = folder / check.baseline
        if renew_baseline and check.expect == "pass":
            if path.is_file() and not is_baseline(path):
                raise InputError(f"{path} was not written as a baseline, and is not replaced; remove it")
            settings |= {"write_baseline": path, "force": True}
        else:
            settings["baseline"] = path
    audit = run_audit(
        subject, **settings, spare_waivers=bool(check.matrix), seed=check.seed, progress=progress
    )
    result = replace(_judge(check, audit), alerts=tuple(audit.alerts()))
    return replace(result, firmware_hash=audit.firmware_hash, unmodelled=audit.unmodelled)


def _subject(check: Check, folder: Path) -> Subject[Any]:
    if isinstance(check.firmware, str):
        return load_firmware(folder / check.firmware, check.masks, call=getattr(check, "call", None))
    return prepare(**OurFirmware.model_validate(check.firmware).arguments(folder), seed=check.seed)


def _fresh(
    check: FreshCheck, subject: Subject[Any], folder: Path, progress: Progress | None, cluster: str | None
) -> CheckResult:
    campaign = Campaign.parse(subject, **check.model_dump(include=_OF_A_CAMPAIGN))
    if not campaign.plan.has_classes:
        raise InputError(
            f"the plan {campaign.plan.name} has one class; choose one that has two, such as input"
        )
    beside = folder / check.bench
    changes: dict[str, Any] = {} if check.model is None else {"model": check.model}
    if isinstance(check.model, str) and (folder / check.model).is_file():
        changes["model"] = str((folder / check.model).absolute())
    bench = open_bench(beside if beside.is_file() or beside.suffix else check.bench, **changes)
    with ExitStack() as stack:
        stack.callback(getattr(bench, "close", lambda: None))
        traces, testing = stack.enter_context(_captured(campaign, bench, progress, cluster))
        waived = Waived(check.waive, traces, subject)
        result = _judge_traces(check, _test(check, traces, waived.samples, testing), traces, subject)
    return _behind_waivers(check, result, waived, cluster)


def _test(
    check: TvlaCheck, traces: TraceSet, ignore: list[Window], progress: Progress | None = None
) -> analysis.TvlaResult:
    settings = check.model_dump(include={"order", "alpha", "rule"})
    return analysis.tvla(traces, **settings, ignore=ignore, progress=progress)


def _behind_waivers(
    check: TvlaCheck, result: CheckResult, waived: Waived, cluster: str | None
) -> CheckResult:
    """Waived code shows in later samples too, which were left out. So test each other cycle on its own."""
    first = result.found
    if isinstance(first, analysis.TvlaResult) and first.verdict == "pass":
        for campaign, bench, ignore in waived.retests():
            with _captured(campaign, bench, None, cluster) as (traces, _):
                if (found := _test(check, traces, ignore)).verdict != "pass":
                    found = replace(found, model_name=first.model_name, model_label=first.model_label)
                    result = _noted(_judge_traces(check, found, traces, campaign.subject), [_UNMIXED])
                    break
    return _noted(result, waived.notes)


@contextmanager
def _captured(
    campaign: Campaign, bench: Bench, progress: Progress | None, cluster: str | None
) -> Iterator[tuple[TraceSet, Progress | None]]:
    """The traces, and what is left of the progress for their test."""
    traces = None
    if isinstance(bench, SimulatorBench) and cluster is None:
        traces = streamed(campaign, bench, _share(progress, 0, _SURVEY_SHARE))
    if traces is None:
        with _in_a_file(campaign, bench, progress, cluster) as traces:
            yield traces, None
    else:
        yield traces, _share(progress, _SURVEY_SHARE, 1)


def _share(progress: Progress | None, start: float, stop: float) -> Progress | None:
    return progress and (lambda done, total: progress(start + (stop - start) * done / total, 1))


@contextmanager
def _in_a_file(
    campaign: Campaign, bench: Bench, progress: Progress | None, cluster: str | None
) -> Iterator[TraceSet]:
    with temporary_folder() as folder:
        try:
            capture_on(cluster, campaign, bench, folder / "traces.h5", progress=progress)
        except KeyboardInterrupt:
            raise KeyboardInterrupt from None  # without the advice to resume a file that is about to go
        with open_traces(folder / "traces.h5") as traces:
            yield traces


def _recorded(
    check: RecordedCheck,
    subject: Subject[Any] | None,
    folder: Path,
    progress: Progress | None,
    cluster: str | None,
) -> CheckResult:
    paths = [folder / name for name in (check.file, check.random) if name is not None]
    channel = Selection(check.channel, check.delimiter, check.skip_rows)
    with ExitStack() as stack:
        sets = [stack.enter_context(open_traces(path, channel)) for path in paths]
        if len(paths) == 2 and paths[0].samefile(paths[1]):
            raise InputError(f"{paths[0]} is given as both classes, so no test could tell them apart")
        for path, traces in zip(paths, sets, strict=True):
            check_origin(check, path, traces, subject, folder)
            if traces.unfinished:
                message = (
                    f"{path} is unfinished, with {len(traces):,} traces; complete it with capture --resume."
                )
                return CheckResult(check.name, check.expect, "inconclusive", message)
        notes = check_vectors(sets[0], subject) if subject else ()
        labels = read_labels(folder / check.labels) if check.labels else None
        waived = Waived(check.waive, sets[0], subject, check.window, labels is None and not check.random)
        here = partial(analysis.tvla, sets[0])
        found = (here if cluster is None else partial(tvla_on_cluster, cluster, paths[0]))(
            labels,
            random=paths[1] if len(paths) == 2 else None,
            channel=channel,
            **check.model_dump(include={"order", "alpha", "rule", "window"}),
            ignore=waived.samples,
            progress=progress,
        )
        if found.verdict == "pass" and subject:
            check_secrets(paths[0], sets[0], subject)
        result = _judge_traces(check, found, sets[0], subject, labels, one_set=not check.random)
    if check.any_firmware:
        notes += ("its firmware is not checked",)
    return _noted(_behind_waivers(check, result, waived, cluster), notes)


def _judge_traces(
    check: TvlaCheck,
    found: analysis.TvlaResult,
    traces: TraceSet,
    subject: Subject[Any] | None,
    labels: NDArray[Any] | None = None,
    one_set: bool = True,
) -> CheckResult:
    replayable = traces.source == "simulated" and one_set and labels is None
    if check.covers and not replayable:
        raise InputError("covers needs one simulated set with its own labels, whose runs can be made again")
    if one_set:
        found = check_in_step(traces, found, labels, firmware=subject)
    result = replace(
        _judge(check, found),
        firmware_hash=traces.attributes.get("firmware_hash"),
        unmodelled=tuple(traces.attributes.get(UNMODELLED, ())),
    )
    if subject:
        result = _noted(result, subject.caveats)
    if result.outcome == "pass" and check.expect == "pass":
        doubt = too_few(check, found) or (
            replayable and subject and missed_code(check, found, traces, subject)
        )
        if doubt:
            return replace(result, outcome="inconclusive", message=f"No leak was found, but {doubt}.")
    uneven = found.reason.startswith(OUT_OF_STEP) or bool(
        found.reason and found.timing and found.timing.doubt
    )
    if replayable and (result.outcome == "leak" or uneven):
        try:
            culprits = locate_leaks(traces, found, firmware=subject, follow=not check.waive)
        except (InputError, SpecError, ToolchainError, BenchError) as error:  # the verdict still stands
            return _noted(result, [f"the leak cannot be traced to its line: {error}"])
        alerts = tuple(_alerts(culprits, subject))
        return _noted(replace(result, culprits=culprits, alerts=alerts), culprits.notes)
    return result


def _alerts(culprits: Culprits, subject: Subject[Any] | None) -> Iterator[Alert]:
    sources = sources_of(subject)
    for each in culprits.lines:
        size = f"{each.samples:,} samples leak, up to |t| = {each.max_t:.3g}. " if each.samples else ""
        part = "Runs part here." if each.cause == "branch" else ""
        yield Alert(
            "power" if each.cause == "data" else "branch",
            f"{size}{each.explanation or part} {each.remedy}".strip(),
            (each.place,),
            sources,
        )


def _noted(result: CheckResult, notes: Iterable[str]) -> CheckResult:
    return replace(result, notes=tuple(dict.fromkeys([*result.notes, *notes])))


def _judge(check: Check, found: analysis.TvlaResult | AuditResult) -> CheckResult:
    outcome: Outcome = "pass" if found.verdict == check.expect else found.verdict
    message = found.summary()
    if (check.expect, found.verdict) == ("leak", "pass"):
        outcome, message = "inconclusive", f"This control must leak, and stayed quiet. {message}"
    return CheckResult(check.name, check.expect, outcome, message, found, notes=found.notes)
