"""The MSP430s. A vector is given by its address, and the higher one has priority."""

from .chip import FAMILIES, Chip, Family, Peripheral, Port

# Enlarged RAM takes the place of the lowest program memory, and leaves 16 KB of it.
_RAM_LIMIT = 0xC000

_OLD_PORTS = tuple(
    Port(f"P{n}.", out, out + 1) for n, out in enumerate((0x21, 0x29, 0x19, 0x1D, 0x31, 0x35), start=1)
)
_NEW_PORTS = tuple(
    Port(f"P{n}.", out, out + 2) for n, out in enumerate((0x202, 0x203, 0x222, 0x223), start=1)
)


def _span(kind: str, start: int, stop: int) -> Peripheral:
    return Peripheral.of(kind, kind, start=start, stop=stop)


def _old_system(vectors: int, vector_a0: int) -> tuple[Peripheral, ...]:
    """What the F1xx and the F2xx share."""
    return (
        _span("registers", 0x00, 0x60),
        _span("registers", 0x120, 0x130),
        _span("information", 0x1000, 0x1100),
        _span("multiplier", 0x130, 0x140),
        Peripheral.of("system", "BCS", generation=1, registers_stop=0x200, dividers=0x57, vectors=vectors),
        Peripheral.of("watchdog", "WDT", control=0x120, enable=0x00, flag=0x02, vector=0xFFF4),
        Peripheral.of("timer_a", "TA0", control=0x160, iv=0x12E, channels=3, vector=vector_a0),
    )


def _new_system(*timers: tuple[int, int, int]) -> tuple[Peripheral, ...]:
    """What the F5xx and the FR5xx share. A timer is its address, its channels and the vector of the first."""
    return (
        _span("registers", 0x100, 0x1C0),
        _span("registers", 0x200, 0x340),
        _span("information", 0x1800, 0x1B00),
        _span("multiplier", 0x4C0, 0x4EE),
        Peripheral.of("watchdog", "WDT", control=0x15C, enable=0x100, flag=0x102, vector=0xFFF2),
        *(
            Peripheral.of(
                "timer_a",
                f"TA{n}",
                control=at,
                expansion=at + 0x20,
                iv=at + 0x2E,
                channels=channels,
                vector=vector,
            )
            for n, (at, channels, vector) in enumerate(timers)
        ),
    )


# fmt: off
_F1 = (
    *_old_system(0xFFE0, 0xFFEC),
    _span("registers", 0x70, 0x78),
    Peripheral.of(
        "usart", "USART0", control=0x70, clock=0x71, clock_mask=0x30, modulation=0x73, divisor=0x74,
        rx_buffer=0x76, tx_buffer=0x77, enable=0x00, flags=0x02, rx_mask=0x40, tx_mask=0x80,
        rx_vector=0xFFF2, tx_vector=0xFFF0, pins=0x1B, rx_pin=0x20, tx_pin=0x10,
    ),
)
_F2 = (
    *_old_system(0xFFC0, 0xFFF2),
    _span("registers", 0x60, 0x68),
    Peripheral.of(
        "usci", "USCI_A0", control=0x61, clock=0x61, clock_mask=0xC0, modulation=0x64, divisor=0x62,
        rx_buffer=0x66, tx_buffer=0x67, enable=0x01, flags=0x03, rx_mask=1, tx_mask=2,
        rx_vector=0xFFEE, tx_vector=0xFFEC, pins=0x1B, rx_pin=0x20, tx_pin=0x10,
    ),
)
_USCI_A0 = {
    "control": 0x5C0, "clock": 0x5C0, "clock_mask": 0xC0, "modulation": 0x5C8, "divisor": 0x5C6,
    "rx_buffer": 0x5CC, "tx_buffer": 0x5CE, "rx_mask": 1, "tx_mask": 2, "iv": 0x5DE,
    "rx_vector": 0xFFF0, "tx_vector": 0xFFF0,
}
_F5 = (
    *_new_system((0x340, 5, 0xFFEA), (0x380, 3, 0xFFE2), (0x400, 3, 0xFFD8)),
    _span("registers", 0x5C0, 0x5E0),
    Peripheral.of("system", "UCS", generation=5, registers_stop=0x1000, dividers=0x16A, vectors=0xFF80),
    Peripheral.of(
        "usci", "USCI_A0", **_USCI_A0, enable=0x5DC, flags=0x5DD, pins=0x22A, rx_pin=0x10, tx_pin=8
    ),
)
_FR5 = (
    *_new_system((0x340, 3, 0xFFEA), (0x380, 3, 0xFFE2), (0x400, 2, 0xFFDC), (0x440, 2, 0xFFD6)),
    _span("registers", 0x5A0, 0x5E0),
    Peripheral.of(
        "system", "CS", generation=5, registers_stop=0x1000, dividers=0x166, vectors=0xFF90, pin_lock=0x130
    ),
    Peripheral.of(
        "eusci", "USCI_A0", **_USCI_A0, enable=0x5DA, flags=0x5DC, pins=0x20D, rx_pin=2, tx_pin=1
    ),
)
# fmt: on

FAMILIES.update(
    msp430f1=Family(_OLD_PORTS, "P1.1", _F1, _RAM_LIMIT),
    msp430f2=Family(_OLD_PORTS, "P1.1", _F2, _RAM_LIMIT),
    msp430f5=Family(_NEW_PORTS, "P1.1", _F5, _RAM_LIMIT),
    msp430fr5=Family(_NEW_PORTS, "P1.1", _FR5, _RAM_LIMIT),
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
