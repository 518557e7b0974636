"""A window by function: from the entry of one call to the return of a later one, in each run's own time."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import count

from leaklab.firmware import Image
from leaklab.traces import InputError, Window

from ..bench import Acquisition, Bench
from ..errors import WrongTriggerError
from ..simulator import SimulatorBench
from ..simulator._native import Stop
from ..symbols import function_copies
from .phases import Span
from .trial import Trial, Wrapper

# A board's pulse may differ from the simulator's by a scope's rounding of its edges, and by so small a share
# of the window that the calls still fill it.
_EDGE_CYCLES, _SLIP = 2, 0.01


@dataclass(frozen=True)
class OnBoard:
    """Where the simulator puts the calls in a trial's own trigger pulse."""

    span: Span
    cycles: range
    pulse: int

    def shifted(self, acquisition: Acquisition) -> Acquisition:
        window, rate = acquisition.window, acquisition.samples_per_cycle
        first, length = int(self.cycles.start * rate), math.ceil(len(self.cycles) * rate)
        if window.start >= length:
            raise InputError(
                f"the window {window} runs past the end of {self.span}, which has {length} samples"
            )
        return replace(
            acquisition, window=Window(first + window.start, first + min(window.stop or length, length))
        )

    def check(self, measured: int) -> None:
        if abs(measured - self.pulse) > _EDGE_CYCLES + _SLIP * len(self.cycles):
            raise InputError(
                f"{self.span} cannot be placed on this board: a board does not show where its code is, and "
                f"its run took {measured:,} cycles where the simulator's took {self.pulse:,}; raise the "
                "trigger around the calls in the firmware, or choose samples with --window"
            )


@dataclass(frozen=True)
class FunctionTrial(Wrapper):
    """On the simulator it runs as though the trigger rose at the first call and fell after the last."""

    span: Span
    image: Image
    entries: Collection[int]

    def start(self, bench: Bench) -> None:
        assert isinstance(bench, SimulatorBench)  # see `on_board`
        self.whole.start(bench)
        bench.narrow(self._seek(bench))

    def on_board(self) -> OnBoard:
        bench = SimulatorBench.running(self.image)
        self.whole.prepare(bench)
        self.whole.start(bench)
        length = self._seek(bench)
        first = bench.cycles - bench.machine.rose_at
        self.whole.finish(bench)
        return OnBoard(self.span, range(first, first + length), bench.trigger_cycles())

    def _seek(self, bench: SimulatorBench) -> int:
        """Run up to the first of the calls, and give the cycles from there to the return of the last."""
        _await_trigger(bench)
        calls, scout, end = self.span.calls or Window(), bench, 0
        for made in count():
            if made == calls.stop or not _enter(scout, self.entries):
                break
            if made == calls.start:
                scout = bench.fork()
            _leave(scout)
            end = scout.cycles
        if made < (calls.stop or calls.start + 1):
            raise self._too_few(made)
        return end - bench.cycles

    def _too_few(self, made: int) -> InputError:
        function, part = self.span.function, replace(self.span, function=None, calls=None)
        if not made:
            return InputError(
                f"{function} is never called in {part}; choose a function that `leaklab profile` lists, or, "
                "if the compiler has inlined its calls, mark it __attribute__((noinline))"
            )
        return InputError(
            f"{function} is called only {made:,} time{'s' if made > 1 else ''} in {part} of a run, so there "
            f"are no calls {self.span.calls}; choose calls within 0:{made}"
        )


def narrowed(trial: Trial, span: Span, image: Image) -> Trial:
    if span.function is None:
        return trial
    return FunctionTrial(trial, span, image, {each.address for each in function_copies(image, span.function)})


def calls_in(bench: SimulatorBench, trial: Trial, function: str, until: int) -> list[range]:
    """The cycles after the trigger of each call that returns by cycle `until`, in a run on a fork."""
    entries, bench = {each.address for each in function_copies(bench.image, function)}, bench.fork()
    trial.prepare(bench)
    trial.start(bench)
    _await_trigger(bench)
    origin, calls = bench.cycles if isinstance(trial, FunctionTrial) else bench.machine.rose_at, []
    while bench.cycles - origin < until and _enter(bench, entries):
        first = bench.cycles - origin
        _leave(bench)
        calls.append(range(first, bench.cycles - origin))
    return [call for call in calls if call.stop <= until]


def _await_trigger(bench: SimulatorBench) -> None:
    while not bench.machine.triggered:
        if bench.run_to() == Stop.idle:
            raise WrongTriggerError(
                "the firmware finished its command and never raised the trigger; check `trigger`"
            )


def _enter(bench: SimulatorBench, entries: Collection[int]) -> bool:
    """Run to the next call. False if the trigger falls first."""
    machine = bench.machine
    while machine.triggered and machine.pc not in entries:
        if bench.run_to(*entries) == Stop.idle:
            return False
    return machine.triggered


def _leave(bench: SimulatorBench) -> None:
    """Run until the call just entered returns. Calls that it makes of itself are part of it."""
    machine, back = bench.machine, bench.machine.fork()
    back.leave()
    while machine.triggered and (machine.pc != back.pc or machine.sp < back.sp):
        if bench.run_to(back.pc) == Stop.idle:
            return
