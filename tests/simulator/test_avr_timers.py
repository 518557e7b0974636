"""Timers and interrupts: the ATmegas beside simavr and by their datasheets, the XMEGA by its manual."""

from itertools import pairwise
from random import Random
from types import SimpleNamespace

import pytest

from leaklab.capture import BenchError
from leaklab.capture.simulator._native import Machine, PathRecorder, Stop
from leaklab.firmware import CHIPS
from tests.simulator.programs import bench_for, compile_avr
from tests.simulator.simavr import Simavr

ATMEGAS = ["atmega128", "atmega328p", "atmega2560"]
HEADER = "#include <avr/interrupt.h>\n#include <avr/sleep.h>\n"


def program(target, setup, vectors=(), loop="", rest=""):
    handlers = "".join(f"EMPTY_INTERRUPT({name}_vect)\n" for name in vectors)
    text = f"{HEADER}{handlers}{rest}\nint main(void) {{ {setup}; for (;;) {{ {loop}; }} }}"
    return compile_avr(target, text)


def vector_count(image):
    return sum(name[9:].isdigit() for name in image.symbols if name.startswith("__vector_")) + 1


def interrupts(image, cycles):
    """The vector of each interrupt, and the cycle in which its first instruction begins."""
    machine, entries = Machine(image), []
    machine.breakpoints = range(4, 4 * vector_count(image), 4)
    while machine.cycles < cycles:
        if machine.run(cycles - machine.cycles) == Stop.breakpoint:
            entries.append((machine.pc // 4, machine.cycles))
    return entries


def intervals(entries):
    return [later - earlier for (_, earlier), (_, later) in pairwise(entries)]


def result(target, body, rest=""):
    """What `body` leaves in `out`."""
    image = program(target, f"{body}; cli()", rest=f"volatile uint16_t out[8]; volatile uint8_t n;\n{rest}")
    data = bench_for(image, cycle_limit=10**6).peek(image.symbols["out"].address, 16)
    return [int.from_bytes(data[n : n + 2], "little") for n in range(0, 16, 2)]


def timer_cases():
    """Each timer of each ATmega: its set-up, its interrupts, and their period by the datasheet."""
    for target in ATMEGAS:
        old = target == "atmega128"
        for n in {"atmega128": (1, 3), "atmega328p": (1,), "atmega2560": (1, 3, 4, 5)}[target]:
            mask = {1: "TIMSK", 3: "ETIMSK"}[n] if old else f"TIMSK{n}"
            yield (
                target,
                f"TCCR{n}B = _BV(WGM{n}2) | 2; OCR{n}A = 999; OCR{n}B = 300;"
                f"{mask} = _BV(OCIE{n}A) | _BV(OCIE{n}B)",
                (f"TIMER{n}_COMPA", f"TIMER{n}_COMPB"),
                8 * 1000,
            )
        mask = "TIMSK" if old else "TIMSK1"
        yield target, f"TCCR1B = 1; {mask} = _BV(TOIE1)", ("TIMER1_OVF",), 65536
        fast = f"TCCR1A = _BV(WGM11); ICR1 = 4999; TCCR1B = _BV(WGM13) | _BV(WGM12) | 1; {mask} = _BV(TOIE1)"
        yield target, fast, ("TIMER1_OVF",), 5000
        for n in 0, 2:
            a, b, mask, channel = (f"TCCR{n}",) * 2 + ("TIMSK", "")
            if not old:
                a, b, mask, channel = f"TCCR{n}A", f"TCCR{n}B", f"TIMSK{n}", "A"
            third = 32 if n == (0 if old else 2) else 64
            yield target, f"{b} = 3; {mask} = _BV(TOIE{n})", (f"TIMER{n}_OVF",), third * 256
            clear = f"{a} = _BV(WGM{n}1); {b} |= 2; OCR{n}{channel} = 99; {mask} = _BV(OCIE{n}{channel})"
            yield target, clear, (f"TIMER{n}_COMP{channel}",), 8 * 100


@pytest.mark.parametrize(("target", "setup", "vectors", "period"), list(timer_cases()))
def test_timers_interrupt_as_in_simavr(target, setup, vectors, period):
    image = program(target, f"{setup}; sei()", vectors, loop='asm("nop")')
    cycles = 8 * period + period // 8 + 200
    ours = interrupts(image, cycles)
    theirs = Simavr(image, own_uart=False).interrupts(cycles, vector_count(image))
    # Until OCR is written it is zero, and matches at once on the chip.
    ours, theirs = ([each for each in entries if each[1] > period] for entries in (ours, theirs))
    assert [vector for vector, _ in ours] == [vector for vector, _ in theirs]
    assert intervals(ours) == pytest.approx(intervals(theirs), abs=4)  # an instruction ends first
    assert ours[-1][1] - ours[-1 - 5 * len(vectors)][1] == pytest.approx(5 * period, abs=2)


@pytest.mark.parametrize(
    ("target", "setup", "vector", "period"),
    [
        # simavr has no dual slope, and no XMEGA.
        ("atmega328p", "TCCR0A = 1; TCCR0B = 2; TIMSK0 = 1", "TIMER0_OVF", 8 * 510),
        ("atmega128", "TCCR1A = 3; TCCR1B = 1; TIMSK = _BV(TOIE1)", "TIMER1_OVF", 2 * 1023),
        ("atmega2560", "ICR4 = 700; TCCR4B = _BV(WGM43) | 1; TIMSK4 = _BV(ICIE4)", "TIMER4_CAPT", 2 * 700),
        ("atmega128", "OCR1C = 5; TCCR1A = 1; TCCR1B = 8 | 2; ETIMSK = 1", "TIMER1_COMPC", 8 * 256),
        ("cw308-xmega", "TCC0.PER = 999; TCC0.INTCTRLA = 1; TCC0.CTRLA = 3", "TCC0_OVF", 4 * 1000),
        ("cw308-xmega", "TCC1.CCB = 9; TCC1.INTCTRLB = 8; TCC1.CTRLA = 1", "TCC1_CCB", 65536),
        ("cw308-xmega", "TCD0.CCA = 99; TCD0.CTRLB = 1; TCD0.INTCTRLB = 3; TCD0.CTRLA = 5", "TCD0_CCA", 6400),
        ("cw308-xmega", "TCE0.PER = 300; TCE0.CTRLB = 7; TCE0.INTCTRLA = 2; TCE0.CTRLA = 1", "TCE0_OVF", 600),
    ],
)
def test_periods_by_the_datasheets(target, setup, vector, period):
    levels = "PMIC.CTRL = 7" if target == "cw308-xmega" else ""
    image = program(target, f"{setup}; {levels}; sleep_enable(); sei()", [vector], loop="sleep_cpu()")
    entries = interrupts(image, 6 * period)
    assert intervals(entries)[-3:] == [period] * 3
    handler = image.symbols[f"__vector_{entries[0][0]}"]
    assert handler.address != image.symbols["__bad_interrupt"].address


@pytest.mark.parametrize("target", ATMEGAS)
def test_a_count_is_read_as_in_simavr(target):
    body = "TCCR1B = 1; out[0] = TCNT1; __builtin_avr_delay_cycles(70000); out[1] = TCNT1; cli(); sleep_cpu()"
    image = program(target, body, rest="volatile uint16_t out[2];")
    theirs = Simavr(image, own_uart=False)
    theirs.run_to(80000)
    at = image.symbols["out"].address
    assert bench_for(image).peek(at, 4) == theirs.peek(at, 4) != bytes(4)


@pytest.mark.parametrize(("target", "response"), [("atmega328p", 4), ("atmega2560", 5)])
@pytest.mark.parametrize("asleep", [False, True])
def test_an_interrupt_takes_its_cycles_and_more_from_sleep(target, response, asleep):
    """simavr takes none."""
    loop = "sleep_cpu()" if asleep else 'asm(".rept 600\\n nop\\n .endr")'
    image = program(target, "TIMSK0 = 1; TCCR0B = 1; sleep_enable(); sei()", ["TIMER0_OVF"], loop=loop)
    vector, reached = interrupts(image, 400)[0]
    instructions, addresses = PathRecorder(0, reached).record(Machine(image), reached)
    entry = instructions == 4 * vector + 1
    assert entry.sum() == entry[-response * (1 + asleep) :].sum() == response * (1 + asleep)
    assert (addresses[entry] < image.chip.ram.stop).sum() == image.chip.pc_bytes


def test_one_instruction_runs_after_sei_and_after_each_handler():
    body = """UCSR0B = _BV(UDRIE0); asm volatile("clr r2\\n sei\\n inc r2\\n inc r2\\n inc r2\\n cli")"""
    handler = 'register uint8_t seen asm("r2"); ISR(USART_UDRE_vect) { out[n++] = seen; }'
    assert result("atmega328p", body, handler)[:4] == [1, 2, 3, 0]


def test_the_lowest_vector_is_served_first():
    handlers = "ISR(TIMER0_OVF_vect) { out[n++] = 16; } ISR(TIMER2_OVF_vect) { out[n++] = 9; }"
    body = "TIMSK0 = TIMSK2 = TCCR0B = TCCR2B = 1; while (!(TIFR0 & TIFR2 & 1)); TCCR0B = TCCR2B = 0; sei();"
    assert result("atmega328p", f"{body} while (n < 2)", handlers)[:3] == [9, 16, 0]


def test_a_written_one_clears_only_its_flag():
    body = """TCCR0B = 1; while (TIFR0 != 7); TCCR0B = 0; TIFR0 = 1; out[0] = TIFR0;
        asm volatile("sbi 0x15, 1\\n cbi 0x15, 0"); out[1] = TIFR0"""
    assert result("atmega328p", body)[:2] == [6, 4]


def test_a_compare_value_is_buffered_only_in_pwm():
    probe = (
        "TCNT0 = 0; TIFR0 = 7; OCR0A = 50; TCCR0B = 2; while (!(TIFR0 & 2)); TCCR0B = 0; out[n++] = TCNT0;"
    )
    assert result("atmega328p", f"OCR0A = 200; {probe} OCR0A = 200; TCCR0A = 3; {probe}")[
        :2
    ] == pytest.approx([51, 201], abs=1)


def test_a_count_above_its_top_goes_all_the_way_round():
    body = """OCR1A = 10; TCNT1 = 20; TCCR1B = _BV(WGM12) | 1; __builtin_avr_delay_cycles(60000);
        out[0] = TIFR1; __builtin_avr_delay_cycles(60000); out[1] = TIFR1; out[2] = TCNT1 <= 10"""
    assert result("atmega328p", body)[:3] == [0, 7, 1]


def test_the_xmega_nests_higher_levels_and_keeps_its_flag():
    handlers = """
    ISR(TCC0_OVF_vect) {
        TCC0.CTRLA = 0; out[n++] = PMIC.STATUS; out[n++] = SREG & 0x80;
        TCD0.CTRLA = TCE0.CTRLA = 1; __builtin_avr_delay_cycles(500); out[n++] = 0xE;
    }
    ISR(TCD0_OVF_vect) { TCD0.CTRLA = 0; out[n++] = 0xD00 | PMIC.STATUS; }
    ISR(TCE0_OVF_vect) { TCE0.CTRLA = 0; out[n++] = 0xE00 | PMIC.STATUS; }"""
    body = """TCC0.PER = TCD0.PER = TCE0.PER = 400; TCC0.INTCTRLA = TCD0.INTCTRLA = 1; TCE0.INTCTRLA = 3;
        TCC0.CTRLA = 1; sei(); __builtin_avr_delay_cycles(500); out[7] = n + 1;
        PMIC.CTRL = 5; while (n < 5)"""
    assert result("cw308-xmega", body, handlers) == [1, 0x80, 0xE05, 0xE, 0xD01, 0, 0, 1]


def test_the_xmega_takes_a_buffered_period_at_the_overflow():
    body = """TCC0.PER = 500; TCC0.CTRLA = 1; TCC0.PERBUF = 900; out[0] = TCC0.PER; out[1] = TCC0.CTRLGSET;
        while (!(TCC0.INTFLAGS & 1)); out[2] = TCC0.PER; out[3] = TCC0.CTRLGSET;
        TCC0.CTRLA = 0; TCC0.CTRLFSET = TC_CMD_RESTART_gc; out[4] = TCC0.CNT"""
    assert result("cw308-xmega", body)[:5] == [500, 1, 900, 0, 0]


def random_accesses(chip, rng):
    """An image that writes and reads its peripherals at random, and keeps what it reads in RAM."""
    if chip.core == "avrxm":
        registers = [
            0xA1,
            0xA2,
            0xA2,
            0x48,
            *range(0x1C0, 0x1D0),
            *range(0x8A0, 0x8A5),
            *range(0x1000, 0x1004),
        ]
        registers += [0x800 + n for n in (0, 0, 1, *range(6, 13), *range(0x20, 0x2A), *range(0x36, 0x3A))] * 2
    else:
        registers = [*range(0x20, 0x5B), *range(0x6E, 0x8E), *range(0xC0, 0xC7)]
    top = chip.ram.stop - 1
    words = [0x940C, 200, *[0x9423, 0x9518] * 99]  # jmp; then `inc r2` and `reti` at each vector
    words += [
        0xE000 | (top & 0xF0) << 4 | top & 15,
        0xBF0D,
        0xE000 | top >> 4 & 0xF00 | top >> 8 & 15,
        0xBF0E,
    ]
    for n in range(150):
        value = rng.choice((0, 1, 2, 9, rng.randrange(256)))
        words += [0xE000 | (value & 0xF0) << 4 | value & 15, 0x9300, rng.choice(registers)]  # ldi, sts
        words += [0x9100, rng.choice(registers), 0x9300, chip.ram.start + n]  # lds, sts
        words += [rng.choice((0x9478, 0x9478, 0x94F8, 0))]  # sei, cli or nop
        words += [0xE010 | rng.randrange(16) << 8, 0x951A, 0xF7F1] * (n % 8 == 0)  # a delay
    code = b"".join(word.to_bytes(2, "little") for word in [*words, 0x940C, 204])
    return SimpleNamespace(chip=chip, segments=[(0, code)], variables=[], stack_floor=chip.ram.start + 150)


@pytest.mark.parametrize("target", [*ATMEGAS, "cw308-xmega"])
def test_a_run_is_the_same_however_it_is_cut_and_traced(target):
    """In short runs the timers are brought up to date all the time, and in a long one only at deadlines."""
    chip, interrupted = CHIPS[target], 0
    for seed in range(12):
        whole = Machine(random_accesses(chip, Random(seed)))
        whole.tolerate()
        whole.send(b"input")
        stepped, traced = whole.fork(), whole.fork()
        while stepped.cycles < 20000:
            stepped.run(1)
        end = stepped.cycles
        while whole.cycles < end:
            whole.run(end - whole.cycles)
        while traced.cycles < end:
            PathRecorder(0, end).record(traced, end)
        states = [
            (each.cycles, each.pc, each.registers, each.peek(chip.ram.start, len(chip.ram)), each.receive())
            for each in (stepped, whole, traced)
        ]
        assert states[0] == states[1] == states[2], seed
        interrupted += whole.registers[2] > 0
    assert interrupted >= 6


@pytest.mark.parametrize(
    ("target", "line", "complaint"),
    [
        ("atmega328p", "TCCR1B = 7", "a timer that counts pins"),
        ("atmega328p", "WDTCSR = 0x18; WDTCSR = 8", "the watchdog"),
        ("atmega2560", "ADCSRA = 0xC7", "a conversion of the ADC"),
        ("atmega128", "EIMSK = 1", "external interrupts"),
        ("cw308-xmega", "TCC0.CTRLA = 8", "a timer that counts pins"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(target, line, complaint):
    with pytest.raises(BenchError, match=complaint):
        result(target, f"{line}; out[0] = 1")
