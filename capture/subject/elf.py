"""Reading a user's ELF or Intel HEX file, and refusing one that is damaged or is for another chip."""

import io
from collections.abc import Callable
from pathlib import Path

from elftools.elf.elffile import ELFFile
from intelhex import IntelHex

from leaklab.firmware import CHIPS, Chip, Image, architecture_of, find_chip
from leaklab.firmware.elf import wrap
from leaklab.firmware.sourcemap import SourceMap
from leaklab.traces import InputError, note_input
from leaklab.traces.errors import damaged, reading

FILE_LIMIT = 64 << 20
HEX_LIMIT = 8 << 20  # thrice the text of 1 MB of flash
PIECE_LIMIT = 1000  # of sections, or of a HEX file's runs of bytes; linkers write a few dozen

_TARGETS = f"one of {', '.join(CHIPS)}"


def read_image(path: Path, target: str | None, adjust: Callable[[Chip], Chip] = lambda chip: chip) -> Image:
    """Without a target, the chip is read from the file. `adjust` changes it before its memory is checked."""
    chip = None if target is None else find_chip(target)
    note_input(path)
    with reading(path):
        with path.open("rb") as file:
            content = file.read(FILE_LIMIT + 1)
        if len(content) > FILE_LIMIT:
            raise InputError(
                f"{path} is over {FILE_LIMIT >> 20} MB; give the linker's output for a microcontroller"
            )
        if content.startswith(b"\x7fELF"):
            _check_elf(path, content)
        else:
            content = _from_hex(path, content, chip)
        chip = chip or _identify(path, content)
    chip = adjust(chip)
    with reading(path):
        image = Image(chip, content)
        if reason := _other_core(image):
            raise InputError(f"{path} is not for {chip.target} ({chip.part}): {reason}; check the target")
        if reason := _other_memory(image):
            raise InputError(f"{path} is not for {chip.target} ({chip.part}): {reason}")
        # Everything is read lazily, so damage would otherwise show in the middle of a run.
        _ = image.symbols, image.digest, SourceMap(image).locate(0)
    return image


def read_elf(path: Path, chip: Chip) -> Image:
    return read_image(path, chip.target, lambda _: chip)


def _check_elf(path: Path, content: bytes) -> None:
    elf = ELFFile(io.BytesIO(content))
    if elf["e_type"] in ("ET_REL", "ET_CORE"):
        raise InputError(f"{path} is not a linked program; link it, with a main function")
    if max(elf.num_sections(), elf.num_segments()) > PIECE_LIMIT:
        raise damaged(path, f"it has over {PIECE_LIMIT} sections")


def _from_hex(path: Path, content: bytes, chip: Chip | None) -> bytes:
    lines = [line.strip() for line in content[:HEX_LIMIT].decode("utf-8-sig", "replace").splitlines()]
    if not next(filter(None, lines), "").startswith(":"):
        raise InputError(
            f"{path} is not an ELF file or an Intel HEX file; give the linker's output, "
            "or convert it with `objcopy -O ihex`"
        )
    if chip is None:
        raise InputError(f"{path} is a HEX file, which does not name its chip; set `target` to {_TARGETS}")
    memory = IntelHex(io.StringIO("\n".join(lines)))
    pieces = [(start, memory.gets(start, stop - start)) for start, stop in memory.segments()]
    arch = architecture_of(chip)
    return wrap(pieces, arch.elf_machine, arch.elf_flags(chip))


def _identify(path: Path, elf: bytes) -> Chip:
    possible = [image for chip in CHIPS.values() if not _other_core(image := Image(chip, elf))]
    likely = [image.chip for image in possible if image.arch.suggests(image)]
    if len(likely) == 1:
        return likely[0]
    raise InputError(f"{path} does not name its chip; set `target` to {_TARGETS}")


def _other_core(image: Image) -> str | None:
    if int.from_bytes(image.elf[18:20], "little") != image.arch.elf_machine:
        return f"it was built for {image.parse().get_machine_arch()}"
    return image.arch.objection(image)


def _other_memory(image: Image) -> str | None:
    chip, arch = image.chip, image.arch
    if not image.segments:
        return "it holds no code"
    for address, data in image.segments:
        if not _within(range(address, address + len(data)), arch.program_memory(chip)):
            return f"its {len(data)} bytes at {address:#x} lie outside program memory; check the target"
    for part in image.variables:
        if not _within(part, arch.data_memory(chip)):
            return f"its variables at {part.start:#x} to {part.stop:#x} lie outside RAM; check the target"
    return None


def _within(part: range, regions: list[range]) -> bool:
    return any(region.start <= part.start and part.stop <= region.stop for region in regions)
