"""How well templates read one simulated trace of `blinded` and `hardened`, against the noise.

python -m benchmarks.profiled_success --chart docs/images/profiled-success.png
"""

import argparse
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np

import leaklab
from leaklab.analysis.attacks.profiled.exponent import Profile, train
from leaklab.analysis.attacks.second_device.devices import UnknownLoop
from leaklab.analysis.plots.canvas import BLUE, RED, canvas, check_figure_path, save_figure
from leaklab.attacks.devices import devices_of
from leaklab.attacks.victim import Rig
from leaklab.capture import Acquisition
from leaklab.capture.recording.annotations import path_of, require_simulator
from leaklab.firmware.sourcemap import SourceMap
from leaklab.traces import Window

TARGETS = {"cw308-xmega": "-o", "cw308-msp430": "--s"}
VARIANTS = {"blinded": BLUE, "hardened": RED}
_TAIL = 1  # cycles by which a sample may follow its cause


def true_exponent(rig: Rig, index: int) -> int:
    """The blinded exponent of a victim's run, from the simulator's memory. It only marks the attack."""
    bench, trial = require_simulator(rig.bench, "reading the truth").fork(), rig.trial(index)
    trial.prepare(bench)
    trial.start(bench)
    trial.finish(bench)
    stored = bench.peek(bench.image.symbols["exponents"].address, rig.facts.exponent_bits // 8)
    return int.from_bytes(stored, "little")


def success(rig: Rig, devices: UnknownLoop, profile: Profile, victims: int) -> tuple[float, float]:
    """The shares of digits that were read rightly, and of exponents that were recovered."""
    right, whole = [], []
    for index in range(victims):
        found = profile.read(devices.victim(Window(), index), devices)
        right.append((found.scores.argmax(axis=1) == profile.digits.values(true_exponent(rig, index)))[1:])
        whole.append(found.exponent is not None)
    return float(np.mean(right)), float(np.mean(whole))


def leaking_lines(rig: Rig, devices: UnknownLoop, profile: Profile) -> list[tuple[str, float]]:
    """The source lines behind the points of interest, each with its share of their SNR."""
    bench, digits, points = require_simulator(rig.bench, "naming lines"), profile.digits, profile.points
    path = np.concatenate([block.instruction for block in path_of(bench, rig.trial(0), Acquisition())])
    start = digits.moments(devices.victim(Window(), 0))[-2] - digits.before - _TAIL
    source, lines = SourceMap(bench.image), Counter[str]()
    for sample in points.samples:
        place = source.locate(int(path[start + sample]))
        lines[f"{place.function} ({place.file}:{place.line})"] += points.merit[sample]
    return [(line, merit / lines.total()) for line, merit in lines.most_common(8)]


def draw(results: dict[tuple[str, str], list[tuple[float, float]]], noises: list[float], path: Path) -> None:
    figure, panels = canvas("Templates against one trace", "simulated", columns=2, height=3.6)
    for column, (panel, title) in enumerate(
        zip(panels, ("Digits right", "Exponents recovered"), strict=True)
    ):
        for (target, variant), rows in results.items():
            shares = [100 * row[column] for row in rows]
            style = {"color": VARIANTS[variant], "fillstyle": "none", "label": f"{variant}, {target}"}
            panel.plot(noises, shares, TARGETS[target], **style)
        panel.set(title=title, xlabel="noise, in multiples of the model's", ylabel="%", ylim=(-3, 103))
    panels[1].legend()
    save_figure(figure, path, force=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--noise", type=float, nargs="+", default=[0.5, 1, 2, 4], help="times the model's")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--bits", type=int, default=256)
    parser.add_argument("--victims", type=int, default=10, help="traces attacked, each with its own blinding")
    parser.add_argument("--lines", action="store_true", help="name the code that leaks")
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    if options.chart:
        check_figure_path(options.chart, force=True)

    results: dict[tuple[str, str], list[tuple[float, float]]] = {}
    print(f"{'chip':14}{'model':10}{'variant':10}noise  digits  exponents")
    for target, variant, noise in product(TARGETS, VARIANTS, options.noise):
        operation = leaklab.prepare(target=target, variant=variant, bits=options.bits)
        rig = Rig(operation, leaklab.open_bench(model=options.model, noise_scale=noise))
        rig.bench.program(operation.image)
        if not isinstance(profile := train(devices := devices_of(rig)), Profile):
            raise SystemExit(profile)
        digits, whole = success(rig, devices, profile, options.victims)
        results.setdefault((target, variant), []).append((digits, whole))
        model = str(rig.model).partition(",")[0]
        print(f"{target:14}{model:10}{variant:10}{noise:5g}{digits:8.1%}{whole:11.0%}", flush=True)
        for line, share in leaking_lines(rig, devices, profile) if options.lines else ():
            print(f"    {share:4.0%} {line}")
    if options.chart:
        draw(results, options.noise, options.chart)


if __name__ == "__main__":
    main()
