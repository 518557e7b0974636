"""Calling an image's functions. A call stands for a pulse of the trigger."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from leaklab.firmware import Image

from ..errors import BenchError
from ._native import Machine, Stop
from .calls import Frame, Moves, OpenCall, Stub, load, word_call
from .runner import Runner


class Caller(Runner, ABC):
    finished = True
    _call: OpenCall | None = None
    _pulse: range | None = None  # the cycles that count as the pulse, if the trigger's do not

    @abstractmethod
    def trigger_cycles(self) -> int: ...

    def install(self, image: Image, machine: Machine, stubs: Iterable[Stub]) -> None:
        super().install(image, machine, stubs)
        self._call, self._pulse, self.finished = None, None, True

    def call(self, symbol: str, *arguments: int) -> int:
        """Call a function whose arguments and result are ints: 32 bits on ARM, and else 16.

        `trigger_cycles` then gives its cycles, from its first instruction to the end of its return.
        """
        self.begin_call(symbol, *arguments)
        return self.end_call()

    def begin_call(self, symbol: str, *arguments: int) -> None:
        """Enter a function, as though the trigger rose. After `arm`, `samples` or `path` then records it."""
        self._require_no_call()
        convention = self.image.convention
        frame, record = word_call(self.machine, convention, symbol, self.function(symbol), arguments)
        self.load(record)
        self.begin(frame)

    def end_call(self) -> int:
        """Let the function return, check that it kept to the calling convention, and give its result."""
        self.end()
        return int.from_bytes(self.record[: self.image.convention.int_bytes], "little")

    def load(self, record: bytes, loads: Moves = ()) -> None:
        """Begin a run, whose calls and stubs take their bytes from `record`."""
        self.record, self.handed_out, self._pulse = bytearray(record), {}, None
        with self._locating_faults():
            load(self.machine, loads, record)

    def begin(self, frame: Frame, measured: bool = True) -> None:
        """Enter a function. A call that follows the `measured` one leaves `trigger_cycles` as it is."""
        self._require_no_call()
        if not measured:
            self._pulse = range(self.trigger_cycles())
        self.restart_limit(frame.cycle_limit)
        with self._locating_faults():
            self._call = OpenCall(self.machine, frame, self.record)

    def end(self) -> None:
        """Let the function return, and put what it gives into the record."""
        call, machine = self._call, self.machine
        if call is None:
            raise BenchError("no call has begun")
        while machine.triggered:
            self.run_for()
            self._require_awake()
        damage = call.damage(machine, self.image.convention)
        call.finish(machine, self.record)
        self._call, self.finished = None, True
        if damage:
            raise BenchError(
                f"{call.frame.name} breaks the calling convention: it changed {', '.join(damage)}"
            )

    def _require_no_call(self) -> None:
        if self._call:
            raise BenchError(f"the call of {self._call.frame.name} is still open; end it first")

    def _require_awake(self) -> None:
        if self._call and self.machine.stop == Stop.idle:
            frame = self._call.frame
            raise self.error(f"{frame.name} went idle and did not return", frame.advice)

    def _overdue(self, what: str) -> BenchError:
        if not self._call:
            return super()._overdue(what)
        frame = self._call.frame
        advice = f"; check its arguments, or raise cycle_limit{frame.advice}"
        return self.error(f"{frame.name} has not returned: {what}", advice)
