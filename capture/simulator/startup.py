"""Taking an image from reset to the point at which its runs begin."""

import logging
from collections.abc import Collection
from weakref import WeakKeyDictionary

from leaklab.firmware import Image
from leaklab.firmware.sourcemap import SourceMap

from ..errors import BenchError
from ._native import Fault, Machine, Stop, use_manual_cycles
from .calls import StagedImage
from .runner import Runner

_START_UP_LIMIT = 200_000_000
_STUB_CALLS = 100_000  # each costs the host as much as thousands of cycles
_STRIDE = 1 << 19  # cycles between looks at those limits

_log = logging.getLogger(__name__)
# Finding that start-up never ends takes a second, and a command may program an image many times.
_cut_short: WeakKeyDictionary[Image, dict[bool, tuple[Machine, list[str]]]] = WeakKeyDictionary()


def start_up(runner: Runner, image: Image, manual_cycles: bool, stop_at: str | None) -> list[str]:
    """Run until the image idles, or reaches the function `stop_at`. Returns what was left out, and why."""
    staged = image if isinstance(image, StagedImage) else StagedImage(image.chip, image.elf)
    known = None if stop_at else _cut_short.get(staged, {}).get(manual_cycles)
    try:
        machine = known[0].fork() if known else Machine(image)
    except Fault as fault:
        raise BenchError(str(fault)) from None
    if manual_cycles:
        use_manual_cycles(machine)
    runner.install(image, machine, staged.stubs)
    if known:
        return known[1]
    start, goal = _StartUp(runner, staged), runner.function(stop_at) if stop_at else staged.stop_at
    (start.on_bare_core if image.chip.is_bare else start.run)(goal)
    if start.is_cut_short and not stop_at:
        _cut_short.setdefault(staged, {})[manual_cycles] = runner.machine.fork(), start.left_out
    if stop_at and runner.machine.pc != goal:
        raise runner.error(f"the firmware went idle before it reached {stop_at}")
    return start.left_out


class _StartUp:
    def __init__(self, runner: Runner, image: StagedImage) -> None:
        self._runner, self._image = runner, image
        self.is_cut_short, self.left_out = False, list[str]()
        if image.tolerant:
            runner.machine.tolerate()

    def run(self, goal: int | None) -> None:
        runner, image = self._runner, self._image
        runner.machine.follows_pin = not (image.for_calls or image.pinless)
        try:
            ended = self._run_up_to(() if goal is None else (goal,))
        except BenchError as error:
            if image.for_calls and goal is None:
                error.add_note(
                    'This was in start-up; end it sooner with stop_at = "main" under [call], '
                    'or with --call "stop_at=main; ..."'
                )
            raise
        if not ended and image.for_calls and goal is None:
            self._cut()
        elif not ended:
            raise runner.error(
                f"the firmware is not ready after {runner.cycles:,} cycles of start-up",
                "; if it never waits for the UART, program it with stop_at='main'"
                if goal is None
                else "; stop_at must name a function that start-up calls",
            )
        runner.break_at(())

    def on_bare_core(self, goal: int | None) -> None:
        """The variables have their first values already, so a start-up that fails can be done without."""
        runner, image = self._runner, self._image
        at_reset, constructors = runner.machine.fork(), image.arch.constructors(image)
        try:
            if image.reset.vectors is None:
                for entry in constructors:
                    self._call(entry, None)
                names = (name for name in ("main", "_start") if name in image.symbols)
                if name := next((name for name in names if image.symbols[name].is_code), None):
                    self._call(runner.function(name), goal)
            else:
                self.run(goal)
        except BenchError as error:
            if goal is not None or image.from_hex:
                raise
            cause = str(error).partition("; ")[0]
            self.is_cut_short = True
            self.left_out = [f"start-up, so the variables keep their first values; it met {cause}"]
            runner.install(runner.image, at_reset, image.stubs)
            for entry in constructors:
                self._call(entry, None)

    def _call(self, entry: int, goal: int | None) -> None:
        self._runner.machine.enter(entry)
        self.run(goal)
        self._runner.machine.set_trigger(False)

    def _run_up_to(self, goals: Collection[int]) -> bool:
        """False if the firmware neither gets there nor idles in the time that start-up may take."""
        runner = self._runner
        end, runner.stub_calls = runner.cycles + _START_UP_LIMIT, 0
        while runner.machine.pc not in goals:
            if runner.cycles >= end or runner.stub_calls > _STUB_CALLS:
                return False
            if runner.run_for(_STRIDE, goals) in (Stop.idle, Stop.returned):
                break
        return True

    def _cut(self) -> None:
        """It has set up all that it will. Stop it in `main` itself, where no other function is half done."""
        machine, main = self._runner.machine, self._image.symbols.get("main")
        if not (main and self._run_up_to(range(main.address, main.address + main.size, 2))):
            _log.warning(
                "start-up never waits, so the calls interrupt it at %s; if it is stuck there, name a "
                "function for it to end at, with stop_at",
                SourceMap(self._image).locate(machine.pc),
            )
        machine.receive()
        self.is_cut_short = True
