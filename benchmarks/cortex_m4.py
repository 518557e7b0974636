"""The model cortex-m4 against the public recording of a SAM4S: `python -m benchmarks.cortex_m4 [--ship]`.

The recording is looked for in $LEAKLAB_SHARED, and its program built from ChipWhisperer's sources, as in the
tests. That has the recorded instructions at other addresses. `--image` takes the very one instead, which is
binaries/simpleserial-aes-CWHUSKY.hex of github.com/newaetech/chipwhisperer-traces. With it, `--ship` runs
`leaklab fit` to write the shipped model.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from leaklab import open_traces
from leaklab.calibration import Comparison, compare, recorded_runs
from leaklab.calibration.comparison import scores_of, shown
from leaklab.calibration.doubts import agreement, data_slope
from leaklab.calibration.overlay import Overlay
from leaklab.calibration.power import quiet_traces
from leaklab.calibration.series import filter_bank, regress
from leaklab.capture.simulator import Model, PowerModel, Weights
from leaklab.settings.models import find_model, read_model, write_model
from tests.calibration.programs import program, sam4s_config

from .recordings import FOLDER

SHIPPED = Path(__file__).parent.parent / "configs/models/cortex-m4.toml"
RECORDING = FOLDER / "aes-sam4s/aes.npz"
FITTED_ROWS, UNSEEN_ROWS = range(113), range(113, 150)  # `fit` holds back the last quarter
CREDIT = "The recording is that of github.com/newaetech/chipwhisperer-traces, from a ChipWhisperer-Husky."
SAM4S_DATA, STM32F3_DATA = 0.6, 2.2  # over the noise, as standard deviations, in recordings of AES
ELSEWHERE = (
    f"Data over noise is {SAM4S_DATA} on it and {STM32F3_DATA} on an STM32F3, so other chips get less noise."
)
REGISTERS = PowerModel(  # as peers have it
    name="registers",
    samples_per_cycle=1,
    pulse=(1.0,),
    baseline=(0.0,),
    noise=0.0,
    weights=Weights(assumed={"register_distance": (0.0, 1.0)}),
)


def explained(overlay: Overlay, model: Model) -> tuple[float, float]:
    """The share of the variance that data adds, in the cycles in which the flash is not read.

    No input was recorded twice, so the noise comes from the cycles that follow the flash's reads alike:
    first from those before the plaintext is touched, and then, more strictly, from their lower quartile.
    """
    samples = overlay.traces.samples[:, :].reshape(len(overlay.traces), -1, 4)
    pulses = 0.6 * np.roll(samples[:, :, 3], 1, axis=1) - samples[:, :, 1:3].mean(axis=2)
    mean, variances = pulses.mean(axis=0), pulses.var(axis=0, ddof=1)
    reads = mean > (mean.min() + mean.max()) / 2
    kinds = np.where(reads, -1, 2 * np.roll(reads, 1) + np.roll(reads, 2))
    cycles = (overlay.alignment.samples(0, np.array(overlay.cycles)) + overlay.alignment.peak) // 4
    early = np.arange(len(mean)) < cycles[np.ptp(overlay.features, axis=0).any(axis=1).argmax()] - 2
    noises = [
        [variances[early & (kinds == kind)].mean() for kind in range(4)],
        [np.quantile(variances[kinds == kind], 0.25) for kind in range(4)],
    ]
    used = np.isin(cycles, np.flatnonzero(~reads)[1:])
    of_data = (variances - np.array(noises)[:, kinds])[:, cycles[used]].mean(axis=1)

    simulated, own = quiet_traces(model, overlay.power(model)), pulses[list(overlay.rows)][:, cycles[used]]
    moves, wanted = np.nan_to_num(simulated - simulated.mean(axis=0)), (own - own.mean(axis=0)).ravel()
    left = regress([each[:, used].ravel() for each in filter_bank(moves, range(-2, 3))], wanted)[1]
    first, strict = (wanted.var() - left.var()) * len(own) / (len(own) - 1) / of_data
    return first, strict


def ship(config: Path) -> None:
    """Twice: `cautious` aligns the recording for the first fit, and that for the second."""
    SHIPPED.unlink(missing_ok=True)
    out = config.with_name(SHIPPED.name)
    command = ["fit", RECORDING, f"--firmware={config}", "--base=cautious", f"--out={out}", "--force"]
    for _ in range(2):
        subprocess.run([Path(sys.executable).with_name("leaklab"), *command], check=True)
        model = read_model(out)
        more = {
            "origin": (CREDIT, *model.origin, ELSEWHERE),
            "noise_elsewhere": round(model.noise * SAM4S_DATA / STM32F3_DATA, 2),
        }
        write_model(model.model_copy(update=more), SHIPPED, overwrite=True)


def score(config: Path, with_pairs: bool) -> None:
    traces = open_traces(RECORDING)

    def compared(rows: range, firmware: Path = config, **values: str) -> Comparison:
        return compare(traces, recorded_runs(traces, firmware, values), rows=rows)

    fitted, unseen = compared(FITTED_ROWS), compared(UNSEEN_ROWS)
    held = replace(unseen.overlay, alignment=fitted.alignment)
    drift = np.cumsum([0, *(slip.by for slip in fitted.alignment.usual_slips)])
    print(f"{len(fitted.cycles):,} cycles, {fitted.slips} slips, drift {drift.min():+} to {drift.max():+}")
    print(f"\n{len(held.rows)} traces held back, aligned by the others   mean r data r explained strictly")
    for model in (find_model("cortex-m4"), find_model("cautious"), REGISTERS):
        mean_r, data_r = scores_of(held, model)
        share, strict = explained(held, model)
        print(f"{model.name:45}{shown(mean_r):>6} {shown(data_r):>6} {share:9.0%} {strict:8.0%}")
    if not with_pairs:
        return

    print(f"\n{'Are these the recorded runs?':36}agreement  data  mean r  answer")
    pairs = {
        "AES": unseen,
        "AES with another key": compared(UNSEEN_ROWS, key="00" * 16),
        "AES built with -O2": compared(UNSEEN_ROWS, program("sam4s-O2")),
    }
    for name, found in pairs.items():
        power = found.overlay.power(found.model)
        r, data = agreement(found.overlay, power)[0], data_slope(found.overlay, power)[0]
        print(f"{name:36}{r:9.2f}{data:6.0%}{shown(found.mean_r):>8}  {'yes' if found.matches else 'no'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", type=Path)
    parser.add_argument("--ship", action="store_true")
    parser.add_argument("--pairs", action="store_true", help="also compare with a wrong program and key")
    options = parser.parse_args()
    if options.ship and not options.image:
        parser.error("--ship needs --image")
    if not options.image:
        score(program("sam4s"), options.pairs)
        return
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "aes.toml")).write_text(sam4s_config(options.image.resolve()))
        if options.ship:
            ship(config)
        else:
            score(config, options.pairs)


if __name__ == "__main__":
    main()
