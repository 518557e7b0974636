"""Primes from a seeded generator, which `cryptography` cannot give."""

import math
from random import Random

_ROUNDS = 8
_SMALL = frozenset(n for n in range(2, 2000) if all(n % k for k in range(2, math.isqrt(n) + 1)))
_PRIMORIAL = math.prod(_SMALL)


def is_prime(n: int) -> bool:
    """Miller-Rabin."""
    if n < 2 or math.gcd(n, _PRIMORIAL) != 1:
        return n in _SMALL
    twos = ((n - 1) & (1 - n)).bit_length() - 1
    rng = Random(n)
    for _ in range(_ROUNDS):
        x = pow(rng.randrange(2, n - 1), (n - 1) >> twos, n)
        if x != 1 and all(pow(x, 1 << k, n) != n - 1 for k in range(twos)):
            return False
    return True


def random_prime(bits: int, rng: Random) -> int:
    """With its top two bits set, so that a product of two has all their bits."""
    while not is_prime(candidate := rng.getrandbits(bits) | 3 << (bits - 2) | 1):
        pass
    return candidate


def random_unit(modulus: int, rng: Random) -> int:
    while math.gcd(candidate := rng.randrange(1, modulus), modulus) != 1:
        pass
    return candidate
