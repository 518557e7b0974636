"""Calls and stubs as plain data, laid out once. From run to run only the bytes of a record change.

A record is the values of the fields, one after the other, and then the constants that the calls need.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal, NamedTuple

from leaklab.firmware import Image
from leaklab.firmware.arch.conventions import REGISTER_BYTES, Cells, Convention
from leaklab.firmware.debug.types import integer
from leaklab.traces import InputError

from ..errors import BenchError
from ._native import Fault, Machine, Space

# The stack counts from the stack pointer. The last two take one byte: all ones if the record's is negative.
Place = Literal["data", "flash", "eeprom", "registers", "stack", "register_sign", "data_sign"]
Slice = tuple[int, int]  # an offset in the record, and a size

MOST_WORDS = 16
NUMBER_BYTES = 8  # the widest argument or result of a stub

_LONGEST_FILL = 1 << 20  # bytes: more than any board has RAM
_SPACES = {"data": Space.data, "stack": Space.data, "flash": Space.flash, "eeprom": Space.eeprom}
_SIGNS: dict[Place, Place] = {"register_sign": "registers", "data_sign": "data"}


class CycleLimitError(BenchError):
    """The firmware has run for as long as it may."""


class Move(NamedTuple):
    """Pairs bytes of the machine with bytes of a record."""

    space: Place
    address: int
    offset: int
    size: int


Moves = tuple[Move, ...]


def moves(space: Place, addresses: Iterable[int], offsets: Iterable[int]) -> Moves:
    """Byte by byte, with neighbours joined."""
    joined: list[Move] = []
    for address, offset in zip(addresses, offsets, strict=False):
        last = joined[-1] if joined else None
        if last and (last.address + last.size, last.offset + last.size) == (address, offset):
            joined[-1] = last._replace(size=last.size + 1)
        else:
            joined.append(Move(space, address, offset, 1))
    return tuple(joined)


def cell_moves(cells: Cells, offsets: Iterable[int], stack: Place, top: int) -> Moves:
    """`top` is where the stacked arguments begin, in the space `stack`. Offset ~n is the sign of byte n."""
    pairs = list(zip(cells, offsets, strict=False))

    def among(kind: str, space: Place, sign: Place, base: int) -> Moves:
        some = {base + cell.address: offset for cell, offset in pairs if cell.space == kind}
        plain = {address: offset for address, offset in some.items() if offset >= 0}
        signs = (Move(sign, address, ~offset, 1) for address, offset in some.items() if offset < 0)
        return *moves(space, plain, plain.values()), *signs

    return among("registers", "registers", "register_sign", 0) + among("stack", stack, "data_sign", top)


def load(machine: Machine, what: Moves, record: bytes | bytearray) -> None:
    registers = None
    for space, address, offset, size in what:
        data = bytes(record[offset : offset + size])
        if space in _SIGNS:
            space, data = _SIGNS[space], b"\xff" if data[0] & 0x80 else b"\0"
        if space == "registers":
            registers = registers or _register_bytes(machine)
            registers[address : address + size] = data
        else:
            machine.poke(address + machine.sp if space == "stack" else address, data, _SPACES[space])
    if registers:
        machine.registers = memoryview(registers).cast("I").tolist()


def store(machine: Machine, what: Moves, record: bytearray) -> None:
    registers = None
    for space, address, offset, size in what:
        if space == "registers":
            registers = registers or _register_bytes(machine)
            record[offset : offset + size] = registers[address : address + size]
        else:
            start = address + machine.sp if space == "stack" else address
            record[offset : offset + size] = machine.peek(start, size, _SPACES[space])


def _register_bytes(machine: Machine) -> bytearray:
    return bytearray(b"".join(value.to_bytes(REGISTER_BYTES, "little") for value in machine.registers))


class Constants:
    """The part of a record that follows the fields."""

    def __init__(self, start: int = 0) -> None:
        self.start = start
        self.data = bytearray()

    def add(self, data: bytes) -> list[int]:
        """The offset of each byte."""
        first = self.start + len(self.data)
        self.data += data
        return list(range(first, first + len(data)))


@dataclass(frozen=True)
class Frame:
    """One call. When it has returned, the interrupted program is put back as it was."""

    name: str
    entry: int
    sp: int
    status: int
    loads: Moves  # before it, from the record
    stores: Moves  # after it, into the record
    kept: tuple[int, ...]  # the registers that it must leave alone
    cycle_limit: int | None = None
    advice: str = ""  # for when it does not return


def pass_arguments(
    convention: Convention,
    sp: int,
    placed: Sequence[Cells],
    values: Sequence[Sequence[int]],
    constants: Constants,
) -> tuple[int, Moves]:
    """The stack pointer and the loads for arguments whose bytes lie at the offsets `values`."""
    cells = [cell for each in placed for cell in each]
    stacked = max((cell.address + 1 for cell in cells if cell.space == "stack"), default=0)
    sp -= stacked + (sp - stacked) % convention.stack_alignment
    # Registers that must be preserved are distinct and not zero, so that damage shows.
    start = {n: (0xA55B + 0x1D3 * n) % 256**convention.register_bytes for n in convention.preserved}
    start |= {cell.address // REGISTER_BYTES: 0 for cell in cells if cell.space == "registers"}
    start |= dict.fromkeys(convention.zero, 0)
    numbers = sorted(start)
    addresses = (REGISTER_BYTES * n + byte for n in numbers for byte in range(REGISTER_BYTES))
    filled = constants.add(b"".join(start[n].to_bytes(REGISTER_BYTES, "little") for n in numbers))
    loads = moves("registers", addresses, filled)
    for each, offsets in zip(placed, values, strict=True):
        loads += cell_moves(each, offsets, "data", sp + convention.stack_gap)
    return sp, loads


def word_call(
    machine: Machine, convention: Convention, name: str, entry: int, arguments: Sequence[int]
) -> tuple[Frame, bytes]:
    """A call with ints for arguments, and its record, whose first bytes take an int for the result."""
    word = integer(convention.int_bytes)
    if len(arguments) > MOST_WORDS or not all(int(value) in word.numbers for value in arguments):
        raise InputError(f"{name} can be called with up to {MOST_WORDS} arguments of {word} each")
    constants = Constants()
    stores = cell_moves(convention.result(word) or [], constants.add(bytes(word.size)), "data", 0)
    values = [
        constants.add((int(value) % 256**word.size).to_bytes(word.size, "little")) for value in arguments
    ]
    placed = convention.arguments([word] * len(values))
    sp, loads = pass_arguments(convention, machine.sp, placed, values, constants)
    return Frame(name, entry, sp, machine.status, loads, stores, convention.kept), bytes(constants.data)


@dataclass(frozen=True)
class Stub:
    """What the host does in place of a function. Its moves pair the machine with one little-endian number."""

    name: str
    entry: int
    buffer: Moves = ()  # the address to fill; without one, bytes from the pool are the result
    length: Moves = ()
    size: int = 0  # how many bytes a call takes from the pool, if no argument says
    result: Moves = ()
    value: bytes = bytes(NUMBER_BYTES)  # the result, unless it comes from the pool
    pool: tuple[Slice, ...] = ()  # handed out in order, and never twice
    fields: tuple[str, ...] = ()  # their names

    def serve(self, machine: Machine, record: bytearray, taken: int) -> int:
        """Do the work and return from the function. Gives how many bytes of the pool are then `taken`."""
        try:
            size = _number(machine, self.length) if self.length else self.size
            data = self._take(record, taken, size)
            if self.buffer:
                machine.poke(_number(machine, self.buffer), data)
            result = data.ljust(NUMBER_BYTES, b"\0") if self.pool and not self.buffer else self.value
            load(machine, self.result, result)
            machine.leave()
        except Fault as fault:
            raise InputError(f"stub.{self.name}: {fault}; check its `buffer` and `length`") from None
        return taken + size

    def _take(self, record: bytearray, taken: int, size: int) -> bytes:
        if size > _LONGEST_FILL:
            raise InputError(f"stub.{self.name} is asked for {size:,} bytes; check its `length`")
        if not record:  # in start-up, which no field can reach
            return Random(taken).randbytes(size)
        if len(data := joined(record, self.pool)[taken : taken + size]) < size:
            raise InputError(
                f"stub.{self.name} has run out: a run asks it for {taken + size:,} bytes or more; "
                f"enlarge {' or '.join(self.fields)}, which must hold the bytes of all its calls"
            )
        return data


def _number(machine: Machine, where: Moves) -> int:
    scratch = bytearray(NUMBER_BYTES)
    store(machine, where, scratch)
    return int.from_bytes(scratch, "little")


@dataclass(frozen=True)
class Script:
    """The calls of one run."""

    constants: bytes
    frames: tuple[Frame, ...]
    measured: int
    outputs: tuple[Slice, ...]


def joined(record: bytes | bytearray, slices: Iterable[Slice]) -> bytes:
    return b"".join(record[offset : offset + size] for offset, size in slices)


@dataclass(frozen=True, repr=False)
class StagedImage(Image):
    """An image, with what its config asks of the simulator."""

    stubs: tuple[Stub, ...] = ()
    tolerant: bool = False  # of what the simulator does not model
    for_calls: bool = False  # its start-up need not end
    stop_at: int | None = None  # the address at which it does
    pinless: bool = False  # a pulse runs from the host's command until the firmware waits again


class OpenCall:
    """A function that has been entered."""

    def __init__(self, machine: Machine, frame: Frame, record: bytearray) -> None:
        self.frame = frame
        self._interrupted = machine.registers, machine.status, machine.sp, machine.pc
        load(machine, frame.loads, record)
        machine.sp, machine.status = frame.sp, frame.status
        self._before = machine.registers
        machine.enter(frame.entry)

    def damage(self, machine: Machine, convention: Convention) -> list[str]:
        """The registers that the function should have left alone, and did not."""
        after, mask = machine.registers, 256**convention.register_bytes - 1
        changed = [
            convention.register_name(n) for n in self.frame.kept if (after[n] ^ self._before[n]) & mask
        ]
        return changed if machine.sp == self.frame.sp else [*changed, "the stack pointer"]

    def finish(self, machine: Machine, record: bytearray) -> None:
        store(machine, self.frame.stores, record)
        machine.registers, machine.status, machine.sp, machine.pc = self._interrupted
