"""A whole run in a few thousand points: coarse for most of it, and cycle by cycle around chosen moments."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.capture import Acquisition, SimulatorBench, Span, Subject, run_trial
from leaklab.capture.recording.annotations import path_of
from leaklab.capture.subject.randomness import stream

_COARSE_BINS = 1200
_SHARP_CYCLES = 250  # on each side of a moment; beyond, a bin is this fraction of its distance from it


@dataclass(frozen=True)
class Moment:
    name: str
    phase: str
    cycle: int  # from the start of the phase


@dataclass(frozen=True)
class Overview:
    """Bin i covers cycles `starts[i]` up to `starts[i + 1]`."""

    cycles: int
    starts: NDArray[np.int64]
    lows: NDArray[np.int64]
    highs: NDArray[np.int64]
    addresses: NDArray[np.int64]  # of the instruction at each bin's first cycle
    moments: dict[str, int]  # in cycles from the start of the operation


def bin_starts(cycles: int, moments: Iterable[int]) -> NDArray[np.int64]:
    coarse = max(1, cycles // _COARSE_BINS)
    distances = [0]
    while distances[-1] < cycles and (width := max(1, (distances[-1] // _SHARP_CYCLES) ** 2 * 4)) < coarse:
        distances.append(distances[-1] + width)
    near = [moment + sign * np.array(distances) for moment in moments for sign in (-1, 1)]
    starts = np.unique(np.concatenate([np.arange(0, cycles, coarse), *near]))
    return starts[(starts >= 0) & (starts < cycles)]


class _Extremes:
    """The lowest and highest sample of each bin, fed block by block."""

    def __init__(self, starts: NDArray[np.int64]) -> None:
        self._starts, self._done = starts, 0
        self.lows = np.full(len(starts), np.iinfo(np.int64).max)
        self.highs = np.full(len(starts), np.iinfo(np.int64).min)

    def add(self, block: NDArray[Any]) -> None:
        first, last = np.searchsorted(self._starts, [self._done, self._done + len(block) - 1], "right") - 1
        bins = slice(first, last + 1)
        cuts = np.maximum(self._starts[bins] - self._done, 0)
        self.lows[bins] = np.minimum(self.lows[bins], np.minimum.reduceat(block, cuts))
        self.highs[bins] = np.maximum(self.highs[bins], np.maximum.reduceat(block, cuts))
        self._done += len(block)


def overview(
    operation: Subject[Any], bench: SimulatorBench, seed: int, moments: Sequence[Moment]
) -> Overview:
    """Record one whole run on the fixed input. Moments are placed to within a few cycles."""
    bench.program(operation.image)
    phases = ("blind", "core", "all") if operation.has_phases else ("all",)
    trials = {phase: operation.fixed_trial(seed, Span(phase)) for phase in phases}
    length = Counter({phase: run_trial(bench, trial).cycles or 0 for phase, trial in trials.items()})
    begins = {"all": 0, "blind": 0, "core": length["blind"], "unblind": length["blind"] + length["core"]}
    places = {each.name: min(begins[each.phase] + each.cycle, length["all"] - 1) for each in moments}

    starts = bin_starts(length["all"], places.values())
    extremes = _Extremes(starts)
    acquisition = Acquisition(seed=stream(seed, "overview").getrandbits(64))
    run_trial(bench, trials["all"], acquisition, extremes.add)

    addresses, done = [], 0
    for instructions, _ in path_of(bench, trials["all"], acquisition):
        addresses.append(instructions[starts[(starts >= done) & (starts < done + len(instructions))] - done])
        done += len(instructions)
    found = np.concatenate(addresses).astype(np.int64)
    kept = slice(len(found))  # with jitter, the recording starts late and so ends early
    return Overview(length["all"], starts[kept], extremes.lows[kept], extremes.highs[kept], found, places)
