"""The MSP430 and the MSP430X."""

from typing import TYPE_CHECKING

from ..chips import Chip
from ..kernels import msp430
from ..toolchains import TOOLCHAINS
from .architecture import Architecture, Flow
from .conventions import MSP430_EABI

if TYPE_CHECKING:
    from ..image import Image

_FAMILY = 0xFF  # of e_flags
_MSP430, _MSP430X = 14, 45
_VECTORS = range(0xFF80, 0x10000)
_RESET_VECTOR = 0xFFFE
_INFORMATION = range(0x1000, 0x1A00)  # wherever a family has its information memory
_SET_SP = 0x4031  # mov #immediate, sp


class Msp430(Architecture):
    name = "msp430"
    toolchain = TOOLCHAINS["msp430"]
    convention = MSP430_EABI
    kernels = msp430.MULTIPLIERS
    default_kernels = msp430.DEFAULTS

    elf_machine = "EM_MSP430"

    flows = (
        (0xFFC0, 0x1280, Flow.CALL),
        (0xFFC0, 0x1340, Flow.CALL),  # calla
        (0xFFC0, 0x1380, Flow.CALL),
        (0xFFFF, 0x4130, Flow.RETURN),
        (0xFFFF, 0x0110, Flow.RETURN),  # reta
        (0xFFFF, 0x1300, Flow.RETURN),  # reti
    )

    def program_memory(self, chip: Chip) -> list[range]:
        start = max(chip.flash.start, chip.ram.stop)  # enlarged RAM covers the lowest flash
        return [range(start, max(chip.flash.stop, _VECTORS.stop)), _INFORMATION]

    def data_memory(self, chip: Chip) -> list[range]:
        return [chip.ram, *self.program_memory(chip)]

    def elf_flags(self, chip: Chip) -> int:
        return _MSP430 if chip.core == "cpu" else _MSP430X

    def objection(self, image: "Image") -> str | None:
        chip = image.chip
        if image.parse()["e_flags"] & _FAMILY == _MSP430X and chip.core == "cpu":
            return "it has MSP430X instructions"
        if not image.read(_word(image, _RESET_VECTOR), 2) or not image.read(_RESET_VECTOR, 2):
            return f"it has no reset vector at {_RESET_VECTOR:#x} that points to its code"
        top = _stack_top(image)
        if top and top - 1 not in chip.ram and not (chip.fram and top - 1 in chip.flash):
            return f"it puts its stack at {top:#x}, outside RAM (which `ram` in the config enlarges)"
        return None

    def suggests(self, image: "Image") -> bool:
        """The linker names no part, but starts the program at its flash, and the stack at its RAM's end."""
        starts = {address for address, _ in image.segments} | {part.start for part in image.variables}
        return image.chip.flash.start in starts and _stack_top(image) == image.chip.ram.stop

    def likely_variables(self, image: "Image") -> list[range]:
        """Any of FRAM may hold them."""
        return [range(image.chip.flash.start, _VECTORS.start)] if image.chip.fram else []


def _word(image: "Image", address: int) -> int:
    return int.from_bytes(image.read(address, 2), "little")


def _stack_top(image: "Image") -> int | None:
    reset = _word(image, _RESET_VECTOR)
    return _word(image, reset + 2) if _word(image, reset) == _SET_SP else None
