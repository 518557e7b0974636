"""EEPROM, flash and enlarged RAM, the larger core, and what the host can do to an AVR."""

from dataclasses import replace

import pytest

from leaklab.capture import BenchError
from leaklab.capture.simulator._native import MOST_UNMODELLED, Fault, Machine, Space, Stop
from leaklab.firmware import CHIPS, SpecError
from tests.simulator.programs import assemble, bench_for, compile_avr
from tests.simulator.simavr import Simavr

AVRS = [target for target, chip in CHIPS.items() if chip.architecture == "avr"]

MEMORIES = """
#include <avr/eeprom.h>
#include <avr/pgmspace.h>

uint8_t EEMEM stored[40] = "kept in the EEPROM";
const uint8_t PROGMEM constant[4] = {1, 2, 3, 4};
uint8_t copy[40];

int main(void) {
    eeprom_read_block(copy, stored, 40);
    for (uint8_t n = 0; n < 40; n++)
        copy[n] += pgm_read_byte(constant + n % 4);
    eeprom_update_block(copy, (void *)700, 40);
    eeprom_write_byte(stored, 0xF0);
    eeprom_busy_wait();
}
"""


def finished(machine):
    assert machine.run(10**7) == Stop.idle
    return machine


def added(stored, constant):
    return bytes(byte + constant[n % 4] for n, byte in enumerate(stored.ljust(40, b"\0")))


@pytest.mark.parametrize("target", AVRS)
def test_the_c_library_reads_and_writes_the_eeprom(target):
    image = compile_avr(target, MEMORIES)
    machine = finished(Machine(image))
    content = machine.peek(0, 1024, Space.eeprom)
    assert content[:5] == b"\xf0ept "
    assert content[699:741] == b"\xff" + added(b"kept in the EEPROM", [1, 2, 3, 4]) + b"\xff"
    if target != "cw308-xmega":
        theirs = Simavr(image, own_uart=False)
        theirs.run_to(machine.cycles)
        assert content == theirs.eeprom(1024)
        # simavr is never busy; the datasheets give 8.448 ms and 3.4 ms for a byte.
        each = 8.448e-3 * 7_372_800 if target == "atmega128" else 3.4e-3 * 16e6
        assert machine.cycles == pytest.approx(41 * each, rel=0.01)


@pytest.mark.parametrize("target", AVRS)
def test_keys_poked_into_flash_and_eeprom_stay_in_their_fork(target):
    image = compile_avr(target, MEMORIES)
    ready, copy, constant = Machine(image), image.symbols["copy"].address, image.symbols["constant"].address
    changed = ready.fork()
    changed.poke(0, b"KE", Space.eeprom)
    changed.poke(constant + 3, b"\x09", Space.flash)
    changed.poke(constant, b"\x07", Space.flash)
    assert changed.peek(constant, 4, Space.flash) == bytes([7, 2, 3, 9])
    assert finished(changed).peek(copy, 40) == added(b"KEpt in the EEPROM", [7, 2, 3, 9])
    changed.restore(ready)
    assert finished(changed).peek(copy, 40) == added(b"kept in the EEPROM", [1, 2, 3, 4])
    assert ready.peek(700, 1, Space.eeprom) == b"\xff"
    for space, memory in (Space.eeprom, image.chip.eeprom), (Space.flash, image.chip.flash):
        with pytest.raises(Fault, match="is not in"):
            ready.poke(memory.stop, b"x", space)


def test_an_eeprom_write_needs_its_two_steps_close_together_and_interrupts_when_done():
    text = """
    #include <avr/interrupt.h>
    ISR(EE_READY_vect) { EECR = 0; PORTC = 0; }
    int main(void) {
        EEDR = 0x11; EECR |= _BV(EEPE);
        EEAR = 1; EECR |= _BV(EEMPE); __builtin_avr_delay_cycles(5); EECR |= _BV(EEPE);
        EEAR = 2; EECR |= _BV(EEMPE); EECR |= _BV(EEPE);
        DDRC = PORTC = 1; EECR |= _BV(EERIE); sei();
        for (;;);
    }"""
    bench = bench_for(compile_avr("atmega328p", text))
    assert bench.machine.peek(0, 3, Space.eeprom) == b"\xff\xff\x11"
    assert bench.trigger_cycles() == pytest.approx(3.4e-3 * 16e6, abs=30)


FAR_CALLS = """
    ldi r16, 1; out 0x3c, r16; ldi r30, pm_lo8(far); ldi r31, pm_hi8(far)
    eicall; call far; rcall near; ldi r30, pm_lo8(near); ldi r31, pm_hi8(near); icall
    ldi r16, 3; out 0x3b, r16; ldi r30, lo8(byte); ldi r31, hi8(byte); elpm r3, Z; jmp last
    near: inc r2; ret
    .org 0x1fffc; low: rjmp 1f; nop
    far: ldi r17, 2; 2: rcall low; dec r17; brne 2b; call near; 1: ret
    .org 0x30000; byte: .byte 0x5a, 0; last: nop; end: rjmp end
"""


def test_the_atmega2560_calls_across_its_flash_as_in_simavr():
    image = assemble("atmega2560", FAR_CALLS.replace(";", "\n"))
    ours, theirs = Machine(image), Simavr(image, own_uart=False)
    while ours.run(1) != Stop.idle:
        assert (ours.registers, ours.status, ours.sp, ours.pc, ours.cycles) == theirs.run_to(ours.cycles)
        assert ours.peek(0x21F0, 16) == theirs.peek(0x21F0, 16)
    assert (ours.pc, ours.registers[2:4]) == (image.symbols["end"].address, [4, 0x5A])


@pytest.mark.parametrize("opcode", [0x95D8, 0x9519])
def test_the_atmega328p_has_neither_elpm_nor_eicall(opcode):
    with pytest.raises(BenchError, match=f"opcode {opcode:#x}"):
        bench_for(assemble("atmega328p", f".word {opcode}"))


@pytest.mark.parametrize("target", AVRS)
def test_enlarged_ram_gives_an_unchanged_image_a_larger_stack(target):
    text = """volatile char sum;
    __attribute__((noinline)) void work(void) {
        volatile char big[20000]; big[0] = big[19999] = 3; sum = big[0];
    }
    int main(void) { work(); }"""
    image = compile_avr(target, text)
    with pytest.raises(BenchError):
        bench_for(image)
    bench = bench_for(replace(image, chip=image.chip.with_ram(32768)))
    assert bench.peek(image.symbols["sum"].address, 1) == b"\x03"
    assert 20000 < bench.peak_stack() < 20020


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda chip: chip.with_ram(2047), "2048 to 65280 bytes"),
        (lambda chip: chip.with_ram(65281), "2048 to 65280 bytes"),
        (lambda chip: chip.with_trigger("PA0"), "no pin 'PA0'; choose one of PB0 to PB7, PC0 to PC6"),
        (lambda chip: chip.with_trigger("PC7"), "no pin 'PC7'"),
        (lambda chip: chip.with_trigger(""), "no pin ''"),
        (lambda chip: chip.with_uart("USART1"), "no UART 'USART1'; choose one of USART0"),
        (lambda chip: chip.require_hal(), "not built for the atmega328p"),
    ],
)
def test_what_a_chip_does_not_have_is_refused(change, complaint):
    with pytest.raises(SpecError, match=complaint):
        change(CHIPS["atmega328p"])


@pytest.mark.parametrize(
    ("target", "pin", "pulse"),
    [
        ("atmega328p", "pb5", "DDRB = 32; PINB = 32; PINB = 32"),
        ("atmega2560", "PL7", "DDRL = 128; PORTL = 128; PORTL = 0"),
        ("atmega128", "PF1", "DDRF = 2; PORTF = 2; PORTF = 0"),
        ("cw308-xmega", "PD3", "PORTD.DIR = 8; PORTD.OUTTGL = 8; PORTD.OUTCLR = 8"),
    ],
)
def test_the_trigger_can_be_any_pin(target, pin, pulse):
    image = compile_avr(target, f"#include <avr/io.h>\nint main(void) {{ {pulse}; }}")
    assert bench_for(image).machine.last_pulse < 0
    assert bench_for(replace(image, chip=image.chip.with_trigger(pin))).trigger_cycles() in (1, 2)


def test_a_lenient_machine_lists_what_its_forks_let_through():
    text = """#include <avr/io.h>
    volatile uint8_t sum;
    int main(void) {
        SPDR = 1; while (!(SPSR & _BV(SPIF)));
        ADCSRA = 0xC0; while (ADCSRA & 0x40);
        for (unsigned n = 0; n < 1000; n++) sum += *(volatile uint8_t *)(0x1000 + n);
        if (GPIOR0) *(volatile uint8_t *)0x1000 = 1;
    }"""
    image = compile_avr("atmega328p", text)
    ready = Machine(image)
    with pytest.raises(Fault, match="write to 0x004e"):
        finished(ready.fork())
    ready.tolerate()
    finished(ready.fork())
    listed = [(address, written) for address, written, _ in ready.unmodelled]
    assert listed[:4] == [(0x4D, False), (0x4E, True), (0x7A, True), (0x1000, False)]
    assert len(listed) == MOST_UNMODELLED
    main = image.symbols["main"]
    assert all(main.address <= pc < main.address + main.size for _, _, pc in ready.unmodelled)

    wild = Machine(compile_avr("atmega328p", text.replace("if (GPIOR0)", "")))
    wild.tolerate()
    with pytest.raises(Fault, match="write to 0x1000, beyond the end of RAM"):
        finished(wild)


@pytest.mark.parametrize("target", ["atmega328p", "atmega2560"])
def test_breakpoints_stop_inside_a_run_of_instructions_and_change_nothing(target):
    text = "ldi r16, 3; 1: call f; dec r16; brne 1b; rjmp .-2;"
    text += "f: add r2, r16; inside: adc r3, r16; adc r4, r16; ret"
    image = assemble(target, text.replace(";", "\n"))
    plain, broken, stubbed = Machine(image), Machine(image), Machine(image)
    broken.breakpoints = [image.symbols["inside"].address]
    assert [broken.run(1000) for _ in range(4)] == [Stop.breakpoint] * 3 + [Stop.idle]
    assert (broken.cycles, broken.registers) == (finished(plain).cycles, plain.registers)

    stubbed.breakpoints = [image.symbols["f"].address]
    while stubbed.run(1000) == Stop.breakpoint:
        stubbed.leave()
    assert (stubbed.pc, stubbed.sp, stubbed.registers[2]) == (plain.pc, plain.sp, 0)
