"""Checking an exponent against an RSA public key."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from leaklab.traces import InputError


@dataclass(frozen=True)
class PublicKey:
    n: int
    e: int

    def __post_init__(self) -> None:
        if self.n < 15 or self.n % 2 == 0 or self.e < 3 or self.n.bit_length() > 1 << 15:
            raise InputError(
                "an RSA public key is (n, e), with n odd and up to 32,768 bits, and e at least 3"
            )

    def is_private(self, exponent: int) -> bool:
        return all(pow(base, self.e * exponent, self.n) == base % self.n for base in (2, 3, 5))

    def may_be_private(self, exponent: int) -> bool:
        """A quick test for a small e: e d - 1 is phi(n) times a simple fraction, and phi(n) is near n."""
        multiple = self.e * exponent - 1
        ratio = Fraction((multiple << 96) // self.n, 1 << 96).limit_denominator(1 << 16)
        if not ratio or multiple * ratio.denominator % ratio.numerator:
            return False
        total = self.n + 1 - multiple * ratio.denominator // ratio.numerator  # p + q
        square = total * total - 4 * self.n
        return square >= 0 and math.isqrt(square) ** 2 == square

    def from_part(self, exponent: int) -> int | None:
        """A private exponent, if this is one modulo p - 1, as half of a CRT operation has it."""
        prime = math.gcd(pow(2, self.e * exponent, self.n) - 2, self.n)
        return self._from_factor(prime)

    def from_first_half(self, multiplies: Sequence[bool]) -> tuple[int, int] | None:
        """The same from the operations of both halves, left to right; and the first of the second half."""
        base = power = pow(2, self.e, self.n)
        for index, multiply in enumerate(multiplies[: len(multiplies) * 3 // 5]):
            power = power * (base if multiply else power) % self.n
            halfway = multiply and 5 * index > 2 * len(multiplies)
            if halfway and (d := self._from_factor(math.gcd(power - 2, self.n))):
                return d, index + 1
        return None

    def _from_factor(self, prime: int) -> int | None:
        if not 1 < prime < self.n:
            return None
        order = (prime - 1) * (self.n // prime - 1)
        exponent = pow(self.e, -1, order) if math.gcd(self.e, order) == 1 else 0
        return exponent if self.is_private(exponent) else None
