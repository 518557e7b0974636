"""GCC's C calling conventions: where each byte of an argument or a result lies."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..debug.types import Type

if TYPE_CHECKING:
    from ..image import Image

REGISTER_BYTES = 4  # registers are addressed as if each had this many bytes, the lowest first


class Cell(NamedTuple):
    """One byte: of a register, or of the stack upwards from the byte that the caller pushed last."""

    space: Literal["registers", "stack"]
    address: int


Cells = list[Cell]  # of one value, from its lowest byte, with those that pad it


@dataclass(frozen=True)
class Convention(ABC):
    register_bytes: int  # that hold data
    preserved: tuple[int, ...]
    zero: tuple[int, ...]
    stack_gap: int  # from where the stack pointer points to the last byte pushed
    stack_alignment: int
    interrupt_enable: int  # its bit in the status register
    int_bytes: int = 2
    pointer_bytes: int = 2
    double_bytes: int = 8
    alignment: int = 2  # of buffers

    @property
    def kept(self) -> tuple[int, ...]:
        """The registers that a function must leave as it found them."""
        return self.zero + self.preserved

    @abstractmethod
    def arguments(self, sizes: Sequence[int], named: int | None = None) -> list[Cells]:
        """`named` is the number of parameters before the `...` of a variadic function."""

    @abstractmethod
    def result(self, type_: Type) -> Cells | None:
        """None if it goes to memory, whose address is then a first argument."""

    def by_reference(self, type_: Type) -> bool:
        """Whether an argument of this type is passed as the address of a copy."""
        return False

    def code_pointer(self, image: "Image", address: int) -> int | None:
        """The value of a pointer to the function at `address`. None if none can reach it."""
        return address if address < 256**self.pointer_bytes else None

    def cells(self, first: int, size: int) -> Cells:
        """Of the registers from number `first` on."""
        width = self.register_bytes
        return [Cell("registers", REGISTER_BYTES * (first + n // width) + n % width) for n in range(size)]


def _stack(start: int, size: int) -> Cells:
    return [Cell("stack", start + n) for n in range(size)]


def _even(size: int) -> int:
    return size + size % 2


class _Avr(Convention):
    """Pairs of registers from r25 down to r8. After one argument that does not fit, all go on the stack."""

    def arguments(self, sizes: Sequence[int], named: int | None = None) -> list[Cells]:
        register, stacked, placed = 26 if named is None else 0, 0, []
        for size in sizes:
            register -= _even(size)
            if register >= 8:
                placed.append(self.cells(register, _even(size)))
            else:
                placed.append(_stack(stacked, size))
                stacked += size
        return placed

    def result(self, type_: Type) -> Cells | None:
        room = next((room for room in (2, 4, 8) if type_.size <= room), None)
        return None if room is None else self.cells(26 - room, room)

    def code_pointer(self, image: "Image", address: int) -> int | None:
        """It counts words. Above 128 KB, it points to a JMP that the linker has put below."""
        word, reach = address // 2, 2 * 256**self.pointer_bytes
        if address < reach:
            return word
        opcode = 0x940C | word >> 16 & 1 | word >> 17 << 4
        jump = opcode.to_bytes(2, "little") + (word & 0xFFFF).to_bytes(2, "little")
        places = (start + data.find(jump) for start, data in image.segments if jump in data)
        return next((place // 2 for place in places if place < reach and place % 2 == 0), None)


class _Msp430(Convention):
    """TI's EABI (SLAA534, 3.3): r12 to r15, and a later argument may take one that was passed over."""

    def arguments(self, sizes: Sequence[int], named: int | None = None) -> list[Cells]:
        register, stacked, placed = 12, 0, []
        for number, size in enumerate(sizes):
            free = 0 if named is not None and number >= named - 1 else 2 * (16 - register)
            splits = size == 4 and not stacked  # between r15 and the stack, if it is the first to go there
            inside = min(_even(size), free) if size <= free or splits else 0
            outside = max(size - inside, 0)
            stacked = _even(stacked) if outside > 1 else stacked  # GCC packs single bytes
            placed.append(self.cells(register, inside) + _stack(stacked, outside))
            register, stacked = register + inside // 2, stacked + outside
        return placed

    def result(self, type_: Type) -> Cells | None:
        return None if type_.kind == "struct" or type_.size > 8 else self.cells(12, _even(max(type_.size, 1)))

    def by_reference(self, type_: Type) -> bool:
        return type_.kind == "struct"


AVR_GCC = _Avr(
    register_bytes=1,
    preserved=(*range(2, 18), 28, 29),
    zero=(1,),
    stack_gap=1,
    stack_alignment=1,
    interrupt_enable=0x80,
    double_bytes=4,
)
MSP430_EABI = _Msp430(
    register_bytes=2,
    preserved=tuple(range(4, 11)),
    zero=(),
    stack_gap=0,
    stack_alignment=2,
    interrupt_enable=0x08,
)
