"""`demo`, `run` and `report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .command import Outcome, progress_bar
from .options import Force
from .subject import CallText, FirmwareFile

Out = Annotated[Path | None, Option(help="The folder for plots and results. Default: results/NAME.")]
Target = Annotated[str | None, Option(help="Another chip; see `list`.")]
Key = Annotated[Path | None, Option(help="A key file: PEM, DER or JSON.")]
Bits = Annotated[int | None, Option(help="Another key size.")]
Bench = Annotated[str | None, Option(help="Another bench: a shipped name or a TOML file.")]
Seed = Annotated[int | None, Option(min=0, help="Another seed.")]


def run(
    config: Annotated[
        str, Argument(help="A TOML file, or a shipped experiment; see `list`.", show_default=False)
    ],
    out: Out = None,
    target: Target = None,
    key: Key = None,
    bits: Bits = None,
    bench: Bench = None,
    seed: Seed = None,
    force: Force = False,
    firmware: FirmwareFile = None,
    call: CallText = None,
) -> Outcome:
    """Run an experiment: each of its attacks and tests on each of its variants."""
    from rich.console import Group

    from leaklab.experiments.config import load_experiment
    from leaklab.experiments.runner import run_experiment

    choices = {"target": target, "key": key, "bits": bits, "call": call}
    experiment = load_experiment(config, bench=bench, seed=seed, firmware=firmware, **choices)
    results = run_experiment(experiment, out, force=force, tasks=progress_bar)
    text = Group("", results.table(), f"Plots and results are in {results.folder}")
    return Outcome({**results.to_json(), "out": results.folder}, text)


def demo(
    out: Out = None,
    target: Target = None,
    key: Key = None,
    bits: Bits = None,
    bench: Bench = None,
    seed: Seed = None,
    force: Force = False,
) -> Outcome:
    """Build four variants of RSA, attack and test each, and compare what they cost."""
    return run("demo", out, target, key, bits, bench, seed, force)


def report(
    config: Annotated[
        str | None,
        Argument(help="A TOML file, or a shipped experiment. Default: report, or what suits --firmware."),
    ] = None,
    out: Annotated[Path, Option(help="The HTML file to write.")] = Path("report.html"),
    target: Target = None,
    key: Key = None,
    bits: Bits = None,
    bench: Bench = None,
    seed: Seed = None,
    force: Force = False,
    firmware: FirmwareFile = None,
    call: CallText = None,
) -> Outcome:
    """Run every attack on every variant, or test your firmware, and write the evidence as one HTML file."""
    import leaklab
    from leaklab.reporting.page import choose_experiment

    choices = {"target": target, "key": key, "bits": bits, "call": call}
    experiment = choose_experiment(config, firmware, bench=bench, seed=seed, **choices)
    results = leaklab.report(experiment, out, force=force, tasks=progress_bar)
    return Outcome({**results.to_json(), "out": out}, f"{results.summary()}\nThe report is {out}")


COMMANDS = {"demo": demo, "run": run, "report": report}
