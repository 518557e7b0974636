"""Benches for an audit. Each makes one run of a trial, on a fork of a bench whose start-up has ended."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from cobs import cobs
from numpy.typing import NDArray

from leaklab.firmware import Image
from leaklab.firmware.arch.conventions import REGISTER_BYTES
from leaklab.traces import InputError

from ..errors import BenchError
from ..subject.trial import Trial
from ._native import TAG_BYTES, Machine, PathRecorder, Probe, Space, Stop, Tracer
from .bench import SimulatorBench
from .calls import NUMBER_BYTES, Frame, Moves, StagedImage, Stub, joined, store

# A number counts the host's writes to the UART. The last two are as they are when the trigger first rises.
Channel = Literal["record", "flash", "ram", "registers"] | int
TAG = np.dtype([(name, "<u4") for name in ("bits", "fields", "origin", "id")])

_SPACES = {"data": Space.data, "stack": Space.data, "flash": Space.flash, "eeprom": Space.eeprom}
_SPACES["data_sign"] = Space.data
_PATH_BLOCK = 1 << 15  # cycles, whose path fits the processor's cache
_LONGER = 8
_LOOK_AHEAD = 1 << 20  # cycles
_ALL_LABELS = 0xFFFFFFFF

_decoders: WeakKeyDictionary[Image, Tracer] = WeakKeyDictionary()


def direct_target(image: Image, address: int) -> int | None:
    """Where the jump, call or branch at `address` goes. None if it is none, or goes by a register."""
    if image not in _decoders:
        _decoders[image] = Tracer(image)
    return _decoders[image].describe(address)[2]


def _rams(image: Image) -> list[range]:
    return [image.chip.ram, *image.chip.other_ram]


def ram_addresses(image: Image) -> NDArray[np.int64]:
    """Of the bytes in the channel "ram", which joins all the chip's RAMs."""
    return np.concatenate([np.arange(each.start, each.stop) for each in _rams(image)])


def _flash_start(image: Image) -> int:
    return min(start for start, _ in image.segments)


class Mark(NamedTuple):
    """For each byte of a channel, its secret bits, and a bit for each label that they have."""

    bits: NDArray[np.uint8]
    labels: NDArray[np.uint32]
    framed: bool = False  # the bytes are those of a frame before COBS has encoded it


class Release(NamedTuple):
    """As `Tracer.set_releases` takes it, but that `offset`, in the record, may stand for the address."""

    label: int
    function: int | None
    result: Sequence[int]
    pointer: Sequence[tuple[bool, int]]
    address: int | None
    size: int
    offset: int | None = None


class _Enough(Exception):
    """The rest of the run would show nothing more."""


class AuditBench(SimulatorBench):
    """Knows what is audited: each pulse of the trigger, or the measured call, or every call."""

    def __init__(self, bench: SimulatorBench, every_call: bool = False) -> None:
        vars(self).update(vars(bench.fork()))
        self.pulses = 0  # that have begun, audited or not
        self.spent = 0  # cycles
        self._every_call, self._makes_calls = every_call, makes_calls(bench.image)
        self._audits, self._starting_up = not self._makes_calls, False
        self._last_registers: list[int] | None = None

    def run(self, trial: Trial, repeats: int = 1) -> None:
        with suppress(_Enough):
            for _ in range(repeats):
                self._audits = self._every_call or not self._makes_calls
                trial.prepare(self)
                self._audits = True
                trial.start(self)
                trial.finish(self)

    def attempt(self, trial: Trial, usual_cycles: int, repeats: int = 1) -> bool:
        """`run`, for values that the firmware may refuse or take far longer on. What it did until then was
        real, and stays noted. Says whether it went through.
        """
        self.cycle_limit = min(self.cycle_limit, _LONGER * usual_cycles + _PATH_BLOCK)
        self.restart_limit()
        try:
            self.run(trial, repeats)
        except (BenchError, InputError):
            return False
        return True

    def state(self) -> dict[Channel, bytes]:
        """With the registers that the last call has left."""
        registers = self._last_registers or self.machine.registers
        return {
            "ram": b"".join(self.machine.peek(each.start, len(each)) for each in _rams(self.image)),
            "registers": b"".join(each.to_bytes(REGISTER_BYTES, "little") for each in registers),
        }

    def fork(self) -> Any:
        """A plain bench, for the checks that a subject makes on the side."""
        twin = SimulatorBench.__new__(SimulatorBench)
        vars(twin).update(vars(self))
        return twin.fork()

    def program(self, image: Image, stop_at: str | None = None) -> None:
        self._starting_up = True
        super().program(image, stop_at)
        self._starting_up = False

    def begin(self, frame: Frame, measured: bool = True) -> None:
        self._audits &= measured or self._every_call
        super().begin(frame, measured)
        self.pulses += 1
        self._pulse_began()

    def raise_trigger(self) -> None:
        super().raise_trigger()
        self.pulses += 1
        self._pulse_began()

    def _execute(self, budget: int) -> Stop:
        machine = self.machine
        if self._starting_up:
            return machine.run(budget)
        began = machine.cycles
        stop = self._advance(budget)
        self.spent += machine.cycles - began
        if stop == Stop.rise:
            self.pulses += 1
            self._pulse_began()
        elif stop == Stop.returned:
            self._last_registers = machine.registers
        return stop

    def _advance(self, budget: int) -> Stop:
        return self.machine.run(budget)

    def _pulse_began(self) -> None:
        pass


def makes_calls(image: Image) -> bool:
    return isinstance(image, StagedImage) and image.for_calls


class Scout(AuditBench):
    """Notes what the host gives the firmware, up to pulse number `last`; without one, to the end."""

    def __init__(self, bench: SimulatorBench, last: int | None = None) -> None:
        super().__init__(bench)
        self.given: dict[Channel, bytes] = {}
        self.place: tuple[int, int] | None = None  # `pc` and `sp` as the trigger first rose
        self._last, self._writes = last, 0

    def program(self, image: Image, stop_at: str | None = None) -> None:
        super().program(image, stop_at)
        first = _flash_start(image)
        flash = bytearray(max(start + len(data) for start, data in image.segments) - first)
        for start, data in image.segments:
            flash[start - first : start - first + len(data)] = data
        self.given["flash"] = bytes(flash)

    def load(self, record: bytes, loads: Moves = ()) -> None:
        self.given["record"] = record
        if self._makes_calls:
            raise _Enough
        super().load(record, loads)

    def write(self, data: bytes) -> None:
        self.given[self._writes] = bytes(data)
        self._writes += 1
        super().write(data)

    def _pulse_began(self) -> None:
        if self.pulses == 1:
            self.given |= self.state()
            self.place = self.machine.pc, self.machine.sp
        if self.pulses == self._last:
            raise _Enough


def unframed(data: bytes) -> bytes | None:
    """What a COBS frame holds, each byte at its place on the wire. None if this is no such frame."""
    with suppress(cobs.DecodeError):
        if data.endswith(b"\0") and len(body := cobs.decode(data[:-1])) == len(data) - 2:
            return b"\0" + bytes(body) + b"\0"
    return None


@dataclass(frozen=True)
class Taint:
    """What all the runs of an audit share."""

    tracer: Tracer
    marks: Mapping[Channel, Mark]
    masks: int = 0  # their labels
    releases: Sequence[Release] = ()


class TaintedBench(AuditBench):
    """Whatever the host moves, into the machine or out of it, takes its tags along."""

    def __init__(self, bench: SimulatorBench, taint: Taint, every_call: bool = False) -> None:
        super().__init__(bench, every_call)
        self._taint, self._tracer = taint, taint.tracer
        self._tags = bytearray()  # of the record
        self._places: dict[int, int] = {}  # of the buffers, by their offsets in the record
        self._buffers: set[range] = set()
        self._results: Moves = ()
        self._writes = 0
        self._left_in_registers: bytes | None = None
        self._tracer.attach(self.machine)
        self._set_releases()

    def run(self, trial: Trial, repeats: int = 1) -> None:
        for _ in range(repeats):
            self._writes = 0
            super().run(trial)

    def residue(self) -> dict[Channel, NDArray[np.void]]:
        """A `TAG` for each byte of `state`, but for those of the fields and of the result."""
        parts = []
        for ram in _rams(self.image):
            parts.append(tags := self._tags_at(Space.data, ram))
            for buffer in self._buffers:
                tags[max(buffer.start - ram.start, 0) : max(buffer.stop - ram.start, 0)] = 0
        memory = np.concatenate(parts) if parts[1:] else parts[0]
        registers = np.frombuffer(self._left_in_registers or self._register_tags(), TAG).copy()
        for space, address, _, size in self._results:
            if space == "registers":
                registers[
                    address - address % REGISTER_BYTES : (address + size - 1 | REGISTER_BYTES - 1) + 1
                ] = 0
        return {"ram": memory, "registers": registers}

    def program(self, image: Image, stop_at: str | None = None) -> None:
        super().program(image, stop_at)
        self._tracer.attach(self.machine)
        if (mark := self._taint.marks.get("flash")) and len(marked := np.flatnonzero(mark.bits)):
            part = slice(int(marked[0]), int(marked[-1]) + 1)
            start = _flash_start(image) + part.start
            self._tracer.put(self.machine, Space.flash, start, self._sources(mark, part))

    def write(self, data: bytes) -> None:
        """A frame's structure is public, though a zero in a secret moves it. That byte is marked later."""
        mark, tags, labels = self._taint.marks.get(self._writes), b"", 0
        if mark and (plain := unframed(data) if mark.framed else data) and len(plain) == len(mark.bits):
            sent_as_they_are = np.frombuffer(plain, np.uint8) == np.frombuffer(data, np.uint8)
            tags = self._sources(mark._replace(bits=mark.bits * sent_as_they_are))
            labels = int(np.bitwise_or.reduce(mark.labels))
        self._tracer.send(tags.ljust(TAG_BYTES * len(data), b"\0"))
        self._tracer.framed = labels
        self._writes += 1
        super().write(data)

    def load(self, record: bytes, loads: Moves = ()) -> None:
        super().load(record, loads)
        mark = self._taint.marks.get("record")
        self._tags = bytearray((self._sources(mark) if mark else b"").ljust(TAG_BYTES * len(record), b"\0"))
        self._put(loads, self._tags)
        self._note_buffers(loads)

    def begin(self, frame: Frame, measured: bool = True) -> None:
        super().begin(frame, measured)
        self._put(frame.loads, self._tags)
        self._note_buffers(frame.loads + frame.stores)
        self._tracer.enter(self.machine)
        self._results = frame.stores

    def end(self) -> None:
        super().end()
        for space, address, offset, size in self._results:
            tags = self._tracer.get(_SPACES.get(space), address, size)
            self._tags[TAG_BYTES * offset : TAG_BYTES * (offset + size)] = tags
        self._left_in_registers = self._register_tags()
        self._tracer.put(self.machine, None, 0, bytes(len(self._left_in_registers)))

    def _advance(self, budget: int) -> Stop:
        self._tracer.audits = self._audits
        stop = self._tracer.run(self.machine, budget)
        if stop == Stop.fall:
            self._tracer.framed = _ALL_LABELS if self._answers_next() else 0
        return stop

    def _answers_next(self) -> bool:
        """The branches that encode a reply decide nothing. Those on the way to another pulse do."""
        ahead = self.fork()
        ahead.machine.receive()
        with suppress(BenchError):
            return ahead.run_for(_LOOK_AHEAD) == Stop.idle or bool(ahead.machine.receive())
        return False

    def _pulse_began(self) -> None:
        """Code that decodes a secret by branches leaves no taint. But its result differs between secrets."""
        if self.pulses != 1:
            return
        if mark := self._taint.marks.get("registers"):
            self._add_missed(None, range(len(mark.bits)), mark)
        if mark := self._taint.marks.get("ram"):
            for ram in _rams(self.image):
                self._add_missed(Space.data, ram, Mark(mark.bits[: len(ram)], mark.labels[: len(ram)]))
                mark = Mark(mark.bits[len(ram) :], mark.labels[len(ram) :])

    def _add_missed(self, space: Space | None, place: range, mark: Mark) -> None:
        if not len(marked := np.flatnonzero(mark.bits)):
            return
        part = slice(int(marked[0]), int(marked[-1]) + 1)
        bits, labels, tags = mark.bits[part], mark.labels[part], self._tags_at(space, place[part])
        is_declassified = tags["fields"] & ~np.uint32(self._tracer.secrets) != 0
        missed = (bits & ~tags["bits"] != 0) & ~is_declassified
        whole = Mark((bits | tags["bits"].astype(np.uint8))[missed], (labels | tags["fields"])[missed])
        sources = self._sources(whole)
        for n, address in enumerate((place[part].start + np.flatnonzero(missed)).tolist()):
            self._tracer.put(self.machine, space, address, sources[TAG_BYTES * n : TAG_BYTES * (n + 1)])

    def _tags_at(self, space: Space | None, place: range) -> NDArray[np.void]:
        tags = np.zeros(len(place), TAG)
        self._tracer.copy_tags(space, place.start, tags.view(np.uint32))
        return tags

    def _serve_stub(self) -> bool:
        if (stub := self._stub_reached) is None or self._starting_up:
            return super()._serve_stub()
        taken, buffer = self.handed_out.get(stub.entry, 0), bytearray(NUMBER_BYTES)
        store(self.machine, stub.buffer, buffer)
        super()._serve_stub()
        part = slice(TAG_BYTES * taken, TAG_BYTES * self.handed_out[stub.entry])
        self._fill(stub, int.from_bytes(buffer, "little"), part)
        self._tracer.leave(self.machine)
        return True

    def _fill(self, stub: Stub, buffer: int, part: slice) -> None:
        pool = joined(self._tags, ((TAG_BYTES * offset, TAG_BYTES * size) for offset, size in stub.pool))
        tags = pool[part].ljust(part.stop - part.start, b"\0")
        if stub.buffer:
            self._tracer.put(self.machine, Space.data, buffer, tags)
        self._put(stub.result, (b"" if stub.buffer else tags).ljust(TAG_BYTES * len(stub.value), b"\0"))

    def _sources(self, mark: Mark, part: slice = slice(None)) -> bytes:
        return self._tracer.sources(mark.bits[part].tobytes(), mark.labels[part].tolist(), self._taint.masks)

    def _register_tags(self) -> bytes:
        return self._tracer.get(None, 0, REGISTER_BYTES * len(self.machine.registers))

    def _put(self, moves: Moves, tags: bytes | bytearray) -> None:
        machine: Machine = self.machine
        for space, address, offset, size in moves:
            start = address + machine.sp if space == "stack" else address
            part = bytes(tags[TAG_BYTES * offset : TAG_BYTES * (offset + size)])
            self._tracer.put(machine, _SPACES.get(space), start, part)

    def _note_buffers(self, moves: Moves) -> None:
        for space, address, offset, size in moves:
            if space == "data":
                self._buffers.add(range(address, address + size))
                self._places.setdefault(offset, address)
                self._tracer.add_object(address, address + size)
        self._set_releases()

    def _set_releases(self) -> None:
        rows = []
        for each in self._taint.releases:
            address = each.address or 0 if each.offset is None else self._places.get(each.offset)
            if address is not None:
                rows.append((each.label, each.function, each.result, each.pointer, address, each.size))
        self._tracer.set_releases(rows)


class ProbedBench(AuditBench):
    """Shows a probe the audited path, until all its `sites` are confirmed or pulse `last` has ended."""

    def __init__(self, bench: SimulatorBench, probe: Probe, sites: int, last: int, every_call: bool) -> None:
        super().__init__(bench, every_call)
        self._probe, self._sites, self._last = probe, sites, last
        self.horizon = self.cycle_limit  # the cycles after which the run is cut short

    def _pulse_began(self) -> None:
        self._probe.begin_pulse()

    def _advance(self, budget: int) -> Stop:
        machine = self.machine
        if (self.pulses >= self._last and not machine.triggered) or self.spent >= self.horizon:
            raise _Enough
        budget = min(budget, self.horizon - self.spent)
        if not (self._audits and machine.triggered):
            return machine.run(budget)
        recorder = PathRecorder(machine.cycles, machine.cycles + budget)
        while machine.cycles < recorder.end_cycle:
            self._probe.feed(*recorder.record(machine, _PATH_BLOCK))
            if self._probe.count == self._sites:
                raise _Enough
            if machine.stop != Stop.budget:
                break
        return machine.stop

    def _serve_stub(self) -> bool:
        served = super()._serve_stub()
        if served and self._audits and self.machine.triggered:
            self._probe.leave()
        return served
