"""The MSP430 and the MSP430X."""

from typing import TYPE_CHECKING

from ..chips import Chip
from ..kernels import msp430
from ..toolchains import TOOLCHAINS
from .architecture import Architecture, Flow

if TYPE_CHECKING:
    from ..image import Image

_FAMILY = 0xFF  # of e_flags
_MSP430, _MSP430X = 14, 45
_VECTORS = range(0xFF80, 0x10000)
_RESET_VECTOR = 0xFFFE
_INFORMATION = range(0x1000, 0x1A00)  # wherever a family has its information memory
_SET_SP = b"\x31\x40"  # mov #immediate, sp


class Msp430(Architecture):
    name = "msp430"
    toolchain = TOOLCHAINS["msp430"]
    kernels = msp430.MULTIPLIERS
    default_kernels = msp430.DEFAULTS

    elf_machine = 105

    halt = b"\xff\x3f"
    flows = (
        (0xFFC0, 0x1280, Flow.CALL),
        (0xFFC0, 0x1340, Flow.CALL),  # calla
        (0xFFC0, 0x1380, Flow.CALL),
        (0xFFFF, 0x4130, Flow.RETURN),
        (0xFFFF, 0x0110, Flow.RETURN),  # reta
        (0xFFFF, 0x1300, Flow.RETURN),  # reti
    )

    def program_memory(self, chip: Chip) -> list[range]:
        return [range(chip.flash.start, max(chip.flash.stop, _VECTORS.stop)), _INFORMATION]

    def data_memory(self, chip: Chip) -> list[range]:
        return [chip.ram, *self.program_memory(chip)]

    def elf_flags(self, chip: Chip) -> int:
        return _MSP430 if chip.core == "cpu" else _MSP430X

    def objection(self, image: "Image") -> str | None:
        if image.parse()["e_flags"] & _FAMILY == _MSP430X and image.chip.core == "cpu":
            return "it has MSP430X instructions"
        return None

    def suggests(self, image: "Image") -> bool:
        """The linker names no part, but starts the program at its flash, and the stack at its RAM's end."""
        chip = image.chip
        reset = int.from_bytes(image.read(_RESET_VECTOR, 2), "little")
        starts = {address for address, _ in image.segments} | {part.start for part in image.variables}
        return chip.flash.start in starts and image.read(reset, 4) == _SET_SP + chip.ram.stop.to_bytes(
            2, "little"
        )
