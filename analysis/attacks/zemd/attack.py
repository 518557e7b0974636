"""Taking more and more traces until the exponent can be read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import InputError, Progress

from ...keys.target import PublicFacts
from ..exponentiation.recovery import Recovery, checkpoints
from .guessing import Guess, Reader, clear_steps
from .power import Bins

LIMIT = 1024

_PILOT = 8  # traces that show whether the timing varies
_FIRST_TRY = 32
_PATIENCE = 256  # traces before which it never gives up
_LEAKED_STEPS = 12  # a blinded exponent has likely first bits, which stand out for a few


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
    confirm: Callable[[int], bool] | None = None,
) -> ZemdResult:
    """Recover the exponent from pairs of an input and its whole trace of the core phase. Inputs must vary.

    It takes at most `limit` pairs, and gives up after a quarter of them, or 256 if that is more, if not even
    the first digit shows. `confirm` tries an exponent; by default against the public key.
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
        exponent, rounds = reader.read(confirm or facts.key.is_private), reader.rounds
        clear = clear_steps(rounds)
        if exponent or (not clear and len(inputs) >= max(limit / 4, _PATIENCE)):
            break
    if progress:
        progress(1, 1)
    reason = "no predicted value shows in the traces, as when the input is blinded"
    if clear:
        reason = f"no guess stood out after step {clear}; more traces may help"
    scores = np.array([[guess.evidence for guess in guesses] for guesses in rounds])
    shown = tuple(rounds[len(rounds) // 2 if exponent else -1])
    if exponent:
        return ZemdResult(exponent, "", len(inputs), source, scores, shown, bins.stride)
    leak = f"guesses stood out for the first {clear} digits" if clear >= _LEAKED_STEPS else None
    doubt = "some guesses stood out, but too few to tell, as when the loop is another" if clear else None
    return ZemdResult(None, reason, len(inputs), source, scores, shown, bins.stride, leak=leak, doubt=doubt)
