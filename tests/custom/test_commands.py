"""Every command on a user's firmware: exec, profile, mesd, template and report."""

import html
import re
import subprocess
import sys
from pathlib import Path

import pytest

import leaklab
from leaklab.attacks.controls import objection
from leaklab.attacks.devices import devices_of
from leaklab.attacks.runs import attack as mount
from leaklab.attacks.victim import Rig
from leaklab.capture import LeakageModel, SimulatorBench
from leaklab.firmware import TOOLCHAINS
from tests.custom.projects import calling, write_project

PRIME = 2**31 - 1
KEY = 0x1D464138A6233255
ARGUMENTS = "(r=output:4, x=random:4, d=secret:8)"


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    path = tmp_path_factory.mktemp("powers") / "powers.elf"
    flags = ["-mmcu=atmega328p", "-std=gnu99", "-Os", "-gdwarf-2", "-Wall", "-Wextra", "-Werror"]
    source = Path(__file__).with_name("powers.c")
    subprocess.run([TOOLCHAINS["avr"].compiler(), *flags, source, "-o", path], check=True)
    return path


def on(elf, function):
    return "--firmware", elf, "--call", function + ARGUMENTS


def victim(elf, function):
    return leaklab.load_firmware(elf, call=function + ARGUMENTS).with_values({"d": KEY.to_bytes(8)})


def config(elf, tmp_path, more="", secret='role = "secret"', x='role = "random"', function="ladder"):
    path = tmp_path / f"{function}.toml"
    fields = f'r = {{ bytes = 4, role = "output" }}\nx = {{ bytes = 4, {x} }}\nd = {{ bytes = 8, {secret} }}'
    call = f'[call]\nfunction = "{function}"\narguments = ["r", "x", "d"]'
    path.write_text(f'image = "{elf}"\n[fields]\n{fields}\n{call}\n{more}')
    return path


def test_exec_gives_the_output_for_the_fields_that_are_set(elf, cli):
    wanted = pow(0x01020304, KEY, PRIME).to_bytes(4, "little").hex()
    by_role = cli("exec", *on(elf, "ladder"), "--key", f"{KEY:x}", "--input", "04030201", "--json").json
    by_name = cli("exec", *on(elf, "upwards"), "--field", f"d={KEY:x}", "--field", "x=04:03:02:01", "--json")
    assert by_role["output"] == by_name.json["output"] == wanted
    assert by_role["fields"] == {"x": "04030201", "d": f"{KEY:x}"} and by_role["unmodelled"] == []
    assert cli("profile", *on(elf, "ladder"), "--json").json["cycles"] == by_role["cycles"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--key", "12"), "--key has 2 hex digits, and 8 bytes take 16"),
        (("--key", "0" * 5000), "8 bytes take 16"),
        (("--input", "wxyz"), "--input is not a hex number"),
        (("--field", "y=00"), "no field 'y'"),
        (("--field", "00"), "NAME=HEX"),
        (("--field", "x=00000000", "--input", "00000000"), "x is given twice"),
        (("--variant", "blinded"), "leave out --variant"),
    ],
)
def test_bad_values_are_refused(elf, cli, options, words):
    done = cli("exec", *on(elf, "ladder"), *options)
    assert done.status == 2 and words in done.stderr


def test_a_call_needs_its_firmware(cli):
    for command in ("exec", "audit", "mesd", "report"):
        done = cli(command, "--call", "f(x=secret:4)")
        assert done.status == 2 and "--firmware" in done.stderr


def test_profile_counts_each_function(elf):
    functions = leaklab.profile(victim(elf, "ladder")).functions
    assert next(iter(functions)) == "multiply" and functions["multiply"] % 128 == functions["swap"] % 128 == 0


@pytest.mark.parametrize("function", ["downwards", "upwards", "ladder", "windowed"])
def test_mesd_needs_to_know_nothing_of_the_method(elf, function):
    assert leaklab.mesd(victim(elf, function)).exponent == KEY


@pytest.mark.parametrize("function", ["downwards", "upwards", "ladder"])
def test_templates_need_to_know_nothing_of_the_method(elf, function):
    assert leaklab.template(victim(elf, function)).exponent == KEY


@pytest.mark.parametrize("attack", ["mesd", "template"])
def test_attacks_from_the_command_line(elf, cli, tmp_path, attack):
    done = cli(attack, *on(elf, "downwards"), "--key", f"{KEY:x}", "--plot", tmp_path / "a.png", "--json")
    assert done.json["exponent"] == f"{KEY:x}" and "outputs" in done.json["proof"]
    assert (tmp_path / "a.png").exists()


@pytest.mark.parametrize("attack", [leaklab.mesd, leaklab.template])
def test_only_what_was_seen_is_claimed(elf, attack):
    clamped = attack(victim(elf, "clamped"))
    assert clamped.exponent | 1 << 63 == KEY | 1 << 63 and clamped.to_json()["unread_bits"] == [63]
    assert attack(victim(elf, "halved")).verdict == "leaks"
    deaf = SimulatorBench(LeakageModel(noise=1000, gain=0.1))
    assert attack(victim(elf, "ladder"), deaf).verdict == "inconclusive"


def test_the_controls_fail(elf):
    assert leaklab.template(victim(elf, "ladder"), shuffle=True).exponent is None
    blinded = leaklab.load_firmware(elf, call="blinded(r=output:4, x=random:4, d=secret:8, blind=mask:4)")
    assert leaklab.mesd(blinded, control=False).verdict == "inconclusive"


LITTLE = 'role = "random", order = "little"'
PLAIN = f'[attack]\nn = "{PRIME:x}"\nradix_bits = 0\n'


@pytest.mark.parametrize(
    ("function", "loop"),
    [
        ("downwards", '"left-to-right"'),
        ("upwards", '"right-to-left"'),
        ("ladder", '"ladder"'),
        ("windowed", '"window"\nwindow_bits = 2'),
    ],
)
def test_zemd_predicts_the_loop_that_is_named(elf, cli, tmp_path, function, loop):
    path = config(elf, tmp_path, f"{PLAIN}loop = {loop}", x=LITTLE, function=function)
    found = cli("zemd", "--firmware", path, "--key", f"{KEY:x}", "--json").json
    assert (found["verdict"], found["exponent"]) == ("recovered", f"{KEY:x}")


def blinded_config(elf, tmp_path, more):
    path = config(elf, tmp_path, more, x=LITTLE, function="blinded")
    text = path.read_text().replace("[call]", 'blind = { bytes = 4, role = "mask" }\n[call]')
    path.write_text(text.replace('"d"]', '"d", "blind"]'))
    return path


def test_only_a_control_that_falls_makes_a_failure_count(elf, cli, tmp_path):
    table = f'{PLAIN}loop = "ladder"\n'
    config(elf, tmp_path, table, x=LITTLE)
    config(elf, tmp_path, table, x=LITTLE, function="upwards")  # another loop, so ZEMD fails on it
    for control, verdict in (("upwards", "inconclusive"), ("ladder", "resists")):
        path = blinded_config(elf, tmp_path, f'{table}control = "{control}.toml"')
        found = cli("zemd", "--firmware", path, "--traces", 128, "--json").json
        assert (found["verdict"], found["control"]["fired"]) == (verdict, verdict == "resists")
    assert "only if [attack] is true of the victim" in found["conclusion"]


@pytest.mark.parametrize("control", ["", 'control = "ladder.toml"'])
def test_a_loop_that_is_not_the_one_named_does_not_resist(elf, cli, tmp_path, control):
    table = f'{PLAIN}loop = "ladder"\n'
    config(elf, tmp_path, table, x=LITTLE)
    path = config(elf, tmp_path, table + control, x=LITTLE, function="upwards")
    assert cli("zemd", "--firmware", path, "--traces", 128, "--json").json["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("x", "table", "cause"),
    [
        ('role = "random"', f'{PLAIN}loop = "ladder"', "the byte order of the input"),
        (LITTLE, f'{PLAIN}loop = "ladder"'.replace("7fffffff", "7fffffed"), "n"),
        (LITTLE, f'{PLAIN}loop = "right-to-left"', "loop"),
    ],
)
def test_a_slip_in_the_victims_config_is_no_resistance(elf, cli, tmp_path, x, table, cause):
    config(elf, tmp_path, f'{PLAIN}loop = "ladder"', x=LITTLE).rename(tmp_path / "right.toml")
    path = config(elf, tmp_path, f'{table}\ncontrol = "right.toml"', x=x)
    found = cli("zemd", "--firmware", path, "--traces", 128, "--json").json
    assert found["verdict"] == "inconclusive" and found["doubt"].endswith(f"differs in {cause}")


def test_zemd_refuses_a_public_key_that_is_not_the_secrets(elf, cli, tmp_path):
    path = config(elf, tmp_path, f'{PLAIN}e = 5\nloop = "ladder"', x=LITTLE)
    refused = cli("zemd", "--firmware", path, "--key", f"{KEY:x}")
    assert refused.status == 2 and "does not belong to this public key" in refused.stderr


def test_a_fault_in_a_users_crt_factors_n(elf, cli, tmp_path):
    p, q = 65521, 65519
    d = b"".join(pow(11, -1, prime - 1).to_bytes(2, "little") for prime in (p, q)).ljust(8, b"\0")
    table = f'[attack]\nn = "{p * q:x}"\ne = 11\ncrt = true\nfault = "halves"'
    path = config(elf, tmp_path, table, x=LITTLE, function="with_crt")
    found = cli("fault", "--firmware", path, "--key", d.hex(), "--json").json
    assert int(found["exponent"], 16) == pow(11, -1, (p - 1) * (q - 1))


def test_the_second_device_has_nothing_of_the_victims(elf):
    bench, subject = SimulatorBench(), victim(elf, "ladder")
    bench.program(subject.image)
    one, other = (
        devices_of(Rig(subject.with_values({"d": key.to_bytes(8)}), bench)) for key in (KEY, KEY + 1)
    )
    window = leaklab.traces.Window()
    assert one.own_guess(0) == other.own_guess(0)
    assert (one.second(5, window, 0) == other.second(5, window, 0)).all()
    assert one.confirm(KEY) and not one.confirm(KEY + 1)


def test_the_attack_table(elf, cli, tmp_path):
    def refusal(*options):
        done = cli("mesd", *options)
        assert done.status == 2
        return done.stderr

    assert "same output" in refusal("--firmware", elf, "--call", "is_odd(x=random:4, d=secret:8)")
    assert "attack.secret" in refusal("--firmware", config(elf, tmp_path, x='role = "secret"'))
    assert "attack.secret" in refusal("--firmware", config(elf, tmp_path, '[attack]\nsecret = "x"'))
    assert "both n and e" in refusal("--firmware", config(elf, tmp_path, '[attack]\ne = "3"'))
    assert "attack.blinding" in refusal("--firmware", config(elf, tmp_path, '[attack]\nblinding = ["x"]'))
    assert "order" in refusal("--firmware", config(elf, tmp_path, '[attack]\nrecoding = "odd"'))
    assert "nothing to attack" in refusal("--firmware", config(elf, tmp_path, secret='role = "random"'))

    p, q = 4294967291, 4294967279
    public = f'[attack]\nn = "{p * q:x}"\ne = "10001"'
    assert "attack.n" in refusal("--firmware", config(elf, tmp_path, public))
    d = f"{pow(65537, -1, (p - 1) * (q - 1)):016x}"
    found = cli("mesd", "--firmware", config(elf, tmp_path, public), "--key", d, "--json").json
    assert int(found["exponent"], 16) == int(d, 16) and "public key" in found["proof"]


STRAY = """
APART void f(uint8_t *secret, const uint8_t *public) {
    *(volatile uint8_t *)0x0fff = 1;
    if (secret[0] & 1) secret[1] += public[0];
}
"""


def test_every_result_lists_what_was_let_through(cli, tmp_path):
    firmware = "--firmware", write_project(tmp_path, STRAY, calling("f", more='unmodelled = "warn"'))
    traces, page = tmp_path / "t.h5", tmp_path / "report.html"
    steps = tmp_path / "steps.toml"
    steps.write_text('variants = ["constant-time"]\n[[steps]]\nkind = "audit"\n[[steps]]\nkind = "tvla"')
    commands = [
        *((name, *firmware) for name in ("exec", "profile", "audit", "mesd", "template")),
        ("capture", *firmware, "--plan", "key", "--traces", 40, "--out", traces, "--force"),
        ("tvla", traces),
        ("report", steps, *firmware, "--out", page, "--force"),
    ]
    path = firmware[1]
    path.write_text(path.read_text() + 'outputs = ["secret"]')
    for command in commands:
        assert "a write to 0x0fff" in cli(*command, "--json").json["unmodelled"][0], command
        assert "Not modelled: a write to 0x0fff" in cli(*command).stdout, command
    assert "a write to 0x0fff" in page.read_text()


def test_the_report_of_a_users_firmware(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("leaklab.experiments.survey._MOST_TRACES", 200)
    program = (
        "APART void f(uint8_t *secret, uint8_t *public) { (void)public; if (*secret & 1) secret[1] *= 3; }"
    )
    path = write_project(tmp_path, program, calling("f", more='description = "<script>alert(1)</script>"'))
    page = tmp_path / "report.html"
    (row,) = cli("report", "--firmware", path, "--out", page, "--json").json["rows"]
    results = {name: step["result"] for name, step in row["steps"].items()}
    # The public field is never read, so its test has not been passed.
    assert results == {"Audit": "broken", "TVLA key": "broken", "TVLA input": "open", "Profile": "open"}
    text = page.read_text()
    assert "program.c:" in text and "<script>alert" not in text

    again = tmp_path / "repeat.toml"
    again.write_text(html.unescape(re.search(r'id="config">(.*?)</pre>', text, re.S)[1]))
    assert cli("run", again, "--out", tmp_path / "out", "--json").json["rows"] == [row]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("bits = 32", "is the same firmware"),
        ('function = "multiply"', "differs in function"),
        (f'recoding = "odd"\norder = "{PRIME:x}"', "differs in recoding, order"),
    ],
)
def test_a_control_cannot_vouch_for_a_slip_about_the_secret_or_its_place(elf, tmp_path, more, cause):
    table = f'{PLAIN}loop = "ladder"\n'
    right = leaklab.load_firmware(config(elf, tmp_path, table, x=LITTLE))
    slipped = leaklab.load_firmware(config(elf, tmp_path, table + more, x=LITTLE))
    assert objection("zemd", slipped, right) == cause
    other = leaklab.load_firmware(
        config(elf, tmp_path, table + "window_bits = 1", x=LITTLE, function="upwards")
    )
    assert objection("zemd", other, right) is None


def test_zemd_takes_all_of_few_traces_and_without_a_control_cannot_conclude(elf, cli, tmp_path):
    path = config(elf, tmp_path, f'{PLAIN}loop = "ladder"', function="upwards")
    found = cli("zemd", "--firmware", path, "--traces", 100, "--json").json
    assert (found["traces"], found["verdict"], found["doubt"], found["control"]) == (
        100,
        "inconclusive",
        None,
        None,
    )


def test_zemd_does_not_resist_on_fewer_traces_than_its_control_took(elf, tmp_path, monkeypatch):
    monkeypatch.setattr(sys.modules[leaklab.analysis.zemd.__module__], "_PATIENCE", 0)
    config(elf, tmp_path, f'{PLAIN}loop = "ladder"', x=LITTLE)
    table = f'{PLAIN}loop = "ladder"\ncontrol = "ladder.toml"'
    found = mount("zemd", leaklab.load_firmware(blinded_config(elf, tmp_path, table)), traces=128)
    assert found.verdict == "inconclusive" and "gave up after 32 traces" in found.doubt
