"""`leaklab cc`, and the start-up code, library and linker scripts that the MSP430 compiler gets."""

import struct
import subprocess
from pathlib import Path
from random import Random

import pytest

from leaklab.capture import BenchError
from leaklab.capture.subject.elf import read_image
from leaklab.firmware import CHIPS, TOOLCHAINS
from leaklab.firmware.sourcemap import SourceMap
from leaklab.firmware.toolchains import msp430_runtime
from tests.simulator.programs import bench_for

SOURCE = Path(__file__).with_name("ordinary.c")
MSP430S = [target for target, chip in CHIPS.items() if chip.architecture == "msp430"]


def read(bench, name):
    symbol = bench.image.symbols[name]
    return bench.peek(symbol.address, symbol.size)


def signed(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def towards_zero(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def check_arithmetic(bench, a, b):
    for name, value in (("a", a), ("b", b)):
        bench.poke(bench.image.symbols[name].address, value.to_bytes(8, "little"))
    bench.call("compute")
    expected = [each for n in (2**16, 2**32, 2**64) for each in (a * b % n, *divmod(a % n, b % n))]
    expected += [(a % 2**32) * (b % 2**32), (a << b % 64) % 2**64, a >> b % 64]
    assert list(struct.unpack("<12Q", read(bench, "unsigned_results"))) == expected
    (a16, b16), (a32, b32), (a64, b64) = ((signed(a, bits), signed(b, bits)) for bits in (16, 32, 64))
    quotient = towards_zero(a64, b64)
    expected = [a16 * b16, a32 * b32, towards_zero(a32, b32), quotient, a64 - quotient * b64, 2 * a16]
    assert list(struct.unpack("<6q", read(bench, "signed_results"))) == expected


@pytest.mark.parametrize("target", MSP430S)
def test_ordinary_c_runs(cli, tmp_path, target):
    flags = "-O2", "-fno-builtin", "-Wall", "-Wextra", "-Werror"
    done = cli("cc", "--target", target, *flags, SOURCE, "-o", tmp_path / "a.elf")
    assert (done.status, done.stderr) == (0, "")
    bench, rng = bench_for(read_image(tmp_path / "a.elf", None)), Random(1)
    assert bench.image.chip.target == target
    assert [read(bench, name) for name in ("initialised", "zeroed", "constructed")] == [
        b"\1\2\3",
        bytes(5),
        b"\7",
    ]
    for bits in (64, 64, 64, 40, 20, 9):
        check_arithmetic(bench, rng.getrandbits(64), rng.getrandbits(bits) | 1)
    bench.call("handle_text", 4)
    assert read(bench, "text")[:12] == b"las\0s\0fls\0\0x"
    assert struct.unpack("<9h", read(bench, "answers")) == (1, 0, 3, 1, 0, 2, 6, 1, 8)
    assert {"memcpy", "memmove", "memset", "memcmp"} < {
        each.name for each in SourceMap(bench.image).functions
    }
    with pytest.raises(BenchError, match="in abort"):
        bench.call("handle_text", 3)


def test_the_installed_compiler_needs_no_more_than_the_part(tmp_path):
    toolchain = TOOLCHAINS["msp430"]
    if not (compiler := toolchain.install()).is_relative_to(toolchain.home):
        pytest.skip("this compiler is not the one that leaklab builds, and has a C library of its own")
    for part in ("msp430f149", "msp430f5529"):
        subprocess.run([compiler, f"-mmcu={part}", SOURCE, "-o", tmp_path / "a.elf"], check=True)
        check_arithmetic(bench_for(read_image(tmp_path / "a.elf", part)), 2**64 - 59, 2**33 + 17)


def test_more_ram(cli, tmp_path):
    (tmp_path / "big.c").write_text(
        "volatile char table[12000];\nint last(void) { return table[11999]; }\n"
        "int main(void) { table[11999] = 42; }\n"
    )
    command = "cc", "--target", "msp430f149", tmp_path / "big.c", "-o", tmp_path / "a.elf"
    done = cli(*command)
    assert done.status == 2 and "overflowed by 9952 bytes" in done.stderr and "--ram" in done.stderr
    assert cli(*command, "--ram", 16384).status == 0
    image = read_image(tmp_path / "a.elf", "msp430f149", lambda chip: chip.with_ram(16384))
    assert bench_for(image).call("last") == 42


def test_objects_link_and_the_avr_is_served_too(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.c").write_text("int value(void) { return VALUE; }\nint main(void) { return 0; }\n")
    for target in ("atmega328p", "msp430f2618"):
        assert cli("cc", "--target", target, "-c", "-D", "VALUE=7", "a.c").status == 0
        assert cli("cc", "a.o", "-o", "a.elf", "--target", target).status == 0
        assert bench_for(read_image(Path("a.elf"), target)).call("value") == 7
    done = cli("cc", "--target", target, "a.c")
    assert done.status == 2 and "a.c:1" in done.stderr and "VALUE" in done.stderr


def test_without_the_device_headers_only_they_are_missed(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(msp430_runtime, "DEVICE_HEADERS", tmp_path)
    (tmp_path / "a.c").write_text("#include <stdint.h>\n#include <msp430.h>\n")
    done = cli("cc", "--target", "msp430f149", "-fsyntax-only", tmp_path / "a.c")
    assert done.status == 2 and "apt-get install msp430mcu" in done.stderr and "stdint" not in done.stderr
