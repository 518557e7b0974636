"""Which cuts of a trace are examined, in what ways, and when that is enough."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, product

import numpy as np

from ...segmentation.motifs import Motif
from ...segmentation.operations import INNER, Cut, find_operations
from ...segmentation.trains import find_doublings
from .finding import CLEAR, CONVINCING, EXPECTED, READABLE, CutFinding, Guess, TimedFinding
from .grammar import StyleOf
from .junctions.anchors import FEW
from .junctions.beginnings import beginnings, junctions_at
from .junctions.classes import Labelling, label, shifted
from .junctions.few import short_loop
from .junctions.many import long_loop
from .junctions.measuring import Junctions
from .junctions.retracing import retraced
from .junctions.splitting import passes_split
from .rows import Rows, middle
from .timed.search import settles, timed_findings

SHORT = 1 << 16  # samples; so short a trace is cheap to cut in every way

_PLAIN, _FAINTEST = 0.9, 0.55  # of a motif
_OFF = 0.12  # of an operation: a junction that lies farther from the boundary becomes the boundary
_TWO = 0.05  # by so much the lengths of two routines differ
_FEWEST, _SPARSE = 7, 80  # pieces that can be followed to the sample; and so many are still all compared
_PROBE = 200  # pieces that are labelled first, where there are three times as many
_MANY = 1500  # pieces; so many are cut in one way only
_PRODUCTS = 8000  # of double-and-add, at most: those of 521 bits
_AGAIN = 3  # cuts from which guesses are made
_LOOKS = (False, True), (False, False), (True, True)  # whether `wide`, and whether `forward`


@dataclass
class Cuts:
    rows: Rows
    style_of: StyleOf
    seen: list[Cut] = field(default_factory=list)
    tried: list[Cut] = field(default_factory=list)
    found: list[CutFinding] = field(default_factory=list)
    followed: list[tuple[Cut, Junctions]] = field(default_factory=list)
    grouped: TimedFinding | None = None  # double-and-add, if the pieces of a cut were its products

    def search(self, motifs: list[Motif], report: Callable[[float], None]) -> bool:
        """Whether a loop was found beyond doubt, be it regular."""
        for cut in filter(_plausible, find_operations(self.rows.scales, self.shortest, motifs, _PLAIN)):
            report(1 - 0.7 ** len(self.seen))
            self.seen.append(cut)
            if cut.clarity > CLEAR and self.add(cut):
                return True
        # A faint cut is mostly a chance grouping of operations, so its turn comes last.
        faint = [each for each in self.seen if _FAINTEST < each.clarity <= CLEAR]
        for cut in list(self.wholes()) + sorted(faint, key=lambda each: -each.clarity):
            if not (self.grouped or any(each.convincing for each in self.found)):
                self.add(cut)
        # Fainter ones count only if they can be followed to the sample, which no chance grouping can.
        for cut in (each for each in self.seen if each.clarity <= _FAINTEST):
            known = any(each.convincing or each.odds > 7 or _alike(each.cut, cut) for each in self.found)
            if not (known or self.grouped):
                self.found += self.follow(self.rows.about(cut.starts[0], cut.stops[-1]), cut, 0)
        regular = any(each.style.name == "regular" and each.odds > 7 for each in self.found)
        return regular or bool(self.grouped)

    def wholes(self) -> Iterator[Cut]:
        """Pieces that take turns may be parts of operations: rows of products, or products and their
        reductions."""
        if rows := next((each for each in self.found if each.rows), None):
            stops = rows.loop.edges[rows.loop.best.start + 1 + np.flatnonzero(rows.loop.best.multiplies)]
            yield Cut(stops[:-1], stops[1:], rows.cut.open_ends)
        halves = (each for each in self.found if each.unequal and each.loop.best.multiplies.mean() > 0.4)
        plain = (each.cut for each in halves if each.cut.clarity > _PLAIN and len(each.cut) > 6)
        if cut := next(plain, None):
            yield from (Cut(cut.starts[at:-1:2], cut.stops[at + 1 :: 2], cut.open_ends) for at in (0, 1))

    def shortest(self) -> float:
        """The shortest period that is still worth a cut."""
        sure = [each.cut.period / 2.5 for each in self.found if each.convincing]
        likely = [
            each.cut
            for each in self.found
            if each.odds > 5 and not each.style.even and len(each.cut) > 7 and each.cut.clarity > _PLAIN
        ]
        clear = [each for each in self.seen if each.clarity > _PLAIN and len(each) >= 32]
        return max([0, *sure, *(each.period / INNER for each in likely + clear)])

    def add(self, cut: Cut) -> bool:
        """Whether no other cut need be tried."""
        twins, long = [each for each in self.tried if _alike(each, cut)], self.rows.scales.samples > SHORT
        sure = any(each.convincing and each.loop.sure and _alike(each.cut, cut) for each in self.found)
        if any(each.loop.junctions.exact and _final(each) and _alike(each.cut, cut) for each in self.found):
            return False
        enough = len(twins) > (0 if len(cut) > _MANY else 1 + (len(cut) > FEW))
        settled = any(
            each.convincing and each.cut.clarity > _PLAIN and not each.unequal for each in self.found
        )
        if (long and (sure or enough or (settled and not twins))) or any(_same(cut, each) for each in twins):
            return False
        self.tried.append(cut)
        clear = (
            each
            for each in self.seen
            if len(each) > 3 and each.clarity > (CLEAR if len(each) > 7 else _PLAIN)
        )
        inner = max([0, *(math.log(each.period / cut.period) for each in clear)])
        rows = self.rows.about(cut.starts[0], cut.stops[-1])
        cut = passes_split(rows, cut) or cut
        found = [] if twins else self.follow(rows, cut, inner)
        if self.grouped:
            return True
        if not any(map(_final, found)):
            found += self.examine(rows, cut, inner, len(cut) <= FEW, len(twins) % 2 == 1)
        if found and not any(each.loop.sure and each.loop.forced < 3 for each in found):
            found += self.retrace(max(found, key=lambda each: each.odds))
        if len(cut) > FEW + 2 and cut.clarity == 1 and not twins and not any(map(_final, found)):
            lost = not any(each.convincing for each in found)  # the calls may lie far from the boundaries
            if not lost or len(cut) <= 3 * _PROBE:
                found += self.examine(rows, replace(cut, marks=None), inner, lost, True)
                self.tried.append(cut)
        self.found += found
        plain = long and cut.clarity > _PLAIN
        return plain and any(each.convincing and each.loop.sure and not each.unequal for each in found)

    def follow(self, rows: Rows, cut: Cut, inner: float) -> list[CutFinding]:
        """To the sample, if its operations are one routine that keeps time."""
        fewest = _FEWEST if cut.clarity > _PLAIN else FEW + 2
        if not fewest < len(cut) < _PRODUCTS or (starts := beginnings(rows, cut)) is None:
            return []
        doublings = timed_findings(rows, find_doublings(starts), self.style_of)
        self.grouped = next(filter(settles, doublings), None)
        if self.grouped or len(cut) > _MANY or not (junctions := junctions_at(rows, cut, starts)):
            return []
        self.followed.append((cut, junctions))
        found = self.labelled(cut, inner, junctions) if len(cut) > FEW + 2 else []
        # Few multiplications give few examples to learn from, however long the loop.
        if not any(each.convincing for each in found) and len(cut) <= (
            _SPARSE if junctions.sparse else FEW + 2
        ):
            loops = filter(None, [short_loop(junctions)])
            found += [CutFinding(each, self.style_of(each.best.multiplies), cut, inner) for each in loops]
        return found

    def retrace(self, finding: CutFinding) -> list[CutFinding]:
        """With a chain for each routine, if it has two."""
        loop = finding.loop
        two = not loop.junctions.exact and (loop.bodies is not None or np.ptp(np.log(loop.lengths)) > _TWO)
        if not (two and finding.convincing and (again := retraced(loop))):
            return []
        found = self.finding(finding.cut, finding.inner, again[0], [again[1]])
        return [found] if found and found.convincing else []

    def examine(
        self, rows: Rows, cut: Cut, inner: float, wide: bool, forward: bool, turn: bool = True
    ) -> list[CutFinding]:
        if len(cut) > 3 * _PROBE and not self.hopeful(
            Junctions.of(rows, cut[middle(len(cut), _PROBE)], wide, forward)
        ):
            return []
        junctions, found = Junctions.of(rows, cut, wide, forward and len(cut) > FEW), []
        if len(junctions) <= FEW + 3:
            if not (loop := short_loop(junctions)):
                return []
            if turn and not loop.two_routines and abs(loop.offset) > _OFF * cut.period:
                found = self.examine(rows, cut.turned(loop.offset / cut.period), inner, True, False, False)
            return found or [CutFinding(loop, self.style_of(loop.best.multiplies), cut, inner)]
        return self.labelled(cut, inner, junctions)

    def labelled(self, cut: Cut, inner: float, junctions: Junctions) -> list[CutFinding]:
        """Counters and branches on data make kinds of junction too."""
        labellings, found = sorted(label(junctions.measurements), key=self.promise, reverse=True), []
        for labelling in labellings[:1] + [
            each for each in labellings[1:2] if each.order > min(CONVINCING / 2, len(cut) / 24)
        ]:
            if labelling.order < min(CONVINCING / 2, labelling.multiplies.sum() / 4 - 3):
                break
            if finding := self.finding(cut, inner, junctions, shifted(junctions.measurements, labelling)):
                found.append(finding)
                if found[-1].convincing or found[-1].odds > EXPECTED:
                    break
        return found

    def hopeful(self, some: Junctions) -> bool:
        """Whether many pieces are worth labelling, by some of them. Mostly they are rows of products."""
        ordered = (each for each in label(some.measurements) if each.order > 3 or each.multiplies.sum() < 8)
        return any(
            each.multiplies.any() and self.style_of(each.multiplies).name != "unknown" for each in ordered
        )

    def again(self) -> Iterator[Guess]:
        """More looks at the clearest cuts, and more of their labellings. Most are wrong, so only a key can
        use them."""
        for cut, junctions in chain(self.followed, self.other_looks()):
            for each in label(junctions.measurements):
                yield each.multiplies, partial(self.finding, cut, 0, junctions, [each])

    def other_looks(self) -> Iterator[tuple[Cut, Junctions]]:
        clear = [each for each in self.seen if FEW + 2 < len(each) < _MANY]
        cuts = sorted(clear, key=lambda each: (-each.clarity, len(each)))[:_AGAIN]
        for (wide, forward), cut, pinned in product(_LOOKS, cuts, (1, 0)):
            rows = self.rows.about(cut.starts[0], cut.stops[-1])
            yield cut, Junctions.of(rows, cut if pinned else replace(cut, marks=None), wide, forward)

    def finding(
        self, cut: Cut, inner: float, junctions: Junctions, family: list[Labelling]
    ) -> CutFinding | None:
        marked = (loop := long_loop(junctions, family)).best.multiplies
        return CutFinding(loop, self.style_of(marked), cut, inner) if marked.any() else None

    def promise(self, labelling: Labelling) -> float:
        if labelling.multiplies.sum() < 4:
            return labelling.merit - labelling.order
        style = self.style_of(labelling.multiplies)
        most = {"binary": np.inf, "sliding-window": np.inf, "regular": CONVINCING}.get(style.name, 0)
        return labelling.merit - labelling.order + min(labelling.order, most)


def _final(finding: CutFinding) -> bool:
    """Whether a second look at its cut has nothing to add."""
    if finding.style.name == "sliding-window":  # its bits have no probabilities, and so need a second witness
        return False
    if finding.convincing:
        return finding.loop.sure
    few = finding.loop.junctions.exact and finding.style.name in READABLE and len(finding.cut) <= _SPARSE
    return finding.odds > EXPECTED and (finding.timely or not few)


def _plausible(cut: Cut) -> bool:
    """Whether it is mostly one run of pieces of one or two lengths, and no grouping of any number of
    operations."""
    near = (
        np.abs(np.log(cut.stops - cut.starts)[:, None] - np.log(cut.stops - cut.starts)[middle(len(cut), 64)])
        < 0.22
    )
    first = near[:, near.sum(axis=0).argmax()]
    others = len(cut) - first.sum() - near[~first].sum(axis=0).max()
    return others < 2 + len(cut) / 12 and max(run.stop - run.start for run in cut.runs) > len(cut) / 4


def _alike(one: Cut, other: Cut) -> bool:
    return abs(len(one) / len(other) - 1) < 0.15


def _same(one: Cut, other: Cut) -> bool:
    return len(one) == len(other) and np.quantile(np.abs(one.starts - other.starts), 0.9) < 0.02 * one.period
