"""Turns an acquisition and a model into the native recorders."""

import math
import random
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import InputError

from ..bench import Acquisition
from . import _native
from .features import FEATURES, SINGLE_LINES, WIRES
from .model import LeakageModel
from .power import MOST_SAMPLES_PER_CYCLE, Model

NO_ADDRESS = _native.NO_ADDRESS

_MOST_CYCLES_PER_SAMPLE = 10**9
_NEVER = 2**54  # cycles
_CLASSIC_ONE = 1024  # the classic model's unit of power, in fixed point
_MOST_BITS, _MOST_ARM_BITS = 40, 64  # that a wire counts in one cycle: two operands
_ROUNDED_UP = 99  # more terms than meet in a cycle, each of which may gain a step
_CACHED = 16  # models, as setting one up takes longer than a short trace


class PathBlock(NamedTuple):
    """One value for each cycle."""

    instruction: NDArray[np.uint32]  # the byte address of the instruction that is running
    data: NDArray[np.uint32]  # the address that it reads or writes in this cycle, or NO_ADDRESS


class BeforeStub(PathBlock):
    """Its last instruction enters a stub, which returns without a cycle of its own."""


class Recording:
    """Samples come in slots: one cycle with several samples, or several cycles with one."""

    def __init__(self, model: Model, acquisition: Acquisition) -> None:
        self._model = model
        self._seed = acquisition.seed % 2**64
        self.slot_samples, self.slot_cycles = _slot(acquisition.samples_per_cycle)
        never = _NEVER // self.slot_cycles * self.slot_samples
        self._start = min(acquisition.window.start, never)
        self._stop = min(acquisition.window.stop or never, never)
        self._delay = delay_of(model, self._seed)

    def scope(self, rose_at: int, instruction_set: int = 0) -> _native.Scope:
        weights, taps, offsets = _chain(self._model, self.slot_samples, self.slot_cycles)
        scope = _native.Scope(
            model=weights,
            cycles_per_slot=self.slot_cycles,
            taps=taps,
            offsets=offsets,
            sigma=self._model.sigma,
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

    def changes(self, rose_at: int) -> _native.ChangeRecorder:
        return _native.ChangeRecorder(*self._cycles(rose_at))

    def _cycles(self, rose_at: int) -> tuple[int, int]:
        """Where the window begins and ends, by the machine's own count."""
        first, end = self._start // self.slot_samples, -(-self._stop // self.slot_samples)
        origin = rose_at + self._delay
        return origin + first * self.slot_cycles, origin + end * self.slot_cycles


@lru_cache(maxsize=_CACHED)
def _native_model(model: Model) -> tuple[_native.Model, float]:
    """The weights in fixed point, and how many of its steps make a unit of power."""
    matrix = model.matrix()
    if isinstance(model, LeakageModel):
        return _native.Model(np.round(matrix * _CLASSIC_ONE).tolist(), delays=False), _CLASSIC_ONE
    widest = _MOST_ARM_BITS if model.architecture == "arm" else _MOST_BITS
    bits = np.array([1 if name in SINGLE_LINES else widest if name in WIRES else 0 for name in FEATURES])
    most = (bits @ np.abs(matrix) + 2 * np.abs(matrix[bits == 0]).max(axis=0)).max()
    one = (_native.MOST_POWER - _ROUNDED_UP) / most
    if np.abs(model.pulse).max() > one:
        raise InputError(
            f"the model {model.name} has weights so large that its small ones would be lost; "
            "scale it to an ADC of 10 bits"
        )
    return _native.Model((matrix * one).tolist(), delays=True), one


@lru_cache(maxsize=_CACHED)
def _chain(model: Model, samples: int, cycles: int) -> tuple[_native.Model, list[list[float]], list[float]]:
    weights, one = _native_model(model)
    return weights, (model.taps(samples, cycles) / one).tolist(), model.offsets(samples).tolist()


def delay_of(model: Model, seed: int) -> int:
    """By how many cycles the recording with this noise starts late."""
    return random.Random(seed).randint(0, model.jitter) if model.jitter else 0


def _slot(rate: float) -> tuple[int, int]:
    if 1 / _MOST_CYCLES_PER_SAMPLE <= rate <= MOST_SAMPLES_PER_CYCLE:
        samples, cycles = max(round(rate), 1), max(round(1 / rate), 1)
        if math.isclose(rate, samples / cycles, rel_tol=1e-6):
            return samples, cycles
    raise InputError(
        f"the simulator cannot take {rate:g} samples a cycle; use a whole number up to "
        f"{MOST_SAMPLES_PER_CYCLE}, or one over a whole number, such as 0.25"
    )
