"""Exponentiations as users write them, and traces of them, for the attacks' benchmarks and tests.

A source defines `void NAME(uint8_t *r, const uint8_t *x, const uint8_t *d)`, with x and r little-endian and d
big-endian. It is compiled for each key, with N (the modulus's bytes), NP and NP16 (-1/n modulo 2^8 and 2^16),
and MODULUS, R_SQUARED and Barrett's RECIPROCAL (lists of bytes, lowest first). $LEAKLAB_TRACE_CACHE keeps
traces, if set.
"""

import hashlib
import math
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import butter, sosfilt

import leaklab
from leaklab.capture import Acquisition, SimulatorBench, run_trial
from leaklab.firmware import architecture_of, find_chip

SHARED = Path(os.environ.get("LEAKLAB_SHARED", Path(__file__).parent.parent.parent / "shared"))
TEXTBOOK = SHARED / "cases/exponentiations.c"
LOOPS, STYLES = (Path(__file__).with_name(each) for each in ("loops.c", "styles.c"))
POINTS = "dbladd"
WANDER = 500  # samples after which a drifting clock has forgotten its rate

Samples = NDArray[Any]


class Key(NamedTuple):
    n: int
    e: int
    d: int
    p: int
    q: int


@dataclass(frozen=True)
class Program:
    source: Path
    function: str
    bits: int = 128
    target: str = "cw308-xmega"
    options: str = "-O1"  # for the compiler

    @property
    def is_power(self) -> bool:
        return self.function != POINTS and "-DFRESH" not in self.options

    def __str__(self) -> str:
        return f"{self.function} {self.bits} {self.target} {self.options}"


def key_of(bits: int, seed: int) -> Key:
    """An RSA key of any size from 24 bits, which `generate_key` would refuse."""
    rng, e = Random(f"{bits} {seed}"), 65537

    def prime() -> int:
        while True:
            odd = rng.getrandbits(bits // 2) | 3 << bits // 2 - 2 | 1
            if (odd - 1) % e and all(pow(base, odd - 1, odd) == 1 for base in (2, 3, 5, 7)):
                return odd

    p, q = prime(), prime()
    return Key(p * q, e, pow(e, -1, (p - 1) * (q - 1) if seed % 2 else math.lcm(p - 1, q - 1)), p, q)


def record(
    program: Program, seed: int, model: Any = None, exponent: int | None = None, rate: float = 1.0
) -> tuple[Samples, Key]:
    """The bare samples of one call, with a fresh key and input. `exponent` replaces the key's own."""
    key, bench = key_of(program.bits, seed), SimulatorBench(model, workers=1)
    settings = (program.source.read_text(), str(program), seed, bench.model, exponent, rate)
    kept = None
    if folder := os.environ.get("LEAKLAB_TRACE_CACHE"):
        kept = Path(folder, hashlib.sha256(repr(settings).encode()).hexdigest()[:24] + ".npy")
        if kept.exists():
            return np.load(kept), key
    size = program.bits // 8
    x, d = Random(seed).randrange(2, key.n), key.d if exponent is None else exponent
    values = {"x": x.to_bytes(size, "little"), "d": d.to_bytes(size, "big")}
    blocks: list[Samples] = []
    with tempfile.TemporaryDirectory() as scratch:
        image = compiled(program, key.n, Path(scratch, "program.elf"))
        call = f"{program.function}(r=output:{size}, x=random:{size}, d=secret:{size})"
        subject = leaklab.load_firmware(image, target=program.target, call=call).with_values(values)
        bench.program(subject.image)
        acquisition = Acquisition(samples_per_cycle=rate, seed=seed)
        run = run_trial(bench, subject.fixed_trial(seed), acquisition, blocks.append)
    if program.is_power and run.output != pow(x, d, key.n).to_bytes(size, "little"):
        raise ArithmeticError(f"{program} does not compute the power, with seed {seed}")
    samples = np.concatenate(blocks)
    if kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
        np.save(kept, samples)
    return samples, key


def compiled(program: Program, n: int, image: Path) -> Path:
    size, chip = program.bits // 8, find_chip(program.target)
    defines = {
        "N": size,
        "NP": pow(-n, -1, 1 << 8),
        "NP16": f"{pow(-n, -1, 1 << 16)}u",
        "MODULUS": _listed(n, size),
        "R_SQUARED": _listed(pow(2, 16 * size, n), size),
        "RECIPROCAL": _listed((1 << 16 * size) // n, size + 2),
    }
    flags = [*program.options.split(), *(f"-D{name}={value}" for name, value in defines.items())]
    architecture_of(chip).toolchain.compile(chip, [*flags, str(program.source), "-o", str(image)])
    return image


def _listed(number: int, size: int) -> str:
    return ",".join(map(str, number.to_bytes(size, "little")))


def padded(samples: Samples, seed: int, share: float = 0.3) -> Samples:
    """Between two idle stretches, each up to `share` of the trace: a short loop, at a lower level."""
    rng, level, spread = np.random.default_rng(seed), samples.mean(), samples.std()
    before, after = (
        level - spread + spread / 2 * (np.resize(rng.normal(size=5), length) + rng.normal(size=length))
        for length in rng.integers(1, share * len(samples), 2)
    )
    return np.concatenate([before, samples, after], dtype=np.float32)


def noisy(samples: Samples, seed: int, ratio: float) -> Samples:
    """With white noise of `ratio` times the trace's own standard deviation."""
    return (
        samples
        + np.random.default_rng(seed).standard_normal(len(samples), np.float32) * ratio * samples.std()
    )


def jittered(samples: Samples, seed: int, percent: float) -> Samples:
    """As a scope sees a target whose clock rate wanders by so much, root mean square."""
    rates = 1 + np.random.default_rng(seed).normal(0, percent / 100, len(samples) // WANDER)
    cycles = np.cumsum(np.repeat(rates.clip(0.3), WANDER))
    return samples[(cycles * (len(samples) - 1) / cycles[-1]).astype(np.intp)]


def filtered(samples: Samples, seed: int) -> Samples:
    """Through a probe that passes neither the mean power nor the sharpest edges."""
    low, high = np.random.default_rng(seed).uniform((0.005, 0.4), (0.03, 0.8))
    return sosfilt(butter(2, (low, high), "band", output="sos"), samples - samples.mean()).astype(np.float32)


def interrupted(samples: Samples, seed: int) -> Samples:
    """One handler runs at three places, each time for up to 1% of the trace."""
    rng = np.random.default_rng(seed)
    handler = rng.normal(samples.mean(), samples.std(), rng.integers(30, 31 + len(samples) // 100))
    first, *others = np.split(samples, np.sort(rng.integers(len(samples), size=3)))
    return np.concatenate([first, *(part for each in others for part in (handler, each))], dtype=np.float32)
