"""What an instruction set must say of itself.

A new one also needs a toolchain, an `Exercise`, and in capture/simulator/native a core with an effects.cpp
for the audit. Nothing there may take the address of its `Cpu`: that costs 15% of the speed.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..chips import Chip
from ..kernels import PORTABLE, Multiplier
from ..names import look_up
from ..toolchains import Toolchain
from .conventions import Convention

if TYPE_CHECKING:
    from ..image import Image

Space = Literal["program", "data", "eeprom", "fuses"]


class Flow(IntEnum):
    """What an instruction does to the depth of calls."""

    RETURN = -1
    ONWARD = 0
    CALL = 1


class Reset(NamedTuple):
    """How a chip starts. Only a Cortex-M takes more than the first from the image."""

    stack_top: int
    entry: int = 0
    vectors: int | None = None  # the table's address


class Architecture(ABC):
    name: str
    toolchain: Toolchain
    convention: Convention  # the usual one; see `Image.convention`
    kernels: tuple[Multiplier, ...] = ()
    default_kernels: tuple[str, ...] = (PORTABLE.name,)  # the builder takes the first that fits

    elf_machine: str  # e_machine, by its name
    # Where an ELF file puts each memory that has addresses of its own. The rest share program memory's.
    spaces: Mapping[Space, range] = {}

    # No routine of ours recurses, and only kernels have large frames. The tests hold the stack below this.
    stack_reserve = 128
    objdump_options: tuple[str, ...] = ()
    widest_wire = 16  # the bits that one wire may change in a cycle, roughly
    # (mask, opcode, flow) for an instruction's first 16 bits. Later rows override earlier ones.
    flows: tuple[tuple[int, int, Flow], ...] = ()

    @property
    def multipliers(self) -> dict[str, Multiplier]:
        return {multiplier.name: multiplier for multiplier in (*self.kernels, PORTABLE)}

    def candidates(self, chip: Chip, name: str | None) -> list[Multiplier]:
        """The multiplier called `name`, or else the defaults."""
        names = [name] if name else self.default_kernels
        return [look_up(f"{chip.target} multiplier", each, self.multipliers) for each in names]

    def locate(self, address: int, writable: bool = False) -> tuple[Space, int]:
        """The memory that an ELF file's address lies in, and the address there."""
        for space, addresses in self.spaces.items():
            if address in addresses:
                return space, address - addresses.start
        return "data" if writable and "data" not in self.spaces else "program", address

    def program_memory(self, chip: Chip) -> list[range]:
        """Where an image may put code and constants."""
        return [chip.flash]

    def data_memory(self, chip: Chip) -> list[range]:
        """Where it may put variables."""
        return [chip.ram, *chip.other_ram]

    def fitted(self, image: "Image") -> Chip:
        """The chip, if it `adapts`, with the memory that the image needs."""
        return image.chip

    def reset(self, image: "Image") -> Reset:
        return Reset(image.chip.ram.stop)

    def constructors(self, image: "Image") -> list[int]:
        """What must run before any call on a bare core, where the image's own start-up does not."""
        return []

    def convention_of(self, image: "Image") -> Convention:
        return self.convention

    def symbol_address(self, name: str, value: int, is_function: bool) -> int | None:
        """None for a symbol that names nothing."""
        return value

    def holds_variables(self, chip: Chip, section: str, address: int) -> bool:
        """Of a section that is marked as writable."""
        return True

    def flows_of(self, image: "Image", address: int, words: NDArray[np.uint16]) -> NDArray[np.int8]:
        """A `Flow` for each 16 bits of the code at `address`, were an instruction to begin there."""
        found = np.zeros(len(words), np.int8)
        for mask, opcode, flow in self.flows:
            found[words & mask == opcode] = flow
        return found

    def skipped_sizes(self, words: NDArray[np.uint16]) -> NDArray[np.int8]:
        """Likewise its size, if it may have a condition and is on the path even when that fails; else 0."""
        return np.zeros(len(words), np.int8)

    def instructions(self, image: "Image", start: int, stop: int) -> Iterator[int]:
        """The addresses at which one may begin, from that of one."""
        return iter(range(start, stop, 2))

    def refusal(self, image: "Image") -> str | None:
        """Why none of the chips can run the image, and the way out."""
        return None

    def caveats(self, image: "Image") -> list[str]:
        return []

    @abstractmethod
    def elf_flags(self, chip: Chip) -> int:
        """The e_flags that the linker writes for the chip."""

    @abstractmethod
    def objection(self, image: "Image") -> str | None:
        """Why the image is not for its chip, if its header, notes or start-up code tell."""

    @abstractmethod
    def suggests(self, image: "Image") -> bool:
        """Whether the image bears the marks of its chip, and of no other."""

    def named_part(self, image: "Image") -> str | None:
        """The part that the image says it was built for."""
        return None

    def likely_variables(self, image: "Image") -> list[range]:
        """For an image that does not list its variables."""
        return []

    def handler(self, image: "Image", address: int) -> int:
        """The handler of an interrupt that takes the core to `address`."""
        return address
