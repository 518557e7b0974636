"""The models against public recordings of XMEGAs: `python -m benchmarks.silicon [--masked CONFIG] [--ship]`.

The recordings are looked for in $LEAKLAB_SHARED, and their programs built from ChipWhisperer's sources, as in
the tests. The program of the masked AES is not ours to ship: `--masked` names a config for the ELF file that
was published with that recording. With it, `--ship` runs `leaklab fit` to write the shipped model.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from leaklab import open_traces
from leaklab.calibration import Comparison, compare, fit, recorded_runs
from leaklab.calibration.comparison import shown
from leaklab.calibration.doubts import agreement, data_slope
from leaklab.capture.simulator import Model
from leaklab.settings.models import read_model, write_model
from tests.calibration.programs import EXPONENT, program

from .recordings import FOLDER

SHIPPED = Path(__file__).parent.parent / "configs/models/xmega.toml"
PLAIN, MASKED, RSA = (
    FOLDER / name for name in ("aes-xmega/plain.npz", "aes-xmega/masked.npz", "rsa-xmega-bigint/0b04.npy")
)
FITTED_ROWS, UNSEEN_ROWS = range(133), range(100, 200)  # `fit` holds back the last quarter of the first
CREDIT = "The recordings are those of github.com/ArneDuyver/UHasselt-CW, from a ChipWhisperer-Lite."


def aes(
    model: Model | str = "xmega", rows: range = UNSEEN_ROWS, name: str = "aes", **values: str
) -> Comparison:
    traces = open_traces(PLAIN)
    return compare(traces, recorded_runs(traces, program(name), values), model, rows=rows)


def rsa(model: Model | str = "xmega", exponent: str = EXPONENT) -> Comparison:
    traces = open_traces(RSA)
    return compare(traces, recorded_runs(traces, program("rsa"), {"exponent": exponent}), model)


def scores(found: Comparison) -> str:
    return f"{shown(found.mean_r):>6} {shown(found.data_r):>6} {found.slips:5}"


def ship(masked: Path) -> None:
    with tempfile.TemporaryDirectory() as name, np.load(PLAIN) as whole:
        folder, config = Path(name), program("rsa")
        np.savez(folder / PLAIN.name, **{key: whole[key][FITTED_ROWS] for key in whole})
        text = config.read_text().replace('image = "', f'image = "{config.parent}/')
        (folder / "rsa.toml").write_text(text.replace('"secret"', f'"secret", value = "{EXPONENT}"'))
        programs = [f"--firmware={each}" for each in (program("aes"), masked, folder / "rsa.toml")]
        command = ["fit", folder / PLAIN.name, MASKED, RSA, *programs, "--base=cautious"]
        out = folder / SHIPPED.name
        subprocess.run([Path(sys.executable).with_name("leaklab"), *command, f"--out={out}"], check=True)
        model = read_model(out)
    write_model(model.model_copy(update={"origin": (CREDIT, *model.origin)}), SHIPPED, overwrite=True)


def right_and_wrong_pairs() -> None:
    print(f"\n{'Are these the recorded runs?':36}agreement astray  data  mean r  answer")
    few = UNSEEN_ROWS[:20]
    pairs = {
        "AES": aes(rows=few),
        "AES with another key": aes(rows=few, key="00" * 16),
        "AES built with -O2": aes(rows=few, name="aes-O2"),
        "RSA": rsa(),
        "RSA with another last bit": rsa(exponent=EXPONENT[:-1] + "5"),
    }
    for name, found in pairs.items():
        power = found.overlay.power(found.model)
        r, astray = agreement(found.overlay, power)
        data = f"{data_slope(found.overlay, power)[0]:.0%}" if len(found.overlay.rows) > 1 else ""
        answer = "yes" if found.matches else "no"
        print(f"{name:36}{r:9.2f}{np.nanmean(astray):7.0%}{data:>6}{shown(found.mean_r):>8}  {answer}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--masked", type=Path)
    parser.add_argument("--ship", action="store_true")
    parser.add_argument("--pairs", action="store_true", help="also compare with wrong programs and inputs")
    options = parser.parse_args()
    if options.ship and not options.masked:
        parser.error("--ship needs --masked")
    if options.ship:
        ship(options.masked)
        return

    print(f"{'':58}mean r data r slips")
    for model in ("xmega", "cautious", "classic"):
        seen = model == "xmega"
        print(f"{model:20}{'AES' + (', traces that it has not seen' if seen else ''):38}{scores(aes(model))}")
        print(f"{model:20}{'RSA' + (', which it was fitted to' if seen else ''):38}{scores(rsa(model))}")
        if options.masked:
            found = compare(open_traces(MASKED), options.masked, model)
            print(
                f"{model:20}{'masked AES' + (', which it was fitted to' if seen else ''):38}{scores(found)}"
            )
    of_aes, of_rsa = (fit([each], base="cautious").model for each in (aes(rows=FITTED_ROWS), rsa()))
    print(f"{'fitted to AES alone':20}{'RSA, a program that it has not seen':38}{scores(rsa(of_aes))}")
    print(f"{'fitted to RSA alone':20}{'AES; one trace shows no weight of data':38}{scores(aes(of_rsa))}")
    if options.pairs:
        right_and_wrong_pairs()


if __name__ == "__main__":
    main()
