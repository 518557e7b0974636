"""Which samples of a t-test its waivers leave out.

Those are all that the waived cycles reach, later ones included. So that their tail hides nothing, a pass
takes a further test on a model without filter or delays, in which each cycle has a sample to itself.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.attribution.replay import Replay, stored_runs
from leaklab.audit.calls import CallTree
from leaklab.audit.stacks import Stacks
from leaklab.audit.waivers import covers
from leaklab.capture import Campaign, SimulatorBench, Subject
from leaklab.capture.simulator.power import Model, PowerModel, Weights
from leaklab.capture.subject.audit_config import Waiver
from leaklab.traces import InputError, TraceSet, Window

# These buses fall back to zero, and so show a value once more, in the first cycle of the next instruction.
_LATE_WIRES = ("data_edges", "result_edges")


class Waived:
    """Waivers of code need runs that can be made again, and those of `samples` serve for any traces."""

    def __init__(
        self,
        waivers: Sequence[Waiver],
        traces: TraceSet,
        subject: Subject[Any] | None,
        window: str | None = None,
        own_labels: bool = True,
    ) -> None:
        self.samples: list[Window] = []
        self.notes: list[str] = []
        self._replay: Replay | None = None
        self._cycles = np.empty(0, np.int64)  # after the trigger
        if not waivers:
            return
        tested = Window.parse(window).within(int(traces.lengths.max(initial=0)))
        self._tested = Window(tested.start, tested.stop)
        self._given = [self._named_samples(each) for each in waivers if each.samples]
        self.samples += self._given
        if of_code := [each for each in waivers if not each.samples]:
            if not (subject and own_labels and traces.source == "simulated"):
                raise InputError(
                    f"the waiver of {of_code[0]} needs the check's firmware, and one simulated set with its "
                    'own labels; for other traces, waive samples = "A:B"'
                )
            self._replay = stored_runs(traces, subject)
            self._find_code(self._replay, of_code)

    def retests(self) -> Iterator[tuple[Campaign, SimulatorBench, list[Window]]]:
        """Captures in which each cycle has a sample to itself, with the samples to leave out."""
        if (replay := self._replay) is None:
            return
        whole, model = replay.cycles(self._tested), replay.model.unmixed()
        campaign = replace(replay.campaign, window=whole, samples_per_cycle=1.0)
        named = [np.arange(each.start, each.stop) for each in map(replay.cycles, self._given)]
        tests = [(model, self._with_late(self._cycles))]
        if prompt := _without_late_wires(model):
            tests.append((prompt, self._cycles))
        for each, cycles in tests:
            bench = SimulatorBench.like(replay.settings)
            bench.model = each
            yield campaign, bench, _windows(np.concatenate([cycles, *named]) - whole.start)

    def _with_late(self, cycles: NDArray[np.int64]) -> NDArray[np.int64]:
        assert self._replay
        return np.union1d(cycles, cycles + 1) if _without_late_wires(self._replay.model) else cycles

    def _named_samples(self, waiver: Waiver) -> Window:
        window, tested = Window.parse(waiver.samples), self._tested
        assert tested.stop
        start, stop = max(window.start, tested.start), min(window.stop or tested.stop, tested.stop)
        if start >= stop:
            raise InputError(f"the waiver of {waiver} matches nothing, as samples {tested} are tested")
        self.notes.append(f"{waiver} are waived: {waiver.reason}")
        return Window(start, stop)

    def _find_code(self, replay: Replay, waivers: Sequence[Waiver]) -> None:
        tested = replay.cycles(self._tested)
        for waiver, cycles in zip(waivers, _cycles_of(replay, waivers, tested.stop), strict=True):
            shown = [
                each
                for each in replay.reach(self._with_late(cycles))
                if (each.stop or 0) > self._tested.start
            ]
            if not shown:
                raise InputError(
                    f"the waiver of {waiver} matches nothing: no such code runs in cycles {tested} after the "
                    "trigger; correct it or remove it"
                )
            self.samples += shown
            self._cycles = np.union1d(self._cycles, cycles)
            self.notes.append(f"{waiver} is waived for {len(cycles):,} cycles: {waiver.reason}")


def _cycles_of(replay: Replay, waivers: Sequence[Waiver], stop: int | None) -> list[NDArray[np.int64]]:
    """In the first run. The others must be in step with it, or the test cannot pass."""
    tree, stacks = CallTree(replay.subject.image), Stacks(replay.subject)

    @cache
    def matches(site: int) -> list[bool]:
        frame, address = divmod(site, 1 << 32)
        stack = stacks.at(address, tree.callers(frame))
        return [covers(waiver, stack) for waiver in waivers]

    blocks = [np.zeros((0, len(waivers)), bool)]
    for steps in tree.walk(replay.path(replay.campaign.trial(0), stop)()):
        sites, which = np.unique(steps.frame.astype(np.int64) << 32 | steps.instruction, return_inverse=True)
        blocks.append(np.array([matches(site) for site in sites.tolist()])[which])
    return [np.flatnonzero(column) for column in np.concatenate(blocks).T]


def _without_late_wires(model: Model) -> PowerModel | None:
    """None if it has none, or nothing else."""
    if not isinstance(model, PowerModel):
        return None
    tables = dict(model.weights)
    kept = {
        kind: {name: each for name, each in table.items() if name not in _LATE_WIRES}
        for kind, table in tables.items()
    }
    if kept == tables or not any(any(each) for table in kept.values() for each in table.values()):
        return None
    return model.model_copy(update={"weights": Weights(**kept)})


def _windows(numbers: NDArray[np.int64]) -> list[Window]:
    numbers = np.unique(numbers[numbers >= 0])
    stretches = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return [Window(int(each[0]), int(each[-1]) + 1) for each in stretches if len(each)]
