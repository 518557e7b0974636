"""From subtractions to digits, by way of the sizes of numbers that nobody sees.

Sizes are fractions of n. The product of a and b is (n / R) a b plus a uniform number from 0 to 1, and n is
subtracted if that reaches 1. So large operands make a subtraction likely, and a subtraction leaves a small
result. Each trace's table thus shows a little of its entries' sizes, and so does each use of an entry.
Entry 0 is Montgomery's one. It gives the other operand back with no subtraction, so it counts as size 0.
"""

from typing import Any

import numpy as np

from ...keys.target import PublicFacts
from ...signal.arrays import Flags, Floats

_SIZES = (np.arange(12) + 0.5) / 12
_MISREAD = 0.005  # the share of operations that may be read wrongly
_ROUNDS = 3


def _chance(seen: Flags, rate: Any) -> Floats:
    rate = np.clip(rate, _MISREAD, 1 - _MISREAD)
    return np.where(seen, rate, 1 - rate)


def _subtracted(ratio: float, square: bool) -> Floats:
    """For each size of a result, the chance that a subtraction led to it."""
    share = np.minimum(_SIZES / ratio, 1)
    return 1 - np.sqrt(share) if square else 1 - share + share * np.log(share)


def _mean(weights: Floats, power: int = 1) -> Floats:
    return weights @ _SIZES**power / weights.sum(axis=-1)


def _from_table(seen: Flags, ratio: float) -> Floats:
    """Entries x traces x sizes: how well each size explains the building of the table."""
    weights = np.ones((len(seen) + 2, seen.shape[1], len(_SIZES)))
    for entry, column in enumerate(seen[..., None], 2):
        weights[entry] *= _chance(column, _subtracted(ratio, square=entry % 2 == 0))
        if entry % 2 == 0:
            weights[entry // 2] *= _chance(column, ratio * _SIZES**2)
        else:
            first, even = _mean(weights[[1, entry - 1]])[..., None]
            weights[entry - 1] *= _chance(column, ratio * first * _SIZES)
            weights[1] *= _chance(column, ratio * even * _SIZES)
    return weights


def split(seen: Flags, facts: PublicFacts) -> tuple[Flags, Flags]:
    """Traces x operations, as the table's operations x traces, and passes x operations x traces."""
    table, loop = np.split(seen.T, [facts.table_operations])
    return table, loop.reshape(facts.passes, facts.digit_bits + 1, len(seen))


def digit_scores(seen: Flags, facts: PublicFacts) -> Floats:
    """Log likelihoods, digits from the top x values, from traces x operations."""
    ratio = facts.n / 2**facts.radix_bits
    table, loop = split(seen, facts)
    prior, multiplied = _from_table(table, ratio), loop[:, -1]
    # The other operand is the result of the square before.
    slope = ratio * _mean(_chance(loop[:, -2, :, None], _subtracted(ratio, square=True)))
    uses = _chance(multiplied[..., None], slope[..., None] * _SIZES)

    # From the second round on, the other uses of an entry tell of its size too.
    digits = np.zeros(facts.passes, int)
    scores = np.zeros((facts.passes + 1, len(prior)))
    for _ in range(_ROUNDS):
        weights = np.array([each * uses[digits == entry].prod(axis=0) for entry, each in enumerate(prior)])
        means = _mean(weights)
        for index, digit in enumerate(digits):
            sizes = means.copy()
            sizes[digit], sizes[0] = _mean(weights[digit] / (uses[index] if digit else 1)), 0
            scores[index + 1] = np.log(_chance(multiplied[index], slope[index] * sizes)).sum(axis=1)
        digits = scores[1:].argmax(axis=1)

    # Up to the first digit that is not zero, one is squared and multiplied, with never a subtraction.
    # That digit's entry is the first number to be squared.
    top = int(np.argmax(loop.mean(axis=(1, 2)) > 2 * _MISREAD))
    squares = _mean(weights, 2)
    squares[0] = 0
    scores[: top + 1] = np.log(_chance(loop[: top + 1, 0, None], ratio * squares)).sum(axis=-1)
    return scores
