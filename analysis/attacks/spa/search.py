"""Finding the exponent's loop: by its times, or else as the outermost whose junctions spell bits."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ...segmentation.motifs import Motif, find_breaks, find_motifs, find_wide_motifs
from ...segmentation.operations import Cut
from ...segmentation.trains import find_passes
from ...signal.arrays import Floats
from .cuts import SHORT, Cuts
from .finding import READABLE, Finding, Guess, TimedFinding
from .grammar import StyleOf
from .rows import Rows
from .timed.loop import timed_loop

_MOST_FRAMES = 1 << 18  # of a motif's level; at finer ones it is dear to find every mark
_ROWS = 8  # motifs that may be of a product's rows
_MEANINGS = 4  # of the trains, that are tried


class Found(NamedTuple):
    findings: list[Finding]  # the likeliest first
    widest: Cut | None = None  # the cut that covers most, whatever its junctions
    guesses: Iterable[Guess] = ()  # made only when asked for


def search(rows: Rows, style_of: StyleOf, report: Callable[[float], None]) -> Found:
    if not rows.scales.scale:
        return Found([])
    cuts, motifs = Cuts(rows, style_of), find_motifs(rows.scales)
    timed = list(_timed(rows, _marks(_coarse(motifs, _MOST_FRAMES)), style_of))
    if timed and _settles(timed[-1]):
        return Found([timed[-1]])
    motifs += find_breaks(_coarse(motifs, 8 * _MOST_FRAMES)[:_ROWS])
    if not cuts.search(sorted(motifs, key=lambda each: -each.clarity), report) and not timed:
        edges = ((np.append(each.starts, each.stops[-1]), each.clarity) for each in cuts.seen)
        wide = rows.scales.samples > 2 * SHORT
        timed = list(_timed(rows, _marks(find_wide_motifs(rows.scales)) if wide else edges, style_of))
    timed = [each for each in timed if each.style.name in READABLE]
    fewest = min(
        (len(each.loop.best.multiplies) for each in (*timed, *cuts.found) if each.odds > 3), default=0
    )
    timed = [each for each in timed if not each.takes_turns or len(each.loop.best.multiplies) < 1.6 * fewest]
    widest = max(cuts.seen, key=lambda each: each.samples * each.clarity, default=None)
    return Found(sorted([*timed, *cuts.found], key=lambda each: -each.odds), widest, cuts.again())


def _coarse(motifs: list[Motif], frames: int) -> list[Motif]:
    return [each for each in motifs if len(each.level.frames) <= frames]


def _marks(motifs: Iterable[Motif]) -> Iterator[tuple[Floats, float]]:
    return ((each.marks, each.clarity) for each in motifs)


def _timed(rows: Rows, motifs: Iterable[tuple[Floats, float]], style_of: StyleOf) -> Iterator[TimedFinding]:
    """Until one settles it, or is regular. Whether that hides anything is for the junctions to show."""
    most = 0
    for passes in find_passes(motifs)[:_MEANINGS]:
        loop = timed_loop(rows.about(*passes.marks[[0, -1]]), passes) if passes.share > 0.4 else None
        if loop and len(loop.edges) > 0.6 * most:  # or else its pieces are groups of another's operations
            yield (finding := TimedFinding(loop, style_of(loop.best.multiplies)))
            if _settles(finding) or finding.style.name not in READABLE:
                return
            most = max(most, len(loop.edges) * (not finding.takes_turns))


def _settles(finding: TimedFinding) -> bool:
    return (
        finding.style.name in READABLE
        and not (finding.style.even or finding.rare)
        and finding.loop.share > 0.95
    )
