"""Running any attack of the registry, with its judge and its control."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from matplotlib.figure import Figure

from leaklab import analysis
from leaklab.analysis.attacks.mesd.result import MesdResult
from leaklab.analysis.attacks.profiled.exponent import ProfiledResult
from leaklab.analysis.attacks.result import AttackResult, Control
from leaklab.analysis.attacks.semd import SemdResult
from leaklab.analysis.attacks.subtraction.attack import SubtractionResult
from leaklab.analysis.attacks.zemd.attack import ZemdResult
from leaklab.api.benches import open_bench
from leaklab.capture import Bench, Subject
from leaklab.firmware.names import look_up
from leaklab.traces import InputError, Progress, TraceSet

from . import mounts
from .controls import control_of, objection
from .judge import judged
from .registry import ATTACKS
from .victim import Recording, Rig, Victim

BenchName: TypeAlias = Bench | str | Path
Memo: TypeAlias = dict[str, AttackResult]  # of one bench and seed, where one row is another's control


def attack(
    name: str,
    victim: Subject[Any] | TraceSet | Victim,
    bench: BenchName = "simulator",
    seed: int = 0,
    progress: Progress | None = None,
    *,
    control: bool = True,
    memo: Memo | None = None,
    **options: Any,
) -> Any:
    """The `AttackResult` of any attack, on a subject or on its traces. `options` are its step's keys.

    One that finds nothing is run again on its `control`, without which that is inconclusive.
    """
    name = look_up("attack", name, {each: each for each in ATTACKS})
    options = {key: each.default for key, each in ATTACKS[name].options.items()} | options
    if isinstance(victim, TraceSet):
        victim = Recording(victim, progress=progress)
    elif not isinstance(victim, Victim):
        victim = Rig(victim, open_bench(bench), seed, progress)
    if not isinstance(victim, Rig):  # a file has no truth, and no control
        return _run(name, victim, options)

    memo = {} if memo is None else memo
    rig = replace(victim, subject=victim.subject.rebuilt(**ATTACKS[name].build) or victim.subject)
    result = _remembered(name, rig, options, memo)
    failed = result.verdict == "inconclusive" and not result.wrong
    return _controlled(result, name, rig, options, memo) if control and failed else result


def _controlled(
    result: AttackResult, name: str, rig: Rig, options: dict[str, Any], memo: Memo
) -> AttackResult:
    """A failure, with how its control fares or why that would say nothing."""
    if not (weaker := control_of(name, rig.subject)):
        return result
    if rig.attack.control and (fault := objection(name, rig.subject, weaker)):
        return replace(
            result, doubt=f"{result.doubt or 'it found nothing'}, and its control, {weaker}, {fault}"
        )
    if result.doubt:
        return result
    try:
        other = _remembered(name, replace(rig, subject=weaker, trace_file=None), options, memo)
    except InputError as error:
        error.args = (f"the control, {weaker}: {error}",)
        raise
    fired = other.verdict in ("recovered", "leaks")
    if (
        isinstance(result, ZemdResult)
        and isinstance(other, ZemdResult)
        and fired
        and other.traces > result.traces
    ):
        early = f"it gave up after {result.traces:,} traces, and its control took {other.traces:,}"
        return replace(result, doubt=f"{early}; allow more traces")
    trusting = bool(rig.attack.control and ATTACKS[name].assumes)
    return replace(result, control=Control(str(weaker), fired, trusting))


def plot_attack(name: str, result: AttackResult) -> Figure | None:
    return getattr(analysis, f"plot_{name}")(result) if ATTACKS[name].has_plot else None


def _run(name: str, victim: Victim, options: dict[str, Any]) -> AttackResult:
    result: AttackResult = getattr(mounts, name)(victim, **options)
    return replace(result, model=victim.model, unmodelled=victim.unmodelled)


def _remembered(name: str, rig: Rig, options: dict[str, Any], memo: Memo) -> AttackResult:
    key = json.dumps([name, options, rig.subject.describe(secrets=True)], default=str)
    if key not in memo:
        rig.bench.program(rig.subject.image)
        memo[key] = judged(_run(name, rig, options), rig)
    return memo[key]


def mesd(
    operation: Subject[Any],
    bench: BenchName = "simulator",
    seed: int = 0,
    progress: Progress | None = None,
    *,
    control: bool = True,
) -> MesdResult:
    """Attack the subject's secret. One bench plays both devices; the second is loaded from public values."""
    return attack("mesd", operation, bench, seed, progress, control=control)


def template(
    victim: Subject[Any],
    bench: BenchName = "simulator",
    seed: int = 0,
    progress: Progress | None = None,
    **choices: Any,
) -> ProfiledResult:
    """Train on a second device, then read one trace of the victim. `choices` are those of `DigitProfile`."""
    return attack("template", victim, bench, seed, progress, **choices)


def subtraction(
    victim: Subject[Any] | TraceSet,
    bench: BenchName = "simulator",
    seed: int = 0,
    progress: Progress | None = None,
    *,
    limit: int = ATTACKS["subtraction"].options["traces"].default,
    control: bool = True,
) -> SubtractionResult:
    """The final-subtraction attack, on a subject or on its traces. It is not given the inputs."""
    return attack("subtraction", victim, bench, seed, progress, control=control, traces=limit)


def zemd(
    victim: Subject[Any] | TraceSet,
    bench: BenchName = "simulator",
    seed: int = 0,
    progress: Progress | None = None,
    *,
    limit: int = ATTACKS["zemd"].options["traces"].default,
    control: bool = True,
) -> ZemdResult:
    """Correlation with predicted intermediate values, on a subject or on its traces."""
    return attack("zemd", victim, bench, seed, progress, control=control, traces=limit)


def semd(
    victim: Subject[Any],
    bench: BenchName = "simulator",
    seed: int = 0,
    progress: Progress | None = None,
    *,
    limit: int = ATTACKS["semd"].options["traces"].default,
    control: bool = True,
) -> SemdResult:
    """The device runs the secret exponent and a known one in turn, the known one without blinding."""
    return attack("semd", victim, bench, seed, progress, control=control, traces=limit)
