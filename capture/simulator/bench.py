"""The simulator as a bench: its UART, its trigger, and what it records under a model."""

import copy
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.firmware import CLOCK_HZ, Chip, Image
from leaklab.firmware.sourcemap import SourceMap
from leaklab.traces import InputError, Source, Window

from ..bench import Acquisition
from ..errors import BenchError, WrongTriggerError
from ._native import OVERSHOOT, Stop
from .caller import Caller
from .choice import ModelChoice, describe, require_same
from .features import CHANGE, ChangeBlock
from .model import ADC_BITS, LeakageModel
from .power import Model, stored_model
from .recording import BeforeStub, PathBlock, Recording
from .runner import CYCLE_LIMIT
from .startup import start_up

WAIT_STATES = "flash wait states"
# Cycle tables. In the first, which older files need, an XMEGA writes its stack pointer in one cycle.
MANUAL_CYCLES, CYCLE_TABLE = 1, 2
_PATIENCE = 1 << 22  # cycles, half a second on a board, after which firmware that never waits is done
_LONGEST_ANSWER = 1 << 28  # cycles, 17 s at 16 MHz, from the first byte
_BLOCK = 1 << 19  # cycles
_SAMPLE_BLOCK = 1 << 17  # samples, which then stay in the second-level cache
_DETAILED_BLOCK = 1 << 15  # cycles, whose changes take some 500 bytes each


class SimulatorBench(Caller):
    """Runs an image cycle by cycle. One bench belongs to one thread; its forks may run in others."""

    source: Source = "simulated"

    def __init__(
        self,
        model: Model | ModelChoice | None = None,
        cycle_limit: int = CYCLE_LIMIT,
        workers: int | None = None,
    ) -> None:
        """With no model, it has the classic one. `leaklab.open_bench` takes names, and follows the chip."""
        if cycle_limit < 1 or (workers is not None and workers < 1):
            raise InputError("the simulator's cycle limit and its number of workers must be at least 1")
        super().__init__(cycle_limit)
        self._choice = model if isinstance(model, ModelChoice) else ModelChoice(model or LeakageModel())
        self._model = self._choice.on(None)
        self.cycle_table = CYCLE_TABLE
        self.workers = workers or _usable_cores()
        self._left_out: list[str] = []
        self._armed: tuple[Acquisition, Recording, int] | None = None  # with the cycle at which it was armed

    @classmethod
    def like(
        cls, settings: Mapping[str, Any], cycle_limit: int = CYCLE_LIMIT, workers: int | None = None
    ) -> "SimulatorBench":
        """A bench with the model and the cycle table that a trace file's `bench` attribute gives."""
        table = settings.get("cycle_table", MANUAL_CYCLES)
        if table not in (MANUAL_CYCLES, CYCLE_TABLE):
            raise InputError(
                "these traces were simulated with a later leaklab, which counts cycles differently"
            )
        try:
            bench = cls(stored_model(settings["model"]), cycle_limit, workers)
        except (KeyError, TypeError, ValueError):
            raise InputError("the model of these traces is damaged, or needs a later leaklab") from None
        bench.cycle_table = table
        return bench

    @classmethod
    def running(cls, image: Image, model: Model | None = None) -> "SimulatorBench":
        """A bench that is programmed with the image."""
        bench = cls(model)
        bench.program(image)
        return bench

    def resuming(self, settings: Mapping[str, Any], chip: Chip) -> "SimulatorBench":
        """A copy for adding to a file with these settings: what the release chooses is as it was then."""
        stored, twin = self.like(settings), copy.copy(self)
        twin.cycle_table = stored.cycle_table
        if self._choice.stands_for(stored.model, chip):
            twin.model = stored.model
        else:
            require_same(self._choice.on(chip), stored.model)
        return twin

    @property
    def model(self) -> Model:
        """Where it follows the chip, it is settled by `program`."""
        return self._model

    @model.setter
    def model(self, model: Model) -> None:
        self._choice, self._model = ModelChoice(model), model

    def settings(self) -> dict[str, Any]:
        stored = self.model.model_dump(mode="json", exclude_none=True)
        settings = {"bench": "simulator", "adc_bits": ADC_BITS, "model": stored}
        if self.cycle_table == MANUAL_CYCLES and isinstance(self.model, LeakageModel):
            return settings  # as the files of that time have them
        chip = self._loaded[0].chip if self._loaded else None
        return settings | describe(self.model, chip) | {"cycle_table": self.cycle_table}

    def program(self, image: Image, stop_at: str | None = None) -> None:
        """Load the image and run it until it idles, or until it reaches the function `stop_at`."""
        self._model, self._armed, self._left_out = self._choice.on(image.chip), None, []
        self._left_out = start_up(self, image, self.cycle_table == MANUAL_CYCLES, stop_at)

    def write(self, data: bytes) -> None:
        self.machine.send(bytes(data))
        self.restart_limit()

    def read(self) -> bytes:
        """Run until the firmware waits. It may answer in parts, with delays between them."""
        while not (data := self.settle()) and self.machine.stop != Stop.idle:
            pass
        end = self.cycles + _LONGEST_ANSWER
        while self.machine.stop != Stop.idle and self.cycles < end:
            data += self.settle()
        return data

    def settle(self, seconds: float = 0) -> bytes:
        """Run until the firmware waits or, if it never does, until its trigger has been low for a while."""
        self._require_no_call()
        while (stop := self.run_for(_PATIENCE)) != Stop.idle and (
            stop != Stop.budget or self.machine.triggered
        ):
            pass
        self.finished = True
        return self.machine.receive()

    def restart(self) -> None:
        """Every fork begins where start-up ended, so there is nothing to do."""

    def arm(self, acquisition: Acquisition) -> None:
        self._armed = acquisition, Recording(self.model, acquisition), self.cycles

    def samples(self) -> Iterator[NDArray[np.int16]]:
        for recording, origin in self._await_trigger():
            most = _SAMPLE_BLOCK * recording.slot_cycles // recording.slot_samples
            yield from filter(len, self._blocks(recording.scope(origin), most))

    def trigger_cycles(self) -> int:
        if self._pulse is not None:
            return len(self._pulse)
        if self.machine.last_pulse < 0:
            raise WrongTriggerError(f"the trigger has not yet given a complete pulse{self._trigger_advice}")
        return self.machine.last_pulse

    def peak_stack(self) -> int:
        return self.machine.peak_stack

    # What only a simulator can do.

    @property
    def baud(self) -> float:
        """The rate that the firmware has set for its UART, on a board at CLOCK_HZ. Zero if it is off."""
        return self.machine.baud(CLOCK_HZ)

    @property
    def uart_advice(self) -> str:
        """For an error that a UART which is off would explain."""
        chip = self.image.chip
        if self.baud or chip.architecture != "arm":
            return ""
        return f"; its {chip.uart_name} is off, or has no pins, so check `target` and `port`"

    @property
    def risky_writes(self) -> int:
        """Writes to the multiplier's result so far on an MSP430F1xx, where erratum MPY2 may spoil them."""
        return self.machine.risky_writes

    @property
    def unmodelled(self) -> list[str]:
        """Start-up, wait states, and what `unmodelled = "warn"` has let through here and in all forks."""
        if not (accesses := self.machine.unmodelled):
            return self._left_out.copy()
        source, slowing = SourceMap(self.image), self.image.chip.family.wait_state_register
        return self._left_out + [
            f"{WAIT_STATES}, so the chip takes more cycles than this; set at {source.locate(pc)}"
            if address == slowing
            else f"a {'write to' if write else 'read of'} {address:#06x}, first at {source.locate(pc)}"
            for address, write, pc in accesses
        ]

    def path(self) -> Iterator[PathBlock]:
        """In place of `samples`: the instruction and the data address of each cycle in the window."""
        for recording, origin in self._await_trigger():
            for instructions, data in self._blocks(recording.path(origin), _BLOCK):
                if len(instructions):
                    yield (BeforeStub if self._stub_reached else PathBlock)(instructions, data)

    def features(self) -> Iterator[NDArray[np.uint8]]:
        """In place of `samples`: cycles x FEATURES, the counts of which a model's power is a weighted sum."""
        for recording, origin in self._await_trigger():
            yield from filter(len, self._blocks(recording.features(origin), _DETAILED_BLOCK))

    def changes(self) -> Iterator[ChangeBlock]:
        """In place of `samples`: the values behind the features, and the instructions that they came from."""
        for recording, origin in self._await_trigger():
            for instructions, kinds, data, changes in self._blocks(
                recording.changes(origin), _DETAILED_BLOCK
            ):
                if len(instructions):
                    yield ChangeBlock(instructions, kinds, data, np.frombuffer(changes, CHANGE))

    def raise_trigger(self) -> None:
        """For firmware that has no pin. The pulse ends when it comes to wait."""
        self.machine.set_trigger(True)

    def narrow(self, cycles: int) -> None:
        """Take the next `cycles` for the trigger's pulse, in `samples`, `path` and `trigger_cycles`."""
        self._pulse = range(self.cycles, self.cycles + cycles)

    def _await_trigger(self) -> list[tuple[Recording, int]]:
        """The recording and the cycle from which it counts, unless the window lies past a narrowed pulse."""
        if self._armed is None:
            raise BenchError("the bench is not armed")
        (acquisition, recording, armed_at), self._armed = self._armed, None
        machine = self.machine
        if self._pulse is not None:
            window, rate = acquisition.window, acquisition.samples_per_cycle
            length = math.ceil(round(len(self._pulse) * rate, 6))
            if window.start >= length:
                return []
            window = Window(window.start, min(window.stop or length, length))
            return [(Recording(self.model, replace(acquisition, window=window)), self._pulse.start)]
        if not (machine.triggered and machine.rose_at >= armed_at):
            while (stop := self.run_for()) != Stop.rise:
                if stop == Stop.idle:
                    self.finished = True
                    raise WrongTriggerError(
                        "the firmware finished its command and never raised the trigger"
                        + self._trigger_advice
                    )
        return [(recording, machine.rose_at)]

    def _blocks(self, recorder: Any, most: int) -> Iterator[Any]:
        """Run untraced up to a native recorder's stretch, then give its blocks, of up to `most` cycles."""
        machine = self.machine
        if machine.cycles > recorder.first_cycle:
            raise BenchError("the simulator has already run past the start of the window")
        self.finished = False
        self.break_at(())
        while machine.triggered and machine.cycles < recorder.end_cycle:
            lead = recorder.first_cycle - OVERSHOOT - machine.cycles
            if lead > 0:
                self.run_for(lead)
            else:
                with self._locating_faults():
                    block = recorder.record(
                        machine, self._budget(min(most, recorder.end_cycle - machine.cycles))
                    )
                yield block
                self._serve_stub()
            self._require_awake()
        self.finished = not machine.triggered

    @property
    def _trigger_advice(self) -> str:
        pin = self.image.chip.trigger_pin.name
        if self.image.chip.is_bare:
            return "; a bare core has no pins, so call a function"
        if self.uart_advice:
            return self.uart_advice
        return (
            f"; the firmware must make {pin} an output and raise it, or `trigger` name its own pin; "
            'trigger = "none" takes the whole command'
        )


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
