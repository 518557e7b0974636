"""Checking an exponent against an RSA public key, and searching the operations that are in doubt."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice
from typing import Literal

import numpy as np

from leaklab.traces import InputError

from .grammar import exponent_of
from .reading import Run
from .shapes import Flags

Proof = Literal["private", "public", "factor"]

_SURE = 50.0  # log odds
_END_COST = 3.0  # of an operation more or less at an end, in log odds
_DOUBTFUL = 40  # operations that the search may change
_QUICK_TRIES = 30_000
_SMALL_E = 1 << 32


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

    def from_first_half(self, run: Run) -> tuple[int, int] | None:
        """The same, if two halves follow each other unmarked; and where the second begins."""
        base = power = pow(2, self.e, self.n)
        for index, multiply in enumerate(run.multiplies[: len(run) * 3 // 5]):
            power = power * (base if multiply else power) % self.n
            if (
                multiply
                and 5 * index > 2 * len(run)
                and (d := self._from_factor(math.gcd(power - 2, self.n)))
            ):
                return d, index + 1
        return None

    def _from_factor(self, prime: int) -> int | None:
        if not 1 < prime < self.n:
            return None
        order = (prime - 1) * (self.n // prime - 1)
        exponent = pow(self.e, -1, order) if math.gcd(self.e, order) == 1 else 0
        return exponent if self.is_private(exponent) else None


@dataclass(frozen=True)
class Confirmation:
    exponent: int
    proof: Proof
    runs: list[Run]
    corrected: int = 0  # operations that the search changed


def confirm(key: PublicKey, runs: list[Run]) -> Confirmation | None:
    """What the key proves about runs as they were read."""
    for run in runs:
        # Firmware often leaves a public exponent's last multiplication until after the loop.
        if run.exponent in (key.e, key.e - 1):
            return Confirmation(run.exponent, "public", [run])
        if 3 * run.exponent.bit_length() < key.n.bit_length():
            continue
        if key.is_private(run.exponent):
            return Confirmation(run.exponent, "private", [run])
        if exponent := key.from_part(run.exponent):
            return Confirmation(exponent, "factor", runs)
        whole = abs(run.exponent.bit_length() - key.n.bit_length()) < 32 and run.direction == "left-to-right"
        if whole and (found := key.from_first_half(run)):
            return Confirmation(found[0], "factor", [run[: found[1]], run[found[1] :]])
    return None


def repair(key: PublicKey, run: Run) -> Confirmation | None:
    """Try the likeliest other readings of a run, for a second or two."""
    bits, size = run.exponent.bit_length(), key.n.bit_length()
    half = abs(bits - size / 2) < min(24, size / 6)
    if not half and not -max(24, size / 8) < bits - size < 80:
        return None
    quick = key.e < _SMALL_E and not half and 192 <= size >= bits - 8
    tries = _QUICK_TRIES if quick else min(_QUICK_TRIES, int(4e9 / max(bits, 64) / size**1.3) + 1)
    for edit in islice(_edits(run), tries):
        labels = edit.labels(run)
        if (labels[1:] & labels[:-1]).any() or (run.direction == "left-to-right" and labels[0]):
            continue
        exponent = exponent_of(labels, run.direction)
        if half:
            if found := key.from_part(exponent):
                return Confirmation(found, "factor", [edit.applied(run)], edit.size)
        elif (not quick or key.may_be_private(exponent)) and key.is_private(exponent):
            return Confirmation(exponent, "private", [edit.applied(run)], edit.size)
    return None


@dataclass(frozen=True)
class _Edit:
    flips: tuple[int, ...] = ()
    head: int = 0  # operations to add at the start, or to drop if negative
    tail: int = 0

    @property
    def size(self) -> int:
        return len(self.flips) + abs(self.head) + abs(self.tail)

    def labels(self, run: Run) -> Flags:
        labels = run.multiplies
        labels[list(self.flips)] ^= True
        labels = labels[max(0, -self.head) : len(labels) + min(0, self.tail)]
        # An RSA exponent is odd, and its top bit is set: the ends can be of one kind only.
        first = run.direction == "right-to-left"
        return np.concatenate([[first] * self.head, labels, [not first] * self.tail]).astype(bool)

    def applied(self, run: Run) -> Run:
        kept = run[max(0, -self.head) : len(run) + min(0, self.tail)]
        edges, length = np.append(kept.starts, kept.stops[-1]), np.median(run.stops - run.starts)
        edges = np.concatenate([[edges[0] - length] * self.head, edges, [edges[-1] + length] * self.tail])
        return replace(
            run, starts=edges[:-1], stops=edges[1:], evidence=np.where(self.labels(run), _SURE, -_SURE)
        )


def _edits(run: Run) -> Iterator[_Edit]:
    """Every edit of the doubtful operations and the ends, likeliest first."""
    doubtful = np.argsort(np.abs(run.odds))[:_DOUBTFUL].tolist()
    costs = np.abs(run.odds)[doubtful].tolist()
    ends = [(head, tail) for head in range(-4, 2) for tail in range(-2, 2) if len(run) + head + tail > 4]
    queue: list[tuple[float, tuple[int, ...], int, int]] = [
        (_END_COST * (bool(head) + bool(tail)), (), head, tail) for head, tail in ends
    ]
    heapq.heapify(queue)
    while queue:
        cost, chosen, head, tail = heapq.heappop(queue)
        yield _Edit(tuple(doubtful[each] for each in chosen), head, tail)
        # Each set of flips comes from just one cheaper set: by adding the next flip, or moving on its last.
        if (following := chosen[-1] + 1 if chosen else 0) < len(costs):
            heapq.heappush(queue, (cost + costs[following], (*chosen, following), head, tail))
            if chosen:
                moved = cost + costs[following] - costs[chosen[-1]]
                heapq.heappush(queue, (moved, (*chosen[:-1], following), head, tail))
