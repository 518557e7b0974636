"""The chips that leaklab builds for and simulates."""

from dataclasses import dataclass
from typing import Literal

from .names import look_up

CLOCK_HZ = 7_372_800
BAUD = 230_400

Architecture = Literal["avr", "msp430"]


@dataclass(frozen=True)
class Chip:
    target: str
    part: str  # the maker's part name, as the compiler's -mmcu takes it
    architecture: Architecture
    core: Literal["avre", "avrxm", "cpu", "cpux", "cpuxv2"]
    hal: str  # a folder in src/hal; also names the set of peripherals that the simulator models
    ram: range
    flash: range  # byte addresses
    hardware_multiplier: Literal["mul", "mpy", "mpy32"]
    fram: bool = False  # program memory can be written like RAM
    clock_hz: tuple[float, float] = (0, 8e6)  # the least and the most that the part takes, by its datasheet
    hal_clock_hz: tuple[float, float] = (0, 8e6)  # the same, as our HAL sets it up


CHIPS = {
    chip.target: chip
    for chip in (
        Chip(
            "cw308-xmega",
            "atxmega128d4",
            "avr",
            "avrxm",
            "xmega",
            range(0x2000, 0x4000),
            range(0x20000),
            "mul",
            clock_hz=(0, 32e6),
            hal_clock_hz=(0, 32e6),
        ),
        Chip(
            "atmega128",
            "atmega128",
            "avr",
            "avre",
            "atmega128",
            range(0x100, 0x1100),
            range(0x20000),
            "mul",
            clock_hz=(0, 16e6),
            hal_clock_hz=(0, 16e6),
        ),
        # An MSP430's flash is given up to 64 KB, which is as far as the small memory model reaches.
        Chip(
            "cw308-msp430",
            "msp430fr5969",
            "msp430",
            "cpuxv2",
            "msp430fr5",
            range(0x1C00, 0x2400),
            range(0x4400, 0x10000),
            "mpy32",
            fram=True,
            clock_hz=(0, 16e6),
            hal_clock_hz=(4e6, 8e6),  # it sets HFFREQ for this range, and no wait states
        ),
        Chip(
            "msp430f149",
            "msp430f149",
            "msp430",
            "cpu",
            "msp430f1",
            range(0x200, 0xA00),
            range(0x1100, 0x10000),
            "mpy",
        ),
        Chip(
            "msp430f1611",
            "msp430f1611",
            "msp430",
            "cpu",
            "msp430f1",
            range(0x1100, 0x3900),
            range(0x4000, 0x10000),
            "mpy",
        ),
        Chip(
            "msp430f2618",
            "msp430f2618",
            "msp430",
            "cpux",
            "msp430f2",
            range(0x1100, 0x3100),
            range(0x3100, 0x10000),
            "mpy",
            clock_hz=(0, 16e6),
            hal_clock_hz=(0, 16e6),
        ),
        Chip(
            "msp430f5529",
            "msp430f5529",
            "msp430",
            "cpuxv2",
            "msp430f5",
            range(0x2400, 0x4400),
            range(0x4400, 0x10000),
            "mpy32",
            clock_hz=(0, 25e6),  # above 8 MHz with a higher core voltage, which our HAL does not set
        ),
    )
}


def find_chip(target: str) -> Chip:
    return look_up("target", target, CHIPS)
