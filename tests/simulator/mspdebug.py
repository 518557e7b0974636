"""mspdebug's simulator of the classic MSP430, as an independent reference."""

import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from intelhex import IntelHex

from leaklab.capture.bench import Acquisition
from leaklab.capture.simulator._native import Stop

_REGISTER = re.compile(r"\(\s*(PC|SP|SR|R\d+): ([0-9a-f]+)\)")
_NUMBERS = {"PC": 0, "SP": 1, "SR": 2, **{f"R{n}": n for n in range(3, 16)}}


class State(NamedTuple):
    registers: list[int]
    cycles: int  # as mspdebug counts them


def excess(opcode):
    """How many cycles too many mspdebug 0.22 counts for an instruction."""
    mode = opcode >> 4 & 3
    register = opcode >> 8 & 15 if opcode >= 0x4000 else opcode & 15
    generated = register == 3 or (register == 2 and mode >= 2)
    if opcode >= 0x4000:
        to_pc = not opcode & 0x8F
        if generated:  # charged as the addressing mode that encodes the constant
            return (0, 1, 0, 1)[mode] if to_pc else (0, 2, 1, 1)[mode]
        return -1 if to_pc and mode == 2 else 0  # @Rn to PC, where TI's own counter says 3
    if opcode >> 7 == 0x1200 >> 7:
        if generated:
            return (0, 2, 1, 2)[mode]
        return int(mode == 3 and register != 0)  # PUSH @Rn+, where TI's own counter says 4
    return 0


def opcode_at(machine, address):
    return int.from_bytes(machine.peek(address, 2), "little")


def run(machine, ram, commands, set_up=()):
    """Copy a machine into mspdebug and give it commands. Returns the state after each, and RAM at the end."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        memory = IntelHex()
        memory.puts(0x200, machine.peek(0x200, 0xFE00))
        memory.write_hex_file(folder / "memory.hex")
        script = [
            *("simio add tracer clock", "simio add hwmult multiplier", "prog memory.hex"),
            *(f"set {n} {value}" for n, value in enumerate(machine.registers)),
            *set_up,
            "simio config clock clear",
            *(line for command in commands for line in (command, "simio info clock")),
            f"save_raw {ram.start} {len(ram)} ram.bin",
        ]
        (folder / "script").write_text("\n".join(script) + "\n")
        command = ["mspdebug", "-n", "sim", "read script"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        *parts, _ = re.split(r"SMCLK\s+(\d+)\nACLK", done.stdout)
        return list(map(_state, parts[::2], parts[1::2])), (folder / "ram.bin").read_bytes()


def _state(text, cycles):
    values = {_NUMBERS[name]: int(value, 16) for name, value in _REGISTER.findall(text)}
    return State([values.get(n) for n in range(16)], int(cycles))


def pulse_cycles(bench):
    """mspdebug's count for the trigger pulse that a bench is about to give, less its known excess.

    Call it after `write` or `begin_call`; the bench itself does not move. Our simulator supplies the state at
    the rising edge and how often each instruction runs. RAM and registers must agree at the falling edge.
    """
    ours, start = bench.fork(), bench.machine.fork()
    while not start.triggered:
        assert start.run(1 << 24) != Stop.idle, "the trigger never rose"

    ours.arm(Acquisition())
    counts, previous = Counter(), -1
    for block in ours.path():
        entered = block.instruction[np.diff(block.instruction, prepend=previous) != 0]
        visits = np.bincount(entered)
        counts.update({int(address): int(visits[address]) for address in np.flatnonzero(visits)})
        previous = block.instruction[-1]

    end, ram = ours.machine.pc, bench.image.chip.ram
    passes = counts[end] - (start.pc == end) + 1
    states, memory = run(start, ram, [f"setbreak {end}", *["step", "run"] * passes])
    assert states[-1].registers == ours.machine.registers
    assert memory == ours.peek(ram.start, len(ram))
    too_many = sum(times * excess(opcode_at(start, address)) for address, times in counts.items())
    return states[-1].cycles - too_many
