"""The reasons not to take "no leak found" for a pass."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from leaklab.analysis import TvlaResult
from leaklab.attribution.replay import Replay, is_replayable, replay_of, stored_runs
from leaklab.audit.calls import CallTree
from leaklab.audit.places import Places
from leaklab.audit.variations import has_effect
from leaklab.capture import BenchError, Campaign, SimulatorBench, Span, Subject, find_plan
from leaklab.capture.subject.elf import read_image
from leaklab.traces import InputError, TraceSet, Window
from leaklab.traces.store.attributes import differences

from .config import RecordedCheck, TvlaCheck

# These keys of a firmware config change no trace, or are compared through the hash and the chip.
_NOT_COMPARED = ("elf", "image", "target", "description", "edge_cases", "attack")


def check_origin(
    check: RecordedCheck, path: Path, traces: TraceSet, subject: Subject[Any] | None, folder: Path
) -> None:
    """Refuse a recording that is not what the config says it is."""
    stored = traces.attributes
    if not check.any_firmware and not stored.get("firmware_hash"):
        raise InputError(
            f"{path} does not say which firmware it comes from; set any_firmware = true to accept it"
        )
    described = subject.describe() if subject else {}
    hashes = {"firmware_hash": check.firmware_hash, "firmware": described.get("firmware_hash")}
    if check.elf is not None:
        ram = stored.get("interface", {}).get("ram")
        image = read_image(
            folder / check.elf, str(stored.get("target")), lambda chip: chip.with_ram(ram) if ram else chip
        )
        hashes["elf"] = image.digest
    for field, wanted in hashes.items():
        if wanted and not str(stored["firmware_hash"]).startswith(wanted):
            raise InputError(
                f"{path} was recorded from other firmware ({stored['firmware_hash']:.12}) than the check's "
                f"{field} ({wanted:.12}); record it again"
            )
    settings = {
        "plan": check.plan and find_plan(check.plan).name,
        "phase": check.phase and Span(check.phase).phase,
        "function": check.function,
        "calls": check.calls and str(Window.parse(check.calls)),
        "masks": described.get("masks"),
    }
    for name, value in settings.items():
        if value is not None and stored.get(name) != value:
            raise InputError(
                f"{path} was recorded with {name} = {stored.get(name)}, and the check says {value}"
            )
    if subject and (changed := "; ".join(_changes(check, stored, subject))):
        raise InputError(
            f"{path} was recorded with another config than the check's: {changed}; record it again"
        )


def _changes(check: RecordedCheck, stored: Mapping[str, Any], subject: Subject[Any]) -> Iterator[str]:
    """In all that describes the subject, but for names and remarks."""
    wanted = subject.describe(secrets=True)
    names = {*wanted} - {"firmware_config", "label", "variant", "private_key"}
    if isinstance(check.firmware, dict) and "key" not in check.firmware:
        names.discard("public_key")  # any key of that size will do
    old, new = (json.loads(json.dumps({name: each.get(name) for name in names})) for each in (stored, wanted))
    if old.get("interface") and new.get("interface"):
        for name in _NOT_COMPARED:
            old["interface"][name] = new["interface"][name] = None
        for name, field in new["interface"].get("fields", {}).items():
            if field["role"] == "secret" and "value" not in old["interface"].get("fields", {}).get(name, {}):
                field.pop("value", None)  # stored only with --store-key; see `check_secrets`
    return differences(old, new)


def check_secrets(path: Path, traces: TraceSet, subject: Subject[Any]) -> None:
    """A file leaves out the secret values of a user's config, and only simulating it again can tell them."""
    if "interface" in traces.attributes and is_replayable(traces) and "processing" not in traces.attributes:
        try:
            replay_of(traces, subject)
        except InputError as error:
            raise InputError(f"{path} was not recorded with the check's config: {error}") from None


def check_vectors(traces: TraceSet, subject: Subject[Any]) -> tuple[str, ...]:
    """Refuse firmware that fails a known answer of its config. Gives a note if the simulator cannot tell."""
    if not subject.vectors:
        return ()
    bench = SimulatorBench()
    try:
        bench.program(subject.image)
        Campaign(subject).trial(0).prepare(bench)  # which checks them
    except BenchError as error:
        if traces.source == "simulated":
            raise
        return (f"the vectors were not checked again, as the simulator cannot run this firmware: {error}",)
    return ()


def too_few(check: TvlaCheck, found: TvlaResult) -> str | None:
    least = max(check.min_traces, check.traces if isinstance(check, RecordedCheck) else 0)
    if sum(found.counts) + len(found.left_out) >= least and 3 * min(found.counts) >= least:
        return None
    field = "min_traces" if least == check.min_traces else "traces"
    return (
        f"{found.counts[0]:,} + {found.counts[1]:,} traces are too few: a pass takes {least:,} ({field}), "
        "a third of that in each class"
    )


def missed_code(check: TvlaCheck, found: TvlaResult, traces: TraceSet, subject: Subject[Any]) -> str | None:
    """Why the samples that were tested are the wrong ones, if they are."""
    replay = stored_runs(traces, subject)
    campaign, cycles = replay.campaign, replay.cycles(Window(found.start, found.stop))
    if not has_effect(campaign, cycles):
        return (
            f"what the plan {campaign.plan.name} varies has no effect in cycles {cycles} after the trigger, "
            "so no leak could show; the window misses the code, or the value does not reach it"
        )
    if check.covers and (missing := set(check.covers) - _functions_in(replay, cycles)):
        return (
            f"{', '.join(sorted(missing))} does not run in cycles {cycles} after the trigger, or was inlined"
        )
    return None


def _functions_in(replay: Replay, cycles: Window) -> set[str | None]:
    """Those that run in the cycles, or are waiting there for a call to return."""
    image = replay.subject.image
    tree, addresses, done = CallTree(image), set(), 0
    for steps in tree.walk(replay.path(replay.campaign.trial(0), cycles.stop)()):
        inside = slice(max(cycles.start - done, 0), None)
        addresses.update(np.unique(steps.instruction[inside]).tolist())
        addresses.update(
            call for frame in np.unique(steps.frame[inside]).tolist() for call in tree.callers(frame)
        )
        done += len(steps.frame)
    return set(map(Places(image).function, addresses))
