"""What only the simulator knows about a trace: which code was running at each sample."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import InputError

from ..bench import Acquisition, Bench
from ..simulator import PathBlock, SimulatorBench
from ..subject.trial import Trial

# For each kind of operation, the first of these functions that the image has.
OPERATIONS = {
    "squares": ("ll_pair_sqr", "ll_mont_sqr", "ll_fe_sqr"),
    "multiplications": ("ll_pair_mul", "ll_mont_mul", "ll_fe_mul"),
}


def require_simulator(bench: Bench, purpose: str) -> SimulatorBench:
    if not isinstance(bench, SimulatorBench):
        raise InputError(f"{purpose} needs the simulator: a board does not show where its code is")
    return bench


def started(bench: SimulatorBench, trial: Trial, acquisition: Acquisition) -> SimulatorBench:
    """A fork on which the trial has begun, ready to give its samples, its path or its features."""
    bench = bench.fork()
    trial.prepare(bench)
    bench.arm(acquisition)
    trial.start(bench)
    return bench


def path_of(bench: SimulatorBench, trial: Trial, acquisition: Acquisition) -> Iterator[PathBlock]:
    """The addresses for each cycle that the trial's trace would cover."""
    return started(bench, trial, acquisition).path()


def operation_starts(
    bench: SimulatorBench, trial: Trial, acquisition: Acquisition
) -> dict[str, NDArray[np.int64]]:
    """The samples at which each Montgomery square and multiplication starts."""
    symbols = bench.image.symbols
    entries = {
        kind: symbols[name].address
        for kind, names in OPERATIONS.items()
        for name in names[::-1]
        if name in symbols
    }
    if not entries:
        raise InputError("this firmware has none of the operations that --annotate knows; leave it out")
    found = {kind: [np.empty(0, np.int64)] for kind in entries}
    done, last = 0, -1
    for addresses, _ in path_of(bench, trial, acquisition):
        begins = np.diff(addresses.astype(np.int64), prepend=last) != 0  # an instruction may last cycles
        for kind, entry in entries.items():
            found[kind].append(done + np.flatnonzero(begins & (addresses == entry)))
        done, last = done + len(addresses), int(addresses[-1])
    rate = acquisition.samples_per_cycle
    lead = acquisition.window.start % max(rate, 1)  # the path starts at a whole cycle
    return {kind: np.maximum(np.concatenate(found[kind]) * rate - lead, 0).astype(np.int64) for kind in found}
