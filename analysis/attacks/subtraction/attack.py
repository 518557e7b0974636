"""Taking traces until the digits come out, or until it is plain that they will not."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import InputError, NotApplicableError, Progress

from ...keys.exponent import confirmed_exponent
from ...keys.target import PublicFacts
from ...signal.arrays import Flags, Integers
from ...statistics.correlation import Correlation
from ..exponentiation.recovery import Recovery, checkpoints
from .sizes import digit_scores, split
from .timing import Stopwatch, beyond_usual, subtractions

LIMIT = 3000

_PILOT = 8  # traces that show whether any subtraction can be seen
_LEAST_RATE = 0.01
_FIRST_TRY = 100
_PATIENCE = 500  # traces, by which the table must show in the loop
_LIKELY, _SURE = 3, 6  # standard deviations by which it must show: to go on, and to be called a leak


@dataclass(frozen=True)
class SubtractionResult(Recovery):
    name = "The final-subtraction attack"

    delays: Integers = field(repr=False)  # traces x operations: samples beyond the operation's usual time
    rate: float  # the share of operations in which a subtraction was seen

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "subtraction_rate": round(self.rate, 4)}


def subtraction(
    traces: Iterable[NDArray[Any]],
    facts: PublicFacts,
    *,
    limit: int = LIMIT,
    source: str = "imported",
    progress: Progress | None = None,
) -> SubtractionResult:
    """Recover the exponent from whole traces of the core phase, on inputs that vary and need not be known.

    Traces are taken one by one and not kept, and no more than `limit` of them.
    """
    if facts.digit_bits == 1:
        raise NotApplicableError(
            "the final-subtraction attack tells the entries of a window table apart, and this has none"
        )
    if facts.e is None or not facts.montgomery:
        raise NotApplicableError(
            "the final-subtraction attack needs the public exponent e, and Montgomery's multiplication"
        )
    supply = islice(traces, max(limit, 0))
    pilot = list(islice(supply, _PILOT))
    if len(pilot) < 2:
        raise InputError("the final-subtraction attack needs many traces, as a rule several hundred")
    steady = np.ptp([len(trace) for trace in pilot]) <= facts.jitter
    stopwatch = Stopwatch(pilot[0], facts)
    timed = map(stopwatch.delays, chain(pilot, supply))
    scores, exponent = np.zeros((0, 2**facts.digit_bits)), None
    reason = "no exponent near the likeliest digits fits the public key; more traces may help"

    for rows in checkpoints(timed, _FIRST_TRY, limit, 1.25, progress, _PILOT):
        delays = beyond_usual(np.array(rows)) * (not steady)  # an anchor may slip, but a length cannot
        seen = subtractions(delays, facts)
        if seen.mean() < _LEAST_RATE:
            reason = "each operation takes the same time in every trace, so no subtraction shows"
            break
        scores = digit_scores(seen, facts)
        if exponent := confirmed_exponent(scores, facts):
            break
        if len(rows) >= _PATIENCE and not _table_shows(seen, facts, _LIKELY):
            reason = "the loop's subtractions do not follow the table's, as when the exponent is blinded"
            break
    if progress:
        progress(1, 1)
    leaks = not exponent and len(scores) > 0 and _table_shows(seen, facts, _SURE)
    return SubtractionResult(
        exponent,
        "" if exponent else reason,
        len(rows),
        source,
        scores,
        delays,
        float(seen.mean()),
        leak="the loop's subtractions follow those of the table's entries" if leaks else None,
    )


def _table_shows(seen: Flags, facts: PublicFacts, deviations: float) -> bool:
    """A chi-squared test of the table against the multiplications."""
    table, loop = split(seen, facts)
    r = Correlation().update(loop[:, -1].T.astype(np.int16), table.T).r()
    return bool(len(seen) * np.square(r).sum() > r.size + deviations * np.sqrt(2 * r.size))
