"""What a public key proves of a reading, or of one near it. Only a private key is ever confirmed."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, product
from operator import add
from typing import get_args

import numpy as np

from ...keys.completion import complete, complete_ends
from ...keys.enumeration import cheapest_first
from ...keys.rsa import PublicKey
from .finding import READABLE, Finding, Guess
from .grammar import Direction, number_of
from .junctions.loop import CutLoop
from .junctions.passes import ways_to_split
from .readings import Reading, readings_of
from .windows import endings

_FINDINGS = 3
_DOUBTFUL = 40  # operations that the search may change
_WORK = 6e8  # tries times the modulus's bits^2.3: about a second of exponentiations
_TRIES = (60, 8000)  # at least and at most
_LOOSE = 22  # bits at the ends that a guess may lack
_SLACK = 3  # operations or bits by which an end may be off


@dataclass(frozen=True)
class Confirmation:
    exponent: int
    finding: Finding
    readings: tuple[Reading, ...] = ()  # none if the bits did not come from the order of the operations
    corrected: int = 0  # operations that the search changed
    parts: list[int] = field(default_factory=list)  # if it came from half of a CRT operation
    direction: Direction | None = None


def confirm(
    key: PublicKey, findings: list[Finding], guesses: Iterable[Guess], direction: Direction | None
) -> Confirmation | None:
    """Try the readings as they are, then other ends, the likeliest changes in the middle, and last the
    guesses."""
    hopeful = [each for each in findings if 2 * len(each.loop.best.multiplies) > 0.8 * key.n.bit_length()]
    # Far more pieces than the key has operations are mostly parts of them.
    hopeful.sort(key=lambda each: len(each.loop.best.multiplies) > 2.5 * key.n.bit_length())
    ways = _from_order, _from_windows, _from_passes, _from_middle, _from_changes
    proofs = (way(key, finding, direction) for way in ways for finding in hopeful[:_FINDINGS])
    regular = findings and findings[0].style.name == "regular"
    return next(filter(None, chain(proofs, _from_guesses(key, [] if regular else guesses, direction))), None)


def _from_guesses(
    key: PublicKey, guesses: Iterable[Guess], direction: Direction | None
) -> Iterator[Confirmation]:
    tried = set()
    for marked, finding in guesses:
        for way, trim in product(_ways(direction), (_SLACK + 1, 3 * _SLACK)):
            number, passes = number_of(marked, way)
            middle = f"{number:0{passes}b}".lstrip("0")[trim:-trim]
            if middle not in tried and key.n.bit_length() - len(middle) <= _LOOSE:
                tried.add(middle)
                if (exponent := complete_ends(key, middle)) and (found := finding()):
                    yield Confirmation(exponent, found, direction=way)


def _ways(direction: Direction | None) -> tuple[Direction, ...]:
    return (direction,) if direction else get_args(Direction)


def _from_order(key: PublicKey, finding: Finding, direction: Direction | None) -> Confirmation | None:
    if finding.style.name == "regular":
        return None
    halves = finding.halves(direction)
    for readings in (*halves, readings_of(finding.loop, direction)):
        for reading in islice(
            (each for each in readings if each.exponent & 1), _TRIES[0] // (1 + len(halves))
        ):
            if proof := _proved(key, finding, reading, halves):
                return proof
    return None


def _proved(
    key: PublicKey, finding: Finding, reading: Reading, halves: list[list[Reading]], corrected: int = 0
) -> Confirmation | None:
    power = pow(2, key.e * reading.exponent, key.n)
    if power == 2 and key.is_private(reading.exponent):
        return Confirmation(reading.exponent, finding, (reading,), corrected, direction=reading.direction)
    if not (exponent := key.from_factor(prime := math.gcd(power - 2, key.n))):
        return None
    parts, shown = [exponent % (each - 1) for each in (prime, key.n // prime)], [each[0] for each in halves]
    second = int(bool(halves) and reading.sequence.start >= shown[0].sequence.stop - _SLACK)
    shown[second : second + 1] = [reading]
    return Confirmation(
        exponent, finding, tuple(shown), corrected, parts[::-1] if second else parts, reading.direction
    )


def _from_changes(key: PublicKey, finding: Finding, direction: Direction | None) -> Confirmation | None:
    if finding.style.name in ("regular", "sliding-window"):
        return None
    halves = finding.halves(direction)
    groups = halves or [readings_of(finding.loop, way) for way in _ways(direction)]
    budget = int(np.clip(_WORK / key.n.bit_length() ** 2.3, *_TRIES)) // _FINDINGS
    changed = (islice(_changed(finding, each), budget) for each in groups)
    proofs = (_proved(key, finding, reading, halves, count) for reading, count in chain(*changed))
    return next(filter(None, proofs), None)


def _changed(finding: Finding, readings: list[Reading]) -> Iterator[tuple[Reading, int]]:
    """The likeliest odd reading with doubtful operations changed, the likeliest first; and how many were."""
    if not (base := next((each for each in readings if each.exponent & 1), None)):
        return
    marked = base.sequence.multiplies
    slipped = np.convolve(finding.loop.slips(base.sequence), np.ones(3), "same") > 0
    doubts = np.abs(finding.loop.odds(base.sequence)).clip(max=np.where(slipped, 1, np.inf))
    places = [[(float(doubts[at]), (at,))] for at in np.argsort(doubts)[:_DOUBTFUL].tolist()]
    leading = base.exponent > number_of(marked, base.direction)[0] + 1
    for flips in islice(cheapest_first((), places, add), 4 * _TRIES[1]):
        changed = marked ^ np.isin(np.arange(len(marked)), flips)
        if not np.any(changed[1:] & changed[:-1]):
            number, passes = number_of(changed, base.direction)
            sequence = base.sequence._replace(multiplies=changed)
            yield base._replace(exponent=number | 1 | leading << passes, sequence=sequence), len(flips)


def _from_middle(key: PublicKey, finding: Finding, direction: Direction | None) -> Confirmation | None:
    """Where the ends were misread, or lie beyond the cut."""
    for way in _ways(direction) if finding.style.name != "regular" else ():
        bits = f"{number_of(finding.loop.best.multiplies, way)[0]:b}"
        if exponent := complete_ends(key, bits[_SLACK:-_SLACK]):
            return Confirmation(exponent, finding, direction=way)
    return None


def _from_windows(key: PublicKey, finding: Finding, direction: Direction | None) -> Confirmation | None:
    patterns = endings(finding) if finding.style.name == "sliding-window" else []
    exponent = next(filter(None, (complete(key, each) for each in patterns)), None)
    return Confirmation(exponent, finding) if exponent else None


def _from_passes(key: PublicKey, finding: Finding, direction: Direction | None) -> Confirmation | None:
    """A ladder or multiply-always that branches: either kind of pass may be a 1, and the ends are loose."""
    loop, size = finding.loop, key.n.bit_length()
    if finding.style.name in READABLE or finding.style.width > 1 or not isinstance(loop, CutLoop):
        return None
    ways = (kinds for each in ways_to_split(loop) for kinds in each[:2] if abs(len(kinds) - size) <= 16)
    for kinds, tail in product(ways, range(_SLACK)):
        for ones in (kinds, ~kinds):
            text = "".join(map(str, ones[_SLACK : len(ones) - tail].astype(int)))
            for pattern in (text, text + "1"):
                if exponent := complete(key, "x" * (size - len(pattern)) + pattern):
                    return Confirmation(exponent, finding)
    return None
