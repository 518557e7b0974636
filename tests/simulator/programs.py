"""Small images for tests of the simulator itself."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path
from random import Random

import numpy as np

from leaklab.capture import Acquisition, Operation, generate_key
from leaklab.capture.simulator import SimulatorBench
from leaklab.capture.simulator._native import Machine
from leaklab.firmware import CHIPS, TOOLCHAINS, Image, build
from leaklab.firmware.compiler import compile_image


@cache
def assemble(target, text):
    """An image that is nothing but `text`, which starts at reset."""
    chip = CHIPS[target]
    if chip.architecture == "avr":
        source, layout = f".text\nstart:\n{text}\n", ["-Wl,-Ttext=0"]
    else:
        source = f'.section .reset,"a"\n.word start\n.text\nstart:\n{text}\n'
        layout = ["-Wl,--no-relax,-T,link.ld"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "program.s").write_text(source)
        (folder / "link.ld").write_text(
            f"SECTIONS {{ .text {chip.flash.start} : {{ *(.text) }} .reset 0xFFFE : {{ *(.reset) }} }}"
        )
        command = [TOOLCHAINS[chip.architecture].compiler(), f"-mmcu={chip.part}", "-nostdlib", *layout]
        done = subprocess.run(
            [*command, "-Wa,--gdwarf-2", "program.s", "-o", "program.elf"], cwd=folder, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        return Image(chip, (folder / "program.elf").read_bytes())


@cache
def compile_c(target, text):
    """An image of the C file `text`, with leaklab's start-up code and HAL."""
    chip = CHIPS[target]
    return Image(chip, compile_image(chip, [], {"program.c": text}, trim=False))


@cache
def compile_avr(target, text, *flags):
    """An image of the C file `text` as a user would build it: with avr-libc's start-up code and vectors."""
    chip = CHIPS[target]
    with tempfile.TemporaryDirectory() as name:
        elf = Path(name) / "program.elf"
        command = [TOOLCHAINS["avr"].compiler(), f"-mmcu={chip.part}", "-Os", "-gdwarf-2", *flags]
        done = subprocess.run([*command, "-xc", "-", "-o", elf], input=text.encode(), capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return Image(chip, elf.read_bytes())


def bench_for(image, *settings, **named):
    bench = SimulatorBench(*settings, **named)
    bench.program(image)
    return bench


# Raises the trigger and works for a time that the command byte sets, unless it is zero; then replies.
WORKER = """
#include "hal/hal.h"

volatile uint8_t table[64];

uint16_t churn(uint16_t rounds, uint16_t value) {
    for (uint16_t n = 0; n < rounds; n++)
        table[n & 63] = value = value * 5 + table[(n + 7) & 63] + 1;
    return value;
}

int main(void) {
    hal_init();
    for (;;) {
        uint8_t command = hal_receive();
        if (command) {
            hal_trigger_high();
            churn((uint16_t)command << 8, command);
            hal_trigger_low();
        }
        hal_send(command);
        hal_send(table[0]);
    }
}
"""


def trace(bench, command=b"\x01", **acquisition):
    bench = bench.fork()
    bench.arm(Acquisition(**acquisition))
    bench.write(command)
    return np.concatenate([np.empty(0, np.int16), *bench.samples()])


def time_each(target, setup, snippets):
    """The cycles of each snippet of assembly.

    `;` parts its lines, what comes before a `|` is not timed, and `next` is the label after it.
    """
    lines = []
    for n, snippet in enumerate(snippets):
        before, _, timed = snippet.replace("next", f"to{n}").rpartition("|")
        lines += [setup, before, f"from{n}:", timed, f"to{n}:"]
    image = assemble(target, "\n".join([*lines, "nop"]).replace(";", "\n"))
    machine = Machine(image)

    def reach(label):
        machine.run_to(image.symbols[label].address, 1000)
        assert machine.pc == image.symbols[label].address
        return machine.cycles

    return {snippet: -reach(f"from{n}") + reach(f"to{n}") for n, snippet in enumerate(snippets)}


def rsa_trial(spec):
    """One of leaklab's images, and a run of it whose result is checked."""
    operation = Operation(build(spec), generate_key(spec.bits, seed=1))
    return operation.image, operation.trial_of(operation.fixed_case(0), Random(0))
