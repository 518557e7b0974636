"""`gate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import leaklab

from .command import Outcome, Status, progress_bar, say
from .options import ClusterAddress


def gate(
    config: Annotated[str, Argument(help="A TOML file of checks, or a shipped gate.", show_default=False)],
    out: Annotated[Path | None, Option(help="The folder for the reports. Default: results/NAME.")] = None,
    junit: Annotated[
        Path | None, Option(help="The JUnit XML file. Default: junit.xml in that folder.")
    ] = None,
    sarif: Annotated[Path | None, Option(help="The SARIF file. Default: gate.sarif in that folder.")] = None,
    write_baselines: Annotated[
        bool, Option("--write-baselines", help="Replace each audit's baseline with what it finds now.")
    ] = False,
    plots: Annotated[bool, Option(help="Draw each t-test.")] = True,
    cluster: ClusterAddress = None,
    force: Annotated[
        bool, Option("--force", help="Replace files that exist, and keep no earlier reports.")
    ] = False,
) -> Outcome:
    """Run a list of leakage checks for CI. Exits with 0 only if each gives the verdict that it expects."""
    with progress_bar("gate") as progress:
        result = leaklab.run_gate(
            config,
            out,
            junit=junit,
            sarif=sarif,
            write_baselines=write_baselines,
            plots=plots,
            force=force,
            cluster=cluster,
            progress=progress,
        )
    for check in result.checks:
        if check.outcome in ("bad input", "error"):
            say(f"error: {check.name}: {check.message}")
    return Outcome(result.to_json(), result.text(), Status(result.status))


COMMANDS = {"gate": gate}
