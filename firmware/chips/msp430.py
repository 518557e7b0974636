"""The MSP430s."""

from .chip import FAMILIES, Chip, Family, Port

_OLD_PORTS = tuple(
    Port(f"P{n}.", out, out + 1) for n, out in enumerate((0x21, 0x29, 0x19, 0x1D, 0x31, 0x35), start=1)
)
_NEW_PORTS = tuple(
    Port(f"P{n}.", out, out + 2) for n, out in enumerate((0x202, 0x203, 0x222, 0x223), start=1)
)

FAMILIES.update(
    msp430f1=Family(_OLD_PORTS, "P1.1", ram_limit=0),
    msp430f2=Family(_OLD_PORTS, "P1.1", ram_limit=0),
    msp430f5=Family(_NEW_PORTS, "P1.1", ram_limit=0),
    msp430fr5=Family(_NEW_PORTS, "P1.1", ram_limit=0),
)

CHIPS = (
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
