"""How often SPA reads an exponent, refuses, or is wrong, and whether its probabilities can be believed.

python -m benchmarks.spa_success [--keys 1] [--seed 1001] [--plot docs/images/spa-success.png]

Every trace has a fresh key. Programs take turns at the compiler's options, the chips, the models and the
disturbances, and the seed shifts the turns. SPA is told the direction only where that is right to left.
"""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from random import Random
from typing import NamedTuple

import leaklab
from leaklab import analysis
from leaklab.analysis.plots.canvas import BLUE, GREY, canvas, save_figure
from leaklab.capture import Acquisition, trace_of
from leaklab.firmware.errors import SpecError

from .implementations import (
    LOOPS,
    POINTS,
    STYLES,
    TEXTBOOK,
    Key,
    Program,
    Samples,
    filtered,
    interrupted,
    jittered,
    noisy,
    padded,
    record,
)

UPWARD = ("rtl", "shifting", "upward")
OPTIONS = ("-O1", "-Os", "-O2")
CHIPS = (  # their number shares no factor with that of the options or the disturbances
    ("cw308-xmega", "xmega"),
    ("msp430f1611", "cautious"),
    ("cw308-stm32f3", "cortex-m4"),
    ("atmega128", "cautious"),
    ("cw308-xmega", "classic"),
    ("cw308-stm32f0", "cautious"),
    ("cw308-msp430", "classic"),
)
EVEN, FAST = "ladder, fixed window", "4 samples a cycle"
BRANCHING = ("ladder", "always")
# For each group: a source, a function, the key's bits, and defines.
PROGRAMS = {
    "square-and-multiply": [
        *((TEXTBOOK, name, bits, "") for name in ("ltr", "rtl") for bits in (64, 128)),
        *(
            (LOOPS, name, 64, own)
            for name in ("from_top", "by_bytes", "shifting", "upward")
            for own in ("", "-DSQUARE")
        ),
        *((LOOPS, name, 32, "-DNATIVE") for name in ("from_top", "shifting", "upward")),
        (LOOPS, "from_top", 32, "-DSERIAL"),
    ],
    "double-and-add": [(TEXTBOOK, POINTS, 64, "")],
    "sliding window": [
        (TEXTBOOK, "slide", 128, ""),
        (LOOPS, "sliding", 128, "-DWIDTH=3 -DSQUARE"),
        (LOOPS, "sliding", 128, "-DWIDTH=2"),
    ],
    EVEN: [
        *((TEXTBOOK, name, 64, "") for name in ("ladder", "always", "ctladder", "window")),
        *((LOOPS, name, 64, own) for name in ("fixed", "dummy", "indexed") for own in ("", "-DSQUARE")),
    ],
    "192 and 256 bits": [(TEXTBOOK, "rtl", 192, ""), (LOOPS, "from_top", 256, "")],
    FAST: [(TEXTBOOK, "ltr", 64, ""), (LOOPS, "shifting", 128, "")],
}
DISTURBANCES: tuple[Callable[[Samples, int], Samples], ...] = (
    lambda samples, seed: samples,
    padded,
    lambda samples, seed: samples[1 + seed % 8 :],
    partial(noisy, ratio=1),
    partial(jittered, percent=2),
)
OTHERS = (
    *(("other loops", name, "") for name in ("draining", "flagged", "dispatched", "atomic")),
    *(
        ("Barrett, division", name, own)
        for name in ("draining", "flagged")
        for own in ("-DBARRETT", "-DDIVISION")
    ),
    *(("nearly regular", name, "") for name in ("copying", "thrifty", "scanning")),
)
RATES = (1, 3, 1, 5)  # samples a cycle
RIGS: tuple[Callable[[Samples, int], Samples], ...] = (
    *DISTURBANCES[:2],
    filtered,
    interrupted,
    partial(noisy, ratio=0.7),
)
OURS = (
    ("", 128, DISTURBANCES[0]),
    ("", 256, DISTURBANCES[0]),
    (", noise x 2.5", 256, partial(noisy, ratio=2.5)),
    (", jitter 10%", 256, partial(jittered, percent=10)),
)
SPARSE = (0x81, 0x8001, 0x10001, 0x80000401)
SPARSE_LOOPS = (("from_top", 64), ("by_bytes", 32), ("shifting", 64), ("upward", 64))
BANDS = (0.1, 0.5, 0.9, 0.99, 1.01)
COLUMNS = ("traces", "exact", "bits", "regular", "refused", "wrong", "leaks", "listed", "with key")
_TABLE = 20  # bits
_TURNS = 341  # from one seed to the next; prime to the numbers of chips, options and disturbances


class Case(NamedTuple):
    group: str
    name: str
    samples: Samples
    exponent: int
    key: Key | None
    direction: str | None = None


class Outcome(NamedTuple):
    group: str
    name: str
    columns: list[str]
    stated: list[tuple[float, bool]]  # each candidate's probability, and whether it is right
    seconds: float


def users_code(seed: int) -> Iterator[Case]:
    programs = [(group, each) for group, members in PROGRAMS.items() for each in members if each[0].exists()]
    for turn, (group, (source, function, bits, defines)) in enumerate(programs, seed * _TURNS):
        target, model = CHIPS[turn % len(CHIPS)]
        program = Program(source, function, bits, target, f"{OPTIONS[turn % len(OPTIONS)]} {defines}")
        run = partial(
            record, seed=turn, model=leaklab.open_bench(model=model).model, rate=4 if group == FAST else 1
        )
        try:
            samples, key = run(program)
        except SpecError:  # avr-gcc 5.4 misjudges the reach of a branch in one of them
            samples, key = run(program := replace(program, options=f"-O1 {defines}"))
        name, point = f"{program} {model} {turn % len(DISTURBANCES)}", function == POINTS
        direction = "right-to-left" if function in UPWARD else None
        disturbed = DISTURBANCES[turn % len(DISTURBANCES)](samples, turn)
        yield Case(group, name, disturbed, key.d | point << bits - 1, None if point else key, direction)
        if function in ("ltr", "from_top") and group == "square-and-multiply":
            yield Case(
                "a part of a trace", name, samples[: len(samples) * (5 + turn % 50) // 100], key.d, key
            )


def few_ones(seed: int) -> Iterator[Case]:
    """Some well-known exponents, and some with up to four ones anywhere."""
    for turn, exponent in enumerate(SPARSE, seed):
        function, defines = ("from_top", "shifting")[turn % 2], ("-DSQUARE", "-DNATIVE")[turn // 2 % 2]
        program = Program(LOOPS, function, 32 if "NATIVE" in defines else 64, options=f"-Os {defines}")
        samples = padded(record(program, turn, leaklab.open_bench(model="xmega").model, exponent)[0], turn, 1)
        yield Case(
            "few ones, amid idling",
            f"{program} {exponent:x}",
            samples,
            exponent,
            None,
            "right-to-left" if turn % 2 else None,
        )
    for turn in range(4 * seed, 4 * seed + 4):
        rng, (target, model) = Random(turn), CHIPS[turn % len(CHIPS)]
        (function, bits), length = rng.choice(SPARSE_LOOPS), rng.choice((8, 12, 16, 17, 24, 32))
        exponent = (
            1 << length - 1 | 1 << rng.randrange(length - 1) | 1 << rng.randrange(length - 1) | turn % 2
        )
        program = Program(LOOPS, function, bits, target, f"-Os {rng.choice(('', '-DSQUARE'))}")
        samples = padded(record(program, turn, leaklab.open_bench(model=model).model, exponent)[0], turn, 1)
        direction = "right-to-left" if function in UPWARD else None
        yield Case("few ones, anywhere", f"{program} {exponent:x}", samples, exponent, None, direction)


def other_styles(seed: int) -> Iterator[Case]:
    for turn, (group, function, defines) in enumerate(OTHERS, seed * _TURNS):
        target, model = CHIPS[turn % len(CHIPS)]
        bits, rate = (32, 1) if "DIVISION" in defines else (64, RATES[turn % len(RATES)])
        program = Program(STYLES, function, bits, target, f"{OPTIONS[turn % len(OPTIONS)]} {defines}")
        samples, key = record(program, turn, leaklab.open_bench(model=model).model, rate=rate)
        disturbed = RIGS[turn % len(RIGS)](samples, turn)
        yield Case(group, f"{program} {model} x{rate} {turn % len(RIGS)}", disturbed, key.d, key)


def our_firmware(seed: int) -> Iterator[Case]:
    for turn, (name, bits, disturb) in enumerate(OURS, seed):
        target, model = CHIPS[turn % len(CHIPS)]
        victim = leaklab.prepare(target=target, variant="square-multiply", bits=bits, seed=seed)
        bench = leaklab.open_bench(model=model)
        bench.program(victim.image)
        samples = disturb(
            trace_of(bench, victim.fixed_trial(seed, leaklab.capture.Span("core")), Acquisition(seed=seed)),
            seed,
        )
        key = Key(victim.key.n, victim.key.e, victim.key.d, *victim.key.primes)
        yield Case(f"our RSA-{bits}{name}", f"{target} {model}", samples, key.d, key)


def shows_true_bits(result: analysis.SpaResult, exponent: int) -> bool:
    """The top of a window's pattern may be its table, and if it is cut off, more bits follow."""
    pattern = result.pattern[_TABLE:][::-1]
    return any(
        all(shown in ("x", true) for shown, true in zip(pattern, f"{exponent >> more:b}"[::-1], strict=False))
        for more in range(max(1, exponent.bit_length() - len(pattern) + _TABLE) if result.cut_off else 1)
    )


def attack(case: Case) -> Outcome:
    start = time.process_time()
    bare = helped = analysis.spa(case.samples, direction=case.direction)
    if case.key and bare.exponent != case.exponent and bare.loop != "regular":
        helped = analysis.spa(case.samples, public_key=(case.key.n, case.key.e))
    if helped.confirmed:
        assert case.key and pow(2, case.key.e * (helped.exponent or 0), case.key.n) == 2, case.name
    if bare.exponent:
        outcome = "exact" if bare.exponent == case.exponent else "wrong"
    elif bare.loop == "regular":
        outcome = "regular" if case.group == EVEN and not case.name.startswith(BRANCHING) else "wrong"
    elif bare.loop == "sliding-window" and bare.pattern:
        outcome = "bits" if shows_true_bits(bare, case.exponent) else "wrong"
    else:
        outcome = "refused"
    stated = [(each.probability, each.exponent == case.exponent) for each in bare.candidates]
    found = {
        "listed": any(right for _, right in stated),
        "leaks": bare.verdict == "leaks",
        "with key": case.key and (helped.confirmed or outcome == "exact"),
    }
    columns = [outcome, *(name for name, happened in found.items() if happened)]
    return Outcome(case.group, case.name, columns, stated, time.process_time() - start)


def outcomes_of(seed: int) -> list[Outcome]:
    sources = users_code, few_ones, our_firmware, other_styles
    return [attack(case) for source in sources for case in source(seed)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=1, help="fresh keys for each program")
    parser.add_argument("--seed", type=int, default=1001, help="those up to 1000 served in development")
    parser.add_argument("--each", action="store_true", help="print every trace's outcome")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    stated: list[tuple[float, bool]] = []
    with ProcessPoolExecutor() as pool:
        seeds = range(arguments.seed, arguments.seed + arguments.keys)
        for each in chain.from_iterable(pool.map(outcomes_of, seeds)):
            tallies[each.group].update(["traces", *each.columns])
            stated += each.stated
            if arguments.each:
                print(each.group, each.name, *each.columns, f"{each.seconds:.1f} s", sep=" | ", flush=True)
    for group, tally in {"": dict(zip(COLUMNS, COLUMNS, strict=True)), **tallies}.items():
        print(f"{group:26}", *(f"{tally[each]:>8}" for each in COLUMNS))
    print("\nstated probability  candidates  right")
    points = []
    for low, high in zip((0, *BANDS), BANDS, strict=False):
        if band := [each for each in stated if low <= each[0] < high]:
            points.append([sum(column) / len(band) for column in zip(*band, strict=True)])
            print(f"{low:4.0%} to {min(high, 1):4.0%} {len(band):17} {points[-1][1]:6.0%}")
    if arguments.plot:
        figure, (panel,) = canvas("SPA's probabilities against outcomes", "simulated", height=3.4)
        panel.plot([0, 1], [0, 1], "--", color=GREY)
        panel.plot(*zip(*points, strict=True), "o-", color=BLUE)
        panel.set(xlabel="a candidate's stated probability", ylabel="share that were right")
        save_figure(figure, arguments.plot, force=True)


if __name__ == "__main__":
    main()
