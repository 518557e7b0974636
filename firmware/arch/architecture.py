"""What an instruction set must say of itself."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import IntEnum
from typing import TYPE_CHECKING, Literal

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


class Architecture(ABC):
    name: str
    toolchain: Toolchain
    convention: Convention
    kernels: tuple[Multiplier, ...] = ()
    default_kernels: tuple[str, ...] = (PORTABLE.name,)  # the builder takes the first that fits

    elf_machine: str  # e_machine, by its name
    # Where an ELF file puts each memory that has addresses of its own. The rest share program memory's.
    spaces: Mapping[Space, range] = {}

    halt: bytes  # a jump to itself
    # (mask, opcode, flow) for an instruction's first 16 bits. Later rows override earlier ones.
    flows: tuple[tuple[int, int, Flow], ...]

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
        return [chip.ram]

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
