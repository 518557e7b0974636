"""Finding the exponent's loop: by its times, or else as the outermost whose junctions spell bits."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ...segmentation.motifs import Motif, find_breaks, find_motifs, find_wide_motifs
from ...segmentation.operations import Cut
from ...segmentation.trains import find_passes
from ...signal.arrays import Floats
from .cuts import SHORT, Cuts
from .finding import READABLE, Finding, Guess
from .grammar import StyleOf
from .rows import Rows
from .timed.search import settles, timed_findings

_MOST_FRAMES = 1 << 18  # of a motif's level; at finer ones it is dear to find every mark
_WHOLE = 0.95
_ROWS = 8  # motifs that may be of a product's rows


class Found(NamedTuple):
    findings: list[Finding]  # the likeliest first
    widest: Cut | None = None  # the cut that covers most, whatever its junctions
    guesses: Iterable[Guess] = ()  # made only when asked for


def search(rows: Rows, style_of: StyleOf, report: Callable[[float], None]) -> Found:
    if not rows.scales.scale:
        return Found([])
    cuts, motifs = Cuts(rows, style_of), find_motifs(rows.scales)
    timed = list(timed_findings(rows, find_passes(_marks(_coarse(motifs, _MOST_FRAMES))), style_of))
    if timed and settles(timed[-1]):
        return Found([timed[-1]])
    motifs += find_breaks(_coarse(motifs, 8 * _MOST_FRAMES)[:_ROWS])
    if not cuts.search(sorted(motifs, key=lambda each: -each.clarity), report) and not timed:
        edges = ((np.append(each.starts, each.stops[-1]), each.clarity) for each in cuts.seen)
        wide = rows.scales.samples > 2 * SHORT
        meanings = find_passes(_marks(find_wide_motifs(rows.scales)) if wide else edges)
        timed = list(timed_findings(rows, meanings, style_of))
    if cuts.grouped:
        return Found([cuts.grouped])
    timed = [each for each in timed if each.style.name in READABLE]
    fewest = min(
        (len(each.loop.best.multiplies) for each in (*timed, *cuts.found) if each.odds > 3), default=0
    )
    timed = [each for each in timed if not each.takes_turns or len(each.loop.best.multiplies) < 1.6 * fewest]
    # Beside a loop whose every operation matches, faint kinds of junction are its final subtractions.
    found = [each for each in cuts.found if not (each.faint and any(other.whole > _WHOLE for other in timed))]
    widest = max(cuts.seen, key=lambda each: each.samples * each.clarity, default=None)
    return Found(sorted([*timed, *found], key=lambda each: -each.odds), widest, cuts.again())


def _coarse(motifs: list[Motif], frames: int) -> list[Motif]:
    return [each for each in motifs if len(each.level.frames) <= frames]


def _marks(motifs: Iterable[Motif]) -> Iterator[tuple[Floats, float]]:
    return ((each.marks, each.clarity) for each in motifs)
