"""How the values of a config's fields reach a user's image, and the checks that come before any verdict."""

import logging
from dataclasses import dataclass
from typing import Any

from leaklab.firmware import CHIPS, Image
from leaklab.firmware.debug.types import Types
from leaklab.traces import InputError
from leaklab.traces.errors import reading

from ..bench import Bench
from ..errors import BenchError
from ..simulator import SimulatorBench
from ..simulator.calls import CycleLimitError, Move, Script, StagedImage, Stub
from ..symbols import find_function
from .arguments import NO_TYPES, Buffer, field_offsets, place
from .call import CallTrial, simulator_of
from .config import FirmwareConfig, blaming
from .fields import Values, any_values, masked
from .layout import Callee, Layout, find_callee
from .stubs import make_stub
from .trial import Trial, Wrapper
from .vectors import check_vectors

_GUARD = b"\xa7\x3c\x59\xe2"  # follows each buffer in the rehearsal; any unlikely bytes would do

_log = logging.getLogger(__name__)


class Harness:
    """Making one checks the config against the image. The first run on a bench checks the firmware."""

    def __init__(self, config: FirmwareConfig, original: Image) -> None:
        self.config, self.original = config, original
        self._scripts: dict[tuple[int, int], Script] = {}
        self._checked: set[str] = set()  # the sources of the benches
        self._placed: dict[str, Buffer] = {}
        self._callees: list[Callee] = []
        stubs: list[Stub] = []
        types = Types(original)
        if config.dialogue and original.chip.is_bare:
            boards = (
                name for name, each in CHIPS.items() if each.core == original.chip.core and each.family.uart
            )
            raise InputError(
                f"the bare {original.chip.target} has no UART; use a [call], or set `target` to a board: "
                f"{', '.join(boards) or 'see `leaklab list targets`'}"
            )
        for name, field in config.fields.items():
            if field.is_placed:
                with blaming(f"fields.{name}"):
                    self._placed[name] = place(original, name, field)
        for number, call in enumerate(config.calls):
            with blaming(config.call_key(number)):
                self._callees.append(find_callee(original, types, call.function, config.file))
        for name, table in config.stub.items():
            with blaming(f"stub.{name}"), reading(config.file):
                callee = find_callee(original, types, name, config.file)
                if callee.entry in [each.entry for each in self._callees] + [each.entry for each in stubs]:
                    raise InputError("the config also calls or replaces that function, maybe by another name")
                stubs.append(make_stub(original, config.fields, name, table, callee))
        self.image = self._stage(tuple(stubs))
        self._output_bytes = 0
        if config.call:
            self._check_layout()
        config.check_reach()
        for number, vector in enumerate(config.vector, 1):
            with blaming(vector.title(number)):
                size = self.trial(vector.values(config.fields), b"", False).output_bytes
                vector.expected(size, self._output_parts())

    def __reduce__(self) -> tuple[Any, ...]:
        """DWARF's entries hold open streams, so a copy for another process reads them again."""
        return Harness, (self.config, self.original), {"_checked": self._checked}

    def trial(self, values: Values, public: bytes, randomised: bool) -> Trial:
        """One run on values that have been masked already."""
        config = self.config
        if config.dialogue is None:
            return CallTrial(self.script, self._record(values), public, self._output_bytes, randomised)
        trial = config.dialogue.trial(config.fields, values, public, randomised)
        if config.vector or config.stub or self._placed:
            return _StagedTrial(trial, self, self._record(values))
        return trial

    def script(self, bench: Bench) -> Script:
        """The calls, for a bench on which start-up has ended. The first time, the firmware is checked."""
        machine = simulator_of(bench).machine
        if (state := (machine.sp, machine.status)) not in self._scripts:
            self.check(bench)
            self._scripts[state] = self._layout(simulator_of(bench)).script
        return self._scripts[state]

    def check(self, bench: Bench) -> None:
        """Once for each kind of bench: a rehearsal without a trace, and the known answers."""
        if bench.source in self._checked:
            return
        config = self.config
        if config.call or config.stub:
            self._rehearse(self._simulator(bench))

        def run(values: Values) -> bytes:
            return _run(bench.fork(), self._unchecked(bench, masked(config.fields, values)))

        check_vectors(config.vector, config.fields, self._output_parts(), run)
        self._checked.add(bench.source)

    def load(self, bench: Bench, record: bytes) -> None:
        """Before a dialogue: fill the variables, and give the stubs their bytes."""
        if self.config.stub or self._placed:
            fields, offsets = self.config.fields, field_offsets(self.config.fields)
            loads = (Move(*buffer, offsets[name], fields[name].size) for name, buffer in self._placed.items())
            self._simulator(bench).load(record, tuple(loads))

    def _stage(self, stubs: tuple[Stub, ...]) -> StagedImage:
        config, image, goal = self.config, self.original, None
        if config.call and (stop_at := config.calls[0].stop_at):
            with blaming(f"{config.call_key(0)}.stop_at"):
                goal = find_function(image, stop_at).address
        tolerant = config.unmodelled == "warn"
        return StagedImage(image.chip, image.elf, stubs, tolerant, bool(config.call), goal, config.is_pinless)

    def _check_layout(self) -> None:
        config, image = self.config, self.original
        with reading(config.file):  # the parts of types are read as they are needed
            layout = Layout(config, image, self._callees, self._placed, image.stack_floor)
        self._output_bytes = sum(size for _, size in layout.script.outputs)
        for call, callee in zip(config.calls, self._callees, strict=True):
            if not callee.signature and any(isinstance(each, int) for each in call.arguments):
                _log.warning(
                    "the types of %s are not known, so a bare number is passed as an int; %s",
                    call.function,
                    NO_TYPES,
                )

    def _layout(self, simulator: SimulatorBench, gap: int = 0) -> Layout:
        machine, floor = simulator.machine, self.original.stack_floor
        parts = self.config, self.original, self._callees, self._placed
        room = Layout(*parts, floor, gap=gap).room
        if room > machine.sp - floor:
            raise InputError(
                f"the buffers take {room} bytes, and {machine.sp - floor} bytes of RAM are free; "
                "give the chip more with `ram`"
            )
        sp = machine.sp - room
        return Layout(*parts, sp - sp % self.original.convention.stack_alignment, machine.status, gap)

    def _record(self, values: Values) -> bytes:
        return b"".join(values[name] for name in self.config.fields)

    def _output_parts(self) -> dict[str, slice]:
        fields = {name: self.config.fields[name] for name in self.config.outputs}
        return {name: slice(at, at + fields[name].size) for name, at in field_offsets(fields).items()}

    def _unchecked(self, bench: Bench, values: Values, layout: Layout | None = None) -> Trial:
        """A trial for the checks themselves."""
        config, record = self.config, self._record(values)
        if config.dialogue:
            return _StagedTrial(config.dialogue.trial(config.fields, values, b"", False), self, record, False)
        script = (layout or self._layout(simulator_of(bench))).script
        return CallTrial(lambda _: script, record, b"", self._output_bytes)

    def _rehearse(self, simulator: SimulatorBench) -> None:
        """Find an endless call before it is recorded, a buffer that is too small, and an idle stub."""
        config = self.config
        values = masked(config.fields, any_values(config.fields))
        fork = self._run_guarded(simulator, values) if config.call else None
        if fork is None:
            _run(fork := simulator.fork(), self._unchecked(simulator, values))
        for stub in self.image.stubs:
            left = fork.handed_out.get(stub.entry, 0)
            for name in stub.fields:
                problem = f"stub.{stub.name}: the firmware never asks for the field {name}"
                if left <= 0 and config.fields[name].role == "secret":  # which then could not leak
                    raise InputError(f"{problem}; check that a run calls {stub.name}, and how often")
                if left <= 0 and name == stub.fields[0]:
                    _log.warning("%s in a trial run", problem)
                left -= config.fields[name].size

    def _run_guarded(self, simulator: SimulatorBench, values: Values) -> SimulatorBench | None:
        """None if it fails, which may be for the room that the guards take."""
        fields, fork, guards, failed = self.config.fields, simulator.fork(), {}, False
        try:
            layout = self._layout(simulator, len(_GUARD))
            for name, buffer in layout.buffers.items():
                if name not in self._placed:
                    guards[name] = buffer.address + fields[name].size
                    fork.poke(guards[name], _GUARD)
            _run(fork, self._unchecked(simulator, values, layout))
        except CycleLimitError:
            raise
        except (BenchError, InputError):
            failed = True
        for name, address in guards.items():
            if fork.peek(address, len(_GUARD)) != _GUARD:
                raise InputError(
                    f"the firmware writes past the {fields[name].size} bytes of the field {name}; "
                    "enlarge it, or check the lengths that are passed"
                )
        return None if failed else fork

    def _simulator(self, bench: Bench) -> SimulatorBench:
        if self.config.dialogue and not isinstance(bench, SimulatorBench):
            raise InputError(
                "only the simulator can replace a function or fill a variable; for a board, leave out "
                "[stub], and send the fields that have a symbol or an address"
            )
        return simulator_of(bench)


@dataclass(frozen=True)
class _StagedTrial(Wrapper):
    """A dialogue with firmware that has known answers, stubs or variables to fill."""

    harness: Harness
    record: bytes
    checks: bool = True

    def prepare(self, bench: Bench) -> None:
        if self.checks:
            self.harness.check(bench)
        self.harness.load(bench, self.record)
        self.whole.prepare(bench)


def _run(bench: Bench, trial: Trial) -> bytes:
    trial.prepare(bench)
    trial.start(bench)
    return trial.finish(bench)
