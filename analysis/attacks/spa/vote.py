"""Pooling what several cuts of one trace read."""

import numpy as np

from ...signal.arrays import Floats
from .finding import Finding
from .grammar import Direction
from .readings import Reading, readings_of
from .result import Candidate

UNLIKELY = 1e-3  # a finding that is less likely has no vote, and such a candidate is not listed

_SLIP = 0.02  # the chance that a cut has lost or imagined an operation, and shows no sign of it


def vote(
    findings: list[tuple[Finding, float]], direction: Direction | None, bits: int | None
) -> tuple[list[Candidate], dict[int, tuple[Finding, Reading]]]:
    """Cuts differ in detail, and each slips now and then. Also, for each exponent, a cut that reads it."""
    readable = [
        each for each in findings if each[0].style.name in ("binary", "sparse") and each[1] > UNLIKELY
    ]
    ballots = [(*each, found) for each in readable if (found := readings_of(each[0].loop, direction, bits))]
    # Whole passes are just as many as the bits, which then prove nothing.
    ballots = [
        (each, share / (1 + bool(bits and each.may_be_passes)), found) for each, share, found in ballots
    ]
    shown = {each.exponent: (finding, each) for finding, _, found in ballots[::-1] for each in found}
    if not shown:
        return [], {}
    rows = [{each.exponent: each.probability for each in found} for *_, found in ballots]
    table, shares = (
        np.array([[row.get(each, 0) for each in shown] for row in rows]),
        np.array([each[1] for each in ballots]),
    )
    # One that is unsure of its ends has little to say against one that is sure. But unless it convinces, it
    # may have seen other operations altogether, and so lends no weight to what it does not list.
    backs = (table > UNLIKELY / 10) | np.array([[each.convincing] for each, *_ in ballots])
    chances = shares @ backs * pooled(table, shares * table.max(axis=1) ** 4 + 1e-30)
    return sorted(map(Candidate, shown, chances.tolist()), key=lambda each: -each.probability), shown


def pooled(table: Floats, votes: Floats) -> Floats:
    """A weighted geometric mean of rows of probabilities, where what a row lacks of 1 is the chance that all
    are wrong. Cuts of one trace are not independent witnesses: a doubt that they share stays as it is."""
    table, votes = np.column_stack([table, (1 - table.sum(axis=1)).clip(1e-12)]), votes / votes.sum()
    chances = np.prod((table + _SLIP * (votes @ table)) ** votes[:, None], axis=0)
    return chances[:-1] / chances.sum()
