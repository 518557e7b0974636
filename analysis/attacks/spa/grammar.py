"""From a sequence of squares and multiplications to the algorithm that made it, and to its bits."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import betaln, gammaln, logsumexp

from ...signal.arrays import Flags, Floats, Integers

Direction = Literal["left-to-right", "right-to-left"]
Algorithm = Literal["binary", "sliding-window"]

_WIDTHS = range(2, 8)  # of a sliding window
_FEW = 24  # squares; fewer show no statistics
_TYPED = 64  # bits; up to here an exponent may be a pattern that somebody typed

_WORTH = 48  # bits; for fewer, a window is seldom worth its table

_STRAY = 0.03  # the chance that an interval is none of the loop's own
_LONGEST_PASS = 7  # operations in one pass of a regular loop


class Style(NamedTuple):
    """What the intervals between multiplications say of the loop."""

    name: Literal["binary", "sparse", "sliding-window", "regular", "uneven", "unknown"]
    probability: float
    width: int = 0  # of a window
    order: float = 0.0  # log likelihood of the intervals, over marks at random
    even: bool = False  # its few multiplications come at even intervals, as the parts of operations do too
    spaced: bool = False  # each mark is at the same place in a window's full width


StyleOf = Callable[[Flags], Style]


def intervals(multiplies: Flags) -> Integers:
    """The number of squares before each multiplication."""
    return np.diff(np.flatnonzero(multiplies), prepend=-1) - 1


def style_of(multiplies: Flags, direction: Direction | None, algorithm: Algorithm | None) -> Style:
    gaps, squares = intervals(multiplies), int(np.sum(~multiplies))
    upward = direction == "right-to-left"  # windows all run from the top
    if squares < _FEW or len(gaps) < 4:
        # Even intervals may be a pattern that somebody typed, a regular loop, or the rows of a few products.
        trailing = len(multiplies) - 1 - np.flatnonzero(multiplies)[-1]
        even = (
            len(gaps) > 2
            and np.mean(gaps[3:] == gaps[1:-2] if len(gaps) > 6 else gaps[2:] == gaps[1:-1]) >= 0.8
        )
        rows = even and gaps[1] >= max(3, gaps[0], trailing)  # of which the trace may hold any part
        whole = (
            even and (rows or gaps[0] + trailing == gaps[1] or len(gaps) > 8) and not (upward or algorithm)
        )
        # So are the fetches of the exponent's bytes; and multiply-always runs in either direction.
        whole |= even and ((gaps[1] + 1) % 8 == 0 or (gaps[1] == 1 and len(gaps) > 8 and not algorithm))
        return Style("binary" if squares < _FEW else "sparse", 0.5 if whole else 1, even=bool(even))
    gaps = gaps[1:].clip(1)
    if (table := int(np.argmax(gaps > 1))) < len(gaps) / 2:  # a window's table, or a row of ones
        gaps = gaps[table:]
    usual = Counter(gaps.tolist()).most_common(1)[0][0]
    coin, counts = -math.log(2) * gaps, np.bincount(gaps)[1:]
    biased = float(betaln(len(gaps) + 1, np.sum(gaps - 1) + 1))
    models = {
        Style("binary", 0): float(coin.sum()),
        Style("sparse", 0): biased - 3 if gaps.mean() > 2 else -np.inf,
    }
    if algorithm != "binary":
        windows = {
            Style("sliding-window", 0, width): each - (6 if squares < _WORTH else 3)
            for width, each in zip(_WIDTHS, _sliding(gaps), strict=True)
        }
        # The search for a window's end, at its start, can stand out more than its multiplication. And some
        # loops take every window at full width.
        for width in _WIDTHS:
            chances = np.where(gaps >= width, coin + math.log(2) * (width - 1), 3 * math.log(_STRAY))
            windows[Style("sliding-window", 0, width, spaced=True)] = chances.sum() - (
                7 if squares < _WORTH else 4
            )
        models = windows if algorithm else models | windows
    repeats = [
        np.logaddexp(
            math.log(_STRAY) - 2 * np.log1p(gaps[lag:]), np.where(gaps[lag:] == gaps[:-lag], 0, -99)
        ).sum()
        - 2 * np.log1p(gaps[:lag]).sum()
        - lag
        for lag in range(1, min(_LONGEST_PASS, len(gaps) // 2) + 1)
    ]
    if upward and squares <= _TYPED and usual > 1:
        return Style("binary", 1)
    regular = _regular(gaps, 1 + int(np.argmax(repeats)))
    models[regular] = max(repeats) - 5 * (regular.name != "regular" and squares < _WORTH)
    # Any other distribution of the intervals, as a Chinese restaurant process gives it; or nearly all ones.
    seen = np.flatnonzero(counts)
    other = gammaln(counts[seen]).sum() - gammaln(len(gaps) + 1) - 2 * np.log(seen + 2).sum()
    models[Style("unknown", 0)] = float(np.logaddexp(other, biased if gaps.mean() < 1.5 else -np.inf)) - 3
    total = logsumexp(list(models.values()))
    best = max(models, key=models.__getitem__)
    same = [
        value
        for style, value in models.items()
        if style == best or {style.name, best.name} in ({"binary", "sparse"}, {"uneven", "unknown"})
    ]
    if best.name == "regular" and _skips(multiplies, best.width):
        best, models = best._replace(name="uneven"), {best._replace(name="uneven"): models[best]}
    order = models[best] - betaln(len(gaps) + 1, gaps.sum() + 1)
    return best._replace(probability=math.exp(logsumexp(same) - total), order=float(order))


def _regular(gaps: Integers, lag: int) -> Style:
    """A loop is regular if nothing but its table, or the start of CRT's second half, breaks the pattern."""
    width = int(np.bincount(gaps, gaps + 1).argmax() if lag == 1 else lag * (gaps.mean() + 1) - 0.5)
    gaps = gaps[gaps > 1][1:-1] if width > 1 and lag == 1 else gaps[1:-1]
    breaks = (np.flatnonzero(gaps[lag:] != gaps[:-lag]) + lag / 2) / max(1, len(gaps))
    if width >= _LONGEST_PASS:
        return Style("unknown", 0, width)
    return Style("regular" if np.all(np.abs(breaks - 0.5) < 0.1) else "uneven", 0, width)


def _skips(multiplies: Flags, width: int) -> bool:
    """Whether a multiplication is missing near an end, where `_regular` allows for a table or a
    conversion."""
    squares = np.diff(np.flatnonzero(np.append(multiplies, True))) - 1
    ends = np.abs(np.linspace(0, 1, len(squares)) - 0.5) > 0.1
    return bool(np.any(squares[ends] > width + np.arange(len(squares))[ends] // (len(squares) - 1)))


def _sliding(gaps: Integers) -> Floats:
    """For each width, the log probability of these intervals, summed over the lengths of the windows."""
    widths, lengths = np.array(_WIDTHS)[:, None], np.arange(1, _WIDTHS.stop)
    fillings = 2.0 ** np.maximum(lengths - 2, 0) * (lengths <= widths)
    # A short window is followed by the zeros that it left out.
    least = (widths - lengths)[:, :, None] + lengths
    chances, sums = (lengths <= widths) / widths, []
    for gap in gaps.tolist():
        chances = (chances[:, None] @ (gap >= least))[:, 0] * fillings * 2.0 ** -min(gap, 99)
        chances += _STRAY**2 / widths / (1 + gap) ** 2 * (lengths <= widths)
        sums.append(chances.sum(axis=1, keepdims=True))
        chances /= sums[-1]
    return np.log(sums).sum(axis=0)[:, 0]


def window_bits(multiplies: Flags, width: int) -> str:
    """What a sliding window shows of the exponent, from the top: 0, 1, or x for a bit that may be either."""
    gaps = intervals(multiplies).tolist()
    longest, shortest = [width], [1]
    for gap in gaps:
        longest.append(min(width, gap, gap - width + longest[-1]))
        if longest[-1] < 1:  # no window ends so: the loop has not begun yet
            longest[-1] = width
    for gap in gaps[:0:-1]:
        shortest.append(min(width, max(1, shortest[-1] + width - gap)))
    text = ""
    for gap, most, least in zip(gaps, longest[1:], shortest[::-1], strict=True):
        window = "1" if most == 1 else ("1" if most == least else "x") + "x" * (most - 2) + "1"
        text += window.rjust(gap, "0")[-gap:] if gap else ""
    return (text + "0" * (int(np.sum(~multiplies)) - len(text))).lstrip("0")


def passes_of(multiplies: Flags, direction: Direction) -> list[tuple[int, int, int]]:
    """Each pass of a binary loop, in turn: its bit, its first operation, and the one after its last."""
    if direction == "right-to-left":
        count = len(multiplies)
        return [
            (bit, count - last, count - first)
            for bit, first, last in passes_of(multiplies[::-1], "left-to-right")
        ][::-1]
    firsts = np.flatnonzero(np.append(True, ~multiplies[1:])).tolist()
    lasts = [*firsts[1:], len(multiplies)]
    return [(int(multiplies[last - 1]), first, last) for first, last in zip(firsts, lasts, strict=True)]


def number_of(multiplies: Flags, direction: Direction) -> tuple[int, int]:
    """The passes' bits as a number, and how many they are."""
    ordered = multiplies if direction == "left-to-right" else multiplies[::-1]
    bits = np.append(ordered[1:], False)[~ordered]
    bits = np.append(True, bits) if ordered[0] else bits
    return int.from_bytes(np.packbits(bits).tobytes(), "big") >> -len(bits) % 8, len(bits)
