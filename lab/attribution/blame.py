"""From leaking samples to instructions, and their causes."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leaklab.analysis.leakage.result import TvlaResult
from leaklab.analysis.leakage.scan import LEAK
from leaklab.analysis.leakage.verdict import MISALIGNED, OUT_OF_STEP
from leaklab.api.stored import has_settings
from leaklab.audit.calls import CallTree
from leaklab.audit.places import Places
from leaklab.capture import Key, Subject
from leaklab.traces import InputError, Progress, TraceSet, Window

from .branches import Branches
from .charges import charges_of, explained, joined
from .cycles import Blamed, blamed_cycles, locatable
from .paths import places_at
from .replay import classes_of, has_known_cycles, replay_of
from .reruns import Reruns
from .result import Culprit, Culprits

if TYPE_CHECKING:
    from leaklab.calibration import Comparison

_FEWEST_PATHS, _MOST_PATHS = 8, 64
_SHORT = 100_000  # cycles; of runs this short, the most paths are compared
_LOOK_AHEAD = 1_000_000  # cycles past the last leak, to see where paths that have parted meet again
_THIN_SAMPLES = 64  # that stand for a leak in a sum


def locate_leaks(
    traces: TraceSet,
    result: TvlaResult,
    labels: ArrayLike | None = None,
    *,
    firmware: Subject[Any] | Path | str | None = None,
    key: Key | Path | str | None = None,
    progress: Progress | None = None,
    follow: bool = True,
    comparison: "Comparison | None" = None,
) -> Culprits:
    """Rank the code behind the leaks that `tvla(traces, labels)` found, by running the stored runs again.

    Where it was inconclusive for runs that are out of step or differ in length, rank the branches that do it.
    The firmware and the key come from the file or its seed, unless given. InputError says why if they cannot.
    A value that leaks again when it is displaced is put down to the instruction that it came from, or without
    `follow` to the one that displaces it.

    Measured, imported and processed traces are aligned with a simulation of `firmware`, which must be their
    program. For other fields, another model or a known sample rate, give their `comparison` from `compare`.
    """
    runs, classes = _reruns(traces, firmware, key, comparison), classes_of(traces, labels)
    uneven = result.reason.startswith((OUT_OF_STEP, MISALIGNED)) or bool(
        result.timing and (result.timing.leak or result.timing.doubt)
    )
    wanted = _leaks(result)
    leaks, outside = locatable(runs, wanted), np.count_nonzero(~runs.covers(wanted["sample"]))
    notes = (
        [f"{outside:,} leaking samples lie outside the part that is aligned with the simulation"]
        if outside
        else []
    )
    if not len(leaks) and not uneven:
        return Culprits((), tuple(notes))
    nothing = Blamed(np.empty((0, 1), np.int64), np.empty(0, bool))
    blamed = blamed_cycles(runs, leaks, classes, progress) if len(leaks) else nothing
    cycles = blamed.cycles[:, 0]

    is_long = any(runs.prepared(0).started(Window(_SHORT, _SHORT + 1)).path())
    indices = runs.telling_runs(traces, classes, _FEWEST_PATHS if is_long else _MOST_PATHS, result.left_out)
    tree, last = CallTree(runs.subject.image), int(cycles.max(initial=0))
    moments = np.concatenate([cycles, cycles - 1])
    seen, before = np.hsplit(
        np.array([places_at(tree, runs.path(runs.trial(each), last + 1), moments) for each in indices]), 2
    )
    branches = None
    if uneven or (seen != seen[0]).any():
        # Without a leaking sample, all that was tested; and a timing leak can come after that.
        end = last if len(cycles) else runs.cycles(Window(result.start, result.stop)).stop
        branches = Branches(runs, tree, indices, classes, None if end is None else end + _LOOK_AHEAD)
    partings = branches.partings if branches else []

    places = Places(runs.subject.image)
    charges = charges_of(cycles, seen, before[0] == seen[0], partings, uneven)
    charges = explained(charges, runs, leaks, blamed, classes, tree, places.describe, follow)
    found, chain, sizes = [], cache(places.chain), np.abs(leaks["t"])
    for (kind, address, frame), (why, rows) in joined(charges, sizes).items():
        callers, peak = tree.callers(frame), float(sizes[rows].max(initial=0))
        place = places.describe(address, callers)
        if branches and kind == "branch":
            why = branches.cause(address, place, places.describe)
        found.append(Culprit(kind, place, len(rows), peak, chain(callers), why))

    notes += [*runs.notes, *places.notes]
    if ended := len(leaks) - sum(each.samples for each in found):
        notes.append(f"{ended:,} leaking samples come after the simulated runs have ended")
    unexplained = (each.rows for each in charges if each.kind == "data" and not each.why)
    if doubtful := sum(int(np.count_nonzero(~blamed.explained[rows])) for rows in unexplained):
        notes.append(
            f"at {doubtful:,} of the leaking samples the simulation shows no clear difference, so the "
            "instruction may be off by a few cycles"
        )
    if len(leaks) + outside < result.leaking:
        notes.append(f"the strongest {len(leaks):,} of {result.leaking:,} leaking samples are located")
    if len(leaks) and not result.leaking:
        notes.append("no one sample leaks, so those with the largest |t| in the sum that does are located")
    if any(each.cause == "branch" for each in found):
        notes.append("after a branch, runs are out of step and any sample can leak; fix the branches first")
        if all(each.rank == 2 for each in partings):
            notes.append("the runs part on masks or public values alone, as far as they were compared")
    return Culprits(tuple(found), tuple(notes))


def _reruns(
    traces: TraceSet,
    firmware: Subject[Any] | Path | str | None,
    key: Key | Path | str | None,
    comparison: "Comparison | None",
) -> Reruns:
    if comparison is None and has_known_cycles(traces):
        return replay_of(traces, firmware, key)
    if comparison is None and firmware is None and not has_settings(traces):
        raise InputError(
            f"these traces are {traces.source}, and do not say which program they are of; name its config "
            "with --firmware"
        )
    # Aligning needs SciPy's signal processing, which takes longer to import than a gate's check to run.
    from leaklab.calibration import compare, recorded_runs

    from .aligned import Aligned

    return Aligned.of(comparison or compare(traces, recorded_runs(traces, firmware, key=key)))


def _leaks(result: TvlaResult) -> NDArray[np.void]:
    """A row for each sample to locate, at the lowest order at which it leaks; the strongest first."""
    if result.leaking or not (thin := result.difference):
        by_order = np.argsort(result.leaks["order"], kind="stable")
        _, firsts = np.unique(result.leaks["sample"][by_order], return_index=True)
        return result.leaks[np.sort(by_order[firsts])]
    samples = np.arange(thin.start, thin.stop, -(-(thin.stop - thin.start) // _LOOK_AHEAD))
    leaks = np.zeros(len(samples), LEAK)
    leaks["sample"], leaks["order"] = samples, thin.order
    leaks["t"] = thin.t if result.t is None else result.t[thin.order - 1, samples - result.start]
    return leaks[
        np.argsort(-leaks["t"] * np.sign(thin.t), kind="stable")[: min(_THIN_SAMPLES, -(-len(leaks) // 4))]
    ]
