"""Templates on real recordings: do their probabilities come true, and do simulated ones read a real key?

python -m benchmarks.template_files

It needs the recordings in $LEAKLAB_SHARED, and builds ChipWhisperer's AES as the tests do.
"""

import os
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from leaklab import SimulatedTemplates, analysis
from leaklab.traces import TraceSet
from tests.calibration.programs import program

KEY = bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c")
UNSEEN = range(100, 200)  # the traces of plain.npz that the shipped model was not fitted to
BANDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.99, 1.0)


def probabilities(folder: Path) -> None:
    known, truth = (np.loadtxt(folder / f"{name}-bits.txt", int) for name in ("train", "target"))
    profile = analysis.train_templates(np.load(folder / "train.npy"), known, segments=len(known))
    target = np.load(folder / "target.npy")
    whole = analysis.apply_templates(profile, target).right(truth)
    print(f"NewAE's P-256 ladder: {whole} of {len(truth)} bits from {len(target)} traces of a shifted set")
    runs = [
        analysis.apply_templates(profile, some)
        for size in (1, 2, 5, 10, 20, 30)
        for some in np.split(target, len(target) // size)[:10]
    ]
    read = [run for run in runs if run.works]
    stated, right = (
        np.ravel([run.confidence for run in read]),
        np.ravel([run.labels == truth for run in read]),
    )
    print(f"From 1 to 30 traces at a time, with {len(runs) - len(read)} of {len(runs)} runs refused:")
    print("    bits  stated   right")
    for low, high in pairwise(BANDS):
        part = (stated >= low) & (stated < high)
        print(f"{part.sum():8,}{stated[part].mean():8.1%}{right[part].mean():8.1%}")


def from_simulation(file: Path) -> None:
    stored = dict(np.load(file))
    print("AES on an XMEGA: key bytes of 16 read by templates from the simulator alone:")
    for model in ("xmega", "classic"):
        templates, means = SimulatedTemplates.train(program("aes"), model=model), []
        for size in (5, 10, 20):
            parts = (slice(start, start + size) for start in UNSEEN[::size][:10])
            sets = (
                replace(
                    TraceSet.from_array(stored["traces"][rows]),
                    metadata={"plaintext": stored["plaintext"][rows]},
                )
                for rows in parts
            )
            means.append(
                f"{np.mean([templates.attack(each).against(KEY).right for each in sets]):4.1f} from {size}"
            )
        print(f"  {model:8} {', '.join(means)} traces")


def main() -> None:
    recordings = Path(os.environ.get("LEAKLAB_SHARED", "../shared"), "recordings")
    probabilities(recordings / "p256-stm32-drift")
    from_simulation(recordings / "aes-xmega/plain.npz")


if __name__ == "__main__":
    main()
