"""What mspdebug cannot check: the MSP430X instructions, the newer cores' timing, and faults."""

import random
from dataclasses import replace

import pytest

from leaklab.capture import BenchError
from leaklab.capture.simulator._native import Fault, Machine, Space, Stop
from tests.simulator.programs import assemble, bench_for, time_each

CORES = "msp430f1611", "msp430f2618", "msp430f5529"
DATA = 0x2400  # in the RAM of all three
SETUP = f"mov #0x3000, sp; mov #{DATA}, r5; mov #next, r6; mov r6, &{DATA}; clr &{DATA + 2}"

# For the classic core, CPUX and CPUXv2.
CYCLES = {
    "add r4, r7": (1, 1, 1),
    "add #8, r7": (1, 1, 1),
    "add #3, r7": (2, 2, 2),
    "add @r5+, r7": (2, 2, 2),
    "add 2(r5), r7": (3, 3, 3),
    "add r4, 2(r5)": (4, 4, 4),
    "add @r5, 2(r5)": (5, 5, 5),
    "add 2(r5), 2(r5)": (6, 6, 6),
    "mov #1, 2(r5)": (4, 3, 3),
    "cmp @r5+, 2(r5)": (5, 4, 4),
    "bit.b 2(r5), 2(r5)": (6, 5, 5),
    "mov r6, pc": (2, 2, 3),
    "mov @r5, pc": (3, 3, 4),
    "mov @r5+, pc": (3, 3, 4),
    "mov #next, pc": (3, 3, 3),
    f"mov &{DATA}, pc": (3, 3, 5),
    "rra r7": (1, 1, 1),
    "swpb @r5": (3, 3, 3),
    "sxt 2(r5)": (4, 4, 4),
    "push r4": (3, 3, 3),
    "push @r5+": (4, 3, 3),
    "push #3": (4, 3, 3),
    "push 2(r5)": (5, 4, 4),
    "push 2(sp)": (5, 5, 4),
    "call r6": (4, 3, 4),
    "call @r5": (4, 4, 4),
    "call @r5+": (5, 4, 4),
    "call #next": (5, 4, 4),
    "sub #2, r5|call 2(r5)": (5, 4, 5),
    f"call &{DATA}": (5, 4, 6),
    "push r6|ret": (3, 3, 4),
    "push r6; push #0|reti": (5, 3, 5),
    "jmp next": (2, 2, 2),
    "setz|jne next": (2, 2, 2),
}

# For CPUX and CPUXv2.
EXTENDED_CYCLES = {
    "pushm.w #3, r10": (5, 5),
    "popm.a #3, r10": (8, 8),
    "rlam #3, r7": (3, 3),
    "rpt #7 { rrax r7": (8, 8),
    "mov #4, r8|rpt r8 { addcx r7, r7": (6, 6),
    "addx.a r4, r7": (2, 2),
    "addx.a @r5, r7": (4, 4),
    "addx.w r4, 2(r5)": (5, 5),
    "addx.a 4(r5), 4(r5)": (10, 10),
    "movx.a 4(r5), 4(r5)": (8, 8),
    "rrax.a @r5": (6, 6),
    "pushx.a r4": (5, 5),
    "mova r4, r7": (1, 1),
    "adda #0x12345, r7": (2, 2),
    "mova @r5+, r7": (3, 3),
    "mova r7, 4(r5)": (4, 4),
    "calla #next": (4, 5),
    "calla @r5": (5, 6),
    "pushx.a r6|reta": (3, 4),
}


def program(text, target="msp430f5529"):
    watchdog = 0x120 if target in CORES[:2] else 0x15C
    stack = 0x2400 if target == "cw308-msp430" else 0x3000
    return assemble(
        target, f"mov #0x5a80, &{watchdog}; mov #{stack}, sp; {text}; 9: jmp 9b".replace(";", "\n")
    )


def run(text, target="msp430f5529"):
    return bench_for(program(text, target))


@pytest.mark.parametrize("column", range(3), ids=CORES)
def test_each_core_keeps_to_its_cycle_table(column):
    expected = {text: cycles[column] for text, cycles in CYCLES.items()}
    expected |= {text: cycles[column - 1] for text, cycles in EXTENDED_CYCLES.items() if column}
    setups = {f"{SETUP}; {text}" if "|" in text else f"{SETUP}|{text}": n for text, n in expected.items()}
    assert time_each(CORES[column], "", setups) == setups


def signed(value, bits):
    return value - (value >> (bits - 1) << bits)


def define(name, bits, a, b, carry):
    """The result, C and V of `name a, b`, by the user's guide. None leaves a flag as it was."""
    size = 1 << bits
    if name in ("add", "addc", "sub", "subc", "cmp"):
        step = 1 if name.startswith("add") else -1
        extra = {"addc": carry, "subc": 1 - carry}.get(name, 0)
        total = b + step * (a + extra)
        true = signed(b, bits) + step * (signed(a, bits) + extra)
        return total % size, total >= (size if step == 1 else 0), true != signed(total % size, bits)
    return {
        "mov": (a, None, None),
        "bic": (b & ~a, None, None),
        "bis": (b | a, None, None),
        "and": (a & b, a & b != 0, False),
        "bit": (a & b, a & b != 0, False),
        "xor": (a ^ b, a != b, min(a, b) >= size // 2),
        "rra": (signed(b, bits) // 2 % size, b % 2, False),
        "rrc": (b // 2 + carry * size // 2, b % 2, False),
        "rru": (b // 2, b % 2, False),
    }[name]


def check(forms):
    """Each form is an instruction with its source in r6 and at r4, and its destination in r7 or at r5."""
    image = program("; ".join(f"at{n}: {form[0]}" for n, form in enumerate(forms)))
    machine, rng = Machine(image), random.Random(1)
    for n, (text, name, bits, repeats) in enumerate(forms):
        size, in_memory = 1 << bits, "r5" in text
        for _ in range(12):
            a, b = (rng.choice((0, size // 2, size - 1, *rng.sample(range(1 << 20), 3))) for _ in "ab")
            a = 0x9ABCD if "#0x" in text else a
            status = rng.randrange(0x200) & 0x107
            machine.registers = [0] * 4 + [DATA, DATA + 8, a, b]
            machine.poke(DATA, a.to_bytes(8, "little") + b.to_bytes(4, "little"))
            machine.status, machine.pc = status, image.symbols[f"at{n}"].address
            machine.run(1)

            result, carry = b % size, status & 1
            for _ in range(repeats):
                source = result if "rla" in text else a % size
                result, carry, overflow = define(name, bits, source, result, carry)
            if carry is not None:
                status = carry | (result == 0) << 1 | (result >= size // 2) << 2 | overflow << 8
            if name in ("cmp", "bit"):
                result = b
            elif in_memory:
                result |= b // size * size
            found = int.from_bytes(machine.peek(DATA + 8, 4), "little") if in_memory else machine.registers[7]
            assert (found, machine.status) == (result, status), f"{text} on {a:#x}, {b:#x}"


WIDTHS = {"b": 8, "w": 16, "a": 20}


@pytest.mark.parametrize(
    "name", ["mov", "add", "addc", "sub", "subc", "cmp", "bit", "bic", "bis", "xor", "and"]
)
def test_extended_instructions_with_two_operands(name):
    check(
        [
            (f"{name}x.{suffix} {source}, {destination}", name, bits, 1)
            for suffix, bits in WIDTHS.items()
            for source in ("r6", "@r4", "@r4+", f"&{DATA}", f"#{0x9ABCD % 2**bits:#x}")
            for destination in ("r7", "0(r5)")
        ]
    )


def test_shifts_and_repeats():
    forms = [("rpt #5 { addcx.a r6, r7", "addc", 20, 5), ("rpt #16 { rlax.w r7", "add", 16, 16)]
    for suffix, bits in WIDTHS.items():
        forms += [
            (f"{name}x.{suffix} {to}", name, bits, 1) for name in ("rra", "rrc") for to in ("r7", "@r5")
        ]
        forms += [(f"rpt #3 {{ {name}x.{suffix} r7", name, bits, 3) for name in ("rra", "rrc", "rru")]
        forms += [
            (f"{name}m.{suffix} #{count}, r7", name.replace("rla", "add"), bits, count)
            for name in ("rra", "rrc", "rru", "rla")
            for count in (1, 2, 3, 4)
            if bits > 8
        ]
    check(forms)


def test_address_instructions():
    forms = [
        (f"{name}a {source}, r7", name, 20, 1)
        for name in ("mov", "add", "sub", "cmp")
        for source in ("r6", "#0x9abcd")
    ]
    forms += [(f"mova {source}, r7", "mov", 20, 1) for source in ("@r4", "@r4+", f"&{DATA}")]
    check([*forms, ("mova r6, 0(r5)", "mov", 20, 1)])


@pytest.mark.parametrize(
    ("text", "r7"),
    [
        ("mova #0x12380, r7; sxt r7", 0xFFF80),
        ("mova #0x12380, r7; sxtx.a r7", 0xFFF80),
        ("mova #0x12345, r7; swpb r7", 0x4523),
        ("mova #0x12345, r7; swpbx.a r7", 0x14523),
        ("mova #0x19999, r7; clrc; daddx.a #0x10001, r7", 0x30000),
        (f"mov #{DATA}, r7; movx.a @r7+, r8", DATA + 4),
        (f"mova #0xabcde, r6; mova r6, &{DATA}; mov #{DATA + 6}, r5; mova -6(r5), r7", 0xABCDE),
        (f"mova #0xabcde, r6; mov #{DATA + 6}, r5; mova r6, -6(r5); movx.a -6(r5), r7", 0xABCDE),
        ("mova #0xabcde, r9; mov #1, r10; pushm.a #2, r10; popm.a #2, r8", 0xABCDE),
        ("mova #0xabcde, r9; mov #1, r10; pushm.w #2, r10; pop r7", 0xBCDE),
        ("mova #0xabcde, r9; pushx.a r9; popx.a r7", 0xABCDE),
        ("calla #1f; 9: jmp 9b; 1: mov sp, r7; reta", 0x2FFC),
        ("push #0x1234; pop.b r8; mov sp, r7", 0x3000),
        ("jmp 1f; .word 0x1234, 5; 1: movx.a -8(pc), r7", 0x51234),
    ],
)
def test_single_cases(text, r7):
    assert run(text).machine.registers[7] == r7


@pytest.mark.parametrize(
    ("target", "text", "complaint"),
    [
        ("msp430f1611", ".word 0x1504", "opcode 0x1504"),  # pushm
        ("msp430f5529", ".word 0x1800, 0x4405", "opcode 0x1800"),  # a reserved width
        ("msp430f1611", "mov &0x3900, r4", "read of 0x3900"),
        ("msp430f1611", f"mov #{DATA + 1}, r4; mov @r4, r4", "odd address 0x2401"),
        ("msp430f5529", "movx &0x12400, r4", "read of 0x12400"),
        ("msp430f5529", "clr &0x8000", "write to 0x8000"),
        ("cw308-msp430", "clr &start", "holds code or constants"),
        ("msp430f5529", "mov #0x23fe, sp", "stack has grown"),
        ("msp430f5529", "br #0x8000", "left the program"),
        ("msp430f5529", "br #2", "left the program"),
        ("msp430f5529", "calla #0x10000", "beyond the 64 KB"),
        ("msp430f1611", "clr &0x120", "without its password"),
        ("msp430f1611", "mov #0x5a00, &0x120; 1: nop; jmp 1b", "watchdog has reset"),
    ],
)
def test_faults(target, text, complaint):
    with pytest.raises(BenchError, match=complaint):
        run(text, target)


def test_free_fram_can_be_written():
    assert run("mov #0x1234, &0x8000", "cw308-msp430").peek(0x8000, 2) == b"\x34\x12"


def test_fr5969_pins_wait_for_their_lock():
    pulse = "bis.b #2, &0x204; bis.b #2, &0x202; nop; bic.b #2, &0x202"
    assert run(f"bic #1, &0x130; {pulse}", "cw308-msp430").trigger_cycles() == 5
    with pytest.raises(BenchError, match="trigger"):
        run(pulse, "cw308-msp430").trigger_cycles()


def test_a_sleeping_core_stays_asleep():
    bench = run("bis #0x10, sr; mov #1, r7")
    bench.advance(100)
    assert bench.machine.registers[7] == 0


def test_breakpoints_and_leaving_a_function():
    image = program("call #work; mov r7, r8; again: call #work; 9: jmp 9b; work: inc r7; ret")
    machine, work = Machine(image), image.symbols["work"].address
    machine.breakpoints = [work]
    assert (machine.run(100), machine.pc, machine.registers[7]) == (Stop.breakpoint, work, 0)
    first = machine.fork()
    assert (machine.run(100), machine.registers[8]) == (Stop.breakpoint, 1)
    machine.leave()
    assert (machine.run(100), machine.registers[7], machine.sp) == (Stop.idle, 1, 0x3000)
    machine.restore(first)
    machine.breakpoints = []
    assert (machine.run(100), machine.registers[7]) == (Stop.idle, 2)


def test_flash_that_is_poked_is_data_of_that_fork_alone():
    image = program("mov &key, r7; 9: jmp 9b; key: .word 5")
    machine = Machine(image)
    poked = machine.fork()
    poked.poke(image.symbols["key"].address, b"\x34\x12", Space.flash)
    assert [each.run(100) and each.registers[7] for each in (poked, machine)] == [0x1234, 5]
    with pytest.raises(Fault, match="not in program memory"):
        machine.poke(DATA, b"1", Space.flash)


def test_a_lenient_machine_lists_what_it_lets_through():
    machine = Machine(program("mov #7, &0x700; mov &0x700, r7; 1: bit #0x100, &0x70c; jeq 1b; clr &0x1c00"))
    machine.tolerate()
    with pytest.raises(Fault, match="write to 0x1c00"):
        machine.run(1000)
    assert machine.registers[7] == 7
    assert [access[:2] for access in machine.unmodelled] == [(0x700, False), (0x700, True), (0x70C, False)]


def test_another_trigger_pin():
    image = program("bis.b #8, &0x205; bis.b #8, &0x203; nop; bic.b #8, &0x203")
    assert bench_for(replace(image, chip=image.chip.with_trigger("P2.3"))).trigger_cycles() == 5


def test_enlarged_ram_moves_the_stack_of_an_unchanged_image():
    image = assemble("cw308-msp430", "mov #0x2400, sp\npush #77\n1: jmp 1b")
    assert bench_for(replace(image, chip=image.chip.with_ram(0x2800))).peek(0x43FE, 2) == b"M\0"
    with pytest.raises(BenchError, match="inside the enlarged RAM"):
        bench_for(replace(image, chip=image.chip.with_ram(0x2802)))
