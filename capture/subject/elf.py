"""Reading a user's ELF file, and refusing one that is damaged or is for another chip."""

import re
from pathlib import Path

from leaklab.firmware import Chip, Image
from leaklab.firmware.sourcemap import SourceMap
from leaklab.traces import InputError, note_input
from leaklab.traces.errors import reading

FILE_LIMIT = 64 << 20

_MACHINES = {"avr": "EM_AVR", "msp430": "EM_MSP430"}
# By core: the linker's numbers for the instruction sets that it runs, and the parts that share its registers.
_AVR_FAMILIES = {"avre": ((51,), rb"atmega128a?"), "avrxm": ((106, 107), rb"atxmega128\w+")}
_MSP430X = 45
_MSP430_VECTORS = range(0xFF80, 0x10000)
_MSP430_INFORMATION = range(0x1000, 0x1A00)


def read_elf(path: Path, chip: Chip) -> Image:
    note_input(path)
    with reading(path):
        with path.open("rb") as file:
            content = file.read(FILE_LIMIT + 1)
        if not content.startswith(b"\x7fELF") or len(content) > FILE_LIMIT:
            raise InputError(
                f"{path} is not an ELF file of up to {FILE_LIMIT >> 20} MB; give the linker's output, "
                "not a HEX file"
            )
        image = Image(chip, content)
        if image.parse()["e_type"] != "ET_EXEC":
            raise InputError(f"{path} is not a linked program; link it, with a main function")
        if reason := _other_core(image) or _other_memory(image):
            raise InputError(f"{path} is not for {chip.target} ({chip.part}): {reason}; check the target")
        # Everything is read lazily, so damage would otherwise show in the middle of a run.
        _ = image.symbols, image.digest, SourceMap(image).locate(0)
    return image


def _other_core(image: Image) -> str | None:
    elf, chip = image.parse(), image.chip
    if elf["e_machine"] != _MACHINES[chip.architecture]:
        return f"it was built for {elf.get_machine_arch()}"
    family = elf["e_flags"] & 0x7F
    if chip.architecture == "msp430":
        return "it has MSP430X instructions" if family == _MSP430X and chip.core == "cpu" else None
    families, parts = _AVR_FAMILIES[chip.core]
    note = elf.get_section_by_name(".note.gnu.avr.deviceinfo")
    part = note and re.search(rb"at[a-z0-9]{4,}", note.data())
    if part and not re.fullmatch(parts, part[0]):
        return f"it was built for the {part[0].decode()}"
    return None if family in families else f"it was built for another AVR core (number {family})"


def _other_memory(image: Image) -> str | None:
    chip = image.chip
    program = [chip.flash]
    if chip.architecture == "msp430":
        program = [range(chip.flash.start, max(chip.flash.stop, _MSP430_VECTORS.stop)), _MSP430_INFORMATION]
    if not image.segments:
        return "it holds no code"
    for address, data in image.segments:
        if not _within(range(address, address + len(data)), program):
            return f"its {len(data)} bytes at {address:#x} lie outside program memory"
    for part in image.variables:
        if not _within(part, [chip.ram, *(program if chip.architecture == "msp430" else [])]):
            return f"its variables at {part.start:#x} to {part.stop:#x} lie outside RAM"
    return None


def _within(part: range, regions: list[range]) -> bool:
    return any(region.start <= part.start and part.stop <= region.stop for region in regions)
