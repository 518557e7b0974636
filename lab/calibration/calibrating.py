"""`calibrate`: record our exercise program on a bench, and fit a model to it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from leaklab.api.operations import record
from leaklab.capture import Bench, Model
from leaklab.firmware import Spec
from leaklab.traces import InputError, Progress, TraceSet

from .comparison import compare
from .exercise import exercise
from .fitting import Fit, fit

TRACES, SAMPLES_PER_CYCLE = 200, 4
_FEWEST_TRACES = 8  # half have the same input, and a quarter are held back


@contextmanager
def exercise_traces(
    bench: Bench | str | Path,
    target: str = Spec.target,
    traces: int = TRACES,
    samples_per_cycle: int = SAMPLES_PER_CYCLE,
    seed: int = 0,
    keep: Path | str | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Iterator[TraceSet]:
    """Flash the exercise and record it, into the HDF5 file `keep` or a passing one."""
    if traces < _FEWEST_TRACES or samples_per_cycle < 1:
        raise InputError(f"calibrating takes at least {_FEWEST_TRACES} traces, and one sample a cycle")
    with (
        tempfile.TemporaryDirectory() as folder,
        record(
            exercise(target),
            keep or Path(folder, "exercise.h5"),
            traces=traces,
            plan="input",
            seed=seed,
            samples_per_cycle=samples_per_cycle,
            bench=bench,
            force=force,
            progress=progress,
        ) as recorded,
    ):
        yield recorded


def calibrate(
    bench: Bench | str | Path,
    target: str = Spec.target,
    *,
    traces: int = TRACES,
    samples_per_cycle: int = SAMPLES_PER_CYCLE,
    seed: int = 0,
    name: str = "calibrated",
    base: Model | Path | str | None = None,
) -> Fit:
    """A model of the chip on this bench. It overwrites the chip's program."""
    with exercise_traces(bench, target, traces, samples_per_cycle, seed) as recorded:
        return fit([compare(recorded)], name, base)
