"""The digits of one exponentiation, the likeliest other readings, and their proof by the public key."""

import math
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, islice

import numpy as np

from ...keys.enumeration import cheapest_first
from ...keys.rsa import PublicKey
from ...segmentation.window_loop import WindowLoop
from ...signal.arrays import Floats, Integers
from .clusters import Clusters

_CANDIDATES = 1000

_State = tuple[tuple[int, ...], int]  # the candidates whose changes are made, and then 2^(e d)


@dataclass(frozen=True)
class DigitReading:
    loop: WindowLoop
    clusters: Clusters
    digits: Integers  # the top one first: its entry may be copied, so it has no multiplication. Else it is 0
    candidates: Integers  # other readings, each with one change or a few, the likeliest first
    odds: Floats  # of each against `digits`, as a logarithm
    sound: bool = True  # the clusters have names that the trace bears out; if not, the odds mean nothing

    @property
    def exponent(self) -> int:
        return self.number(self.digits)

    def number(self, digits: Integers) -> int:
        return sum(digit << self.loop.width * at for at, digit in enumerate(digits[::-1].tolist()))

    @property
    def confidence(self) -> float:
        """That every digit is right."""
        return float(self.sound * np.exp(-np.logaddexp(0, self.odds).sum()))

    @property
    def confidences(self) -> Floats:
        return self.sound * np.exp(-np.logaddexp(0, self.odds) @ (self.candidates != self.digits))


def ranked(
    readings: Integers, odds: Floats, chances: Floats, known: Integers | None = None
) -> tuple[Integers, Integers, Floats]:
    """Digits, candidates and their odds; from some readings with their log `odds`, and the log odds of each
    value of each digit under the first. The leading digits may be `known`."""
    at = np.arange(len(chances))
    if known is not None:
        chances[: len(known)] = np.where(np.arange(chances.shape[1]) == known[:, None], 0, -np.inf)
        readings[:, : len(known)] = known
    chances = chances - chances.max(axis=1, keepdims=True)
    moved = chances[at, readings[0]] < 0
    readings[:, moved] = chances.argmax(axis=1)[moved]
    places, values = np.divmod(np.argsort(-chances, axis=None)[: len(at) + _CANDIDATES], chances.shape[1])
    candidates = np.vstack([readings, np.where(at == places[:, None], values[:, None], readings[0])])
    odds = np.append(odds, chances[places, values])
    order = np.argsort(-odds, kind="stable")
    order = order[(candidates[order] != readings[0]).any(axis=1) & (odds[order] > -np.inf)][:_CANDIDATES]
    return readings[0], candidates[order], odds[order]


def prove(key: PublicKey, reading: DigitReading, tries: int) -> Integers | None:
    """The digits that decrypt, or give away a prime: the reading, or it with some of its candidates' changes.

    2^(e d) is 2 modulo n, or for half of a CRT operation modulo a prime. A change to d multiplies that by a
    constant, so a try costs a few multiplications and no exponentiation.
    """
    n, changes = key.n, reading.candidates - reading.digits
    shifts = [1 << reading.loop.width] * (len(reading.digits) - 1)
    units = list(accumulate(shifts, lambda unit, shift: pow(unit, shift, n), initial=pow(2, key.e, n)))[::-1]

    @cache
    def power(place: int, digit: int) -> int:
        return pow(units[place], digit, n)

    def product(digits: Integers) -> int:
        total = 1
        for place in np.flatnonzero(digits).tolist():
            total = total * power(place, int(digits[place])) % n
        return total

    factor = cache(lambda change: product(changes[change]))

    def changed(state: _State, change: int) -> _State:
        return (*state[0], change), state[1] * factor(change) % n

    start: _State = (), product(reading.digits)
    places: dict[int, list[tuple[float, int]]] = {}  # changes to one digit exclude each other
    for change, odds in enumerate(reading.odds.tolist()):
        places.setdefault(int(np.argmax(changes[change] != 0)), []).append((-odds, change))
    for made, value in islice(cheapest_first(start, places.values(), changed), tries):
        if math.gcd(value - 2, n) > 1:
            exponent = reading.number(reading.digits + changes[list(made)].sum(axis=0))
            if exponent > 0 and (key.is_private(exponent) or key.from_part(exponent)):
                at = reading.loop.width * np.arange(len(units))[::-1]
                return np.array([exponent >> shift & shifts[0] - 1 for shift in at.tolist()])
    return None
