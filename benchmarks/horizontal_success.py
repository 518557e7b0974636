"""What the horizontal attack reads from one simulated trace of fixed windows written in many ways.

    python -m benchmarks.horizontal_success --sets firmware users controls --models auto classic

Each trace has a key of its own, and is attacked bare and with the public key. Every second one is cut or
padded. `classic` has our firmware under that model, where the signal is weakest; `large` takes minutes.
"""

import argparse
import math
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from random import Random
from typing import Any
from unittest.mock import patch

import leaklab
from leaklab.analysis import HorizontalResult, horizontal
from leaklab.analysis.plots.canvas import BLUE, GREY, ORANGE, canvas, save_figure
from leaklab.api.operations import prepare
from leaklab.capture import Acquisition, Span, trace_of
from leaklab.firmware import compiler

from .implementations import LOOPS, TEXTBOOK, Program, Samples, padded, record

XMEGA, MSP430, ARM = "cw308-xmega", "cw308-msp430", "cw308-stm32f3"
MODELS = {XMEGA: "xmega", ARM: "cortex-m4"}  # for `auto`; other targets have `cautious`
WINDOWS = Path(__file__).with_name("windows.c")


@dataclass(frozen=True)
class Ours:
    target: str = XMEGA
    bits: int = 256
    choices: dict[str, Any] = field(default_factory=dict)
    nibbles: bool = False  # digits are read in one step, as `hardened` reads them
    phase: str = "core"
    model: str | None = None  # in place of `auto`

    def __str__(self) -> str:
        choices = [f"{name}={value}" for name, value in self.choices.items() if name != "variant"]
        words = [self.choices.get("variant", "blinded"), str(self.bits), self.target, *choices]
        words += ["nibbles"] if self.nibbles else []
        return " ".join(words + [each for each in (self.phase, self.model) if each not in ("core", None)])


def window(options: str, bits: int = 256, target: str = XMEGA) -> Program:
    return Program(WINDOWS, "window", bits, target, options)


SETS: dict[str, list[Ours | Program]] = {
    "firmware": [
        Ours(),
        Ours(MSP430),
        Ours(nibbles=True),
        Ours(choices={"variant": "constant-time", "window_bits": 3}),
        Ours(MSP430, choices={"variant": "fixed-window"}),
        Ours(bits=512, choices={"crt": True}),
        Ours(MSP430, 512, {"crt": True}, nibbles=True),
    ],
    "classic": [
        Ours(model="classic"),
        Ours(MSP430, model="classic"),
        Ours(bits=512, choices={"crt": True}, nibbles=True, model="classic"),
    ],
    "arm": [Ours(ARM, 512), Ours(ARM, 1024), Ours(ARM, 2048, {"crt": True}), window("-O2", 384, ARM)],
    "users": [
        Program(TEXTBOOK, "window", 256),
        window("-Os -DSHIFTED -DFROM_TOP -DWIDTH=3", 192),
        window("-O2 -DSCANNED"),
        window("-O1 -DWIDTH=2 -DENTRY_FIRST", 128, MSP430),
        Program(LOOPS, "fixed", 256, MSP430, "-O2 -DSQUARE"),
        window("-O2 -DLATE"),
    ],
    "aside": [
        Ours("atmega128", choices={"multiplier": "hybrid"}, nibbles=True, phase="all"),
        Ours("msp430f1611", 384, {"window_bits": 5}),
        Ours(choices={"multiplier": "compact", "window_bits": 2}),
        Program(TEXTBOOK, "window", 192, MSP430, "-Os"),
        window("-O3 -DSCANNED -DSHIFTED -DENTRY_FIRST -DFROM_TOP", 256, MSP430),
        Program(LOOPS, "fixed", 192, XMEGA, "-Os -DWIDTH=3"),
    ],
    "large": [
        Program(TEXTBOOK, "window", 512),
        Ours(bits=1024, nibbles=True),
        Ours(bits=1024, choices={"crt": True}, nibbles=True),
        Ours("msp430f1611", 2048, {"crt": True}),
        Ours("msp430f1611", 2048),
    ],
    "controls": [
        Ours(choices={"variant": "hardened"}),
        Ours(MSP430, choices={"variant": "hardened"}),
        Ours(ARM, 512, {"variant": "hardened"}),
        Ours(MSP430, choices={"variant": "square-multiply"}),
        window("-O2 -DFRESH -DWIDTH=3", 128),
        Program(TEXTBOOK, "ctladder", 64),
        Program(LOOPS, "dummy", 96, MSP430, "-O1"),
    ],
}


@contextmanager
def reading_nibbles() -> Iterator[None]:
    """Build our firmware from a copy of its sources, with one line changed."""
    with tempfile.TemporaryDirectory() as scratch:
        power = Path(shutil.copytree(compiler.SOURCES, Path(scratch, "src")), "bignum/power.c")
        text = power.read_text().replace("table[read_bits(&reader, bits)]", "table[read_nibble(&reader)]")
        nibble = text[text.index("static uint8_t read_nibble") :].partition("\n}\n")
        power.write_text(text.replace("#else\n", f"#else\n{nibble[0]}{nibble[1]}", 1))
        with patch.object(compiler, "SOURCES", power.parent.parent):
            yield


def trace(case: Ours | Program, seed: int, model: str, noise_scale: float = 1) -> tuple[Samples, int, int]:
    """Bare samples, n and e."""
    if model == "auto":
        model = (isinstance(case, Ours) and case.model) or MODELS.get(case.target, "cautious")
    bench = leaklab.open_bench(model=model, noise_scale=noise_scale)
    if isinstance(case, Program):
        samples, key = record(case, seed, bench.model)
        return samples, key.n, key.e
    choices = {"variant": "blinded", "target": case.target, "bits": case.bits, "seed": seed, **case.choices}
    with reading_nibbles() if case.nibbles else nullcontext():
        operation = prepare(**choices)
    bench.program(operation.image)
    trial = operation.trial_of(operation.fixed_case(seed), Random(seed), Span(case.phase))
    return trace_of(bench, trial, Acquisition(seed=seed)), operation.key.n, operation.key.e


def attempt(samples: Samples, n: int, e: int, odds: list[tuple[float, bool]]) -> Counter[str]:
    """`odds` gains the bare reading's stated probability and whether it is right, claimed or not."""

    def right(exponent: int) -> bool:
        return math.gcd(pow(0xC0FFEE, e * exponent, n) - 0xC0FFEE, n) > 1 << 32  # n, or under CRT a prime

    def judged(found: HorizontalResult, kind: str) -> dict[str, int]:
        claims = found.parts if found.exponent is None else [found.exponent]
        wrong = not all(map(right, claims))
        return {kind: bool(claims) and not wrong, f"wrong {kind}": wrong}

    began = time.process_time()
    bare = horizontal(samples)
    middle = time.process_time()
    keyed = horizontal(samples, public_key=(n, e)) if bare.reading else bare
    times = {
        "ms bare": round(1000 * (middle - began)),
        "ms keyed": round(1000 * (time.process_time() - middle)),
    }
    if bare.reading and bare.reading.sound:
        odds.append((bare.reading.confidence, right(bare.reading.exponent)))
    found = {"loop": bare.reading is not None, "leak": bare.verdict in ("leaks", "recovered")}
    outcome = found | judged(bare, "bare") | judged(keyed, "keyed") | times
    return Counter({name: int(value) for name, value in outcome.items()}, keys=1)


def chart(counts: dict[str, Counter[str]], path: Path) -> None:
    figure, (panel,) = canvas("The horizontal attack on one trace", "simulated", 1, 1, 1 + 0.3 * len(counts))
    kinds = (
        ("leak", GREY, "shown to leak"),
        ("keyed", BLUE, "read with the public key"),
        ("bare", ORANGE, "read bare"),
    )
    for at, (kind, colour, label) in enumerate(kinds):
        rates = [100 * count[kind] / count["keys"] for count in counts.values()]
        panel.barh([row + (at - 1) / 4 for row in range(len(counts))], rates, 0.25, color=colour, label=label)
    panel.set_yticks(range(len(counts)), list(counts), fontsize=8)
    panel.set(xlabel="% of keys", xlim=(0, 100), ylim=(len(counts) - 0.5, -0.5))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    save_figure(figure, path, force=True)


def row(name: str, count: Counter[str]) -> str:
    figures = [count[kind] for kind in ("keys", "loop", "leak", "bare", "keyed")]
    seconds = " / ".join(f"{count[f'ms {kind}'] / count['keys'] / 1000:.1f}" for kind in ("bare", "keyed"))
    return (
        f"| {' | '.join(map(str, [name, *figures, count['wrong bare'] + count['wrong keyed'], seconds]))} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--sets", nargs="+", choices=list(SETS), default=[each for each in SETS if each != "large"]
    )
    parser.add_argument("--only", default="", help="cases whose name has this")
    parser.add_argument("--each", action="store_true", help="a row for each case, and not for each set")
    parser.add_argument("--models", nargs="+", default=["auto"])
    parser.add_argument("--noise", type=float, nargs="+", default=[1], help="times the model's own")
    parser.add_argument("--keys", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1000, help="of the first key")
    parser.add_argument("--plot", type=Path)
    given = parser.parse_args()

    print("| Code | Keys | Loop | Leaks | Bare | With the key | Wrong | CPU s, bare / keyed |")
    counts: dict[str, Counter[str]] = {}
    odds: list[tuple[float, bool]] = []
    for name, model, noise in product(given.sets, given.models, given.noise):
        setting = ("" if model == "auto" else f", {model}") + ("" if noise == 1 else f" x{noise:g}")
        total: Counter[str] = Counter()
        for case in SETS[name]:
            if given.only not in str(case) or (isinstance(case, Program) and not case.source.exists()):
                continue
            count = counts[f"{case}{setting}"] = Counter()
            for seed in range(given.seed, given.seed + given.keys):
                samples, n, e = trace(case, seed, model, noise)
                count.update(attempt(padded(samples, seed) if seed % 2 else samples[seed % 9 :], n, e, odds))
            total.update(count)
            if given.each:
                print(row(f"{case}{setting}", count), flush=True)
        if total and not given.each:
            print(row(name + setting, total), flush=True)
    for low, high in ((0, 0.5), (0.5, 0.9), (0.9, 1.01)):
        if held := [right for stated, right in odds if low <= stated < high]:
            print(f"Stated as {low:.0%} to {min(high, 1):.0%} likely: {sum(held)} of {len(held)} right")
    if given.plot:
        chart(counts, given.plot)


if __name__ == "__main__":
    main()
