"""Proof of a reading by the RSA public key, and a search of its rivals."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice

import numpy as np

from ..spa.confirm import PublicKey
from .reading import Reading
from .samples import Integers

_TRIES = 40_000  # at 256 bits; fewer for longer keys
_CHANGES = 200


@dataclass(frozen=True)
class Proof:
    exponent: int  # decrypts
    digits: Integers  # as corrected
    by_factor: bool  # the digits are one half of a CRT operation, which gave away a prime


def prove(key: PublicKey, reading: Reading) -> Proof | None:
    """Try the reading, then sets of its rivals' changes, the likeliest first.

    2^(e d) is 2 modulo n, or for half of a CRT operation modulo a prime. A change to d multiplies that by a
    constant, so a try costs a few multiplications and no exponentiation.
    """
    size = max(1.0, key.n.bit_length() / 256)
    rivals = reading.rivals[: int(_CHANGES / size)]
    touched = [sum(1 << at for at in np.flatnonzero(each != reading.digits).tolist()) for each in rivals]
    base, read = pow(2, key.e, key.n), reading.exponent
    start = pow(base, read, key.n)

    @cache
    def factor(change: int) -> int:
        return pow(base, reading.number(rivals[change]) - read, key.n)

    for changes in islice(_sets((-reading.odds[: len(rivals)]).tolist()), int(_TRIES / size**1.5)):
        if sum(touched[each] for each in changes).bit_count() < sum(
            touched[each].bit_count() for each in changes
        ):
            continue  # two of them change the same digit
        power = start
        for change in changes:
            power = power * factor(change) % key.n
        if math.gcd(power - 2, key.n) > 1:
            digits = reading.digits + (rivals[list(changes)] - reading.digits).sum(axis=0)
            if key.is_private(exponent := reading.number(digits)):
                return Proof(exponent, digits, by_factor=False)
            if whole := key.from_part(exponent):
                return Proof(whole, digits, by_factor=True)
    return None


def _sets(costs: list[float]) -> Iterator[tuple[int, ...]]:
    """Every set of indices into rising costs, the cheapest first."""
    yield ()
    queue: list[tuple[float, tuple[int, ...]]] = [(costs[0], (0,))]
    while queue:
        cost, chosen = heapq.heappop(queue)
        yield chosen
        if (following := chosen[-1] + 1) < len(costs):
            heapq.heappush(queue, (cost + costs[following], (*chosen, following)))
            heapq.heappush(queue, (cost + costs[following] - costs[chosen[-1]], (*chosen[:-1], following)))
