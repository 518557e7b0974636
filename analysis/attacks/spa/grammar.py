"""The grammar of square-and-multiply: a multiplication never follows a multiplication."""

import math
import re
from collections import Counter, defaultdict
from itertools import pairwise
from typing import Literal

import numpy as np

from ...signal.arrays import Flags, Floats, Integers

Direction = Literal["left-to-right", "right-to-left"]

ORDERLY = 12.0  # bits saved by a pattern; chance saves so many once in some thousand exponents
_WIDEST = 8  # window, in bits
_TABLE = 16  # turns that it takes to fill the table of a 5-bit window


def smooth(odds: Floats, linked: Flags | None = None) -> Floats:
    """The log odds that each operation is a multiplication, given its neighbours too.

    `odds` are from each one's own looks. `linked` says which follow one another directly; by default all.
    """
    links = np.ones(len(odds) - 1, bool) if linked is None else linked
    return odds + _from_before(odds, links) + _from_before(odds[::-1], links[::-1])[::-1]


def _from_before(odds: Floats, linked: Flags) -> Floats:
    """The log probability, from everything earlier, that the operation before each is a square."""
    messages = np.zeros(len(odds))
    for index in np.flatnonzero(linked):
        messages[index + 1] = -np.logaddexp(0, odds[index] + messages[index])
    return messages


def bits_of(multiplies: Flags, direction: Direction) -> list[tuple[int, int, int]]:
    """The exponent's bits in the order of time, each with its first operation and the one after its last.

    Left to right a bit is a square and, for a 1, then a multiplication; the leading 1 takes no operation.
    Right to left the multiplication comes before the square, which the top bit may do without.
    """
    bits, index, count = [], 0, len(multiplies)
    while index < count:
        deciding = index + (direction == "left-to-right")
        bit = int(deciding < count and multiplies[deciding])
        bits.append((bit, index, min(count, index + 1 + bit)))
        index += 1 + bit
    return bits


def exponent_of(multiplies: Flags, direction: Direction) -> int:
    operations = multiplies.tobytes()
    if direction == "right-to-left":  # reversed, each bit is a square and perhaps more
        operations = (operations + b"\0" if operations.endswith(b"\1") else operations)[::-1]
    digits = operations.replace(b"\0\1", b"1").replace(b"\0", b"0").replace(b"\1", b"")
    return int((b"1" if direction == "left-to-right" else b"0") + digits, 2)


def squares_between(multiplies: Flags) -> Integers:
    """How many squares come before each multiplication, and then how many after the last."""
    return np.diff(np.flatnonzero(np.concatenate([[True], multiplies, [True]]))) - 1


def window_width(multiplies: Flags) -> int | None:
    """The squares to each multiplication, if some part of a fixed-window method could look like this.

    Such a method may fill its table first, and again for a second exponent, by turns of one square and one
    multiplication.
    """
    if not multiplies.any():
        return None
    first, *inner, last = map(int, squares_between(multiplies))
    wide = [count for count in inner if count > 1]
    if not wide:
        width = max(first, last, 1)
        return width if width == 1 or (width <= _WIDEST and len(inner) < _TABLE) else None
    width = max(set(wide), key=wide.count)
    if len(inner) - len(wide) > 2 * _TABLE or max(first, last) > 2 * width:
        return None
    if len(wide) == 1:  # the table and one window, or one window alone
        return width if inner[-1] == width and len(inner) <= _TABLE and width <= _WIDEST else None
    repeats = sum(one == other == width for one, other in pairwise(inner))
    return width if repeats >= 0.7 * (len(wide) - 1) else None


def spells_window(bits: str) -> bool:
    """Whether bits read left to right are just the rounds of a fixed window, or its table and some rounds.

    A short exponent can spell a round or two by chance, so narrow windows need more of them.
    """
    for width in range(2, _WIDEST + 1):
        turn, table, lead = "0" * (width - 1) + "1", 2 ** (width - 1) - 1, f"0{{0,{width - 1}}}1"
        enough = bits.count(turn) >= (6 if width < 4 else 2)
        enough |= width in (4, 5) and ("1" * table in bits or bits == turn)
        pattern = f"({lead}|1{{0,{table}}})({turn})*(1{{{table}}}({turn})*)?(0{{0,{width}}}|1{{1,{table}}}0?)"
        if enough and re.fullmatch(pattern, bits):
            return True
    return False


def orderliness(multiplies: Flags) -> float:
    """How many bits are saved by writing the operations as a pattern, not as tosses of a biased coin.

    It is below zero for an exponent drawn at random, and large for the inner loops of a multiplication.
    """
    counts = np.maximum(squares_between(multiplies)[1:-1], 1).tolist()
    if not counts:
        return 0.0
    chance = len(counts) / (sum(counts) + 1)
    tossed = [chance * (1 - chance) ** (count - 1) for count in counts]
    best = -np.inf
    for order in range(4):  # predict each count from what has followed the same `order` counts before
        seen: dict[tuple[int, ...], Counter[int]] = defaultdict(Counter)
        saved = 0.0
        for index, count in enumerate(counts):
            before = seen[tuple(counts[max(0, index - order) : index])]
            saved += math.log2((before[count] / (tossed[index] + 1e-300) + 2) / (before.total() + 2))
            before[count] += 1
        best = max(best, saved)
    return best
