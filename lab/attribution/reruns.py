"""The runs behind a set of traces, made again in the simulator."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab.audit.lockstep import Path as Run
from leaklab.capture import Acquisition, Model, SimulatorBench, Subject, Trial
from leaklab.capture.recording.annotations import path_of
from leaklab.traces import TraceSet, Window

from .mix import Mix

Integers = NDArray[np.int64]

MOST_PAIRS = 32
_UNUSUAL_RUNS = 8
_FEWEST_RUNS = 32
_AMPLE_T = 10  # so many runs are made that the strongest leak would have this t, and stands out from chance
BUDGET = 400_000_000  # untraced cycles: about a second
_PATIENCE = 10  # budgets, where the leak needs them
RUN_COST = 40_000  # what setting up a run takes, in such cycles


class Prepared(NamedTuple):
    """A run that is loaded, and can be started any number of times."""

    bench: SimulatorBench
    trial: Trial

    def started(self, cycles: Window, model: Model | None = None) -> SimulatorBench:
        """A bench that is ready to give these cycles."""
        bench = self.bench.fork()
        bench.model = model or bench.model
        bench.arm(Acquisition(cycles))
        self.trial.start(bench)
        return bench


class Reruns(ABC):
    subject: Subject[Any]
    model: Model

    @property
    @abstractmethod
    def bench(self) -> SimulatorBench:
        """Programmed, and without jitter."""

    @property
    @abstractmethod
    def mix(self) -> Mix: ...

    @abstractmethod
    def trial(self, index: int) -> Trial: ...

    @abstractmethod
    def position(self, samples: Integers) -> tuple[Integers, Integers]:
        """For samples of the traces: the first cycle of their slot, from the trigger, and their phase."""

    @abstractmethod
    def cycles(self, samples: Window) -> Window:
        """The cycles after the trigger that some samples of the traces cover."""

    def covers(self, samples: Integers) -> NDArray[np.bool_]:
        """Whether each sample has a known cycle."""
        return np.ones(len(samples), bool)

    @property
    def notes(self) -> list[str]:
        """What the reader should know of how the runs were found."""
        return []

    def counterparts(self, indices: Sequence[int], cycles: int | None) -> Iterator[tuple[Run, Run]] | None:
        """Pairs of runs with the same masks that differ in what the plan varies; None if there is no plan."""
        return None

    def path(self, trial: Trial, cycles: int | None) -> Run:
        """From the trigger on."""
        return partial(path_of, self.bench, trial, Acquisition(Window(0, cycles)))

    def prepared(self, index: int) -> Prepared:
        bench, trial = self.bench.fork(), self.trial(index)
        trial.prepare(bench)
        return Prepared(bench, trial)

    @staticmethod
    def telling_runs(
        traces: TraceSet, labels: NDArray[np.int8], count: int, unusual: Sequence[int] = ()
    ) -> list[int]:
        """Some `unusual` runs, one each of the rarest durations, and the first `count` of both classes."""
        rows = np.flatnonzero(labels >= 0)
        durations = np.column_stack([traces.lengths, traces.metadata.get("cycles", traces.lengths)])[rows]
        _, firsts, counts = np.unique(durations, axis=0, return_index=True, return_counts=True)
        rare = rows[firsts[np.argsort(counts, kind="stable")[:_UNUSUAL_RUNS]]].tolist()
        return list(dict.fromkeys([*unusual[:_UNUSUAL_RUNS], *rare, *runs_of(labels, count)]))


def runs_of(labels: NDArray[np.int8], count: int) -> list[int]:
    """The first traces of both classes in turn, `count` in all."""
    return sorted(
        index for label in (0, 1) for index in np.flatnonzero(labels == label)[: count // 2].tolist()
    )


def enough_runs(labels: NDArray[np.int8], t: NDArray[np.float64], cost: int) -> list[int]:
    """To find again leaks that had these t, where one run takes as long as `cost` untraced cycles."""
    sizes, count = np.abs(t).clip(1), np.count_nonzero(labels >= 0)
    for_all, for_strongest = (count * (_AMPLE_T / each) ** 2 for each in (sizes.min(), sizes.max()))
    affordable = BUDGET / cost
    wanted = max(min(max(for_all, 4 * _FEWEST_RUNS), affordable), min(for_strongest, _PATIENCE * affordable))
    return runs_of(labels, max(int(wanted), _FEWEST_RUNS))
