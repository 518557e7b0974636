"""Timer_A, the watchdog's intervals and interrupts: against mspdebug, and by the user's guides."""

import tempfile
from pathlib import Path

import numpy as np
import pytest

from leaklab.capture import Acquisition, BenchError
from leaklab.capture.simulator._native import Machine, Stop
from leaklab.firmware import CHIPS, TOOLCHAINS, Image
from leaklab.traces import Window
from tests.simulator import mspdebug
from tests.simulator.programs import bench_for

OLD, NEW = "msp430f1611", "msp430f5529"
UP, CONTINUOUS, UP_DOWN = 0x10, 0x20, 0x30
ACLK, SMCLK, TACLR, TAIE, CCIE = 0x100, 0x200, 4, 2, 0x10
GIE, LPM0, LPM3, LPM4 = 8, 0x10, 0xD0, 0xF0
ACLK_CYCLES = 7_372_800 // 32_768
# The watchdog, its enable, the timer and its vector register; the vectors of CCR0 and the watchdog.
PLACES = {
    OLD: (0x120, 0x00, 0x160, 0x12E, 0xFFEC, 0xFFF4),
    "msp430f2618": (0x120, 0x00, 0x160, 0x12E, 0xFFF2, 0xFFF4),
    NEW: (0x15C, 0x100, 0x340, 0x36E, 0xFFEA, 0xFFF2),
    "cw308-msp430": (0x15C, 0x100, 0x340, 0x36E, 0xFFEA, 0xFFF2),
}


def program(target, text, first="reti", others="mov &TAIV, r9; reti", watchdog="reti"):
    """`first`, `others` and `watchdog` are handlers."""
    wdt, enable, timer, iv, vector, wdt_vector = PLACES[target]
    names = {"WDTCTL": wdt, "IE1": enable, "TACTL": timer, "TAIV": iv, "TAR": timer + 0x10}
    names |= {f"CCTL{n}": timer + 2 + 2 * n for n in range(3)}
    names |= {f"CCR{n}": timer + 0x12 + 2 * n for n in range(3)}
    source = ";".join(
        [
            *(f".set {name}, {address}" for name, address in names.items()),
            f".global _start; _start: mov #__stack, sp; mov #0x5a80, &WDTCTL; {text}; end: jmp end",
            f"first: {first}; others: {others}; watchdog: {watchdog}",
            '.section .first, "a"; .word others, first; .section .watchdog, "a"; .word watchdog',
            '.section .resetvec, "a"; .word _start',
        ]
    )
    places = f"-Wl,--no-relax,--section-start=.first={vector - 2:x},--section-start=.watchdog={wdt_vector:x}"
    with tempfile.TemporaryDirectory() as name:
        chip, path, elf = CHIPS[target], Path(name, "a.s"), Path(name, "a.elf")
        path.write_text(source.replace(";", "\n") + "\n")
        TOOLCHAINS["msp430"].compile(chip, ["-nostdlib", places, str(path), "-o", str(elf)])
        return Image(chip, elf.read_bytes())


def entries(image, handler, count):
    """The machine, and the cycles at which it begins a handler."""
    machine, cycles = Machine(image), []
    machine.breakpoints = [image.symbols[handler].address]
    while len(cycles) < count and machine.run(1 << 26) == Stop.breakpoint:
        cycles.append(machine.cycles)
    return machine, cycles


def periods(image, handler="first"):
    return set(np.diff(entries(image, handler, 5)[1]))


BUSY, ASLEEP = "1: add r4, r5; push r5; xor @sp+, r4; jmp 1b", "1: bis r8, sr; jmp 1b"


@pytest.mark.parametrize("compares", [True, False])
@pytest.mark.parametrize(
    ("mode", "divider", "main"), [(UP, 0, BUSY), (UP, 2, ASLEEP), (CONTINUOUS, 0, ASLEEP), (UP_DOWN, 1, BUSY)]
)
def test_every_step_agrees_with_mspdebug(mode, divider, main, compares):
    enable = "".join(f"mov #{CCIE}, &CCTL{n}; " for n in range(2)) if compares else ""  # its third is silent
    control = SMCLK | mode | divider << 6 | (0 if compares else TAIE)
    image = program(
        OLD,
        f"{enable}mov #211, &CCR0; mov #53, &CCR1; mov #3, r4; mov #{LPM0}, r8; "
        f"mov #{GIE + 1}, r7; add #{0xFF00 if mode == CONTINUOUS else 5}, r15; mov r15, &TAR; "
        f"mov #{control}, &TACTL; bis r7, sr; {main}",
        first="add r4, r10; bic r8, 0(sp); reti",
        others="mov &TAIV, r9; add r9, r11; reti",
    )
    theirs = Machine(image)
    ours, steps = theirs.fork(), []
    # mspdebug's timer starts 4 cycles before the write to it, as the instruction begins. And it raises CCIFG
    # on leaving a count, where the user's guide has it on reaching one.
    ours.registers = [0] * 15 + [(4 >> divider) - compares]
    for _ in range(1000):
        ours.run(1)
        steps.append((ours.registers[:15], ours.cycles))
    timer = "simio add timer a", "simio config a irq0 6", "simio config a irq1 5"
    states, _ = mspdebug.run(theirs, image.chip.ram, ["step"] * len(steps), timer)
    for number, ((registers, cycles), state) in enumerate(zip(steps, states, strict=True)):
        if not registers[2] & GIE:  # mspdebug keeps the arithmetic flags on entering a handler
            registers[2] = state.registers[2] & 0x107
        assert (state.registers[:15], state.cycles) == (registers, cycles), f"step {number}"
    assert ours.registers[11] and bool(ours.registers[10]) == compares


def ticking(control, more="", sleep=LPM0):
    return f"{more}; mov #99, &CCR0; mov #{CCIE}, &CCTL0; mov #{control}, &TACTL; bis #{GIE | sleep}, sr"


@pytest.mark.parametrize(
    ("target", "text", "cycles"),
    [
        *((target, ticking(SMCLK | UP), 100) for target in PLACES),
        (OLD, ticking(SMCLK | UP_DOWN | 3 << 6), 2 * 99 * 8),
        (OLD, ticking(SMCLK | CONTINUOUS), 65_536),
        (OLD, ticking(ACLK | UP, sleep=LPM3), 100 * ACLK_CYCLES),
        (OLD, ticking(ACLK | UP, "mov.b #0x20, &0x57"), 400 * ACLK_CYCLES),  # DIVA
        (OLD, ticking(SMCLK | UP, "mov.b #0x16, &0x58"), 400),  # MCLK / 2 and SMCLK / 8
        (NEW, ticking(SMCLK | UP | 1 << 6, "mov #2, &TACTL + 0x20"), 600),  # TAIDEX
        (NEW, ticking(SMCLK | UP, "mov #0x0001, &0x16A"), 50),  # MCLK / 2
        (NEW, ticking(SMCLK | UP, sleep=LPM4), 100),  # the timer keeps its clock on
    ],
)
def test_periods(target, text, cycles):
    assert periods(program(target, text)) == {cycles}


@pytest.mark.parametrize(
    "text", [ticking(SMCLK | UP, sleep=LPM3), ticking(ACLK | UP, sleep=LPM4), ticking(SMCLK), "bis #0x18, sr"]
)
def test_a_core_that_nothing_can_wake_is_idle_at_once(text):
    machine, cycles = entries(program(OLD, text), "first", 1)
    assert not cycles and machine.stop == Stop.idle and machine.cycles < 50


@pytest.mark.parametrize(
    ("target", "control", "cycles"),
    [
        *((OLD, 0x18, 32_768), (OLD, 0x1A, 512), (OLD, 0x1F, 64 * ACLK_CYCLES)),
        *((NEW, 0x1B, 2**19), (NEW, 0x1D, 8192), (NEW, 0x3E, 512 * ACLK_CYCLES)),
    ],
)
def test_the_watchdogs_intervals(target, control, cycles):
    text = f"mov #{0x5A00 | control}, &WDTCTL; bis.b #1, &IE1; bis #{GIE | LPM0}, sr"
    assert periods(program(target, text), "watchdog") == {cycles}


def test_the_watchdog_bites_after_the_interval_that_was_chosen():
    loop = "mov #{}, r4; 1: dec r4; jne 1b; mov #0x5a80, &WDTCTL"
    bench_for(program(NEW, "mov #0x5a0b, &WDTCTL; " + loop.format(60_000)))
    with pytest.raises(BenchError, match="watchdog has reset"):
        bench_for(program(NEW, "mov #0x5a0e, &WDTCTL; " + loop.format(200)))


@pytest.mark.parametrize(
    ("target", "overflow", "entry"), [(OLD, 10, 6), ("msp430f2618", 10, 5), (NEW, 14, 6)]
)
def test_priorities_and_the_instruction_after_eint(target, overflow, entry):
    pending = "".join(f"mov #{CCIE | 1}, &CCTL{n}; " for n in range(3))
    image = program(
        target,
        f"mov #0x2400, r5; {pending} mov #{TAIE | 1}, &TACTL; nop; eint; "
        "after: mov #1, r6; mov #2, r6; dint; nop",
        first="mov r6, 0(r5); incd r5; reti",
        others="mov &TAIV, 0(r5); incd r5; reti",
    )
    assert np.frombuffer(bench_for(image).peek(0x2400, 10), "<u2").tolist() == [1, 2, 4, overflow, 0]
    assert entries(image, "first", 1)[1][0] - entries(image, "after", 1)[1][0] == 1 + entry


def test_a_stopwatch_by_reading_and_by_capture():
    wait = "mov #{}, r4; 1: dec r4; jne 1b"  # 2 cycles, and 3 a round
    bench = bench_for(
        program(
            NEW,
            f"mov #{SMCLK | CONTINUOUS | TACLR}, &TACTL; mov &TAR, r5; {wait.format(50_000)}; mov &TAR, r6; "
            f"mov &TACTL, r7; mov #0xE100, &CCTL1; xor #0x1000, &CCTL1; mov &CCR1, r8; {wait.format(100)}; "
            "xor #0x1000, &CCTL1; mov &CCTL1, r10; xor #0x1000, &CCTL1; mov &CCTL1, r11; mov &CCR1, r9",
        )
    )
    r = bench.machine.registers
    assert r[6] - r[5] == (3 + 2 + 150_000) % 65_536 and r[7] & 1
    assert r[9] - r[8] == 3 + 302 + 5 + 3 + 5 and (r[10] & 3, r[11] & 3) == (1, 3)  # the last one overflowed


def test_a_period_below_the_count_starts_the_timer_over():
    text = f"mov #5000, &TAR; mov #1000, &CCR0; mov #{SMCLK | UP}, &TACTL; mov &TAR, r5"
    assert bench_for(program(OLD, text)).machine.registers[5] < 5


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (f"mov #{UP}, &TACTL", "from a pin"),
        ("mov #0x4100, &CCTL1", "from a pin"),
        ("bis.b #0x80, &IE1; bic.b #1, &0x70; eint; nop; nop", "vector, at 0xfff0, has no handler"),
    ],
)
def test_faults(text, complaint):
    with pytest.raises(BenchError, match=complaint):
        bench_for(program(OLD, text))


def test_a_trace_with_sleep_and_interrupts_is_the_same_in_any_window():
    pulse = (
        "bis.b #2, &0x204; bis.b #2, &0x202; mov #60, r4; 1: bis #0x18, sr; dec r4; jne 1b; bic.b #2, &0x202"
    )
    image = program(
        NEW,
        f"bis #{LPM0}, sr; {ticking(SMCLK | UP, sleep=0)}; {pulse}; dint; nop",
        first=f"add r4, r5; bic #{LPM0}, 0(sp); reti",
    )
    ready = bench_for(image)
    ready.machine.status = 0

    def armed(window):
        bench = ready.fork()
        bench.arm(Acquisition(Window.parse(window)))
        return bench

    whole = np.concatenate(list(armed(None).samples()))
    assert abs(len(whole) - 6000) < 30
    for start in (1, 97, 2500, 4999):
        assert np.array_equal(np.concatenate(list(armed(f"{start}:").samples())), whole[start:])
    path = np.concatenate([block.instruction for block in armed(None).path()])
    assert (
        np.count_nonzero(path == image.symbols["first"].address + 1) == np.count_nonzero(path % 2) == 60 * 6
    )


@pytest.mark.parametrize(
    "section",
    [
        "dint; nop; bit.b #0x40, &2; eint; nop",  # polls the receiver
        f"bic #{CCIE}, &CCTL0; {'nop; ' * 40} bis #{CCIE}, &CCTL0",
    ],
    ids=["all", "one"],
)
def test_a_loop_with_a_critical_section_still_waits_for_its_timer(section):
    text = f"{ticking(ACLK | UP, sleep=0)}; 1: {section}; tst r5; jeq 1b; mov #7, r6; clr &TACTL"
    assert bench_for(program(OLD, text, first="inc r5; reti")).machine.registers[6] == 7
