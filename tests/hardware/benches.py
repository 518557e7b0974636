"""Opening a bench on a stand-in scope, and what its traces should be."""

import numpy as np

from leaklab import open_bench
from leaklab.capture import Acquisition, SimulatorBench, Span, find_plan, trace_of
from leaklab.traces import Window
from tests.hardware.standins.target import IDLE_CODE, QUIET

MODELS = ["lite", "pro", "husky", "husky-plus", "nano"]


def bench_on(bus, model, operation, **changes):
    """The stand-in, and a bench on it that has the operation's image."""
    scope = bus.plug(model, operation.image)
    if model == "nano":
        scope.target.image = operation.image  # flashed by its owner
    bench = open_bench(f"chipwhisperer-{model.removesuffix('-plus')}", **changes)
    bench.program(operation.image)
    return scope, bench


def trial_of(operation, span=None, plan="repeat", index=0):
    return operation.trial(find_plan(plan), span or Span(), 0, index)


def kept(model, step, start=0, stop=None):
    """The ADC samples of a window. Of each `step`, a Lite or Pro keeps the last, and the others the first."""
    return slice(start * step + (step - 1 if model in ("lite", "pro") else 0), stop and stop * step, step)


def truth(operation, trial, bits=10, multiple=1):
    """The whole trace, straight from the simulator."""
    simulator = SimulatorBench(QUIET)
    simulator.program(operation.image)
    return trace_of(simulator, trial, Acquisition(Window(), multiple)).astype(np.int32) << bits >> 10


def is_true(traces, operation, span=None, part=slice(None), multiple=1):
    """Whether every stored trace is that part of the simulator's."""
    bits, plan = traces.attributes["bench"]["adc_bits"], traces.attributes["plan"]

    def expected(n):
        whole = truth(operation, trial_of(operation, span, plan, n), bits, multiple)
        idle = np.full(-len(whole) % (part.step or 1), IDLE_CODE << bits >> 10)  # the rest of the last step
        return np.concatenate([whole, idle])[part]

    return len(traces) and all(np.array_equal(traces.trace(n), expected(n)) for n in range(len(traces)))
