"""`audit`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

import leaklab
from leaklab.traces import InputError, check_output, note_input, write_text

from .choices import Choices
from .command import VERDICT_STATUS, Outcome, progress_bar
from .options import Force, Seed
from .subject import choose_subject, takes_subject


@dataclass(frozen=True)
class Options:
    """Those of `run_audit`."""

    secrets: Annotated[int, Option(help="How many runs on an input may go to confirm a finding.")] = 8
    inputs: Annotated[
        int | None, Option(help="The fewest public inputs. Default: 2, or up to 128 for short code.")
    ] = None
    phase: Annotated[str, Option(help="What to audit: blind, core, unblind or all.")] = "all"
    branches_only: Annotated[
        bool, Option("--branches-only", help="Let addresses and one-cycle conditions pass.")
    ] = False
    fail_on_residue: Annotated[
        bool, Option("--fail-on-residue", help="Fail on secrets that are left in RAM or registers.")
    ] = False
    declassify: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="What is public: a FUNCTION's result, a VARIABLE, or FUNCTION(BUFFER:BYTES). Repeatable.",
        ),
    ] = None
    waive: Annotated[
        list[str] | None,
        Option(
            metavar="TEXT",
            help='Findings that are meant, in a function and what it calls: "FUNCTION: REASON", '
            '"FILE:LINE on FIELD: REASON" or "on FIELD: REASON". Repeatable.',
        ),
    ] = None
    accept: Annotated[
        list[str] | None,
        Option(metavar="WHERE", help="A function or FILE:LINE whose branches may hide code that never ran."),
    ] = None
    allow: Annotated[
        list[str] | None,
        Option(help="A function, FILE:LINE or address that does not fail the audit. Repeatable."),
    ] = None
    baseline: Annotated[Path | None, Option(help="Fail only on what is not in this file.")] = None
    write_baseline: Annotated[Path | None, Option(help="Write what is found to this baseline.")] = None


@takes_subject(values=True)
def audit(
    choices: Choices,
    options: Options,
    sarif: Annotated[Path | None, Option(help="Write the findings to this SARIF file.")] = None,
    force: Force = False,
    seed: Seed = 0,
) -> Outcome:
    """Follow secrets to the branches and addresses that depend on them. Exits with 1 if there are any."""
    if options.baseline and options.write_baseline:
        raise InputError("--write-baseline takes all that is found, known or not; leave out --baseline")
    if options.baseline:
        note_input(options.baseline)
    subject = choose_subject(choices, seed)
    if sarif:
        if options.write_baseline and sarif.resolve() == options.write_baseline.resolve():
            raise InputError(f"{sarif} is where the baseline goes; give --sarif another name")
        check_output(sarif, force)
    with progress_bar("audit") as progress:
        given = {name: value for name, value in vars(options).items() if value is not None}
        result = leaklab.run_audit(subject, **given, force=force, seed=seed, progress=progress)
    if sarif:
        write_text(sarif, result.to_sarif(), force)
    return Outcome(result.to_json(), result.text(), VERDICT_STATUS[result.verdict])


COMMANDS = {"audit": audit}
