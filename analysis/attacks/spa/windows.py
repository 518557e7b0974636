"""The bits that a sliding window shows. Its last window runs other code, and is often missed."""

import re
from difflib import SequenceMatcher

import numpy as np

from ...signal.arrays import Flags
from ...signal.changes import best_interval
from .finding import Finding
from .grammar import Style, intervals, window_bits
from .loop import Loop

_LAST = 8  # operations beyond a loop in which its last multiplication is sought
_PASS = 1.75  # squares; a longer multiplication may hold one of them
_RECURS = 1.5  # nats
_SURE = 4.6, 3.0  # log odds of an operation's class; less if marks are spaced, as a missed one then shows
_NO_TABLE = 0.1  # the chance that a trace of a window lacks the building of its table


def window_probability(findings: list[Finding]) -> float:
    """Of the best one's algorithm and width. A few dozen bits of square-and-multiply can spell a window by
    chance, but have no table before them."""
    best, probability = findings[0], max(each.style.probability for each in _alike(findings))
    bare = np.sum(best.loop.works[: best.loop.best.start]) < 1 << best.style.width - 1
    return probability / (probability + (1 - probability) / (_NO_TABLE if bare else 1))


def _alike(findings: list[Finding]) -> list[Finding]:
    """The best, and others that take the loop for the same window."""
    kinds = [(each.style.name, each.style.width, each.style.spaced) for each in findings]
    return [each for each, kind in zip(findings, kinds, strict=True) if each.convincing and kind == kinds[0]]


def shown_bits(findings: list[Finding]) -> tuple[str, bool]:
    """The run of bits that the best finding shares with its like, and whether more may follow. One mark that
    is missed would turn a window into zeros."""
    best = findings[0]
    if best.loop.slips(best.loop.best).any() or best.loop.lengths[1] > _PASS * best.loop.lengths[0]:
        return "", False
    shown, whole = _sure(best), _pattern(best, 0)
    for each in _alike(findings)[1:]:
        match = SequenceMatcher(None, shown, _pattern(each, 0), autojunk=False).find_longest_match()
        shown = shown[match.a : match.a + match.size]
    if best.style.spaced:  # more zeros than fill a window may be one whose start was missed
        shown = max(re.split(f"0{{{best.style.width + 1},}}", shown), key=len)
    # One operation after the loop is a conversion.
    return shown, best.style.spaced or _to_last_multiply(best.loop)[1] > 1 or not whole.endswith(shown)


def _sure(finding: Finding) -> str:
    """The bits of the longest run of operations in which none is in doubt."""
    loop, marked = finding.loop, _to_last_multiply(finding.loop)[0]
    odds = np.append(np.abs(loop.odds(loop.best))[1:-1], np.full(_LAST + 1, np.inf))
    sure = np.append(True, odds > _SURE[finding.style.spaced])[: len(marked)]
    start, stop = best_interval(np.where(sure, 1.0, -len(sure)))
    marked = np.trim_zeros(marked[start:stop], "b")
    return _bits(marked, finding.style) if len(marked) else ""


def endings(finding: Finding) -> list[str]:
    """Patterns of which one should reach the exponent's lowest bit."""
    if finding.style.spaced:
        return [_pattern(finding, 0) + "x" * more for more in range(3 * finding.style.width)]
    others = _to_last_multiply(finding.loop)[1]
    missed = dict.fromkeys(each * (each > 1) for each in (others - 1, others - 2, others, 0))
    return [_pattern(finding, each) for each in missed]


def _pattern(finding: Finding, missed: int) -> str:
    """With so many more operations, of which the last is a multiplication."""
    marked = np.append(_to_last_multiply(finding.loop)[0], np.arange(missed) == missed - 1)
    return _bits(marked, finding.style)


def _bits(marked: Flags, style: Style) -> str:
    if style.spaced:
        return spaced_bits(marked, style.width)
    # The first window may have lost squares, and would then make the next ones seem short.
    return window_bits(np.pad(marked, (style.width, 0)), style.width)


def _to_last_multiply(loop: Loop) -> tuple[Flags, int]:
    """The operations as far as an odd exponent would take them, and how many follow."""
    beyond = loop.likelihoods[loop.best.stop - 1 :][:_LAST, 1] > _RECURS
    marked = np.append(loop.best.multiplies, beyond)
    marked = np.trim_zeros(marked & ~np.append(False, marked[:-1]), "b")
    return marked, int(np.sum((loop.works & ~loop.slivers)[loop.best.start + len(marked) :]))


def spaced_bits(multiplies: Flags, width: int) -> str:
    """The bits that show if a window begins a fixed way from each mark, as far as the last one's top."""
    gaps = intervals(multiplies)[2:]  # the first mark may be of the table
    start, stop = best_interval(np.where(gaps >= width, 1.0, -len(gaps)))
    return "".join("1" + "x" * (width - 1) + "0" * (gap - width) for gap in gaps[start:stop].tolist()) + "1"
