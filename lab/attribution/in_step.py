"""Whether the runs behind simulated traces could show a leak, which only running them again can tell."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leaklab.analysis.leakage.baseline import pilot_rows
from leaklab.analysis.leakage.misalignment import COMPARED_TRACES
from leaklab.analysis.leakage.result import TvlaResult
from leaklab.analysis.leakage.verdict import MISALIGNED, OUT_OF_STEP
from leaklab.audit.calls import CallTree
from leaklab.audit.lockstep import Path as Run
from leaklab.audit.places import Places
from leaklab.audit.variations import blind_spot
from leaklab.capture import WHOLE, BenchError, Subject
from leaklab.capture.recording.duration import operation_cycles
from leaklab.capture.recording.parallel import ordered_map
from leaklab.firmware import SpecError, ToolchainError
from leaklab.traces import InputError, TraceSet, Window

from .paths import digest, parting, places_at
from .replay import Replay, classes_of, is_replayable, reproduces, similar_runs

_COMPARED_CYCLES = 20_000_000
_FEWEST_RUNS, _MOST_RUNS = 8, 256


def check_in_step(
    traces: TraceSet,
    result: TvlaResult,
    labels: ArrayLike | None = None,
    *,
    firmware: Subject[Any] | Path | str | None = None,
) -> TvlaResult:
    """The result of `tvla(traces, labels)`, made inconclusive if it has no leak and simulated runs part, or
    if what their plan varies never reaches the code under the trigger.

    Where the traces only seemed misaligned, and their runs are in step, that doubt is lifted.
    The firmware comes from the file unless given. Without it, the result stands, with a note.
    """
    if result.verdict == "leak" or result.extent is None or not is_replayable(traces):
        return result
    try:
        replay = similar_runs(traces, firmware)
        reason = _out_of_step(replay, traces, result, labels)
        if not reason and result.reason.startswith(MISALIGNED) and _only_seem_shifted(replay, traces, result):
            result = _without_first_doubt(result)
        plan, seed = replay.campaign.plan, replay.campaign.seed
        as_planned = labels is None and plan.has_classes and bool(replay.subject.draw_order)
        if not reason and result.verdict == "pass" and as_planned:
            reason = blind_spot(replay.subject, plan, WHOLE, seed)
    except (InputError, SpecError, ToolchainError, BenchError) as error:
        if firmware is not None:
            raise
        note = f"whether the runs are in step is judged from the traces alone, since {error}"
        return replace(result, notes=(*result.notes, note))
    if result.extent and result.extent.of != "operation" and (cycles := operation_cycles(replay.campaign)):
        result = replace(result, extent=result.extent.of_operation(cycles))
    result = replace(result, notes=tuple(dict.fromkeys([*result.notes, *replay.subject.caveats])))
    if not reason:
        return result
    others = (each for each in (*result.notes, result.reason) if each)
    notes = tuple(each for each in others if not each.startswith((OUT_OF_STEP, MISALIGNED)))
    return replace(result, verdict="inconclusive", reason=reason, notes=notes)


def _only_seem_shifted(replay: Replay, traces: TraceSet, result: TvlaResult) -> bool:
    """In a loop, other data can look like a shift. The traces that seemed shifted can be made again."""
    rows = np.flatnonzero(pilot_rows(traces.lengths, COMPARED_TRACES)).tolist()
    stop = replay.cycles(Window(result.start, result.stop)).stop
    paths = (digest(replay.path(replay.trial(row), stop)) for row in rows)
    return not replay.model.jitter and len(set(paths)) == 1 and reproduces(replay, traces, rows)


def _without_first_doubt(result: TvlaResult) -> TvlaResult:
    doubts = result.doubts[1:]
    reason = doubts[0] if doubts else ""
    notes = tuple(each for each in result.notes if each != reason)
    return replace(
        result, verdict="inconclusive" if reason else "pass", reason=reason, notes=notes, doubts=doubts
    )


def _out_of_step(replay: Replay, traces: TraceSet, result: TvlaResult, labels: ArrayLike | None) -> str:
    cycles = replay.cycles(Window(result.start, result.stop))
    assert cycles.stop
    count = min(max(_COMPARED_CYCLES // cycles.stop, _FEWEST_RUNS), _MOST_RUNS)
    indices = replay.telling_runs(traces, classes_of(traces, labels), count, result.left_out)
    runs = [replay.path(replay.campaign.trial(index), cycles.stop) for index in indices]
    lead, *others = dict(zip(ordered_map(digest, runs, replay.bench.workers), runs, strict=True)).values()

    first = _first_parting(replay, ((lead, other) for other in others), cycles.start)
    if not first:
        return ""
    varied = _first_parting(replay, replay.counterparts(indices, cycles.stop), cycles.start)
    which = "that branch" if varied == first else f"the branch at {varied}"
    blame = f", and what the plan varies steers {which}" if varied else ""
    return (
        f"{OUT_OF_STEP}, so that a sample mixes instructions and can hide a leak: they part at {first}"
        f"{blame}; make every run take one path, or test the part before with a window"
    )


def _first_parting(replay: Replay, pairs: Iterable[tuple[Run, Run]], after: int) -> str:
    """The earliest place at which one of the first few pairs that part does so."""
    cycles = ((parting(*pair, after=after), pair[0]) for pair in pairs)
    found = list(islice(((cycle, run) for cycle, run in cycles if cycle is not None), _FEWEST_RUNS))
    if not found:
        return ""
    cycle, run = min(found, key=lambda each: each[0])
    tree = CallTree(replay.subject.image)
    frame, address = divmod(int(places_at(tree, run, np.array([cycle]))[0]), 1 << 32)
    place = Places(replay.subject.image).describe(address, tree.callers(frame))
    return f"{place.source} in {place.function}" if place.function else place.source
