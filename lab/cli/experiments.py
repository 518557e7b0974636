"""`demo`, `run` and `report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import leaklab
from leaklab.traces import InputError

from .choices import Choices, taking
from .command import Outcome, progress_bar
from .options import Force, Jitter, ModelName, NoiseScale
from .subject import YOURS

Out = Annotated[Path | None, Option(help="The folder for plots and results. Default: results/NAME.")]

# The arguments of `load_experiment`.
_CHANGES = {
    "target": (Annotated[str | None, Option(help="Another chip; see `list`.")], None),
    "key": (Annotated[Path | None, Option(help="A key file: PEM, DER or JSON.")], None),
    "bits": (Annotated[int | None, Option(help="Another key size.")], None),
    "bench": (Annotated[str | None, Option(help="Another bench: a shipped name or a TOML file.")], None),
    "seed": (Annotated[int | None, Option(min=0, help="Another seed.")], None),
    "model": (ModelName, None),
    "noise_scale": (NoiseScale, None),
    "jitter": (Jitter, None),
}


@taking(_CHANGES | YOURS)
def run(
    changes: Choices,
    config: Annotated[
        str, Argument(help="A TOML file, or a shipped experiment; see `list`.", show_default=False)
    ],
    out: Out = None,
    force: Force = False,
) -> Outcome:
    """Run an experiment: each of its attacks and tests on each of its variants."""
    return _run(config, changes, out, force)


@taking(_CHANGES)
def demo(changes: Choices, out: Out = None, force: Force = False) -> Outcome:
    """Build four variants of RSA, attack and test each, and compare what they cost."""
    return _run("demo", changes, out, force)


def _run(config: str, changes: Choices, out: Path | None, force: bool) -> Outcome:
    from rich.console import Group

    experiment = leaklab.load_experiment(config, **changes)
    results = leaklab.run_experiment(experiment, out, force=force, tasks=progress_bar)
    text = Group("", results.table(), f"Plots and results are in {results.folder}")
    return Outcome({**results.to_json(), "out": results.folder}, text)


@taking(_CHANGES | YOURS)
def report(
    changes: Choices,
    files: Annotated[
        list[str] | None,
        Argument(
            help="Recordings; and an experiment, as a TOML file or a shipped name. Default: report, or what "
            "suits the recordings and --firmware.",
            show_default=False,
        ),
    ] = None,
    out: Annotated[Path, Option(help="The HTML file to write.")] = Path("report.html"),
    force: Force = False,
) -> Outcome:
    """Attack and test our variants, your firmware or your recordings, and write the evidence as one page."""
    from leaklab.reporting.page import choose_experiment

    def is_config(name: str) -> bool:
        suffix = Path(name).suffix.lower()
        return suffix == ".toml" or not (suffix or Path(name).is_dir())

    configs = list(filter(is_config, files or ()))
    if len(configs) > 1:
        raise InputError(f"a report is of one experiment, and these are several: {', '.join(configs)}")
    recordings = [name for name in files or () if name not in configs]
    experiment = choose_experiment(next(iter(configs), None), recordings=recordings, **changes)
    results = leaklab.report(experiment, out, force=force, tasks=progress_bar)
    return Outcome({**results.to_json(), "out": out}, f"{results.summary()}\nThe report is {out}")


COMMANDS = {"demo": demo, "run": run, "report": report}
