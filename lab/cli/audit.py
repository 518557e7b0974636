"""`audit`."""

from typing import Annotated

from typer import Option

from .choices import Choices
from .command import VERDICT_STATUS, Outcome, progress_bar
from .options import Seed
from .subject import choose_subject, takes_subject


@takes_subject()
def audit(
    choices: Choices,
    secrets: Annotated[int, Option(help="How many secrets to compare on each input.")] = 8,
    inputs: Annotated[
        int | None, Option(help="How many public inputs. Default: 2, or up to 128 for short code.")
    ] = None,
    phase: Annotated[str, Option(help="What to audit: blind, core, unblind or all.")] = "all",
    branches_only: Annotated[
        bool, Option("--branches-only", help="Report addresses, but fail on branches alone.")
    ] = False,
    allow: Annotated[
        list[str] | None,
        Option(help="A function, FILE:LINE or address that does not fail the audit. Repeatable."),
    ] = None,
    seed: Seed = 0,
) -> Outcome:
    """Find the branches and addresses that depend on secrets. Exits with 1 if there are any."""
    from leaklab.audit import run_audit

    subject = choose_subject(choices, seed)
    with progress_bar("audit") as progress:
        result = run_audit(
            subject,
            secrets=secrets,
            inputs=inputs,
            phase=phase,
            branches_only=branches_only,
            allow=allow or (),
            seed=seed,
            progress=progress,
        )
    return Outcome(result.to_json(), result.text(), VERDICT_STATUS[result.verdict])


COMMANDS = {"audit": audit}
