"""Proof of a reading by the RSA public key, and a search of its candidates."""

import math
from dataclasses import dataclass
from functools import cache
from itertools import islice

import numpy as np

from ...keys.enumeration import cheapest_first
from ...keys.rsa import PublicKey
from ...signal.arrays import Integers
from .reading import DigitReading

_TRIES = 40_000  # at 256 bits; fewer for longer keys
_CHANGES = 200

_State = tuple[tuple[int, ...], int]  # the candidates whose changes are made, and then 2^(e d)


@dataclass(frozen=True)
class Proof:
    exponent: int  # decrypts
    digits: Integers  # as corrected
    by_factor: bool  # the digits are one half of a CRT operation, which gave away a prime


def prove(key: PublicKey, reading: DigitReading) -> Proof | None:
    """Try the reading, then sets of its candidates' changes, the likeliest first.

    2^(e d) is 2 modulo n, or for half of a CRT operation modulo a prime. A change to d multiplies that by a
    constant, so a try costs a few multiplications and no exponentiation.
    """
    size = max(1.0, key.n.bit_length() / 256)
    candidates = reading.candidates[: int(_CHANGES / size)]
    base, read = pow(2, key.e, key.n), reading.exponent

    @cache
    def factor(change: int) -> int:
        return pow(base, reading.number(candidates[change]) - read, key.n)

    def changed(state: _State, change: int) -> _State:
        changes, power = state
        return (*changes, change), power * factor(change) % key.n

    start: _State = (), pow(base, read, key.n)
    places = [[(-odds, change)] for change, odds in enumerate(reading.odds[: len(candidates)].tolist())]
    for changes, power in islice(cheapest_first(start, places, changed), int(_TRIES / size**1.5)):
        if math.gcd(power - 2, key.n) > 1:
            differences = candidates[list(changes)] - reading.digits
            if (np.count_nonzero(differences, axis=0) > 1).any():
                continue  # two of them change the same digit
            digits = reading.digits + differences.sum(axis=0)
            if key.is_private(exponent := reading.number(digits)):
                return Proof(exponent, digits, by_factor=False)
            if whole := key.from_part(exponent):
                return Proof(whole, digits, by_factor=True)
    return None
