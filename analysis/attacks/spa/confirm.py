"""What an RSA public key proves of a reading, or of one with some doubtful operations changed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from operator import add
from typing import Literal

import numpy as np

from ...keys.enumeration import cheapest_first
from ...keys.rsa import PublicKey
from ...signal.arrays import Flags
from .grammar import exponent_of
from .reading import OperationRun

Proof = Literal["private", "public", "factor"]

_SURE = 50.0  # log odds
_END_COST = 3.0  # of an operation more or less at an end, in log odds
_DOUBTFUL = 40  # operations that the search may change
_QUICK_TRIES = 30_000
_SMALL_E = 1 << 32


@dataclass(frozen=True)
class Confirmation:
    exponent: int
    proof: Proof
    runs: list[OperationRun]
    corrected: int = 0  # operations that the search changed


def confirm(key: PublicKey, runs: list[OperationRun]) -> Confirmation | None:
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
        if whole and (found := key.from_first_half(run.multiplies.tolist())):
            return Confirmation(found[0], "factor", [run[: found[1]], run[found[1] :]])
    return None


def enumerate_edits(key: PublicKey, run: OperationRun) -> Confirmation | None:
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

    def __add__(self, other: "_Edit") -> "_Edit":
        return _Edit(self.flips + other.flips, self.head + other.head, self.tail + other.tail)

    @property
    def size(self) -> int:
        return len(self.flips) + abs(self.head) + abs(self.tail)

    def labels(self, run: OperationRun) -> Flags:
        labels = run.multiplies
        labels[list(self.flips)] ^= True
        labels = labels[max(0, -self.head) : len(labels) + min(0, self.tail)]
        # An RSA exponent is odd, and its top bit is set: the ends can be of one class only.
        first = run.direction == "right-to-left"
        return np.concatenate([[first] * self.head, labels, [not first] * self.tail]).astype(bool)

    def applied(self, run: OperationRun) -> OperationRun:
        kept = run[max(0, -self.head) : len(run) + min(0, self.tail)]
        edges, length = np.append(kept.starts, kept.stops[-1]), np.median(run.stops - run.starts)
        edges = np.concatenate([[edges[0] - length] * self.head, edges, [edges[-1] + length] * self.tail])
        return replace(
            run, starts=edges[:-1], stops=edges[1:], evidence=np.where(self.labels(run), _SURE, -_SURE)
        )


def _edits(run: OperationRun) -> Iterator[_Edit]:
    """Every edit of the doubtful operations and the ends, likeliest first."""
    odds = np.abs(run.odds)
    places = [[(float(odds[at]), _Edit(flips=(at,)))] for at in np.argsort(odds)[:_DOUBTFUL].tolist()]
    places.append([(_END_COST, _Edit(head=count)) for count in (-1, 1, -2, -3, -4)])
    places.append([(_END_COST, _Edit(tail=count)) for count in (-1, 1, -2)])
    return cheapest_first(_Edit(), places, add)
