"""The AVRs."""

from .chip import FAMILIES, Chip, Family, Port

FAMILIES.update(
    xmega=Family(
        tuple(Port(f"P{name}", 0x604 + 0x20 * n, 0x600 + 0x20 * n) for n, name in enumerate("ABCDE")), "PA0"
    ),
    atmega128=Family(
        tuple(Port(f"P{name}", 0x3B - 3 * n, 0x3A - 3 * n) for n, name in enumerate("ABCD")), "PC0"
    ),
)

CHIPS = (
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
        eeprom=range(2048),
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
        eeprom=range(4096),
    ),
)
