"""From sequences of operations to exponents, each with its probability.

A loop's middle is seldom in doubt, but its ends are. Conversions to and from Montgomery form look like its
operations, the leading 1 may or may not have operations of its own, and the trace may stop early.
So every way to begin and end is weighed, by how its junctions fit and by how such code is usually written.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...signal.arrays import Flags
from .grammar import Direction, number_of
from .loop import SLIVER, Loop
from .sequences import Sequence, likeliest_sequences

# Priors. They are judgements, and benchmarks/spa_success.py checks the probabilities that come of them.
_DIRECTIONS: dict[Direction, float] = {"left-to-right": 0.96, "right-to-left": 0.04}  # unless the user says
_ODD = {"left-to-right": 0.8, "right-to-left": 0.98}  # RSA's exponents are; scalars mostly run from the top
_TYPED = 17  # bits; up to here an exponent may be any number that somebody typed
_FROM_ONE = (0.01, 0.12, 0.7, 0.95)  # the loop starts from 1, after 0, 1, 2 or more operations of other work
_BARE_MULTIPLY = 0.01, 0.1  # a left-to-right loop begins with one: at the start of a cut, or after other code
_LAST_SQUARE = 0.7  # a right-to-left loop squares once more than it needs
_FIXED = 0.2  # it runs on through leading zeros
_QUICK = 0.7  # of a square: a multiplication that takes less has a short operand
_BY_ONE = 0.1  # its first multiplication is by 1, and so unlike the others that it is missed
_MERGED = 1.3  # or that it is taken for a part of the square, which then is so much too long
_LOOKS = (0.85, 1.3), (0.3, 3.0)  # how much likelier if it looks usual, and if not; and if time follows data
_ODD_SQUARE = 0.04  # a first square looks unusual, though it does not work on 1
_MISPLACED = 0.1  # an operation of the loop draws the power of a conversion
_SHOWS = 0.8  # a loop starts from 1 if 1 is converted before it, and else from the base
_BEFORE = (0.55, 0.15, 0.12, 0.04, 0.02)  # so many operations of other work come before the loop
# And after it, if none came before, or some, or two or three as conversions do.
_AFTER = (0.9, 0.06, 0.02, 0.01), (0.4, 0.5, 0.04, 0.02), (0.15, 0.75, 0.04, 0.02)
_CUT_OFF = (0.02, 0.25)  # the odds that a trace starts, or stops, within the loop, and not by a trigger
_LOPSIDED = 0.25  # a trigger takes in other work before the loop, and yet falls with its last operation
_ANY_LENGTH = 0.8, 0.3  # a typed exponent's length, or another's, is not at or just below a round number
_SEQUENCES = 60  # that are weighed
_HOPELESS = 14.0  # nats behind the best sequence, which no prior makes up
_CONVERSIONS = 4  # at most
_FILLED = 0.05  # of an operation
_BRIEF = 0.1  # a piece at an end of the trace is a whole operation, though far too short
_JOINED = 0.3  # the odds that a junction like no other joins two loops
_SLIP = 0.5  # an operation of the wrong length is two, or none; many after the loop are more of it


class Reading(NamedTuple):
    exponent: int
    probability: float
    direction: Direction
    sequence: Sequence
    cut_off: float  # the probability that the loop goes on beyond the trace


def readings_of(
    loop: Loop, direction: Direction | None, bits: int | None = None, part: slice | None = None
) -> list[Reading]:
    """One for each exponent, the likeliest first. What their probabilities lack of 1 is that none is
    right."""
    found, total, sequences, slivers = [], 1e-300, loop.sequences, loop.slivers
    works = loop.works & ~slivers
    if part:
        works = works & np.isin(np.arange(len(works)), np.arange(len(works))[part])
        likelihoods = loop.likelihoods[part.start : part.stop and part.stop - 1]
        sequences = [
            each._replace(start=each.start + part.start)
            for each in likeliest_sequences(likelihoods, likelihoods)
        ]
    first = sequences[0].score if sequences else 0
    # If the likeliest labels give out before the operations do, those that go on are in doubt too.
    failing = bool(sequences) and _goes_on(loop, sequences[0])
    for sequence, ways in _weighed(loop, sequences, direction):
        before, after = _others(works[: sequence.start][::-1]), _others(works[sequence.stop :])
        if not part:
            before, after = map(max, (before, after), _fitting(loop, sequence))
        endings = _AFTER[2 if loop.converted or before in (2, 3) else before > 0]
        weight = (
            math.exp(sequence.score - first)
            * _BEFORE[min(before, 4)]
            * endings[min(after, 3)]
            * 0.6 ** max(0, after - 3)
        )
        weight *= _MISPLACED ** _misplaced(loop, sequence)
        beyond, sound = (
            0 if bits or part else _beyond(loop, sequence, 1 if after else endings[0]),
            _SLIP ** (int(loop.slips(sequence).sum()) + (not part and (failing or _amid(loop, sequence)))),
        )
        joined = 0 if bits else _JOINED * loop.seams(sequence).any()
        for way in ways:
            for exponent, prior, size in _exponents(loop, sequence, way, before):
                if not sequence.multiplies.any() or (way == "left-to-right" and exponent.bit_count() == 1):
                    prior /= 2 * len(sequence.multiplies)  # a power of two is no likelier than its neighbour
                length = exponent.bit_length()
                odd = _ODD[way] if length > _TYPED else min(_ODD[way], 0.8)
                prior *= weight / (1 + beyond) * _DIRECTIONS[way] * (odd if exponent & 1 else 1 - odd)
                whole, cut = prior * _length_prior(length, size, bits), prior * beyond * _any(length)
                whole *= _BRIEF ** slivers[sequence.span].sum()
                total += (whole + cut + prior * joined * _any(length)) * (exponent > 2)
                if exponent > 2 and whole and sequence.multiplies.any():
                    found.append(Reading(exponent, whole * sound, way, sequence, cut / (whole + cut)))
    sums: dict[int, float] = defaultdict(float)
    for each in found:
        sums[each.exponent] += each.probability / total
    best = {each.exponent: each for each in sorted(found, key=lambda each: each.probability)}
    return [
        best[each]._replace(probability=sums[each]) for each in sorted(sums, key=lambda each: -sums[each])
    ]


def _weighed(
    loop: Loop, sequences: list[Sequence], direction: Direction | None
) -> Iterator[tuple[Sequence, list[Direction]]]:
    """The sequences that are worth it, each with the directions in which it can be read."""
    ways = [direction] if direction else list(_DIRECTIONS)
    for each in (each for each in sequences[:_SEQUENCES] if each.score > sequences[0].score - _HOPELESS):
        yield each, ways
        if "left-to-right" in ways and not each.multiplies[-1] and loop.early > -_HOPELESS:
            yield (
                Sequence(each.score + loop.early, each.start, np.roll(each.multiplies, 1)),
                ["left-to-right"],
            )


def _amid(loop: Loop, sequence: Sequence) -> bool:
    """Whether more of the loop may lie beyond its ends. Other work is usual before it, but not so many calls
    of its own routines."""
    before = slice(max(0, sequence.start - _CONVERSIONS - 1), sequence.start)
    misses = np.abs(np.diff(loop.edges)[before, None] / loop.lengths - 1).min(axis=1)
    own = (loop.routine[before] > 3) & (misses < 0.1)
    joined = np.any(loop.likelihoods[: max(0, sequence.start - 1)] > 1.5)
    return bool(own.sum() > _CONVERSIONS and joined) or _goes_on(loop, sequence)


def _goes_on(loop: Loop, sequence: Sequence) -> bool:
    return bool(loop.works[sequence.stop :].sum() >= _CONVERSIONS)


def _others(works: Flags) -> int:
    """How many operations of other work adjoin the loop. One that is in doubt does not hide those beyond
    it."""
    return int(works[:8].sum()) if works[:2].any() else 0


def _fitting(loop: Loop, sequence: Sequence) -> Iterator[int]:
    """How many multiplications just fill the trace before the loop, and after it. Conversions work on other
    data, so a cut may miss them, but they take their time."""
    for room in loop.edges[sequence.start], loop.source.scales.samples - loop.edges[sequence.stop]:
        count = room / loop.lengths[1]
        yield round(count) if abs(count - round(count)) < _FILLED and count < _CONVERSIONS else 0


def _misplaced(loop: Loop, sequence: Sequence) -> int:
    """How many of its ends look like conversions. A loop that has left 1 behind does not come back to it."""
    off = loop.off_level[sequence.span]
    return int(np.any(off[1:4] & ~off[:-1][:3])) + int(off[-1] and not off[-2])


def _converts_one(loop: Loop, sequence: Sequence) -> float:
    """The probability that 1 is converted before the loop. The conversion after it works on 1 too, so where
    that one draws the usual power, nothing can be told."""
    off = loop.off_level & (loop.routine > -1.5)
    return 1.0 if off[: sequence.start][-3:].any() else 0.0 if off[sequence.stop :][:1].any() else 0.5


def _beyond(loop: Loop, sequence: Sequence, bare: float) -> float:
    """The odds that the trace cuts the loop short. Its first and last operations would then be whole by
    chance alone, and with a trigger they are. And nothing would follow it, which is otherwise as likely as
    `bare`."""
    odds = 0.0
    rooms = loop.edges[sequence.start + 1], loop.source.scales.samples - loop.edges[sequence.stop - 1]
    outside = loop.routine[: sequence.start], loop.routine[sequence.stop :]
    bare *= _LOPSIDED if loop.edges[sequence.start] > SLIVER * loop.lengths.min() and bare < 1 else 1
    otherwise = 1.0 if loop.uneven else 0.01, 0.03  # where time follows the data, work on 1 is quick
    for end, length in enumerate(loop.lengths[sequence.multiplies[[0, -1]].astype(int)]):
        if not np.any(outside[end] < 0):
            spare = min(((rooms[end] + shift) / length - 1 for shift in (0, loop.offset_at(end))), key=abs)
            odds += _CUT_OFF[end] / (otherwise[end] + loop.framing(spare, end)) / bare**end
            # What follows may be no conversion, if the trace stops short in it.
            odds += end * (SLIVER < spare < 0.9 and len(outside[end]) == 1)
    return odds


def _exponents(
    loop: Loop, sequence: Sequence, direction: Direction, before: int
) -> Iterator[tuple[int, float, int]]:
    """What the operations may mean: an exponent, its prior, and the loop's length if that is fixed."""
    multiplies, room, odd = sequence.multiplies, bool(sequence.start), loop.unusual(sequence.start)
    off = loop.off_level[sequence.span]
    number, passes = number_of(multiplies, direction)
    long = room and loop.stretches(sequence._replace(multiplies=multiplies[:1]))[0] > _MERGED
    if direction == "right-to-left":
        fixed = passes if passes > number.bit_length() else 0
        last = (1 - _LAST_SQUARE if multiplies[-1] else _LAST_SQUARE) * (_FIXED if fixed else 1)
        if loop.lengths[1] < _QUICK * loop.lengths[0]:  # from the right, a small base does not stay small
            last *= 0.05
        # Its first square is of the base, and never of 1.
        square = int(multiplies[0])
        if not loop.uneven and (loop.unusual(sequence.start + square) or off[square]):
            last *= _ODD_SQUARE
        yield number, last * (max(_LOOKS[loop.uneven][odd], off[0]) if multiplies[0] else 1), fixed
        if not multiplies[0] and (long or ((room or loop.uneven) and not before)):
            yield number | 1, last * (1 if long else _BY_ONE * (2.5 if loop.uneven else 0.5)), fixed
        if room and not before:
            yield number << 1 | 1, last * _BY_ONE**2 / 4, fixed and fixed + 1
    elif multiplies[0]:
        yield number, _BARE_MULTIPLY[room], 0
    else:
        from_one, odd = _FROM_ONE[min(before, 3)], odd or long or off[0]
        from_top = (1 - from_one) * (_ODD_SQUARE if odd else 1)
        from_one = max(from_one, 0.15) if odd else from_one
        converted = _converts_one(loop, sequence) if before else 0.5
        from_one *= 2 * (_SHOWS * converted + (1 - _SHOWS) * (1 - converted))
        from_top *= 2 * (_SHOWS * (1 - converted) + (1 - _SHOWS) * converted)
        # The lowest bit has a prior of its own, however rare the other ones are.
        rate = multiplies.sum() / (passes + 1) if multiplies[-1] and passes > _TYPED else 1
        from_top, from_one = from_top / rate, from_one / rate
        yield 1 << passes | number, from_top, 0
        yield number, from_one * 0.6, passes
        if number.bit_length() == passes:
            yield number, from_one * 0.4 * 2, 0


@lru_cache(1 << 12)
def _length_prior(length: int, size: int, bits: int | None) -> float:
    """Of a loop of a fixed `size`, or else of one as long as the exponent."""
    if bits:
        return float(bits in (length, size))
    if size:
        return _round(size) + 0.01 * _any(size)
    return _ANY_LENGTH[length > _TYPED] * _any(length) + sum(
        _round(length + short) * 0.35 * 0.65**short for short in range(16)
    )


def _any(length: int) -> float:
    return 1 / (7 * max(1, length))  # even in the logarithm, over three decades


def _round(size: int) -> float:
    if size % 8 or not size:
        return 0.0
    return 0.05 if size.bit_count() == 1 else 0.01 if size % 32 == 0 else 0.25 / size
