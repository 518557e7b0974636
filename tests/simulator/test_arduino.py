"""Firmware that is driven by interrupts: when it has answered, and when it only waits."""

from dataclasses import replace

import pytest

import leaklab
from leaklab.capture.simulator._native import Machine, Stop
from tests.custom.projects import configure
from tests.simulator.arduino import build_sketch
from tests.simulator.programs import bench_for, compile_avr
from tests.simulator.simavr import Simavr

PATIENCE = 2**25  # cycles

# One sketch with many habits, since each build takes time. A command's first letter chooses among them.
SKETCH = """
unsigned long due;

void setup() {
    Serial.begin(115200);
    pinMode(LED_BUILTIN, OUTPUT);
    Serial.println("ready");
}

void loop() {
    const int command = Serial.read();
    const unsigned long began = command == 'd' ? millis() : 0;
    if (command == 'd') {
        Serial.print("wait ");
        delay(Serial.parseInt());
        Serial.print((millis() - began) / 10 * 10);
    } else if (command == 's') {
        String text = Serial.readString();
        text.toUpperCase();
        Serial.print(text);
    } else if (command == 'l') {
        Serial.print("soon ");
        due = millis() + 1500;
    } else if (command == 'e') {
        for (char block[4];;)
            Serial.write(block, Serial.readBytes(block, 4));
    } else if (command == 'p') {
        for (;; delay(250))
            while (Serial.available())
                Serial.write(Serial.read());
    } else if (command == 'q') {
        Serial.print("bye");
        Serial.flush();
        for (;;) {}
    }
    if (due && millis() > due) {
        due = 0;
        Serial.print("late");
    }
}
"""


def ask(bench, command):
    began = bench.cycles
    bench.write(command)
    return bench.read(), bench.cycles - began


@pytest.mark.parametrize("target", ["atmega328p", "atmega2560"])
def test_a_sketch_answers_as_in_simavr_and_is_idle_at_once(target):
    image = build_sketch(target, SKETCH)
    ours, theirs = bench_for(image), Simavr(image, own_uart=False)
    assert ours.read() == theirs.talk(b"", 100_000) == b"ready\r\n"
    assert ours.cycles < 10_000
    reply, cycles = ask(ours, b"d50;")
    assert reply == theirs.talk(b"d50;", 1_000_000) == b"wait 50"
    assert cycles == pytest.approx(50 * 16_000, rel=0.03)


@pytest.mark.parametrize(
    ("command", "answer", "most_cycles"),
    [
        (b"d2500;", b"wait 2500", 2510 * 16_000),  # a delay longer than any patience for input
        (b"s" + b"more than its buffer holds " * 4, b"MORE THAN ITS BUFFER HOLDS " * 4, 1020 * 16_000),
        (b"l", b"soon late", 1510 * 16_000),
        (b"eabcd", b"abcd", 1.1 * PATIENCE),
        (b"pabcd", b"abcd", 1.4 * PATIENCE),
        (b"q", b"bye", 10_000),
    ],
)
def test_reading_neither_hangs_nor_gives_up_before_the_answer(command, answer, most_cycles):
    bench = bench_for(build_sketch("atmega328p", SKETCH), cycle_limit=2 * PATIENCE)
    bench.read()
    reply, cycles = ask(bench, command)
    assert reply == answer
    assert cycles < most_cycles
    assert ask(bench, b"")[1] < PATIENCE / 4  # what was found out is kept


CIPHER = """
uint8_t key[4], text[4];

extern "C" __attribute__((noinline, noclone)) void mix(const uint8_t *key, uint8_t *text) {
    for (uint8_t n = 0; n < 4; n++)
        text[n] ^= key[n];
    delayMicroseconds(1200); // so that a tick of millis falls into it
}

void setup() {
    Serial.begin(115200);
    pinMode(LED_BUILTIN, OUTPUT);
    Serial.println("ready");
}

void loop() {
    if (Serial.available() < 8)
        return;
    Serial.readBytes(key, 4);
    Serial.readBytes(text, 4);
    digitalWrite(LED_BUILTIN, HIGH);
    mix(key, text);
    digitalWrite(LED_BUILTIN, LOW);
    Serial.print(millis());
    delay(2);
    Serial.print(" ms: ");
    Serial.write(text, 4);
}
"""
FIELDS = """
[fields]
key = { bytes = 4, role = "secret", value = "0f0f0f0f" }
text = { bytes = 4, role = "random" }
"""
DIALOGUE = '[uart]\nsteps = [{ send = ["key", "text"], trigger = true, await = " ms: ", reply = 4 }]'
CALL = '[call]\nfunction = "mix"\narguments = ["key", "text"]\noutputs = ["text"]'


@pytest.mark.parametrize(("target", "led"), [("atmega328p", "PB5"), ("atmega2560", "PB7")])
@pytest.mark.parametrize("way", [DIALOGUE, CALL], ids=["uart", "call"])
def test_a_sketch_runs_unchanged_from_a_config(tmp_path, target, led, way):
    elf = tmp_path / "sketch.elf"
    elf.write_bytes(build_sketch(target, CIPHER).elf)
    subject = configure(elf, f'trigger = "{led}"\n{FIELDS}{way}')
    done = leaklab.execute(subject)
    assert done.output == bytes(byte ^ 0x0F for byte in done.fields["text"])
    assert 1200 * 16 + 80 < done.cycles < 1200 * 16 + 400  # with the timer's handler in it


def test_a_loop_that_only_wakes_the_sender_is_not_idle():
    text = """#include <avr/interrupt.h>
    ISR(USART_UDRE_vect) { static uint8_t n; UCSR0B = 0x98; if (++n == 200) UDR0 = '!'; }
    int main(void) { UCSR0B = 0x98; sei(); for (;;) { __builtin_avr_delay_cycles(200); UCSR0B = 0xB8; } }"""
    machine = Machine(compile_avr("atmega328p", text))
    assert (machine.run(60_000), machine.receive()) == (Stop.budget, b"!")


# Sleeps between bytes, sends from a handler, and answers only when a timer has counted down.
HANDLERS = """
#include <avr/interrupt.h>
#include <avr/sleep.h>

volatile uint8_t byte, left, ripe, sent;

ISR(RECEIVED) { byte = DATA; left = 100; }
ISR(TICK) { if (left && !--left) ripe = 1; }
ISR(EMPTY) { DATA = byte + 1; AWAIT_SENT; }
ISR(SENT) { if (!sent++) DATA = '!'; }

int main(void) {
    SET_UP;
    sei();
    for (;;) {
        sleep_mode();
        if (ripe) {
            ripe = sent = 0;
            AWAIT_EMPTY;
        }
    }
}
"""


def atmega(n, vector, mask):
    return (
        f"RECEIVED={vector}_RX_vect EMPTY={vector}_UDRE_vect SENT={vector}_TX_vect TICK=TIMER1_OVF_vect "
        f"DATA=UDR{n} SET_UP=UBRR{n}L=8,UCSR{n}B=0x98,TCCR1B=1,{mask}=_BV(TOIE1) "
        f"AWAIT_EMPTY=UCSR{n}B=0xB8 AWAIT_SENT=UCSR{n}B=0xD8"
    )


XMEGA = (
    "RECEIVED=USARTD0_RXC_vect EMPTY=USARTD0_DRE_vect SENT=USARTD0_TXC_vect TICK=TCC0_OVF_vect "
    "DATA=USARTD0_DATA AWAIT_EMPTY=USARTD0_CTRLA=0x11 AWAIT_SENT=USARTD0_CTRLA=0x14 "
    "SET_UP=PORTD_DIR=8,USARTD0_CTRLA=0x10,USARTD0_CTRLB=0x18,TCC0_CTRLA=TCC0_INTCTRLA=PMIC_CTRL=1"
)


@pytest.mark.parametrize(
    ("target", "uart", "macros"),
    [
        ("atmega128", "USART0", atmega(0, "USART0", "TIMSK")),
        ("atmega128", "USART1", atmega(1, "USART1", "TIMSK")),
        ("atmega328p", "USART0", atmega(0, "USART", "TIMSK1")),
        ("atmega2560", "USART3", atmega(3, "USART3", "TIMSK1")),
        ("cw308-xmega", "USARTD0", XMEGA),
    ],
)
def test_sleeping_firmware_answers_from_its_handlers(target, uart, macros):
    defines = "".join(f"#define {macro.replace('=', ' ', 1)}\n" for macro in macros.split())
    image = compile_avr(target, HANDLERS.replace("\nvolatile", f"{defines}volatile", 1))
    bench = bench_for(replace(image, chip=image.chip.with_uart(uart)))
    assert [ask(bench, byte)[0] for byte in (b"a", b"x")] == [b"b!", b"y!"]
    if uart == "USART0":
        theirs = Simavr(image, own_uart=False)
        assert (theirs.talk(b"", 1000), theirs.talk(b"a", 101 * 65536)) == (b"", b"b!")
