"""Which meanings of the trains are tried, and when one is enough."""

from collections.abc import Iterator

from ....segmentation.trains import Passes
from ..finding import READABLE, TimedFinding
from ..grammar import StyleOf
from ..rows import Rows
from .loop import timed_loop

_MEANINGS = 4  # that are tried


def timed_findings(rows: Rows, meanings: list[Passes], style_of: StyleOf) -> Iterator[TimedFinding]:
    """Until one settles it, or is regular. Whether that hides anything is for the junctions to show."""
    most = 0
    for passes in meanings[:_MEANINGS]:
        loop = timed_loop(rows.about(*passes.marks[[0, -1]]), passes) if passes.share > 0.4 else None
        if loop and len(loop.edges) > 0.6 * most:  # or else its pieces are groups of another's operations
            yield (finding := TimedFinding(loop, style_of(loop.best.multiplies)))
            if settles(finding) or finding.style.name not in READABLE:
                return
            most = max(most, len(loop.edges) * (not finding.takes_turns))


def settles(finding: TimedFinding) -> bool:
    return (
        finding.style.name in READABLE
        and not (finding.style.even or finding.rare)
        and finding.loop.share > 0.95
    )
