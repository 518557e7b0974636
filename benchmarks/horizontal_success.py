"""How often the horizontal attack recovers an exponent from one simulated trace, by noise and key size.

    python -m benchmarks.horizontal_success --plot docs/images/horizontal-success.png

Each trace has a key of its own, and is attacked bare; what that leaves is attacked again with the public key.
"""

import argparse
import time
from collections import Counter
from itertools import product
from pathlib import Path
from random import Random

from leaklab.analysis import horizontal
from leaklab.analysis.plots.canvas import BLUE, GREEN, ORANGE, PURPLE, canvas, save_figure
from leaklab.api.operations import prepare
from leaklab.capture import Acquisition, LeakageModel, SimulatorBench, Span, trace_of

TARGETS = ("cw308-xmega", "cw308-msp430")
Point = tuple[str, int, float]  # target, bits, noise


def attempt(variant: str, target: str, bits: int, noise: float, seed: int) -> Counter[str]:
    operation = prepare(variant=variant, target=target, bits=bits, seed=seed)
    bench = SimulatorBench(LeakageModel(noise=noise))
    bench.program(operation.image)
    trial = operation.trial_of(operation.fixed_case(seed), Random(seed), Span("core"))
    trace, n, e = trace_of(bench, trial, Acquisition(seed=seed)), operation.key.n, operation.key.e

    def decrypts(exponent: int | None) -> bool:
        return exponent is not None and pow(0xC0FFEE, e * exponent, n) == 0xC0FFEE

    began = time.process_time()
    found = horizontal(trace)
    spent, bare = round(1000 * (time.process_time() - began)), decrypts(found.exponent)
    hopeful = found.reading is not None and not bare
    keyed = bare or (hopeful and decrypts(horizontal(trace, public_key=(n, e)).exponent))
    wrong = found.exponent is not None and not bare
    outcome = {"bare": bare, "keyed": keyed, "wrong": wrong, "sure": wrong and found.confidence >= 0.9}
    return Counter({kind: int(held) for kind, held in outcome.items()}, keys=1, milliseconds=spent)


def chart(counts: dict[Point, Counter[str]], variant: str, path: Path) -> None:
    targets, sizes, _ = (list(dict.fromkeys(each)) for each in zip(*counts, strict=True))
    title = f"Exponents recovered from one trace of {variant} RSA"
    figure, panels = canvas(title, "simulated", 1, len(targets), 3.4, sharey=True)
    for panel, target in zip(panels, targets, strict=True):
        for bits, colour in zip(sizes, (BLUE, ORANGE, GREEN, PURPLE), strict=False):
            own = {noise: count for (*rest, noise), count in counts.items() if rest == [target, bits]}
            for kind, style, label in (
                ("bare", "o-", "bare samples"),
                ("keyed", "x:", "with the public key"),
            ):
                rates = [100 * count[kind] / count["keys"] for count in own.values()]
                panel.plot(list(own), rates, style, color=colour, label=f"{bits} bits, {label}")
        panel.set(title=target, xlabel="noise (the default is 2)", ylim=(-4, 104))
    panels[0].set_ylabel("% of keys")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    save_figure(figure, path, force=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--variant", default="blinded")
    parser.add_argument("--targets", nargs="+", default=TARGETS)
    parser.add_argument("--bits", type=int, nargs="+", default=[256, 512])
    parser.add_argument("--noise", type=float, nargs="+", default=[2, 3, 4, 6])
    parser.add_argument("--keys", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1000, help="of the first key")
    parser.add_argument("--plot", type=Path)
    given = parser.parse_args()

    print("| Target | Bits | Noise | Keys | Bare | With the public key | Wrong (at 90% or more) | CPU s |")
    counts: dict[Point, Counter[str]] = {}
    for point in product(given.targets, given.bits, given.noise):
        seeds = range(given.seed, given.seed + given.keys)
        count = counts[point] = sum((attempt(given.variant, *point, seed) for seed in seeds), Counter[str]())
        cells = [*point, *(count[kind] for kind in ("keys", "bare", "keyed"))]
        cells += [f"{count['wrong']} ({count['sure']})", f"{count['milliseconds'] / given.keys / 1000:.1f}"]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    if given.plot:
        chart(counts, given.variant, given.plot)


if __name__ == "__main__":
    main()
