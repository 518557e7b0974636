"""The Cortex-M0, M0+, M3 and M4."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from elftools.elf.sections import ARMAttributesSection, SymbolTableSection
from numpy.typing import NDArray

from ..chips import CHIPS, Chip
from ..kernels import arm
from ..toolchains import TOOLCHAINS
from . import arm_memory, thumb
from .architecture import Architecture, Reset
from .conventions import AAPCS, AAPCS_VFP, Convention

if TYPE_CHECKING:
    from ..image import Image

_EABI_5, _HARD_FLOAT = 5 << 24, 0x400  # of e_flags

# By Tag_CPU_arch, the least core that has the instructions. Each core has those of the ones before it.
_CORES = {11: "cortex-m0", 12: "cortex-m0", 10: "cortex-m3", 13: "cortex-m4"}
_RANKS = {"cortex-m0": 0, "cortex-m0plus": 0, "cortex-m3": 1, "cortex-m4": 2}
_ARMV8_M = (16, 17, 21)
_MAPPING = re.compile(r"\$([atd])(\..*)?")
_RESERVED = re.compile(r"\._?(user_heap_)?stack")  # sections that only make the linker check for room
_LINKED_RAM = {"cw308-stm32f0": 8 << 10}  # ChipWhisperer's script gives it less than it has


class Arm(Architecture):
    name = "arm"
    toolchain = TOOLCHAINS["arm"]
    convention = AAPCS
    kernels = arm.MULTIPLIERS
    default_kernels = arm.DEFAULTS

    elf_machine = "EM_ARM"

    stack_reserve = 256
    objdump_options = ("-Mforce-thumb",)  # which an image without symbols does not say
    widest_wire = 64

    def convention_of(self, image: "Image") -> Convention:
        passes_floats = _attributes(image).get("TAG_ABI_VFP_ARGS") == 1
        return AAPCS_VFP if passes_floats or image.parse()["e_flags"] & _HARD_FLOAT else AAPCS

    def symbol_address(self, name: str, value: int, is_function: bool) -> int | None:
        return None if _MAPPING.fullmatch(name) else value & ~1 if is_function else value

    def holds_variables(self, chip: Chip, section: str, address: int) -> bool:
        """Linker scripts put tables of constructors, which are marked as writable, into flash."""
        return address not in chip.flash and not _RESERVED.match(section)

    def program_memory(self, chip: Chip) -> list[range]:
        return [chip.flash, *self.data_memory(chip)] if chip.is_bare else [chip.flash]

    def flows_of(self, image: "Image", address: int, words: NDArray[np.uint16]) -> NDArray[np.int8]:
        functions = [
            range(each.address, each.address + each.size) for each in image.definitions if each.is_function
        ]
        has_far_branches = _RANKS.get(_built_for(image) or image.chip.core)
        return thumb.flows(words, address, [] if has_far_branches else functions)

    def skipped_sizes(self, words: NDArray[np.uint16]) -> NDArray[np.int8]:
        return thumb.skipped_sizes(words)

    def instructions(self, image: "Image", start: int, stop: int) -> Iterator[int]:
        marks = _mapping(image)
        while start < stop and (first := image.read_code(start, 2)):
            n = bisect_right(marks, (start, True))
            if n and not marks[n - 1][1]:
                start = marks[n][0] if n < len(marks) else stop
                continue
            yield start
            start += 4 if thumb.is_wide(int.from_bytes(first, "little")) else 2

    def fitted(self, image: "Image") -> Chip:
        return arm_memory.fitted(image) if image.chip.is_bare else arm_memory.stack_first(image)

    def reset(self, image: "Image") -> Reset:
        chip = image.chip
        if table := arm_memory.find_vectors(image):
            top = chip.ram.stop if chip.is_bare and chip.added_ram else table.stack_top
            return Reset(top, table.entry, table.address)
        return Reset(chip.ram.stop, image.parse()["e_entry"] & ~1)

    def constructors(self, image: "Image") -> list[int]:
        return arm_memory.constructors(image)

    def handler(self, image: "Image", address: int) -> int:
        """A vector holds its address."""
        return int.from_bytes(image.read(address, 4), "little") & ~1 or address

    def elf_flags(self, chip: Chip) -> int:
        return _EABI_5

    def objection(self, image: "Image") -> str | None:
        chip = image.chip
        if reason := _other_core(image):
            return reason
        if chip.is_bare:
            if image.from_hex and image.reset.vectors is None:
                return "it has no vector table, which only an ELF file can do without"
            regions = self.program_memory(chip)
            if any(each.stop > arm_memory.SYSTEM or len(each) > arm_memory.MOST_BYTES for each in regions):
                return f"it needs over {arm_memory.MOST_BYTES >> 20} MB, or the core's own addresses"
            return None
        bare = f"(the bare {_built_for(image) or chip.core} takes any memory)"
        if image.segments[0][0] not in chip.flash:
            return f"it starts at {image.segments[0][0]:#x}, and flash at {chip.flash.start:#x} {bare}"
        if (table := arm_memory.find_vectors(image)) is None:
            return f"it has no vector table (which the bare {_built_for(image) or chip.core} does without)"
        if not any(table.stack_top - 1 in each for each in self.data_memory(chip)[:1]):
            return (
                f"it puts its stack at {table.stack_top:#x}, outside RAM, which `ram` in the config enlarges "
                f"{bare}"
            )
        marked = [each.target for each in _boards() if all(_mentions(image, each))]
        if marked and not any(_mentions(image, chip)):
            return f"it uses the registers of {' or '.join(marked)}"
        if chip.hal == "sam4s" and _attributes(image).get("TAG_FP_ARCH"):
            return "it was built for an FPU, which this chip lacks"
        return None

    def suggests(self, image: "Image") -> bool:
        """No part is named. A board shows in the core, the stack's top and its registers' addresses."""
        chip, core = image.chip, _built_for(image)
        if chip.is_bare:
            return core == chip.core and not any(self.suggests(image.on(each)) for each in _boards())
        if core != chip.core or self.objection(image):
            return False
        sizes = (len(chip.ram), _LINKED_RAM.get(chip.target))
        if chip.hal == "sam4s":  # no other has its flash there
            return True
        return image.stack_top - chip.ram.start in sizes and any(_mentions(image, chip))

    def refusal(self, image: "Image") -> str | None:
        attributes, advice = _attributes(image), "build it with -mthumb and -mcpu=cortex-m0, m0plus, m3 or m4"
        if not image.parse().little_endian:
            return "it is big-endian; build it with -mlittle-endian"
        if attributes.get("TAG_CPU_ARCH") in _ARMV8_M:
            return f"it was built for ARMv8-M; {advice}"
        if "TAG_CPU_ARCH" in attributes and _built_for(image) is None:
            name = f"ARM {attributes['TAG_CPU_NAME']}" if attributes.get("TAG_CPU_NAME") else "an older ARM"
            return f"it was built for {name}, which is no Cortex-M; {advice}"
        return None

    def caveats(self, image: "Image") -> list[str]:
        chip, vectors = image.chip, image.reset.vectors
        if not chip.is_bare and vectors not in (None, chip.flash.start):
            return [f"the image is started from its vector table at {vectors:#x}, as a boot loader would"]
        if name := re.search(r"cortex-m7", _compiled_as(image)):
            return [f"the image was built for the {name[0]}, whose timing differs from the {chip.core}'s"]
        return []


def _boards() -> list[Chip]:
    return [each for each in CHIPS.values() if each.architecture == Arm.name and not each.is_bare]


def _mentions(image: "Image", chip: Chip) -> list[bool]:
    """Whether its constants hold the address of the board's clock controller, and that of its UART."""
    words = (address.to_bytes(4, "little") for address in chip.family.marks)
    return [any(word in data for _, data in image.segments) for word in words]


def _other_core(image: "Image") -> str | None:
    core = _built_for(image)
    if core and _RANKS[core] > _RANKS[image.chip.core]:
        return f"it was built for the {core}, and this is a {image.chip.core}"
    return None


def _built_for(image: "Image") -> str | None:
    attributes = _attributes(image)
    core = _CORES.get(attributes.get("TAG_CPU_ARCH", 0))
    if core == "cortex-m3" and attributes.get("TAG_CPU_ARCH_PROFILE", 0) not in (0, ord("M")):
        return None
    return "cortex-m0plus" if core == "cortex-m0" and "cortex-m0plus" in _compiled_as(image) else core


def _compiled_as(image: "Image") -> str:
    """Clang names the core in the attributes, and GCC only among the options in its debug information."""
    strings = image.parse().get_section_by_name(".debug_str")
    options = re.findall(rb"-mcpu=([\w-]+)", strings.data()) if strings else []
    return " ".join([str(_attributes(image).get("TAG_CPU_NAME", "")).lower(), *map(bytes.decode, options)])


def _attributes(image: "Image") -> dict[str, Any]:
    return {
        attribute.tag: attribute.value
        for section in image.parse().iter_sections()
        if isinstance(section, ARMAttributesSection)
        for subsection in section.iter_subsections("aeabi")
        for scope in subsection.iter_subsubsections("TAG_FILE")
        for attribute in scope.iter_attributes()
    }


@lru_cache(2)
def _mapping(image: "Image") -> list[tuple[int, bool]]:
    """Where Thumb code begins, and where something else does."""
    return sorted(
        (symbol["st_value"], mark[1] == "t")
        for table in image.parse().iter_sections()
        if isinstance(table, SymbolTableSection)
        for symbol in table.iter_symbols()
        if (mark := _MAPPING.fullmatch(symbol.name)) and image.read_code(symbol["st_value"], 1)
    )
