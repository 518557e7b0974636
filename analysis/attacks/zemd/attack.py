"""Taking more and more traces until the exponent can be read."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import InputError, Progress

from ...keys.target import PublicFacts
from ..exponentiation.recovery import Recovery, checkpoints
from .guessing import LEAST_EVIDENCE, Guess, Reader, best
from .power import Bins

LIMIT = 1024

_PILOT = 8  # traces that show whether the timing varies
_FIRST_TRY = 32


@dataclass(frozen=True)
class ZemdResult(Recovery):
    name = "ZEMD"

    shown: tuple[Guess, ...] = field(repr=False)  # the guesses of a middle digit, or of the one that failed
    bin_samples: int


def zemd(
    observations: Iterable[tuple[int, NDArray[Any]]],
    facts: PublicFacts,
    *,
    limit: int = LIMIT,
    source: str = "imported",
    progress: Progress | None = None,
) -> ZemdResult:
    """Recover the exponent from pairs of an input and its whole trace of the core phase. Inputs must vary.

    It takes at most `limit` pairs, and gives up after a quarter of them if not even the first digit shows.
    """
    supply = islice(observations, max(limit, 0))
    pilot = list(islice(supply, _PILOT))
    if len({value for value, _ in pilot}) < _PILOT:
        raise InputError(f"ZEMD needs at least {_PILOT} traces, each with an input of its own")
    bins = Bins(pilot[0][1], facts, steady=np.ptp([len(trace) for _, trace in pilot]) <= facts.jitter)
    binned = ((value, bins.of(trace)) for value, trace in chain(pilot, supply))
    for taken in checkpoints(binned, _FIRST_TRY, limit, 1.5, progress):
        inputs, power = map(list, zip(*taken, strict=True))
        reader = Reader(power, inputs, bins.per_operation, facts)
        exponent, rounds = reader.read(), reader.rounds
        clear = sum(best(guesses).evidence >= LEAST_EVIDENCE for guesses in rounds)
        if exponent or (not clear and 4 * len(inputs) >= limit):
            break
    if progress:
        progress(1, 1)
    reason = "no predicted value shows in the traces, as when the input is blinded"
    if clear:
        reason = f"no guess stood out after the first {clear} steps; more traces may help"
    scores = np.array([[guess.evidence for guess in guesses] for guesses in rounds])
    shown = tuple(rounds[len(rounds) // 2 if exponent else -1])
    return ZemdResult(exponent, "" if exponent else reason, len(inputs), source, scores, shown, bins.stride)
