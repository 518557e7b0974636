"""Arguments typed from DWARF or by hand, in a config or in one line, and the wrong ones that are refused."""

import struct
import subprocess

import pytest

from leaklab import InputError, load_firmware
from leaklab.capture import BenchError
from leaklab.firmware import TOOLCHAINS
from tests.custom.projects import build, configure, run

PROGRAM = """
typedef enum { ADD = 1, SUBTRACT = -2 } mode;
struct inner { uint8_t tag; uint32_t wide; };
typedef struct job {
    const uint8_t *data;
    uint8_t count, pad[3];
    struct inner inner;
    uint16_t (*step)(uint16_t);
    union { uint16_t low; uint8_t other; };
    unsigned flag : 1;
    struct job *next;
} job;
const uint16_t weights[2] = {1000, 2000};
uint16_t offsets[2] = {7, 9};

uint16_t twice(uint16_t x) { return 2 * x; }
uint16_t apply(uint16_t (*step)(uint16_t), const uint16_t *table, mode how, _Bool second) {
    return how == SUBTRACT ? -step(table[second]) : step(table[second]);
}
uint32_t work(job *j) {
    uint32_t sum = j->inner.wide + j->inner.tag + j->pad[1] + j->low + (j->next ? j->next->count : 0);
    for (uint8_t i = 0; i < j->count; i++) sum += j->step(j->data[i]);
    return sum;
}
uint32_t count(const uint8_t *key, uint32_t rounds, int8_t step) {
    volatile uint32_t sum = key[0];
    while (rounds--) sum += step;
    return sum;
}
void flip(uint8_t *text, const uint8_t *key, uint8_t length) { while (length--) text[length] ^= key[length]; }
float same(float x) { return x; }
"""
KEY = '[fields]\nkey = { bytes = 4, role = "secret", value = "01020304" }\n[call]\n'
COUNT = KEY + 'function = "count"\narguments = '
WORK = KEY + 'function = "work"\narguments = '
APPLY = '[call]\nfunction = "apply"\narguments = '
JOB = """data = "key[1:]", count = 3, pad = [0, 5], inner.struct = { tag = 6, wide = 70000 }, low = 300, \
step.function = "twice", next.struct.count = 40"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    made = {}

    def image(target="atmega328p", debug="-gdwarf-2"):
        if (target, debug) not in made:
            made[target, debug] = build(tmp_path_factory.mktemp("typed"), PROGRAM, target, "-Os", debug)
        return made[target, debug]

    return image


@pytest.mark.parametrize(
    ("target", "debug"), [("atmega328p", "-gdwarf-2"), ("cw308-xmega", "-gdwarf-4"), ("cw308-msp430", "-g")]
)
def test_each_kind_of_argument_arrives(built, target, debug):
    def result(config):
        return int.from_bytes(run(configure(built(target, debug), config, target)), signed=True)

    assert result(COUNT + '["key", 70000, -3]') == 1 - 3 * 70000
    assert result(COUNT + '{ step = 2, rounds = 3, key = "key[3:]" }') == 10
    assert (
        result(APPLY + '[{ function = "twice" }, { address = "weights" }, { enum = "SUBTRACT" }, true]')
        == -4000
    )
    assert result(APPLY + '[{ function = "twice" }, { address = "offsets" }, 1, false]') == 14
    assert result(APPLY + '[{ function = "twice" }, [11, 12], 1, 1]') == 24
    assert result(WORK + f"[{{ struct = {{ {JOB} }} }}]") == 2 * (2 + 3 + 4) + 5 + 6 + 70000 + 300 + 40
    assert result('[call]\nfunction = "same"\narguments = [1.5]') == int.from_bytes(struct.pack(">f", 1.5))


def test_a_struct_can_be_built_in_a_field(built):
    config = WORK.replace("[call]", 'job = { bytes = 20, role = "output" }\n[call]')
    output = run(configure(built(), config + '[{ struct = { pad = "key[0:3]" }, into = "job" }]'))
    assert output == bytes([0, 0, 0, 1, 2, 3]).ljust(20, b"\0")


def test_the_key_elf_keeps_sixteen_bits_of_a_result(built):
    path = built().with_name("released.toml")
    path.write_text(f'elf = "program.elf"\ntarget = "atmega328p"\n{COUNT}["key", 70000, 1]')
    assert run(load_firmware(path)) == b"\x00\x01"


@pytest.mark.parametrize(
    ("config", "result"),
    [
        (COUNT + '["key", 2, 5, 1]', 2),  # the high half of 1 + 0x20005
        (COUNT + '["key", 0, 3, 0xff]', 0xFFFF),
        ('call = { function = "twice", arguments = [-1] }', 0xFFFE),
    ],
)
def test_the_key_elf_still_takes_numbers_as_words(built, config, result):
    path = built().with_name("words.toml")
    path.write_text(f'elf = "program.elf"\n{config}')
    assert int.from_bytes(run(load_firmware(path))) == result
    with pytest.raises(InputError, match=r"count|twice"):
        configure(built(), config)


def test_the_key_elf_still_takes_a_spare_public_buffer_but_no_secret(built):
    path = built().with_name("released.toml")
    config = 'elf = "program.elf"\nfields.more = { bytes = 1, role = "random" }\n'
    path.write_text(config + 'call = { function = "twice", arguments = [3, "more"] }')
    assert run(load_firmware(path)) == b"\x00\x06"
    for old, new in [("random", "secret"), ("elf =", "image =")]:
        wrong = path.with_name("wrong.toml")
        wrong.write_text(path.read_text().replace(old, new))
        with pytest.raises(InputError, match="there are 2 arguments"):
            load_firmware(wrong)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (
            COUNT + '["key", 1]',
            r"leave out step; the function is uint32_t count\(const uint8_t \*key, uint32_t",
        ),
        (COUNT + '["key", 1, 2, 3]', "there are 4 arguments"),
        (COUNT + '{ key = "key", round = 1, step = 1 }', "no parameter 'round'"),
        (COUNT + '["key", -1, 1]', r"\(rounds: uint32_t\): -1 does not fit"),
        (COUNT + '["key", 1, 128]', "step: int8_t.*holds -128 to 127"),
        (COUNT + '["key", 1.5, 1]', "rounds.*1.5 is not of the type"),
        (COUNT + '["key", "key", 1]', r'rounds.*write \{ value = "key" \}'),
        (COUNT + '[{ value = "key" }, 1, 1]', r'it is a pointer.*write "key"'),
        (COUNT + '["key", 1, { value = "key" }]', "step.*key has 4 bytes, and int8_t has 1"),
        (COUNT + '["key", { number = 1, bytes = 2 }, 1]', "bytes is 2, and uint32_t has 4"),
        (COUNT + '[16, { value = "key" }, 1]', "16 is neither 0 nor an address"),
        (COUNT + '["key", { numbr = 1 }, 1]', r"call.arguments.2.numbr \(did you mean number"),
        (COUNT + '["key", {}, 1]', "call.arguments.2: give exactly one of"),
        (COUNT + '["key", 1979-05-27, 1]', "call.arguments.2: give a field's name"),
        (COUNT + "[" * 40 + "]" * 40, "nest at most"),
        (COUNT + '["key", 1, 1]\nresult = "key"', 'give it role = "output"'),
        (WORK + '["key"]', "key has 4 bytes, and it points to job of 18"),
        (WORK + '[{ struct = { dta = "key" } }]', "no member 'dta'; it has data, count"),
        (WORK + '[{ struct = { data = "key", count = 256 } }]', r"member count \(uint8_t\): 256 does not"),
        (WORK + '[{ struct = { data = "key", flag = 1 } }]', "flag is a bit field"),
        (WORK + '[{ struct = { data = "key", low = 1, other = 2 } }]', "other shares its bytes"),
        (WORK + '[{ struct = { pad = "key" } }]', r"key has 4 bytes, and uint8_t\[3\] has 3"),
        (WORK + '[{ struct = { step = "key" } }]', "it points to a function"),
        (APPLY + '[{ function = "twise" }, 0, 1, 0]', "did you mean twice"),
        (APPLY + '[0, { function = "twice" }, 1, 0]', "table.*the function twice is not of the type"),
        (APPLY + '[0, 0, { enum = "TIMES" }, 0]', "no enumerator 'TIMES'; it has ADD, SUBTRACT"),
        (APPLY + "[0, 0, 1, 2]", "second.*holds 0 to 1"),
        (KEY + APPLY[7:] + '[0, 0, 1, { value = "key[0:1]" }]', "a bool holds 0 or 1"),
        ("ram = 10\n" + APPLY + "[0, 0, 1, 0]", "ram: the atmega328p can be given 2048 to"),
        ('trigger = "PZ1"\n' + APPLY + "[0, 0, 1, 0]", "trigger: the atmega328p has no pin"),
    ],
)
def test_a_wrong_argument_is_refused_by_name(built, config, message):
    with pytest.raises(InputError, match=message):
        configure(built(), config)


def test_without_dwarf_widths_are_stated_and_messages_name_the_flag(built, caplog):
    elf = built(debug="-g0")
    config = COUNT.replace("[call]", 'sum = { bytes = 4, role = "output" }\n[call]\nresult = "sum"')
    assert int.from_bytes(run(configure(elf, config + '["key", { number = 70000, bytes = 4 }, 2]'))) == 140001
    assert "-gdwarf-2" in caplog.text
    for arguments, message in [('{ key = "key" }', "-gdwarf-2"), ('["key", 70000, 1]', "bytes = 4")]:
        with pytest.raises(InputError, match=message):
            configure(elf, COUNT + arguments)
    with pytest.raises(
        BenchError, match=r"count has not returned: .* 100,000 cycles .*cycle_limit.*-gdwarf-2"
    ):
        run(configure(elf, COUNT + '["key", 5, 1]\ncycle_limit = 100_000'))


def test_a_hex_file_is_called_by_address(built):
    symbols = configure(built(), APPLY + "[0, 0, 1, 0]").original.symbols
    path = built().with_name("bare.hex")
    copier = TOOLCHAINS["avr"].compiler().with_name("avr-objcopy")
    subprocess.run([copier, "-O", "ihex", built(), path], check=True)
    call = f"{symbols['flip'].address:#x}(text=output:2, key=fixed:0x0102, 2)"
    assert run(load_firmware(path, target="atmega328p", call=call)) == b"\x01\x02"
    config = f"""
    fields.table = {{ bytes = 2, role = "fixed", value = "1500", address = {symbols["offsets"].address} }}
    call.function = {symbols["apply"].address}
    call.arguments = [{{ function = {symbols["twice"].address} }}, "table", 1, 0]
    """
    assert run(configure(path, config, "atmega328p")) == bytes([0, 42])


def test_a_buffer_that_is_overrun_is_named(built):
    with pytest.raises(InputError, match="writes past the 4 bytes of the field text"):
        run(load_firmware(built(), call="flip(text=random:4, key=secret:8, 6)"))


@pytest.mark.parametrize(
    ("debug", "call", "values", "output"),
    [
        ("-gdwarf-2", "count(step=-1, rounds=0x10, key=fixed:0x20)", {}, "00000010"),
        ("-gdwarf-2", "count(k = secret:1, n=random:2, 2)", {"k": "01", "n": "0100"}, "00000201"),
        (
            "-gdwarf-2",
            "flip(random:2, secret:2^m, 2); flip(text, m=mask:2, 2)",
            {"text": "0f0f", "key": "0102"},
            "0e0d",
        ),
        ("-gdwarf-2", "apply(twice, &weights, SUBTRACT, b=secret)", {"b": "00"}, "f830"),
        ("-g0", "flip(out=output:2, k=secret:2, 2)", {"k": "abcd"}, "abcd"),
        ("-gdwarf-2", "stop_at=main; ram=4096; interrupts=false; twice(21)", {}, "002a"),
        ("-g0", "twice(x=secret:u16)", {"x": "0102"}, "0204"),
        ("-g0", "count(k=fixed:1, u32:0x10000, 1)", {}, "0001"),
    ],
)
def test_a_call_in_one_line(built, debug, call, values, output):
    subject = load_firmware(built(debug=debug), call=call)
    assert run(subject, **{name: bytes.fromhex(text) for name, text in values.items()}).hex() == output


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("flip", "is not a call"),
        ("ram=much; twice(1)", "ram is a whole number"),
        ("stop_at=nowhere; twice(1)", "stop_at: the image has no function 'nowhere'"),
        ("key=secret:16", "neither a call nor a setting"),
        ("", "is not a call"),
        ("flop(a=secret:1)", "no function 'flop'"),
        ("flip(text=random:2, key=secret:2)", "leave out length"),
        ("flip(key=secret:2, data=random:2, 2)", "key is argument 1 here"),
        ("flip(a=public:2, b=secret:2, 2)", "a: 'public:2' is not an argument"),
        ("flip(a=random, b=secret:2, 2)", "a: say how many bytes"),
        ("flip(a=random:2, a=secret:2, 2)", "described twice"),
        ("flip(a=random:2, b=secret:0x0102, 2)", "give a secret's value in a config"),
        ("flip(a=random:2, b=secret:2, 256)", "length: uint8_t"),
        ("flip(a=random:2, b=secret:99999, 2)", "fields.b.bytes"),
        ("flip(a=random:2,, 2)", "argument 2 of flip"),
    ],
)
def test_a_wrong_line_is_refused(built, call, message):
    with pytest.raises(InputError, match=message):
        load_firmware(built(), call=call)


def test_the_first_result_needs_no_config(built, cli):
    done = cli("audit", "--firmware", built(), "--call", "count(k=random:1, n=secret:1, 1)", "--inputs", 1)
    assert done.status == 1 and "program.c" in done.stdout
    done = cli("audit", "--firmware", built())
    assert done.status == 2 and "--call" in done.stderr
