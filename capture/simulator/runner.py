"""Running a machine: within a limit of cycles, with its stubs served and its faults given a place."""

import copy
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Self

from leaklab.firmware import Image
from leaklab.firmware.sourcemap import SourceMap
from leaklab.traces import InputError

from ..errors import BenchError
from ._native import Fault, Machine, Stop
from .calls import CycleLimitError, StagedImage, Stub

CYCLE_LIMIT = 50_000_000_000
_SLICE = 1 << 24  # cycles between returns to Python, which is when Ctrl-C is seen


class Runner:
    def __init__(self, cycle_limit: int) -> None:
        self.cycle_limit = cycle_limit
        self.record = bytearray()  # the bytes of the present run, from which calls and stubs take theirs
        self.handed_out: dict[int, int] = {}  # how many of them each stub has given, by its address
        self._loaded: tuple[Image, Machine] | None = None
        self._stubs: dict[int, Stub] = {}
        self._limit = self._deadline = self.stub_calls = 0

    @property
    def image(self) -> Image:
        return self._require_image()[0]

    @property
    def machine(self) -> Machine:
        """The chip itself, with its `registers`, `status`, `sp` and `pc`."""
        return self._require_image()[1]

    @property
    def cycles(self) -> int:
        """Cycles since reset."""
        return self.machine.cycles

    def install(self, image: Image, machine: Machine, stubs: Iterable[Stub]) -> None:
        """Begin afresh, with a machine that holds the image."""
        self._loaded, self._stubs = (image, machine), {stub.entry: stub for stub in stubs}
        self.record, self.handed_out = bytearray(), {}
        self.restart_limit()

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin._loaded = self.image, self.machine.fork()
        twin.record, twin.handed_out = self.record.copy(), self.handed_out.copy()
        return twin

    def run_for(self, most: int = _SLICE, goals: Collection[int] = ()) -> Stop:
        """Run for `most` cycles, unless one of the `goals` or any other reason to stop comes first."""
        machine = self.machine
        end = machine.cycles + most
        self.break_at(goals)
        while True:
            with self._locating_faults():
                stop = self._execute(self._budget(end - machine.cycles))
            if not self._serve_stub():
                return stop
            if machine.cycles >= end:
                return Stop.budget

    def run_to(self, *addresses: int) -> Stop:
        """Run at least one instruction, and on to one of the addresses or to any other reason to stop."""
        start = self.cycles
        while (stop := self.run_for(goals=addresses)) == Stop.budget or (
            stop == Stop.breakpoint and self.cycles == start
        ):
            pass
        return stop

    def advance(self, cycles: int) -> None:
        """Run for `cycles`, and on to the end of the instruction in which they run out."""
        end = self.cycles + cycles
        while self.cycles < end and self.run_for(end - self.cycles) != Stop.returned:
            pass

    def peek(self, address: int, size: int) -> bytes:
        with self._checking_addresses(address, size):
            return self.machine.peek(address, size)

    def poke(self, address: int, data: bytes) -> None:
        with self._checking_addresses(address, len(data)):
            self.machine.fork().poke(address, bytes(data))  # all or nothing
            self.machine.poke(address, bytes(data))

    def function(self, name: str) -> int:
        symbol = self.image.symbols.get(name)
        if symbol is None or not symbol.is_code:
            raise InputError(
                f"the image has no function {name!r}; it may have been inlined, or dropped as unused"
            )
        return symbol.address

    def break_at(self, goals: Collection[int]) -> None:
        """Setting the breakpoints that a machine already has costs nothing."""
        with self._locating_faults():
            self.machine.breakpoints = [*self._stubs, *goals]

    def restart_limit(self, limit: int | None = None) -> None:
        self._limit = min(self.cycle_limit, limit or self.cycle_limit)
        self._deadline = self.cycles + self._limit

    def error(self, what: str, advice: str = "") -> BenchError:
        return BenchError(f"{what}, at {SourceMap(self.image).locate(self.machine.pc)}{advice}")

    def _execute(self, budget: int) -> Stop:
        return self.machine.run(budget)

    @property
    def _stub_reached(self) -> Stub | None:
        machine = self.machine
        return self._stubs.get(machine.pc) if machine.stop == Stop.breakpoint else None

    def _serve_stub(self) -> bool:
        """If the last run ended at a stub, do its work and return from it."""
        if (stub := self._stub_reached) is None:
            return False
        self.stub_calls += 1
        taken = self.handed_out.get(stub.entry, 0)
        self.handed_out[stub.entry] = stub.serve(self.machine, self.record, taken)
        return True

    def _budget(self, most: int) -> int:
        if (left := self._deadline - self.cycles) > 0:
            return min(most, left, _SLICE)
        raise CycleLimitError(*self._overdue(f"the limit of {self._limit:,} cycles was reached").args)

    def _overdue(self, what: str) -> BenchError:
        return self.error(
            what,
            "; the firmware hangs, or needs a higher cycle_limit; if it never lowers its trigger, "
            "record a --window",
        )

    def _require_image(self) -> tuple[Image, Machine]:
        if self._loaded is None:
            raise BenchError("the simulator has no image; program one first")
        return self._loaded

    @contextmanager
    def _locating_faults(self) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            raise self.error(str(fault), _way_out(self.image, str(fault))) from None

    @contextmanager
    def _checking_addresses(self, address: int, size: int) -> Iterator[None]:
        if not 0 <= address <= address + size <= 1 << 32:
            raise InputError(f"{size} bytes at {address:#x} lie outside data memory")
        try:
            yield
        except Fault as fault:
            raise InputError(str(fault)) from None


def _way_out(image: Image, fault: str) -> str:
    """The key of a config that gets past a fault."""
    if not isinstance(image, StagedImage):
        return ""
    if fault.startswith("the stack has grown"):
        if image.reset.vectors is not None and (image.chip.added_ram or not image.chip.is_bare):
            return (
                "; `ram` in a config gives the chip more, if the image is linked for it (`leaklab cc --ram`)"
            )
        return "; `ram` in a config gives the chip more"
    if fault.endswith("the simulator models") and not image.tolerant:
        return '; if that does no harm, unmodelled = "warn" in a config lets registers and reads through'
    return ""
