"""An offset for a scope that has none: our firmware raises the trigger at a later pass of its loop."""

import sys
from bisect import bisect_right
from dataclasses import replace
from functools import cache
from typing import TypeGuard

from leaklab.traces import Window

from ..bench import Acquisition
from ..board import Aim
from ..errors import NoTriggerError
from ..recording.runs import run_trial
from ..schemes.operation import OperationTrial
from ..simulator import SimulatorBench
from ..subject.phases import Span
from ..subject.trial import Trial

_LEAD_CYCLES = 64  # the code that raises the trigger runs only in the moved run, so its samples are not used


def can_step(trial: Trial, rate: float) -> TypeGuard[OperationTrial]:
    return isinstance(trial, OperationTrial) and trial.span.phase == "core" and rate >= 1


def step_towards(trial: OperationTrial, acquisition: Acquisition) -> Aim:
    """Trigger at the last pass before the window. Both pulses end alike, so their lengths give the shift."""
    window, rate = acquisition.window, round(acquisition.samples_per_cycle)
    passes = trial.span.iterations or Window()
    twin = SimulatorBench.running(trial.firmware)
    whole = run_trial(twin, trial).cycles or 0

    def moved(number: int) -> OperationTrial:
        return replace(trial, span=Span("core", Window(passes.start + number, passes.stop)))

    @cache
    def shift(number: int) -> int:
        try:
            inside = passes.stop is None or passes.start + number < passes.stop
            return whole - (run_trial(twin, moved(number)).cycles or 0) if inside else sys.maxsize
        except NoTriggerError:
            return sys.maxsize

    latest, bound = window.start // rate - _LEAD_CYCLES, 1
    while shift(bound) <= latest:
        bound *= 2
    number = bisect_right(range(bound), latest, lo=bound // 2, key=shift) - 1
    if number < 0:
        return Aim(trial, acquisition)
    cycles = shift(number)
    nearer = Window(window.start - cycles * rate, window.stop and window.stop - cycles * rate)
    return Aim(moved(number), replace(acquisition, window=nearer), cycles)
