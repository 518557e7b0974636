"""C programs for the MSP430s that use TI's headers and are driven by interrupts."""

from pathlib import Path

import pytest

from leaklab.firmware import CHIPS, TOOLCHAINS, Image
from leaklab.firmware.compiler import SOURCES
from tests.simulator.programs import bench_for

SOURCE = Path(__file__).with_name("echo_msp430.c")
FAMILIES = "msp430f149", "msp430f2618", "msp430f5529", "cw308-msp430"
TICK = 328 * 225  # cycles


def echo(folder, target, wait, ticks):
    chip, elf = CHIPS[target], folder / "echo.elf"
    sources = SOURCE, SOURCES / "hal" / chip.hal / "hal.c"
    flags = [f"-DPAUSE={wait}", f"-DTICKS={ticks}", f"-I{SOURCES}", "-Wall", "-Wextra", "-Werror"]
    TOOLCHAINS["msp430"].compile(chip, [*flags, *map(str, sources), "-o", str(elf)])
    bench = bench_for(Image(chip, elf.read_bytes()))
    for request, answer in ((b"aaaa", b"abcd"), (b"\0\xff09", b"\0\x002<")):
        bench.write(request)
        assert bench.read() == answer
    return bench


@pytest.mark.parametrize("target", FAMILIES)
def test_a_sleeper_answers_after_some_ticks(tmp_path, target):
    assert 29 * TICK < echo(tmp_path, target, "LPM0", 30).trigger_cycles() < 30 * TICK + 100


@pytest.mark.parametrize(
    ("target", "wait"), [(FAMILIES[0], "LPM0"), (FAMILIES[1], "{}"), (FAMILIES[3], "{}")]
)
def test_without_a_timer_waiting_is_seen_at_once(tmp_path, target, wait):
    assert echo(tmp_path, target, wait, 0).cycles < 50_000


def test_spinning_on_a_count_of_ticks_is_not_taken_for_waiting(tmp_path):
    assert 29 * TICK < echo(tmp_path, "msp430f5529", "{}", 30).trigger_cycles() < 30 * TICK + 100


def test_a_call_wakes_the_core_and_leaves_it_asleep(tmp_path):
    bench = echo(tmp_path, "msp430f5529", "LPM0", 0)
    bench.call("hal_send", ord("!"))
    assert bench.machine.status & 0x10 and bench.read() == b"!"
    bench.write(b"0000")
    assert bench.read() == b"0123"
