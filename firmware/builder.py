"""From a Spec to an image that fits its chip."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

from .arch import architecture_of
from .chips import Chip, find_chip
from .compiler import compile_image, config_header
from .errors import DoesNotFitError
from .image import Image
from .kernels import Kernels, Multiplier
from .spec import Spec

APP_SOURCES = ("app/main.c", "app/simpleserial.c", "app/trigger.c", "bignum/kernel.c")


@dataclass(frozen=True, repr=False)
class KernelImage(Image):
    multiplier: str
    kernels: Kernels

    @property
    def stack_reserve(self) -> int:
        return self.arch.stack_reserve + self.kernels.stack_bytes


@dataclass(frozen=True, repr=False)
class Firmware(KernelImage):
    spec: Spec
    key_in_flash: bool  # then the symbol `ll_key` is a placeholder, to be filled in before programming

    def describe(self) -> dict[str, Any]:
        """JSON values that say what this image is."""
        spec = self.spec
        return {
            **{name: getattr(spec, name) for name in ("scheme", "target", "variant", "bits", "crt", "op")},
            "label": spec.label,
            "switches": asdict(spec.switches),
            "multiplier": self.multiplier,
            "key_in_flash": self.key_in_flash,
            "firmware_hash": self.digest,
        }


def size_defines(kernels: Kernels, limb_bytes: int) -> dict[str, int]:
    return {
        "LIMB_BYTES": limb_bytes,
        "OPERAND_BYTES": kernels.operand_bytes,
        "INVERSE_BYTES": kernels.inverse_bytes,
        "SCRATCH_BYTES": kernels.scratch_bytes,
    }


@lru_cache(maxsize=64)
def _generate(multiplier: Multiplier, chip: Chip, operand_bytes: int) -> Kernels:
    return multiplier.generate(chip, operand_bytes)


def _compile(
    chip: Chip, kernels: Kernels, sources: Sequence[str], defines: Mapping[str, int], trim: bool, **files: str
) -> bytes:
    header = config_header({**size_defines(kernels, architecture_of(chip).toolchain.limb_bytes), **defines})
    return compile_image(chip, sources, {"config.h": header, "kernels.S": kernels.assembly, **files}, trim)


def _shortfall(image: KernelImage) -> str | None:
    """Why the image does not fit, with the sizes."""
    chip, stack = image.chip, image.stack_reserve
    in_ram = image.stack_floor - chip.ram.start
    if in_ram + stack > len(chip.ram):
        need = f"{in_ram + stack} bytes of RAM ({in_ram} of data, {stack} of stack)"
        return f"it needs {need} and the {chip.part} has {len(chip.ram)}"
    if image.fram_bytes and (total := image.flash_bytes + image.fram_bytes) > len(chip.flash):
        need = f"{total} bytes of FRAM ({image.flash_bytes} of program, {image.fram_bytes} of data)"
        return f"it needs {need} and the {chip.part} has {len(chip.flash)}"
    if image.flash_bytes > len(chip.flash):
        return f"it needs {image.flash_bytes} bytes of flash and the {chip.part} has {len(chip.flash)}"
    return None


def _attempts(spec: Spec) -> Iterator[Firmware]:
    """Images for the spec, from the most wanted to the most frugal."""
    chip, program = spec.chip, spec.program
    for multiplier in architecture_of(chip).candidates(chip, spec.multiplier):
        kernels = _generate(multiplier, chip, program.operand_bytes)
        files = program.files(multiplier.name, kernels)
        for key_in_flash in (False, True):
            defines = {**program.defines, "KEY_IN_FLASH": key_in_flash}
            elf = _compile(chip, kernels, (*APP_SOURCES, *program.sources), defines, trim=True, **files)
            yield Firmware(chip, elf, multiplier.name, kernels, spec, key_in_flash)


def build(spec: Spec) -> Firmware:
    """Build the image, or take it from the cache. One that cannot fit its chip is refused."""
    for firmware in _attempts(spec):
        if not (reason := _shortfall(firmware)):
            return firmware
    raise DoesNotFitError(f"{spec} does not fit: {reason}", spec.program.advice)


def build_kernels(target: str, multiplier: str | None, operand_bytes: int) -> KernelImage:
    """An image of one multiplier's kernels alone; see src/rig/rig.c."""
    chip = find_chip(target)
    chip.require_hal()
    for chosen in architecture_of(chip).candidates(chip, multiplier):
        kernels = _generate(chosen, chip, operand_bytes)
        elf = _compile(chip, kernels, ("rig/rig.c", "bignum/kernel.c"), {}, False)
        image = KernelImage(chip, elf, chosen.name, kernels)
        if not (reason := _shortfall(image)):
            return image
    raise DoesNotFitError(f"the {chosen.name} kernels for {operand_bytes}-byte operands do not fit: {reason}")
