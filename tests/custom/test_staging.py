"""What surrounds the measured call: start-up, other calls, stubs, stored keys and known answers."""

import pickle

import numpy as np
import pytest

from leaklab import InputError, analysis, check_in_step, load_firmware, record, run_audit
from leaklab.audit.variations import blind_spot
from leaklab.capture import BenchError, SimulatorBench
from leaklab.capture.simulator import startup
from leaklab.capture.subject.phases import WHOLE
from tests.custom.projects import TARGETS, build, configure, run, write_project

PROGRAM = """
#ifdef __AVR__
#include <avr/eeprom.h>
#include <avr/pgmspace.h>
uint8_t EEMEM kept[4];
uint8_t from_eeprom(uint8_t i) { return eeprom_read_byte(&kept[i]); }
#else
#define PROGMEM
#define pgm_read_byte(p) (*(const volatile uint8_t *)(p))
#endif
const uint8_t PROGMEM burnt[4] = {1, 1, 1, 1};
uint8_t from_flash(uint8_t i) { return pgm_read_byte(&burnt[i]); }
volatile uint8_t sink;

APART int entropy(void *context, uint8_t *out, unsigned length) {
    while (length--) *out++ = sink;
    return sink;
}
APART uint32_t word(void) { return sink; }
APART uint16_t sensor(void) { return *(volatile uint16_t *)0x1700; }
int inlined(void) { return 4; }

void draw(uint8_t *out) { if (entropy(0, out, 2) == 7) entropy(0, out + 2, 3); }
uint32_t two_words(void) { uint32_t first = word(); return first - word() + sensor() + inlined(); }
uint32_t last(void) { return word(); }
void decide(void) { uint8_t k; entropy(0, &k, 1); if (k & 1) sink = sink + 1; }

APART void tail(uint8_t *k) { entropy(0, k, 1); }
APART void jump(void) { word(); }
APART void second(uint8_t k) { if (k & 2) sink = sink + 2; }
void after_stubs(void) {
    uint8_t k;
    tail(&k);
    if (k & 1) sensor();
    jump();
    second(k);
    sink = 0;
}
uint8_t stored[2] = {1, 2}, copied;
APART void boot(void) { copied = stored[0]; }
void sign(const uint8_t *pin) { sink = *pin; if (copied & 1) sink = sink + 1; }

void expand(uint8_t *context, const uint8_t *key) { for (uint8_t i = 0; i < 4; i++) context[i] = key[i] + i; }
uint16_t seal(const uint8_t *c, const uint8_t *text) { return c[3] * 256u + (c[0] ^ text[0]); }
uint8_t unseal(const uint8_t *c, const uint8_t *text, uint16_t tag) { return seal(c, text) == tag; }
void deep(void) { volatile uint8_t big[9000]; big[0] = 1; }
"""
DRAW = """
fields.key = { bytes = 2, role = "secret" }
fields.masks = { bytes = 3, role = "mask" }
fields.out = { bytes = 5, role = "output" }
stub.entropy = { fills = ["key", "masks"], returns = 7 }
call = { function = "draw", arguments = ["out"] }
"""
CHAIN = """
[fields]
key = { bytes = 4, role = "secret" }
text = { bytes = 1, role = "random" }
context = { bytes = 4, role = "output" }
tag = { bytes = 2, role = "output" }
valid = { bytes = 1, role = "output" }
[[call]]
function = "expand"
arguments = ["context", "key"]
[[call]]
function = "seal"
arguments = ["context", "text"]
result = "tag"
outputs = ["tag"]
measure = true
[[call]]
function = "unseal"
arguments = ["context", "text", { value = "tag" }]
result = "valid"
"""
VECTOR = """
[[vector]]
name = "by hand"
fields = { key = "10000020", text = "01" }
output = { tag = "2311" }
"""


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return {
        each: build(tmp_path_factory.mktemp("staged"), PROGRAM, each, "-O2", "-gdwarf-2") for each in TARGETS
    }


@pytest.fixture(params=TARGETS)
def load(images, request):
    return lambda config, masks=True: configure(images[request.param], config, request.param, masks)


@pytest.fixture
def elf(images):
    return images["cw308-xmega"]


def test_a_stub_hands_out_fields_by_their_roles(load, tmp_path):
    with record(load(DRAW), tmp_path / "t.h5", traces=12, plan="key") as traces:
        fixed = traces.metadata["output"][traces.metadata["label"] == 0]
        assert len(np.unique(fixed[:, :2], axis=0)) == 1 and len(np.unique(fixed[:, 2:], axis=0)) == 6
    assert run(load(DRAW, masks=False), key=b"ab") == b"ab\0\0\0"
    assert run(pickle.loads(pickle.dumps(load(DRAW))), key=b"ab", masks=b"cde") == b"abcde"


def test_a_stub_returns_fresh_bytes_or_a_constant(load):
    pool = 'fields.pool = { bytes = 8, role = "random" }\nstub.word.returns = "pool"\n'
    values = (70000).to_bytes(4, "little") + (5).to_bytes(4, "little")
    subject = load(pool + 'stub.sensor.returns = 100\ncall.function = "two_words"')
    assert int.from_bytes(run(subject, pool=values)) == 70000 - 5 + 100 + 4
    assert int.from_bytes(run(load(pool + 'call.function = "last"'), pool=values)) == 70000  # a tail call


def test_the_audit_sees_a_secret_from_a_stub(load):
    config = 'fields.k = { bytes = 1, role = "secret" }\nstub.entropy = { fills = "k", returns = 0 }\n'
    found = run_audit(load(config + 'call.function = "decide"'), inputs=1).branches
    assert [each.place.function for each in found] == ["decide"]


def test_a_stub_leaves_the_chain_of_calls_as_it_was(load):
    config = 'fields.k = { bytes = 1, role = "secret" }\nstub.entropy = { fills = "k", returns = 0 }\n'
    config += 'stub.word.returns = 1\nstub.sensor.returns = 1\ncall.function = "after_stubs"'
    found = {each.place.function: each.callers for each in run_audit(load(config), inputs=4).branches}
    line = PROGRAM.splitlines().index("    second(k);") + 3
    assert found == {"after_stubs": ("",), "second": (f"program.c:{line}",)}


@pytest.mark.parametrize("role", ["secret", "random"])
def test_a_secret_that_never_arrives_is_no_pass(elf, tmp_path, cli, role):
    config = f"""
    fields.key = {{ bytes = 2, role = "secret", symbol = "stored" }}
    fields.pin = {{ bytes = 1, role = "{role}" }}
    call = {{ function = "sign", arguments = ["pin"] }}
    """
    subject = configure(elf, config)
    audit = run_audit(subject, inputs=1)
    assert audit.verdict == "inconclusive" and "after start-up" in audit.reason
    assert ("no change of key changes" in audit.reason) == (role == "secret")
    with record(subject, tmp_path / "t.h5", traces=24, plan="key") as traces:
        alone = analysis.tvla(traces)
        assert (alone.verdict, check_in_step(traces, alone).verdict) == ("pass", "inconclusive")


@pytest.mark.parametrize(("pulses", "verdict"), [(1, "pass"), (2, "inconclusive")])
def test_a_second_pulse_that_is_not_tested_is_no_pass(tmp_path, pulses, verdict):
    text = """
    #include <avr/io.h>
    volatile uint8_t sink;
    int main(void) {
        UCSR0B = _BV(RXEN0) | _BV(TXEN0);
        DDRB = 1;
        for (;;) {
            while (!(UCSR0A & _BV(RXC0))) {}
            uint8_t key = UDR0;
            for (uint8_t i = 0; i < PULSES; i++) PORTB = 1, sink = key, PORTB = 0;
        }
    }
    """
    config = 'trigger = "PB0"\nfields.key = { bytes = 1, role = "secret" }\n'
    config += 'uart.steps = [{ send = "key", trigger = true }]'
    subject = configure(build(tmp_path, text, "atmega328p", "-Os", f"-DPULSES={pulses}"), config)
    assert run_audit(subject, inputs=1).verdict == "pass"  # it follows every pulse
    assert ("rises again" in blind_spot(subject, subject.secret_plan, WHOLE, 0)) == (
        verdict == "inconclusive"
    )


def test_an_audit_follows_the_calls_that_a_trace_leaves_out(elf):
    subject = load_firmware(elf, call="boot(); seal(c=secret:4, text=secret:1)")
    assert subject.caveats == ["only the call of seal is measured, and not boot"]
    audit = run_audit(subject, inputs=1)
    assert (audit.verdict, audit.notes) == ("pass", ())
    audit = run_audit(
        load_firmware(elf, call="second(k=secret:u8); seal(c=secret:4, text=secret:1)"), inputs=1
    )
    assert [(each.place.function, each.on) for each in audit.findings] == [("second", ("k",))]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("bytes = 3", "bytes = 2", "stub.entropy has run out: a run asks it for 5 bytes"),
        ('["key", "masks"], returns = 7', '["masks", "key"], returns = 0', "never asks for the field key"),
        (", returns = 7", "", "stub.entropy: entropy returns int; say what"),
        ("returns = 7", "returns = 70000", "70000 does not fit int"),
        ("returns = 7", 'returns = 7, buffer = "length"', "buffer: name the parameter of int entropy"),
        ("returns = 7", 'returns = 7, buffer = "context"', "stub.entropy: .*check its `buffer`"),
        ('"masks"]', '"masks", "out"]', "cannot hand out out"),
        ("call =", "stub.inlined.returns = 1\ncall =", "has copied inlined into its callers"),
        ("call =", "stub.draw = {}\ncall =", "also calls or replaces"),
    ],
)
def test_a_wrong_stub_is_refused(elf, old, new, message):
    with pytest.raises(InputError, match=message):
        run(configure(elf, DRAW.replace(old, new)))


def test_calls_feed_each_other_and_only_one_is_measured(load, tmp_path):
    assert run(load(CHAIN + VECTOR), key=b"\1\2\3\4", text=b"\x80") == b"\x01\x07\x81"  # without the context
    alone = load(CHAIN[: CHAIN.rindex("[[call]]")].replace("valid =", "# valid ="))
    with (
        record(load(CHAIN), tmp_path / "all.h5", traces=6, plan="key") as whole,
        record(alone, tmp_path / "two.h5", traces=6, plan="key") as part,
    ):
        assert whole.metadata["output"][:, 0].all()
        assert np.array_equal(whole.metadata["cycles"], part.metadata["cycles"])
        assert whole.metadata["cycles"][0] < 40
    with pytest.raises(InputError, match="exactly one of several calls"):
        load(CHAIN.replace("measure = true", ""))


def test_a_key_can_lie_in_flash_or_eeprom(images):
    config = 'fields.key = {{ bytes = 4, role = "secret", symbol = "{}" }}\n'
    config += 'call.function = "{}"\ncall.arguments = [2]'
    cases = [(each, "burnt", "from_flash") for each in TARGETS] + [("cw308-xmega", "kept", "from_eeprom")]
    for target, symbol, function in cases:
        subject = configure(images[target], config.format(symbol, function), target)
        assert [run(subject, key=key) for key in (b"abcd", b"efgh")] == [b"c", b"g"]


@pytest.mark.parametrize("command", ["capture", "audit", "exec", "gate"])
def test_no_verdict_comes_before_the_known_answers(elf, tmp_path, cli, command):
    configure(elf, CHAIN + VECTOR.replace("2311", "2312"))
    config, gate = elf.with_suffix(".toml"), tmp_path / "gate.toml"
    gate.write_text(
        f'[[check]]\nname = "x"\nfirmware = "{config}"\nplan = "key"\ntraces = 50\nexpect = "leak"'
    )
    options = {"capture": ["--firmware", config, "--out", tmp_path / "t.h5"], "gate": [gate]}
    done = cli(command, *options.get(command, ["--firmware", config]))
    message = "fails vector 1 (by hand): tag should be 2312, and is 2311"
    assert done.status == 2 and message in " ".join((done.stdout + done.stderr).split())
    assert not (tmp_path / "t.h5").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (', text = "01"', "", r"vector 1 \(by hand\): it gives no value for text"),
        ('"01"', '"0102"', "text has 4 hex digits"),
        ("{ tag", "{ key", "key is not an output field; those are valid, tag"),
        ('{ tag = "2311" }', '"2311"', "the output has 4 hex digits, and 3 bytes take 6"),
    ],
)
def test_a_wrong_vector_is_refused(elf, old, new, message):
    with pytest.raises(InputError, match=message):
        configure(elf, CHAIN + VECTOR.replace(old, new))


def test_vectors_and_their_keys_are_not_stored(elf):
    assert configure(elf, CHAIN + VECTOR).describe() == configure(elf, CHAIN).describe()


def test_serial_firmware_takes_stubs_stored_keys_and_vectors(tmp_path):
    source = """
    volatile uint8_t key;
    APART uint8_t noise(void) { return key; }
    int main(void) {
        hal_init();
        for (;;) {
            uint8_t text = hal_receive();
            hal_trigger_high();
            text = (text ^ key) + noise();
            hal_trigger_low();
            hal_send(text);
        }
    }
    """
    config = """
    fields.key = { bytes = 1, role = "secret", symbol = "key" }
    fields.text = { bytes = 1, role = "random" }
    fields.pad = { bytes = 1, role = "mask" }
    stub.noise.returns = "pad"
    uart.steps = [{ send = ["text"], reply = 1, trigger = true }]
    vector = [{ fields = { key = "0f", text = "11", pad = "02" }, output = "20" }]
    """
    assert (
        run(load_firmware(write_project(tmp_path, source, config)), key=b"\1", text=b"\3", pad=b"\5") == b"\7"
    )
    with pytest.raises(InputError, match="fails vector 1: the output should be 21, and is 20"):
        run(load_firmware(write_project(tmp_path, source, config.replace('"20"', '"21"'))))


def test_ram_can_be_enlarged(load):
    with pytest.raises(BenchError, match="`ram`"):
        run(load('call.function = "deep"'))
    assert run(load('ram = 9300\ncall.function = "deep"')) == b""


def test_what_is_not_modelled_is_listed_across_forks(elf):
    with pytest.raises(BenchError, match=r'read of 0x1700.*unmodelled = "warn"'):
        run(configure(elf, 'call.function = "sensor"'))
    bench = SimulatorBench()
    bench.program(configure(elf, 'unmodelled = "warn"\ncall.function = "sensor"').image)
    assert bench.unmodelled == []
    bench.fork().call("sensor")
    assert [each.split(",")[0] for each in bench.unmodelled] == ["a read of 0x1700", "a read of 0x1701"]
    assert "in sensor (program.c:" in bench.unmodelled[0]


@pytest.mark.parametrize("target", TARGETS)
def test_start_up_that_never_waits_is_stopped_in_main_after_its_set_up(tmp_path, monkeypatch, target):
    monkeypatch.setattr(startup, "_START_UP_LIMIT", 100_000)
    source = """
    volatile uint8_t ready, busy;
    APART void work(void) { busy = 1; for (volatile int i = 0; i < 500; i++) {} busy = 0; }
    uint8_t state(void) { return ready + busy; }
    int main(void) { hal_init(); ready = 10; for (;;) work(); }
    """
    path = write_project(tmp_path, source, '[call]\nfunction = "state"', target)
    assert run(load_firmware(path))[1] == 10
    path.write_text(path.read_text() + '\nstop_at = "main"')
    assert run(load_firmware(path))[1] == 0


def test_a_call_runs_with_live_interrupts_or_without(tmp_path):
    source = """
    #include <avr/interrupt.h>
    #include <avr/sleep.h>
    volatile uint8_t ticks;
    ISR(TIMER0_OVF_vect) { ticks++; }
    uint8_t wait(void) { ticks = 0; for (volatile int i = 0; i < 2000 && ticks < 3; i++) {} return ticks; }
    int main(void) { TCCR0B = 1; TIMSK0 = 1; sei(); for (;;) sleep_mode(); }
    """
    elf = build(tmp_path, source, "atmega328p", "-Os", "-gdwarf-2")
    assert run(configure(elf, 'call.function = "wait"')) == b"\3"
    assert run(configure(elf, 'call = { function = "wait", interrupts = false }')) == b"\0"
