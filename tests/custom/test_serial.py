"""Users' firmware that speaks SimpleSerial, with avr-libc's start-up and ChipWhisperer's registers."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from leaklab import load_firmware, open_traces, record
from leaklab.capture import BenchError, SimulatorBench
from leaklab.firmware import TOOLCHAINS

SOURCE = Path(__file__).with_name("stock.c")
VERSIONS = "1.0", "1.1", "2.1"
KEY = bytes.fromhex("00f1e2d3c4b5a697")
CONFIG = f"""
elf = "stock.elf"
target = "cw308-xmega"
[fields]
key = {{ bytes = 8, role = "secret", value = "{KEY.hex()}" }}
text = {{ bytes = 8, role = "random" }}
[simpleserial]
version = "VERSION"
commands = [
    {{ command = "k", send = ["key[:3]", "key[3:8]"] }},
    {{ command = "p", send = ["text"], reply = 8, trigger = true }},
    {{ command = 0x6e, reply = 1 }},
]
"""


@pytest.fixture(scope="module", params=VERSIONS)
def config(request, tmp_path_factory):
    folder, version = tmp_path_factory.mktemp("stock"), request.param
    flags = ["-mmcu=atxmega128d3", "-std=gnu99", "-Os", "-gdwarf-2", "-Wall", "-Wextra", "-Werror"]
    command = [TOOLCHAINS["avr"].compiler(), *flags, f"-DVERSION={version.replace('.', '')}", SOURCE]
    subprocess.run([*command, "-o", folder / "stock.elf"], check=True)
    (folder / "stock.toml").write_text(CONFIG.replace("VERSION", version))
    return folder / "stock.toml"


def version_of(config):
    return load_firmware(config).config.simpleserial.version


def baud_of(config):
    return 230_400 if version_of(config) == "2.1" else 38_400


def unanswered(config):
    path = config.with_name("unanswered.toml")
    path.write_text(config.read_text().replace('"p", send = ["text"], reply = 8', '"q", send = ["text"]'))
    return path


def sums_are_right(traces):
    sums = traces.metadata["input"] + np.frombuffer(KEY, np.uint8)
    return np.array_equal(traces.metadata["output"][:, :8], sums) and len(np.unique(sums, axis=0)) > 1


def test_the_clock_and_the_baud_rate_come_out_as_on_the_board(config):
    bench = SimulatorBench()
    bench.program(load_firmware(config).image)
    assert bench.baud == baud_of(config)


def test_capture_tvla_and_audit(config, cli, tmp_path):
    out = tmp_path / "t.h5"
    assert cli("capture", "--firmware", config, "--plan", "input", "--traces", 200, "--out", out).status == 0
    with open_traces(out) as traces:
        assert sums_are_right(traces) and (traces.metadata["output"][:, 8] == 1).all()
        assert KEY.hex() not in json.dumps(dict(traces.attributes))
    done = cli("tvla", out, "--locate", "--json")
    worst = done.json["culprits"]["lines"][0]
    assert done.status == 1 and "LEAKS" in SOURCE.read_text().splitlines()[worst["line"] - 1]
    assert cli("audit", "--firmware", config, "--inputs", 2).status == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reply = 8", "reply = 7", "answered with 8 bytes"),
        ('"key[3:8]"', '"key[3:7]"', "refused a command"),
        ('"key[3:8]"] },\n    { command = "p", send = ["text"], reply = 8, trigger = true', '"key[3:8]"], '
         'trigger = true },\n    { command = "p", send = ["text"], reply = 8', "never raised the trigger"),
    ],
)  # fmt: skip
def test_a_config_that_does_not_fit_the_firmware(config, tmp_path, old, new, message):
    if version_of(config) == "1.0" and message == "refused a command":
        old, new, message = '["text"]', '["text[:7]"]', "does not answer"  # all that 1.0 can show
    wrong = config.with_name("wrong.toml")
    wrong.write_text(config.read_text().replace(old, new))
    with pytest.raises(BenchError, match=message):
        record(load_firmware(wrong), tmp_path / "t.h5")


@pytest.mark.parametrize("claimed", VERSIONS)
def test_another_version_is_named_as_a_likely_cause(config, cli, tmp_path, claimed):
    wrong = config.with_name("other.toml")
    wrong.write_text(re.sub(r'version = ".*"', f'version = "{claimed}"', config.read_text()))
    done = cli("capture", "--firmware", wrong, "--traces", 1, "--out", tmp_path / "t.h5")
    if claimed == version_of(config):
        assert done.status == 0
    else:
        assert done.status == 4 and f"speaks SimpleSerial {claimed}" in done.stderr


def test_a_command_that_is_not_answered(config, tmp_path):
    with record(load_firmware(unanswered(config)), tmp_path / "t.h5", traces=3) as traces:
        assert traces.metadata["output"].tolist() == [[1]] * 3
