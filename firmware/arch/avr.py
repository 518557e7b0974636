"""The 8-bit AVRs."""

import re
from typing import TYPE_CHECKING

from ..chips import CHIPS, Chip
from ..kernels import avr
from ..toolchains import TOOLCHAINS
from .architecture import Architecture, Flow
from .conventions import AVR_GCC

if TYPE_CHECKING:
    from ..image import Image

_FAMILY = 0x7F  # of e_flags: the number in the compiler's name for the instruction set, such as avr51
_MEGA_FAMILIES = {64 << 10: 5, 128 << 10: 51, 256 << 10: 6}  # by the most flash
_XMEGA_FAMILIES = (106, 107)  # with more than 128 KB, the boot section included

# Parts that have another's registers. ChipWhisperer's makefiles build for the atxmega128d3.
_SISTERS = {"atmega128": "atmega128a", "atmega328p": "atmega328", "atxmega128d4": r"atxmega128\w+"}

_BOOT_SIZES = (512, 1024, 2048, 4096, 8192)  # that the BOOTSZ fuses can choose

# Start-up as in avr-libc and libgcc. The stack: ldi r28; ldi r29; out SPH, with out SPL anywhere.
_SETS_STACK = re.compile(
    rb"([\xc0-\xcf][\xe0-\xef])(?:\xcd\xbf)?([\xd0-\xdf][\xe0-\xef])(?:\xcd\xbf)?\xde\xbf"
)
# .data and .bss: ldi with the end's high byte; ldi r26; ldi r27; ... st X+; cpi r26; cpc r27; brne.
_FILLS = re.compile(
    rb"([\x10-\x2f][\xe0-\xef])([\xa0-\xaf][\xe0-\xef])([\xb0-\xbf][\xe0-\xef])(?:..){1,8}?"
    rb"[\x0d\x1d]\x92([\xa0-\xaf][\x30-\x3f])[\xb1\xb2]\x07.\xf7",
    re.DOTALL,
)
_START_UP_BYTES = 160  # from reset to the end of those loops, with room for a short .init3


class Avr(Architecture):
    name = "avr"
    toolchain = TOOLCHAINS["avr"]
    convention = AVR_GCC
    kernels = avr.MULTIPLIERS
    default_kernels = avr.DEFAULTS

    elf_machine = "EM_AVR"
    spaces = {  # noqa: RUF012
        "data": range(0x800000, 0x810000),
        "eeprom": range(0x810000, 0x820000),
        "fuses": range(0x820000, 0x860000),  # with the lock bits and signatures
    }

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
        if reason := self._other_part(image):
            return reason
        chip = image.chip
        first = min((address for address, _ in image.segments), default=0)
        if 0 < first < chip.flash.stop and chip.flash.stop - first not in _BOOT_SIZES:
            return f"it starts at {first:#x}, and the chip at 0 or in a boot section"
        if image.from_hex and (stack := _SETS_STACK.search(self._start_up(image))):
            top = _immediate(stack[1]) + (_immediate(stack[2]) << 8) + 1
            owners = [
                each.target
                for each in CHIPS.values()
                if (each.architecture, each.ram.stop) == (self.name, top)
            ]
            if owners and chip.target not in owners:
                return f"it puts its stack at the end of the RAM of {' or '.join(owners)}"
        return None

    def suggests(self, image: "Image") -> bool:
        return not self._other_part(image)  # no two of our chips are of one family

    def named_part(self, image: "Image") -> str | None:
        note = image.parse().get_section_by_name(".note.gnu.avr.deviceinfo")
        part = note and re.search(rb"(?:at|avr)[a-z0-9]{4,}", note.data())
        return part[0].decode() if part else None

    def likely_variables(self, image: "Image") -> list[range]:
        fills = ([_immediate(each) for each in match] for match in _FILLS.findall(self._start_up(image)))
        parts = (range(low | high << 8, end_low | end_high << 8) for end_high, low, high, end_low in fills)
        return [part for part in parts if part]

    def handler(self, image: "Image", address: int) -> int:
        """A vector holds a jump to it."""
        first, second = (int.from_bytes(image.read(address + n, 2), "little") for n in (0, 2))
        if first & 0xF000 == 0xC000:  # rjmp
            return address + 2 + 2 * ((first & 0xFFF ^ 0x800) - 0x800)
        return 2 * ((first & 1) << 16 | second) if first & 0xFFFE == 0x940C else address

    def _other_part(self, image: "Image") -> str | None:
        chip, part = image.chip, self.named_part(image)
        if part and part != chip.part and not re.fullmatch(_SISTERS.get(chip.part, ""), part):
            return f"it was built for the {part}"
        family = image.parse()["e_flags"] & _FAMILY
        if family not in _families(chip):
            return f"it was built for another AVR core (number {family})"
        return None

    def _start_up(self, image: "Image") -> bytes:
        first, code = image.segments[0] if image.segments else (0, b"")
        return code[max(self.handler(image, first) - first, 0) :][:_START_UP_BYTES]


def _immediate(instruction: bytes) -> int:
    """Of LDI or CPI."""
    return instruction[0] & 15 | (instruction[1] & 15) << 4


def _families(chip: Chip) -> tuple[int, ...]:
    if chip.core == "avrxm":
        return _XMEGA_FAMILIES
    return (next(family for most, family in _MEGA_FAMILIES.items() if len(chip.flash) <= most),)
