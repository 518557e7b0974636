"""Running one trial on a programmed bench, with or without a trace."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import InputError, Window

from ..bench import Acquisition, Bench
from ..board import Board
from ..errors import BadTraceError, NoTriggerError, WrongResultError
from ..protocol.simpleserial import LinkError, RefusedError
from ..subject.function_window import FunctionTrial
from ..subject.trial import Trial, is_randomised

Sink = Callable[[NDArray[np.int16]], object]

_PASSING_FAULTS = (BadTraceError, LinkError, NoTriggerError, RefusedError, WrongResultError)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """Output and cycles are None if the bench halted the target at the end of a window."""

    output: bytes | None
    cycles: int | None  # for which the trigger was high
    peak_stack: int | None


def run_trial(
    bench: Bench, trial: Trial, acquisition: Acquisition | None = None, sink: Sink = lambda block: None
) -> Run:
    """Run on a fork of the bench. With an acquisition, `sink` gets the samples block by block.

    On a board that may take several runs, and `sink` gets only the samples of those that went well.
    """
    if isinstance(bench, Board) and isinstance(trial, FunctionTrial):
        placed = trial.on_board()
        run = run_trial(bench, trial.whole, acquisition and placed.shifted(acquisition), sink)
        placed.check(run.cycles or 0)
        return replace(run, cycles=len(placed.cycles))
    if isinstance(bench, Board):
        return _tile(bench, trial, acquisition, sink) if acquisition else _persist(bench, trial, None)[0]
    bench = bench.fork()
    trial.prepare(bench)
    if acquisition:
        bench.arm(acquisition)
    trial.start(bench)
    if acquisition:
        for block in bench.samples():
            sink(block)
        if not bench.finished:
            return Run(None, None, bench.peak_stack())
    output = trial.finish(bench)
    return Run(output, bench.trigger_cycles(), bench.peak_stack())


def trace_of(bench: Bench, trial: Trial, acquisition: Acquisition) -> NDArray[np.int16]:
    """One trace, in memory."""
    blocks = [np.empty(0, np.int16)]
    run_trial(bench, trial, acquisition, blocks.append)
    return np.concatenate(blocks)


def samples_in(window: Window, cycles: int, samples_per_cycle: float) -> int:
    """How many of the window's samples fall inside a trigger pulse of `cycles`."""
    end = math.ceil(round(cycles * samples_per_cycle, 6))
    return max(0, min(end, window.stop or end) - window.start)


def require_repeatable(trial: Trial) -> None:
    if is_randomised(trial):
        raise _untileable("the firmware is blinded, so its runs differ")


def _untileable(cause: str) -> InputError:
    return InputError(
        f"the scope cannot hold this trace, and it cannot be pieced together from several runs: {cause}. "
        "Take less with --window or --iterations, lower --samples-per-cycle, or use a scope that streams"
    )


def _tile(board: Board, trial: Trial, acquisition: Acquisition, sink: Sink) -> Run:
    window, rate = acquisition.window, acquisition.samples_per_cycle
    first, samples = _persist(board, trial, acquisition)
    stop = window.start + samples_in(window, first.cycles or 0, rate)
    position = window.start + len(samples)
    if position < stop:
        whole = replace(acquisition, window=Window(window.start, stop))
        if window.stop is None and board.aim(trial, whole).acquisition == whole:
            # The run was longer than the board expected, and one more can hold it.
            first, samples = _persist(board, trial, acquisition)
            stop = window.start + samples_in(window, first.cycles or 0, rate)
            position = window.start + len(samples)
    if position < stop:
        require_repeatable(trial)
    while len(samples):
        sink(samples)
        if position >= stop:
            break
        run, samples = _persist(board, trial, replace(acquisition, window=Window(position, stop)))
        if run.cycles != first.cycles:
            raise _untileable(f"the runs differ, one taking {first.cycles:,} cycles and one {run.cycles:,}")
        if run.output != first.output:
            raise _untileable("the runs differ in their output")
        position += len(samples)
    return first


def _persist(board: Board, trial: Trial, acquisition: Acquisition | None) -> tuple[Run, NDArray[np.int16]]:
    """One good run. It is always the same trial that runs again, so faults cannot select the inputs."""
    failures = 0
    while True:
        try:
            return _attempt(board, trial, acquisition)
        except _PASSING_FAULTS as fault:
            failures += 1
            if failures > board.retries:
                fault.add_note(f"The run was tried {failures} time{'s' if failures > 1 else ''}")
                if isinstance(fault, WrongResultError):
                    fault.add_note("Check the target's supply and clock, and try the same on the simulator")
                raise
            _log.warning("%s; trying again (%d of %d)", fault, failures, board.retries)
        board.recover(reprogram=failures > 1)


def _attempt(board: Board, trial: Trial, acquisition: Acquisition | None) -> tuple[Run, NDArray[np.int16]]:
    trial, piece, shift = board.aim(trial, acquisition)
    try:
        trial.prepare(board)
        board.arm(piece)
        trial.start(board)
        output = trial.finish(board)  # first, as nobody empties the serial buffer while the scope is read
        blocks = list(board.samples())
    except BaseException:
        board.abandon()
        raise
    samples = np.concatenate([np.empty(0, np.int16), *blocks])
    return Run(output, shift + board.trigger_cycles(), board.peak_stack()), samples
