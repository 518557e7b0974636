"""The bits that a sliding window shows. Its last window runs other code, and is often missed."""

import re
from difflib import SequenceMatcher

import numpy as np

from ...signal.arrays import Flags
from ...signal.changes import best_interval
from .finding import Finding
from .grammar import intervals, window_bits
from .loop import Loop

_LAST = 8  # operations beyond a loop in which its last multiplication is sought
_PASS = 1.75  # squares; a longer multiplication may hold one of them
_RECURS = 1.5  # nats


def shown_bits(findings: list[Finding]) -> tuple[str, bool]:
    """The run of bits that the best finding shares with its like, and whether more may follow. One mark that
    is missed would turn a window into zeros."""
    best = findings[0]
    if best.loop.slips(best.loop.best).any() or best.loop.lengths[1] > _PASS * best.loop.lengths[0]:
        return "", False
    shown = whole = _pattern(best, 0)
    for each in findings[1:]:
        if each.convincing and each.style._replace(probability=0, order=0) == best.style._replace(
            probability=0, order=0
        ):
            match = SequenceMatcher(None, shown, _pattern(each, 0), autojunk=False).find_longest_match()
            shown = shown[match.a : match.a + match.size]
    if best.style.spaced:  # more zeros than fill a window may be one whose start was missed
        shown = max(re.split(f"0{{{best.style.width + 1},}}", shown), key=len)
    # One operation after the loop is a conversion.
    return shown, best.style.spaced or _to_last_multiply(best.loop)[1] > 1 or not whole.endswith(shown)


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
    if finding.style.spaced:
        return spaced_bits(marked, finding.style.width)
    # The first window may have lost squares, and would then make the next ones seem short.
    return window_bits(np.pad(marked, (finding.style.width, 0)), finding.style.width)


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
