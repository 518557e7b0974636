"""Setting up the runs of a stored set again, from what its file says of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leaklab.api.stored import has_settings, stored_campaign, stored_subject
from leaklab.audit.lockstep import Path as Run
from leaklab.audit.variations import counterparts
from leaklab.capture import Campaign, SimulatorBench, Subject, trace_of
from leaklab.capture.schemes import Key
from leaklab.capture.simulator.power import Model
from leaklab.capture.subject.trial import Trial
from leaklab.traces import InputError, TraceSet, Window

from .mix import Mix
from .reruns import MOST_PAIRS, Integers, Reruns

_SAMPLES_COMPARED = 1 << 18


@dataclass(frozen=True)
class Replay(Reruns):
    subject: Subject[Any]
    campaign: Campaign
    model: Model
    settings: Mapping[str, Any]  # of the bench, as the file has them

    def cycles(self, samples: Window) -> Window:
        first, rate = self.campaign.window.start, self.campaign.samples_per_cycle or 1
        stop = samples.stop and int(np.ceil((first + samples.stop) / rate))
        return Window(int((first + samples.start) / rate), stop)

    def reach(self, cycles: NDArray[np.int64]) -> list[Window]:
        """The samples of the stored traces in which some cycles after the trigger show."""
        first, rate = self.campaign.window.start, self.campaign.samples_per_cycle or 1
        offsets, cycles = self.mix.offsets, np.unique(cycles)
        starts = np.maximum(np.ceil((cycles - offsets[-1]) * rate).astype(np.int64) - first, 0)
        stops = np.floor((cycles - offsets[0]) * rate).astype(np.int64) + max(round(rate), 1) - first
        starts, stops = starts[stops > starts], stops[stops > starts]
        apart = np.flatnonzero(starts[1:] > stops[:-1])
        ends = zip([*starts[:1], *starts[apart + 1]], [*stops[apart], *stops[-1:]], strict=True)
        return [Window(int(start), int(stop)) for start, stop in ends]

    @cached_property
    def bench(self) -> SimulatorBench:
        bench = SimulatorBench.like(self.settings)
        bench.model = self.model.changed(jitter=0)
        bench.program(self.subject.image)
        return bench

    @cached_property
    def mix(self) -> Mix:
        return Mix.of(self.model, self.campaign.samples_per_cycle or 1)

    def trial(self, index: int) -> Trial:
        return self.campaign.trial(index)

    def position(self, samples: Integers) -> tuple[Integers, Integers]:
        rate = self.campaign.samples_per_cycle or 1
        slots, phases = np.divmod(samples + self.campaign.window.start, max(round(rate), 1))
        return slots * max(round(1 / rate), 1), phases

    def counterparts(self, indices: Sequence[int], cycles: int | None) -> Iterator[tuple[Run, Run]]:
        for index in indices[:MOST_PAIRS] if self.campaign.plan.has_classes else ():
            first, second = counterparts(self.campaign, index)
            yield self.path(first, cycles), self.path(second, cycles)


def classes_of(traces: TraceSet, labels: ArrayLike | None) -> NDArray[np.int8]:
    """-1 for a trace of neither class."""
    given: Any = np.ma.asarray(traces.metadata["label"] if labels is None else labels)
    return np.ma.filled(given.astype(np.int8), -1).reshape(-1)


def is_replayable(traces: TraceSet) -> bool:
    return traces.source == "simulated" and has_settings(traces)


def has_known_cycles(traces: TraceSet) -> bool:
    """Whether each sample still lies where the simulator put it. Other traces have to be aligned."""
    return is_replayable(traces) and "processing" not in traces.attributes


def check_replayable(traces: TraceSet) -> None:
    if not is_replayable(traces):
        settings = " without the settings of their capture" if traces.source == "simulated" else ""
        raise InputError(
            f"only simulated captures can be run again exactly, and these traces are "
            f"{traces.source}{settings}"
        )


def stored_runs(traces: TraceSet, subject: Subject[Any]) -> Replay:
    """The subject under the file's settings. With other secrets than the file's, it makes other traces."""
    check_replayable(traces)
    settings = traces.attributes["bench"]
    return Replay(subject, stored_campaign(traces, subject), SimulatorBench.like(settings).model, settings)


def replay_of(
    traces: TraceSet, firmware: Subject[Any] | Path | str | None = None, key: Key | Path | str | None = None
) -> Replay:
    """The very runs of the file. `firmware` is a subject or a user's config; by default the file's own."""
    replay = similar_runs(traces, firmware, key)
    stored = traces.attributes
    if firmware is None and replay.subject.describe().get("public_key") != stored.get("public_key"):
        raise InputError(
            "running the traces again needs their key, which is neither in the file nor made from its seed; "
            "give it with --key"
        )
    if not reproduces(replay, traces, range(min(2, len(traces)))):
        raise InputError(
            "running the firmware again does not give the stored traces: a secret, a field of its config or "
            "the simulator has changed, or the file was edited; capture them again"
        )
    return replay


def similar_runs(
    traces: TraceSet, firmware: Subject[Any] | Path | str | None = None, key: Key | Path | str | None = None
) -> Replay:
    """Runs of the file's image and settings, with another key if the file's is not to be had."""
    check_replayable(traces)
    stored = traces.attributes
    subject = stored_subject(traces, firmware, key)
    if (now := subject.describe()["firmware_hash"]) != stored["firmware_hash"]:
        raise InputError(
            f"the traces come from the image {stored['firmware_hash']:.12}, and it is now {now:.12}: "
            "its source or its compiler has changed; capture them again"
        )
    return stored_runs(traces, subject)


def reproduces(replay: Replay, traces: TraceSet, rows: Iterable[int]) -> bool:
    """Whether these traces come out as stored, noise and all."""
    campaign, bench = replay.campaign, SimulatorBench.like(replay.settings)
    bench.program(replay.subject.image)
    for index in rows:
        stored = traces.trace(index)[:_SAMPLES_COMPARED]
        window = Window(campaign.window.start, campaign.window.start + len(stored))
        again = trace_of(bench, campaign.trial(index), replace(campaign.acquisition(index), window=window))
        if len(again) != len(stored) or np.abs(again - stored.astype(float)).max() > 1:
            return False
    return True
