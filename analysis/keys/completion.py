"""Completing a private exponent of which scattered bits are known."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from .rsa import PublicKey

MOST_UNKNOWN = 36  # bits; meeting in the middle takes 2^18 products from each side
_MOST_WORK = 2 ** (MOST_UNKNOWN // 2 + 1)
_LARGEST_E = 1 << 17
_COMMON = range(2, 25, 2)  # values of gcd(p - 1, q - 1) that are tried: nine keys in ten have one
_TOP = 10  # bits that are not trusted, as the start of a loop is often misread
_GUESSES = 3


def complete(key: PublicKey, pattern: str) -> int | None:
    """The private exponent whose lowest bits match: 0, 1, or x for an unknown one."""
    for filled in (pattern, *_with_upper_half(key, pattern)):
        if filled.count("x") <= MOST_UNKNOWN and (found := _meet(key, filled)):
            return found
    return None


def complete_ends(key: PublicKey, middle: str) -> int | None:
    """The private exponent that has these bits in a row, with a few unknown at each end."""
    unknown = key.n.bit_length() - len(middle)
    if not 0 < unknown <= min(MOST_UNKNOWN, len(middle)) or _work(key, unknown) * unknown > _MOST_WORK:
        return None
    patterns = ("x" * (unknown - low) + middle + "x" * low for low in range(unknown + 1))
    return next(filter(None, (_meet(key, each) for each in patterns)), None)


def _work(key: PublicKey, unknown: int) -> float:
    """In products of 128 bits."""
    return 2 ** ((unknown + 1) // 2) * math.sqrt(key.n.bit_length() / 128) ** 3


def _with_upper_half(key: PublicKey, pattern: str) -> Iterator[str]:
    """e d - 1 is phi(n) k / g, with k below e. So a small e leaves few choices for the upper half of d."""
    size = key.n.bit_length()
    low = size // 2 + 3
    if key.e > _LARGEST_E or pattern[-low:].count("x") > MOST_UNKNOWN or pattern.count("x") < 2 * _TOP:
        return
    shift = max(low, size - 60)
    text = ("x" * _TOP + pattern[_TOP:])[:-shift][-60:]
    if not text:
        return
    mask, value = int(text.replace("0", "1").replace("x", "0"), 2), int(text.replace("x", "0"), 2)
    guesses = []
    for common in (1, *_COMMON):
        ks, (whole, rest) = np.arange(1, key.e), divmod(key.n, key.e * common << shift)
        uppers = ks * whole + (ks * (rest / (key.e * common << shift))).astype(np.int64)
        guesses += [k * key.n // (key.e * common) >> low for k in ks[uppers & mask == value].tolist()]
    lower = pattern[-low:].rjust(low, "x")
    fitting = [each for each in dict.fromkeys(guesses) if _matches(each, pattern[_TOP:-low])]
    yield from (f"{each - borrow:b}{lower}" for each in fitting[:_GUESSES] for borrow in (0, 1) if each)


def _matches(number: int, pattern: str) -> bool:
    """But for the lowest few bits, which a borrow may change."""
    return all(bit in ("x", str(number >> at & 1)) for at, bit in enumerate(pattern[::-1]) if at > 4)


def _meet(key: PublicKey, pattern: str) -> int | None:
    """Baby steps and giant steps on 2^(e d) = 2."""
    known = int(pattern.replace("x", "0"), 2)
    places = [at for at, bit in enumerate(pattern[::-1]) if bit == "x"]
    lower, upper = places[: len(places) // 2], places[len(places) // 2 :]
    if _work(key, len(places)) > _MOST_WORK:
        return None

    def powers(start: int, bits: list[int], base: int) -> list[int]:
        found = [start]
        for before, bit in pairwise([0, *bits]):
            base = pow(base, 1 << bit - before, key.n)
            found += [each * base % key.n for each in found]
        return found

    base = pow(2, key.e, key.n)
    steps = {power: index for index, power in enumerate(powers(pow(base, known, key.n), lower, base))}
    for index, power in enumerate(powers(2, upper, pow(base, -1, key.n))):
        if power in steps:
            choice = steps[power] | index << len(lower)
            exponent = known | sum(1 << place for at, place in enumerate(places) if choice >> at & 1)
            return exponent if key.is_private(exponent) else None
    return None
