"""Whole commands on images of each kind."""

from pathlib import Path

import pytest

from leaklab import load_firmware, run_audit
from leaklab.capture.subject.elf import read_image
from leaklab.firmware.sourcemap import SourceMap
from tests.images.sources import built, converted, line_of

STOCK = (Path(__file__).parent.parent / "custom" / "stock.c").read_text()
SERIAL = """
[fields]
key = { bytes = 8, role = "secret" }
text = { bytes = 8, role = "random" }
[simpleserial]
version = "2.1"
commands = [{ command = "k", send = ["key"] }, { command = "p", send = ["text"], reply = 8, trigger = true }]
"""
GATE = """
[[check]]
name = "sums"
firmware = "hex.toml"
expect = "leak"
plan = "input"
traces = 200
[[check]]
name = "paths"
test = "audit"
firmware = "hex.toml"
expect = "pass"
inputs = 2
"""
CALL = "check(secret=secret:2, public=random:2)"

FAR = """
#include <stdint.h>
volatile uint8_t sink;
__attribute__((section(".bootloader"), noinline, noclone)) void far(uint8_t bit) {
    if (bit) /* branch */
        sink = sink * 3;
}
void (*volatile pointer)(uint8_t) = far;
__attribute__((noinline, noclone, used)) void check(uint8_t *secret, uint8_t *public) {
    pointer(secret[0] & 1); /* indirect */
    far(secret[1] & 1); /* direct */
    sink = public[0];
}
int main(void) { for (;;); }
"""


def test_a_hex_file_is_captured_located_and_gated(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    elf = built("-gdwarf-2", "-DVERSION=21", part="atxmega128d3", stock_c=STOCK)
    Path("a.elf").write_bytes(elf)
    Path("a.hex").write_bytes(converted(elf, "-Oihex"))
    Path("elf.toml").write_text(f'image = "a.elf"{SERIAL}')
    Path("hex.toml").write_text(f'image = "a.hex"\ntarget = "cw308-xmega"{SERIAL}')
    assert (
        cli("capture", "--firmware", "hex.toml", "--plan", "input", "--traces", 200, "--out", "t.h5").status
        == 0
    )

    bare = cli("tvla", "t.h5", "--locate", "--json").json["culprits"]
    named = cli("tvla", "t.h5", "--locate", "--firmware", "elf.toml", "--json").json["culprits"]
    for key in ("address", "instruction", "samples"):
        assert [each[key] for each in bare["instructions"]] == [each[key] for each in named["instructions"]]
    assert {each["file"] for each in named["lines"]} == {"stock.c"}
    assert len(bare["lines"]) == len(bare["instructions"]) > 1
    assert sum("HEX file" in note for note in bare["notes"]) == 2 and not named["notes"]

    Path("gate.toml").write_text(GATE)
    done = cli("gate", "gate.toml")
    assert done.status == 0, done.stdout


def test_traces_of_an_image_without_a_config_are_located(tmp_path, cli):
    image, traces = tmp_path / "a.elf", tmp_path / "t.h5"
    image.write_bytes(built("-g"))
    call = "verify(key=secret:4, tag=random:4)"
    assert (
        cli(
            "capture", "--firmware", image, "--call", call, "--plan", "key", "--traces", 200, "--out", traces
        ).status
        == 0
    )
    found = cli("tvla", traces, "--locate", "--json").json["culprits"]["lines"]
    assert [each["line"] for each in found if each["cause"] == "branch"] == [line_of("main.c", "compare")]


@pytest.mark.parametrize("debug", ["-g", "-gdwarf-4"])
def test_calls_beyond_128_kb_keep_their_callers(tmp_path, debug):
    flags = (debug, "-Wl,--section-start=.bootloader=0x3e000,--undefined=check")
    (tmp_path / "a.elf").write_bytes(built(*flags, part="atmega2560", main_c=FAR))
    (finding,) = run_audit(load_firmware(tmp_path / "a.elf", call=CALL), inputs=2).findings
    lines = {mark: line_of("main.c", mark, {"main.c": FAR}) for mark in ("branch", "direct", "indirect")}
    assert finding.place.address > 0x3E000 and finding.place.line == lines["branch"]
    assert set(finding.callers) == {f"main.c:{lines['direct']}", f"main.c:{lines['indirect']}"}


def test_a_bootloader_runs_from_its_section(tmp_path):
    text = FAR.replace('section(".bootloader"), ', "")
    elf = built("-g", "-Wl,--section-start=.text=0x7800,--undefined=check", part="atmega328p", main_c=text)
    (tmp_path / "a.elf").write_bytes(elf)
    (tmp_path / "a.hex").write_bytes(converted(elf, "-Oihex"))
    image = read_image(tmp_path / "a.elf", None)
    call = CALL.replace("check", hex(image.symbols["check"].address))
    subject = load_firmware(tmp_path / "a.hex", target="atmega328p", call=call)
    (finding,) = run_audit(subject, inputs=2).findings
    assert SourceMap(image).locate(finding.place.address).function == "far"
    assert subject.image.stack_floor == image.stack_floor
