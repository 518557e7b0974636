"""Builds sketches with Debian's Arduino core (arduino-core-avr), by the flags of its platform.txt."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

from leaklab.firmware import CHIPS, TOOLCHAINS, Image

HOME = Path("/usr/share/arduino/hardware/arduino/avr")
_VARIANTS = {"atmega328p": "standard", "atmega2560": "mega"}
_PARTS = (
    "main.cpp abi.cpp HardwareSerial.cpp HardwareSerial0.cpp HardwareSerial1.cpp Print.cpp Stream.cpp "
    "WString.cpp hooks.c wiring.c wiring_digital.c"
)
_FOLDER = tempfile.TemporaryDirectory()


def _run(target, folder, *arguments):
    flags = (
        f"-mmcu={target} -Os -g -flto -ffunction-sections -fdata-sections -DF_CPU=16000000L -DARDUINO=10807"
    )
    flags += " -DDECIMAL_DIG=__DECIMAL_DIG__"  # Debian's core needs it, and its compiler's <float.h> hides it
    includes = [f"-I{HOME}/cores/arduino", f"-I{HOME}/variants/{_VARIANTS[target]}"]
    command = [TOOLCHAINS["avr"].compiler(), *flags.split(), *includes, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def _compile(target, folder, source):
    language = (
        ["-std=gnu11"] if source.suffix == ".c" else ["-std=gnu++11", "-fno-exceptions", "-fpermissive"]
    )
    _run(target, folder, *language, "-fno-threadsafe-statics", "-c", source)
    return folder / f"{source.stem}.o"


@cache
def _core(target):
    folder = Path(_FOLDER.name) / target
    folder.mkdir()
    objects = [_compile(target, folder, HOME / "cores/arduino" / part) for part in _PARTS.split()]
    archiver = f"{TOOLCHAINS['avr'].compiler()}-ar"
    subprocess.run([archiver, "rcs", "core.a", *objects], cwd=folder, check=True)
    return folder / "core.a"


@cache
def build_sketch(target, text):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "sketch.cpp").write_text(f"#include <Arduino.h>\n{text}")
        sketch = _compile(target, folder, folder / "sketch.cpp")
        _run(target, folder, "-Wl,--gc-sections", sketch, _core(target), "-lm", "-o", "sketch.elf")
        return Image(CHIPS[target], (folder / "sketch.elf").read_bytes())
