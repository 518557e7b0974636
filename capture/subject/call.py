"""One run of a user's firmware as a call of a function, which only the simulator can make."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from leaklab.firmware import Image
from leaklab.traces import InputError

from ..bench import Bench
from ..simulator import SimulatorBench
from .config import ByValue, Call, FirmwareConfig

_JUMP_TO_ITSELF = {"avr": b"\xff\xcf", "msp430": b"\xff\x3f"}
_RESULT_BYTES = 2


def check_symbols(config: FirmwareConfig, call: Call, image: Image) -> None:
    for name in filter(None, (call.function, call.stop_at)):
        if name not in image.symbols or not image.symbols[name].is_code:
            raise InputError(
                f"{config.file} has no function {name!r}; it may be inlined, dropped as unused, or stripped"
            )
    for name, field in config.fields.items():
        symbol = image.symbols.get(field.symbol or "")
        if field.symbol and (symbol is None or symbol.is_code or symbol.size < field.size):
            raise InputError(
                f"{config.file} has no variable {field.symbol!r} of {field.size} bytes for {name}"
            )


def halting_at(image: Image, function: str) -> Image:
    """A copy whose start-up comes to rest on entering `function`."""
    halt = _JUMP_TO_ITSELF[image.chip.architecture]
    size = image.symbols[function].size
    if size < len(halt):
        raise InputError(f"start-up cannot stop at {function}, a label without a size; name a C function")
    return image.with_constant(function, halt * (size // len(halt)))


@dataclass(frozen=True)
class CallTrial:
    """The output is the output buffers or, without any, the 16 bits that the function returns."""

    config: FirmwareConfig
    call: Call
    values: Mapping[str, bytes]
    input: bytes

    @property
    def output_bytes(self) -> int:
        return sum(len(self.values[name]) for name in self._outputs) or _RESULT_BYTES

    def prepare(self, bench: Bench) -> None:
        simulator = _simulator(bench)
        machine, image = simulator.machine, simulator.image
        # Buffers go on the stack, so that the simulator sees it if they and the function's frames do not fit.
        room = sum(self._stacked.values()) + 2
        if room > machine.sp - image.stack_floor:
            raise InputError(
                f"the buffers take {room} bytes, and {machine.sp - image.stack_floor} bytes of RAM are free"
            )
        machine.sp -= room
        for name, address in self._addresses(simulator).items():
            simulator.poke(address, self.values[name])

    def start(self, bench: Bench) -> None:
        simulator = _simulator(bench)
        simulator.begin_call(self.call.function, *self._arguments(simulator))

    def finish(self, bench: Bench) -> bytes:
        simulator = _simulator(bench)
        result = simulator.end_call()
        addresses = self._addresses(simulator)
        buffers = (simulator.peek(addresses[name], len(self.values[name])) for name in self._outputs)
        return b"".join(buffers) or result.to_bytes(_RESULT_BYTES)

    @property
    def _outputs(self) -> list[str]:
        return list(dict.fromkeys((*self.config.named("output"), *self.call.outputs)))

    @property
    def _stacked(self) -> dict[str, int]:
        """The buffers that are not variables of the image, with their sizes in whole words."""
        fields = self.config.fields
        names = [name for name in self.call.arguments if isinstance(name, str) and not fields[name].symbol]
        return {name: fields[name].size + fields[name].size % 2 for name in names}

    def _addresses(self, simulator: SimulatorBench) -> dict[str, int]:
        """Valid after `prepare`, outside the call."""
        symbols, address = simulator.image.symbols, simulator.machine.sp + 2
        found = {name: symbols[f.symbol].address for name, f in self.config.fields.items() if f.symbol}
        for name, size in self._stacked.items():
            found[name], address = address, address + size
        return found

    def _arguments(self, simulator: SimulatorBench) -> Iterator[int]:
        addresses = self._addresses(simulator)
        for argument in self.call.arguments:
            if not isinstance(argument, ByValue):
                yield addresses[argument] if isinstance(argument, str) else argument
                continue
            field = self.config.fields[argument.value]
            high, low = divmod(int.from_bytes(self.values[argument.value], field.order), 1 << 16)
            if field.size < 4:
                yield low
            else:  # the AVR hands out its registers downwards
                yield from (high, low) if simulator.image.chip.architecture == "avr" else (low, high)


def _simulator(bench: Bench) -> SimulatorBench:
    if not isinstance(bench, SimulatorBench):
        raise InputError(
            "only the simulator can call a function by name; on a board, describe the firmware's "
            "commands in a [simpleserial] table"
        )
    return bench
