"""Turns an acquisition and a model into the native recorders."""

import math
import random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import InputError

from ..bench import Acquisition
from . import _native
from .model import LeakageModel

NO_ADDRESS = _native.NO_ADDRESS

_MOST_SAMPLES_PER_CYCLE = 256
_MOST_CYCLES_PER_SAMPLE = 10**9
_NEVER = 2**54  # cycles
_FILTER_TAIL = 1e-3  # the part of the filter's response that is cut off


class PathBlock(NamedTuple):
    """One value for each cycle."""

    instruction: NDArray[np.uint32]  # the byte address of the instruction that is running
    data: NDArray[np.uint32]  # the address that it reads or writes in this cycle, or NO_ADDRESS


class BeforeStub(PathBlock):
    """Its last instruction enters a stub, which returns without a cycle of its own."""


class Recording:
    """Samples come in slots: one cycle with several samples, or several cycles with one."""

    def __init__(self, model: LeakageModel, acquisition: Acquisition) -> None:
        self._model = model
        self._seed = acquisition.seed % 2**64
        self.slot_samples, self.slot_cycles = _slot(acquisition.samples_per_cycle)
        never = _NEVER // self.slot_cycles * self.slot_samples
        self._start = min(acquisition.window.start, never)
        self._stop = min(acquisition.window.stop or never, never)
        self._delay = delay_of(model, self._seed)

    def scope(self, rose_at: int, instruction_set: int = 0) -> _native.Scope:
        model = self._model
        scope = _native.Scope(
            weights=[round(weight * _native.WEIGHT_ONE) for weight in model.weights().values()],
            cycles_per_slot=self.slot_cycles,
            taps=self._taps(),
            sigma=model.noise * model.gain,
            offset=model.offset,
            start=self._start,
            stop=self._stop,
            kernels=instruction_set,
        )
        scope.start(rose_at + self._delay, self._seed)
        return scope

    def path(self, rose_at: int) -> _native.PathRecorder:
        return _native.PathRecorder(*self._cycles(rose_at))

    def features(self, rose_at: int) -> _native.FeatureRecorder:
        return _native.FeatureRecorder(*self._cycles(rose_at))

    def _cycles(self, rose_at: int) -> tuple[int, int]:
        """Where the window begins and ends, by the machine's own count."""
        first, end = self._start // self.slot_samples, -(-self._stop // self.slot_samples)
        origin = rose_at + self._delay
        return origin + first * self.slot_cycles, origin + end * self.slot_cycles

    def _taps(self) -> list[list[float]]:
        """For each sample of a slot, the one-pole filter's response to this slot and to those before it."""
        decay = 2 * math.pi * self._model.bandwidth * self.slot_cycles

        def step(slots: float) -> float:
            return -math.expm1(-decay * max(slots, 0))

        length = math.ceil(-math.log(_FILTER_TAIL) / decay) + (self.slot_samples > 1)
        scale = self._model.gain / _native.WEIGHT_ONE
        ends = [(phase + 1) / self.slot_samples for phase in range(self.slot_samples)]
        return [
            [scale * (step(end + n) - step(end + n - 1)) / step(end + length - 1) for n in range(length)]
            for end in ends
        ]


def delay_of(model: LeakageModel, seed: int) -> int:
    """By how many cycles the recording with this noise starts late."""
    return random.Random(seed).randint(0, model.jitter) if model.jitter else 0


def _slot(rate: float) -> tuple[int, int]:
    if 1 / _MOST_CYCLES_PER_SAMPLE <= rate <= _MOST_SAMPLES_PER_CYCLE:
        samples, cycles = max(round(rate), 1), max(round(1 / rate), 1)
        if math.isclose(rate, samples / cycles, rel_tol=1e-6):
            return samples, cycles
    raise InputError(
        f"the simulator cannot take {rate:g} samples a cycle; use a whole number up to "
        f"{_MOST_SAMPLES_PER_CYCLE}, or one over a whole number, such as 0.25"
    )
