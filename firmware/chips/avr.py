"""The AVRs, by their datasheets. Addresses are in data space; native/avr/wiring.cpp reads the peripherals."""

from collections.abc import Iterator, Sequence

from .chip import CLOCK_HZ, FAMILIES, Chip, Family, Peripheral, Port

_ARDUINO_HZ = 16_000_000

# What each setting of a timer's clock select divides by. 0 is a clock from outside, which is not modelled.
_COMMON_PRESCALER = (1, 8, 64, 256, 1024, 0, 0)
_FINE_PRESCALER = (1, 8, 32, 64, 128, 256, 1024)
_XMEGA_PRESCALER = (1, 2, 4, 8, 64, 256, 1024)


def _bits(address: int, mask: int) -> int:
    return address << 8 | mask


def _numbered(prefix: str, values: Sequence[int]) -> dict[str, int]:
    return {f"{prefix}{n}": value for n, value in enumerate(values)}


def _plain(name: str, start: int, size: int = 1) -> Peripheral:
    """Registers that only hold what is written."""
    return Peripheral.of("plain", name, start=start, size=size)


def _lacking(name: str, address: int, mask: int, unless: int = 0) -> Peripheral:
    """Bits that switch on what is not modelled, unless the bits `unless` are written with them."""
    return Peripheral.of("lacking", name, bits=_bits(address, mask), unless=unless)


def _usart(name: str, start: int, vector: int, **moved: int) -> Peripheral:
    offsets = {"status": 0, "control": 1, "format": 2, "baud_low": 4, "baud_high": 5, "data": 6}
    registers = {key: start + offset for key, offset in offsets.items()}
    return Peripheral.of("usart", name, vector=vector, **(registers | moved))


def _timer(
    name: str,
    width: int,
    select: int,
    mode: Sequence[int],
    prescaler: Sequence[int],
    compares: Sequence[int],
    events: dict[str, tuple[int, int, int, int]],
    **registers: int,
) -> Peripheral:
    """`events` gives each one's vector, flag register, enable register and the mask that they share."""
    values = _numbered("mode", mode) | _numbered("divisor", prescaler) | _numbered("compare", compares)
    for event, (vector, flags, enables, mask) in events.items():
        values[f"{event}_vector"] = vector
        values[f"{event}_flag"], values[f"{event}_enable"] = _bits(flags, mask), _bits(enables, mask)
    return Peripheral.of("timer", name, width=width, select=select, **values, **registers)


def _wide_mode(a: int, b: int) -> list[int]:
    return [_bits(a, 1), _bits(a, 2), _bits(b, 8), _bits(b, 0x10)]


def _newer_timer(n: int, start: int, vector: int, compares: int) -> Iterator[Peripheral]:
    """Timer `n` of the ATmega328P or 2560. Its vectors are capture, the compares, then overflow."""
    wide = n not in (0, 2)
    masks = {f"match{k}": 2 << k for k in range(compares)} | {"overflow": 1}
    if wide:
        masks = {"capture": 0x20} | masks
    events = {event: (vector + k, 0x35 + n, 0x6E + n, mask) for k, (event, mask) in enumerate(masks.items())}
    mode, reset = _wide_mode(start, start + 1), _bits(0x43, 2 if n == 2 else 1)
    if wide:
        yield _plain(f"TCCR{n}C", start + 2)
        compare_at, registers = range(start + 8, start + 14, 2), {"count": start + 4, "period": start + 6}
    else:
        mode, compare_at, registers = mode[:3], range(start + 3, start + 5), {"count": start + 2}
    prescaler = _FINE_PRESCALER if n == 2 else _COMMON_PRESCALER
    width = 16 if wide else 8
    yield _timer(
        f"TIMER{n}",
        width,
        start + 1,
        mode,
        prescaler,
        compare_at[:compares],
        events,
        reset=reset,
        **registers,
    )


def _atmega128_timers() -> Iterator[Peripheral]:
    main, extended = (0x56, 0x57), (0x7C, 0x7D)  # TIFR and TIMSK; ETIFR and ETIMSK
    for name, control, compare, prescaler, vector, mask, reset in (
        ("TIMER0", 0x53, 0x51, _FINE_PRESCALER, 15, 0x01, 2),
        ("TIMER2", 0x45, 0x43, _COMMON_PRESCALER, 9, 0x40, 1),
    ):
        events = {"match0": (vector, *main, mask << 1), "overflow": (vector + 1, *main, mask)}
        mode = _bits(control, 0x40), _bits(control, 8)
        yield _timer(
            name, 8, control, mode, prescaler, [compare], events, count=control - 1, reset=_bits(0x40, reset)
        )
    masks = {"capture": 0x20, "match0": 0x10, "match1": 8, "overflow": 4}
    for name, b, compares, period, flags, vectors, third in (
        ("TIMER1", 0x4E, (0x4A, 0x48, 0x78), 0x46, main, (11, 12, 13, 14), (24, *extended, 1)),
        ("TIMER3", 0x8A, (0x86, 0x84, 0x82), 0x80, extended, (25, 26, 27, 29), (28, *extended, 2)),
    ):
        events = {event: (vector, *flags, masks[event]) for event, vector in zip(masks, vectors, strict=True)}
        events["match2"] = third
        yield _timer(
            name,
            16,
            b,
            _wide_mode(b + 1, b),
            _COMMON_PRESCALER,
            compares,
            events,
            count=b - 2,
            period=period,
            reset=_bits(0x40, 1),
        )


def _mega_family(
    inputs: dict[str, int], peripherals: Sequence[Peripheral], *, newer: bool, pins: dict[str, int]
) -> Family:
    """`inputs` has each port's PIN register, which DDR and PORT follow. On newer chips it toggles pins."""
    ports = {name: Port(f"P{name}", at + 2, at + 1, pins.get(name, 8)) for name, at in inputs.items()}
    if not newer:
        ports["F"] = Port("PF", 0x62, 0x61)
    units = (
        Peripheral.of(
            "port", f"PORT{name}", input=inputs[name], direction=port.direction, out=port.out, toggles=newer
        )
        for name, port in ports.items()
    )
    return Family(tuple(ports.values()), "PC0", (*units, *peripherals), has_hal=not newer, uart="USART0")


def _newer_units(eeprom_vector: int) -> tuple[Peripheral, ...]:
    """What the ATmega328P and 2560 share."""
    return (
        Peripheral.of("core", "CPU", sleep=_bits(0x53, 1), deep_sleep=_bits(0x53, 0x0E), resets_stack=True),
        # A write is timed by an oscillator of its own, so its cycles are those of the usual board.
        Peripheral.of(
            "eeprom",
            "EEPROM",
            control=0x3F,
            vector=eeprom_vector,
            write_cycles=round(3.4e-3 * _ARDUINO_HZ),
            split_cycles=round(1.8e-3 * _ARDUINO_HZ),
        ),
        _plain("GPIOR0", 0x3E),
        _plain("GPIOR1, GPIOR2", 0x4A, 2),
        _plain("ACSR", 0x50),
        _plain("MCUSR", 0x54),
        _plain("CLKPR", 0x61),
        _plain("PRR", 0x64),
        _plain("OSCCAL", 0x66),
        _plain("EICRA", 0x69),
        _plain("ADC settings", 0x7B, 2),
        _plain("DIDR0, DIDR1", 0x7E, 2),
        _lacking("external interrupts", 0x3D, 0xFF),
        _lacking("pin change interrupts", 0x68, 0xFF),
        _lacking("halting the prescalers", 0x43, 0x80),
        _lacking("moving the vectors", 0x55, 0x02),
        _lacking("the watchdog", 0x60, 0x48, unless=0x10),
        _lacking("a conversion of the ADC", 0x7A, 0x40),
        _lacking("a timer's own crystal", 0xB6, 0x60),
    )


_ATMEGA128 = _mega_family(
    {"A": 0x39, "B": 0x36, "C": 0x33, "D": 0x30, "E": 0x21, "F": 0x20, "G": 0x63},
    (
        Peripheral.of("core", "CPU", sleep=_bits(0x55, 0x20), deep_sleep=_bits(0x55, 0x1C)),
        Peripheral.of("eeprom", "EEPROM", control=0x3C, vector=22, write_cycles=round(8.448e-3 * CLOCK_HZ)),
        _usart("USART0", 0x2B, 18, control=0x2A, format=0x95, baud_low=0x29, baud_high=0x90, data=0x2C),
        _usart("USART1", 0x9B, 30, control=0x9A, format=0x9D, baud_low=0x99, baud_high=0x98, data=0x9C),
        *_atmega128_timers(),
        _plain("ADMUX, ACSR", 0x27, 2),
        _plain("MCUCSR", 0x54),
        _plain("RAMPZ, XDIV", 0x5B, 2),
        _plain("OSCCAL", 0x6F),
        _plain("TCCR1C", 0x7A),
        _plain("TCCR3C", 0x8C),
        _lacking("a conversion of the ADC", 0x26, 0x40),
        _lacking("the watchdog", 0x41, 0x08, unless=0x10),
        _lacking("a timer's own crystal", 0x50, 0x08),
        _lacking("moving the vectors", 0x55, 0x02),
        _lacking("external interrupts", 0x59, 0xFF),
    ),
    newer=False,
    pins={"G": 5},
)

_ATMEGA328P = _mega_family(
    {"B": 0x23, "C": 0x26, "D": 0x29},
    (
        *_newer_units(eeprom_vector=22),
        _usart("USART0", 0xC0, 18),
        *_newer_timer(0, 0x44, 14, 2),
        *_newer_timer(1, 0x80, 10, 2),
        *_newer_timer(2, 0xB0, 7, 2),
    ),
    newer=True,
    pins={"C": 7},
)

_ATMEGA2560 = _mega_family(
    dict(zip("ABCDEFGHJKL", (*range(0x20, 0x35, 3), *range(0x100, 0x10C, 3)), strict=True)),
    (
        *_newer_units(eeprom_vector=30),
        _usart("USART0", 0xC0, 25),
        _usart("USART1", 0xC8, 36),
        _usart("USART2", 0xD0, 51),
        _usart("USART3", 0x130, 54),
        *_newer_timer(0, 0x44, 21, 2),
        *_newer_timer(1, 0x80, 16, 3),
        *_newer_timer(2, 0xB0, 13, 2),
        *_newer_timer(3, 0x90, 31, 3),
        *_newer_timer(4, 0xA0, 41, 3),
        *_newer_timer(5, 0x120, 46, 3),
        _plain("RAMPZ, EIND", 0x5B, 2),
        _plain("PRR1", 0x65),
        _plain("EICRB", 0x6A),
        _plain("DIDR2", 0x7D),
    ),
    newer=True,
    pins={"G": 6},
)

_XMEGA_PORTS = {
    name: Port(f"P{name}", 0x604 + 0x20 * n, 0x600 + 0x20 * n, 4 if name in "BE" else 8)
    for n, name in enumerate("ABCDE")
}

_XMEGA = Family(
    tuple(_XMEGA_PORTS.values()),
    "PA0",
    (
        Peripheral.of("core", "CPU", sleep=_bits(0x48, 1), deep_sleep=_bits(0x48, 0x0E), resets_stack=True),
        _plain("GPIO", 0x00, 0x10),
        _plain("CCP, RAMP and EIND", 0x34, 9),
        _plain("clock, sleep and oscillators", 0x40, 0x18),
        _plain("DFLL, power reduction and reset status", 0x60, 0x1A),
        _plain("port configuration", 0xB0, 7),
        Peripheral.of("xmega_system", "PMIC, clock and ports"),
        _lacking("moving the vectors", 0xA2, 0x40),
        Peripheral.of(
            "nvm", "NVM", start=0x1C0, mapped=0x1000, vector=32, split_cycles=round(4e-3 * CLOCK_HZ)
        ),
        *(
            Peripheral.of(
                "xmega_usart",
                f"USART{port}0",
                start=start,
                vector=vector,
                tx_pin=_bits(_XMEGA_PORTS[port].direction, 8),
            )
            for port, start, vector in (("C", 0x8A0, 25), ("D", 0x9A0, 88))
        ),
        *(
            Peripheral.of(
                "xmega_timer",
                name,
                start=start,
                vector=vector,
                compares=compares,
                **_numbered("divisor", _XMEGA_PRESCALER),
            )
            for name, start, vector, compares in (
                ("TCC0", 0x800, 14, 4),
                ("TCC1", 0x840, 20, 2),
                ("TCD0", 0x900, 77, 4),
                ("TCE0", 0xA00, 47, 4),
            )
        ),
    ),
    uart="USARTC0",
)

FAMILIES.update(xmega=_XMEGA, atmega128=_ATMEGA128, atmega328p=_ATMEGA328P, atmega2560=_ATMEGA2560)


def _avr(
    target: str, part: str, core: str, hal: str, ram: range, flash: int, eeprom: int, most_hz: float
) -> Chip:
    clock = 0, most_hz
    return Chip(target, part, "avr", core, hal, ram, range(flash), "mul", False, clock, clock, range(eeprom))


CHIPS = (
    _avr("cw308-xmega", "atxmega128d4", "avrxm", "xmega", range(0x2000, 0x4000), 0x20000, 2048, 32e6),
    _avr("atmega128", "atmega128", "avre", "atmega128", range(0x100, 0x1100), 0x20000, 4096, 16e6),
    _avr("atmega328p", "atmega328p", "avre", "atmega328p", range(0x100, 0x900), 0x8000, 1024, 20e6),
    _avr("atmega2560", "atmega2560", "avre+", "atmega2560", range(0x200, 0x2200), 0x40000, 4096, 16e6),
)
