"""A gate from start to end."""

import logging
import time
import traceback
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from leaklab.audit import AuditResult
from leaklab.capture import BenchError
from leaklab.firmware import SpecError, ToolchainError
from leaklab.settings.toml import find_config
from leaklab.traces import InputError, Progress, guarding_inputs, note_input

from .builder import Builder
from .checks import run_build, run_check
from .config import AuditCheck, Gate, MatrixCheck, load_gate
from .inputs import named_files
from .reports import Reports
from .result import CheckResult, GateResult, mark

_BAD_PATH = FileNotFoundError | IsADirectoryError | NotADirectoryError | PermissionError
_UNFINISHED = "The gate was stopped, or is still running."

_log = logging.getLogger(__name__)


@guarding_inputs()
def run_gate(
    config: Path | str,
    out: Path | str | None = None,
    *,
    junit: Path | str | None = None,
    sarif: Path | str | None = None,
    write_baselines: bool = False,
    plots: bool = True,
    force: bool = False,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> GateResult:
    """Run all the checks of a TOML file or a shipped gate, and write the reports to `out`.

    `out` is results/NAME by default. A check that cannot run is in the result; a bad config is raised.
    Either way the reports show it. With `write_baselines`, what each audit finds replaces its `baseline`.
    """
    folder = Path("results", Path(config).stem) if out is None else Path(out)
    reports = Reports(
        folder, None if junit is None else Path(junit), None if sarif is None else Path(sarif), force
    )
    try:
        for path in named_files(find_config(config, "gates")):
            note_input(path)
    except (InputError, OSError):
        if Path(config).is_file() and reports.would_replace_others():  # which the config may name
            reports.clear()
            raise
    reports.clear()

    def publish(*checks: CheckResult) -> GateResult:
        result = GateResult(str(config), checks, reports.paths)
        reports.write(result)
        return result

    def tick(number: int, done: float, total: float) -> None:
        if progress:
            progress(number + done / total, len(gate.checks))

    publish(CheckResult("the gate", "pass", "error", _UNFINISHED))
    try:
        gate = load_gate(config)
        if write_baselines:
            _check_baselines(gate)
    except Exception as error:
        publish(_stopped("the config", "pass", error))
        raise

    # Each check stands as an error until it has run, so even a kill leaves the reports red.
    results = [CheckResult(check.name, check.expect, "error", _UNFINISHED) for check in gate.checks]
    with Builder(gate.folder) as builder:
        for number, check in enumerate(gate.checks):
            publish(*results)
            began, ticks = time.monotonic(), partial(tick, number)
            try:
                if isinstance(check, MatrixCheck):
                    result = run_build(check, gate.folder, builder, ticks, write_baselines)
                else:
                    result = run_check(check, gate.folder, ticks, cluster, write_baselines)
                result = reports.with_plot(number + 1, result) if plots else result
            except Exception as error:
                result = _stopped(check.name, check.expect, error)
            if isinstance(check, MatrixCheck):
                result = replace(result, group=check.group, build=check.build)
            results[number] = replace(result, seconds=round(time.monotonic() - began, 3))
            _log.info("%s: %s", mark(result), check.name)
            tick(number, 1, 1)
        return publish(*results, *_spare_waivers(results))


def _spare_waivers(results: Sequence[CheckResult]) -> list[CheckResult]:
    """The builds of a matrix share their waivers, so each need only match in one."""
    groups = defaultdict(list)
    for each in results:
        if each.build:
            groups[each.group].append(each.found.spare_waivers if isinstance(each.found, AuditResult) else ())
    advice = "matches nothing in any build; correct it or remove it"
    return [
        CheckResult(name, "pass", "bad input", f"the waiver of {' and that of '.join(spare)} {advice}")
        for name, builds in groups.items()
        if (spare := [str(each) for each in builds[0] if all(each in others for others in builds)])
    ]


def _check_baselines(gate: Gate) -> None:
    audits = (each for each in gate.checks if isinstance(each, AuditCheck) and each.expect == "pass")
    paths = [(gate.folder / each.baseline).resolve() for each in audits if each.baseline is not None]
    if not paths:
        raise InputError('no audit of this gate has a baseline to write; add baseline = "FILE.json" to one')
    if shared := [path for path in paths if paths.count(path) > 1]:
        raise InputError(f"several checks would write the baseline {shared[0]}; give each its own")


def _stopped(name: str, expect: str, error: Exception) -> CheckResult:
    if isinstance(error, InputError | SpecError | _BAD_PATH):
        return CheckResult(name, expect, "bad input", str(error))
    if isinstance(error, BenchError | ToolchainError | OSError):
        return CheckResult(name, expect, "error", str(error))
    message = f"leaklab itself failed ({type(error).__name__}: {error}); the JUnit report shows where"
    return CheckResult(name, expect, "error", message, traceback="".join(traceback.format_exception(error)))
