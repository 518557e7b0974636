"""msp430-elf-gcc: TI's build, or one made from Debian's sources."""

from ..chips import Chip
from .msp430_build import install
from .msp430_runtime import equip, user_flags
from .toolchain import Toolchain

_MULTIPLIER_LIBRARY = {"mpy": "16", "mpy32": "f5"}
_MULTIPLIER_OPTION = {"mpy": "16bit", "mpy32": "f5series"}


def _flags(chip: Chip) -> list[str]:
    """No -mmcu, which would make the compiler look for TI's device files."""
    return [
        "-mcpu=msp430" if chip.core == "cpu" else "-mcpu=msp430x",
        f"-mhwmult={_MULTIPLIER_OPTION[chip.hardware_multiplier]}",
        "-nostdlib",
        "-Wl,--no-relax",  # relaxation swaps instructions for ones with other cycle counts
        "-Wl,--no-check-sections",  # the builder refuses what does not fit, with the sizes
        f"-Wl,--defsym=LL_RAM_START={chip.ram.start:#x},--defsym=LL_RAM_END={chip.ram.stop:#x}",
        f"-Wl,--defsym=LL_FLASH_START={chip.flash.start:#x}",
    ]


def _libraries(chip: Chip) -> list[str]:
    return [f"-lmul_{_MULTIPLIER_LIBRARY[chip.hardware_multiplier]}", "-lgcc"]


MSP430 = Toolchain(
    "msp430",
    "msp430-elf-gcc",
    limb_bytes=2,
    flags=_flags,
    libraries=_libraries,
    installer=install,
    user_flags=user_flags,
    equip=equip,
)
