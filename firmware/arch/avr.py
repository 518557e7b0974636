"""The 8-bit AVRs."""

import re
from typing import TYPE_CHECKING

from ..chips import Chip
from ..kernels import avr
from ..toolchains import TOOLCHAINS
from .architecture import Architecture, Flow

if TYPE_CHECKING:
    from ..image import Image

_FAMILY = 0x7F  # of e_flags: the number in the compiler's name for the instruction set, such as avr51
_MEGA_FAMILIES = {64 << 10: 5, 128 << 10: 51, 256 << 10: 6}  # by the most flash
_XMEGA_FAMILIES = (106, 107)  # with more than 128 KB, the boot section included

# Parts that have another's registers. ChipWhisperer's makefiles build for the atxmega128d3.
_SISTERS = {"atmega128": "atmega128a", "atmega328p": "atmega328", "atxmega128d4": r"atxmega128\w+"}


class Avr(Architecture):
    name = "avr"
    toolchain = TOOLCHAINS["avr"]
    kernels = avr.MULTIPLIERS
    default_kernels = avr.DEFAULTS

    elf_machine = 83
    spaces = {  # noqa: RUF012
        "data": range(0x800000, 0x810000),
        "eeprom": range(0x810000, 0x820000),
        "fuses": range(0x820000, 0x860000),  # with the lock bits and signatures
    }

    halt = b"\xff\xcf"
    flows = (
        (0xFE0E, 0x940E, Flow.CALL),
        (0xF000, 0xD000, Flow.CALL),  # rcall
        (0xFFFF, 0xD000, Flow.ONWARD),  # rcall to the next instruction only makes room on the stack
        (0xFFEF, 0x9509, Flow.CALL),  # icall, eicall
        (0xFFEF, 0x9508, Flow.RETURN),  # ret, reti
    )

    def elf_flags(self, chip: Chip) -> int:
        return _families(chip)[0]

    def objection(self, image: "Image") -> str | None:
        chip, part = image.chip, self.named_part(image)
        if part and part != chip.part and not re.fullmatch(_SISTERS.get(chip.part, ""), part):
            return f"it was built for the {part}"
        family = image.parse()["e_flags"] & _FAMILY
        return None if family in _families(chip) else f"it was built for another AVR core (number {family})"

    def suggests(self, image: "Image") -> bool:
        return True  # no two of our chips are of one family

    def named_part(self, image: "Image") -> str | None:
        note = image.parse().get_section_by_name(".note.gnu.avr.deviceinfo")
        part = note and re.search(rb"(?:at|avr)[a-z0-9]{4,}", note.data())
        return part[0].decode() if part else None


def _families(chip: Chip) -> tuple[int, ...]:
    if chip.core == "avrxm":
        return _XMEGA_FAMILIES
    return (next(family for most, family in _MEGA_FAMILIES.items() if len(chip.flash) <= most),)
