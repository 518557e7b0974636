"""Choosing among the ways to cut a trace: the exponent's loop is the outermost that has two classes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from scipy.special import expit

from ...segmentation.operations import INNER, Cut, find_operations
from .classes import UNLIKE, Labelling, label
from .features import Features
from .finding import CLEAR, CONVINCING, MANY, READABLE, Finding
from .grammar import Algorithm, Direction, style_of
from .groups import grouped
from .mending import passes_split, with_ends_mended
from .reading import Loop
from .rows import Rows
from .snippets import find_markers
from .swaps import order_odds
from .timing import label_by_time

_FINER = 1.4  # once a cut convinces, those whose operations are shorter by more than this are not tried
_FAINTEST, _CLEAREST = 0.5, 0.95  # of a motif
_OFF = 0.07  # of an operation: a junction that lies farther from the boundary becomes the boundary
_GROUPED = 200  # operations from which they may be the products of double-and-add
_AMPLE = 150  # operations from which the first look can be trusted to know its own worth
_MOST = 6500  # operations that are looked at closely: those of a 4096-bit exponent
_NEARLY_ALL = 0.97  # of the trace


def search(
    rows: Rows, direction: Direction | None, algorithm: Algorithm | None, report: Callable[[float], None]
) -> tuple[list[Finding], Cut | None]:
    """The cuts with two classes, the best first; and the cut that covers most, whatever its classes."""
    state = _Search(rows, direction, algorithm)
    for cut in find_operations(rows.scales, lambda: state.finest):
        report(1 - 0.7 ** len(state.cuts))
        state.add(cut)
        if (
            (best := state.best())
            and best.settled
            and len(best.cut) > _AMPLE
            and best.explained > _NEARLY_ALL
        ):
            break
    if (best := state.best()) and len(best.cut) > MANY and best.loops[0].uneven and not best.settled:
        for share in (-0.3, 0.3):  # the junction may not be where it was taken to be
            state.examine(best.cut.turned(share))
    for cut in state.worth_a_closer_look():
        state.examine(cut, closely=True)
        if (best := state.best()) and best.settled:
            break
    return state.ranked(), max(state.cuts, key=lambda each: each.samples * each.clarity, default=None)


@dataclass
class _Search:
    rows: Rows
    direction: Direction | None
    algorithm: Algorithm | None
    cuts: list[Cut] = field(default_factory=list)
    found: list[Finding] = field(default_factory=list)
    finest: float = 0.0  # the shortest period that is still worth a cut
    passes: float = 0.0  # the period of passes that were split into their operations

    def add(self, cut: Cut) -> None:
        cut = with_ends_mended(self.rows.about(cut), cut)
        self.cuts.append(cut)
        if cut.samples > self.rows.scales.samples / 3 and cut.clarity > CLEAR and len(cut) >= 16:
            self.finest = max(self.finest, cut.period / INNER)
        if cut.clarity > _CLEAREST and not self._is_inner(cut) and (split := passes_split(self.rows, cut)):
            self.passes, cut = max(self.passes, cut.period), split
            self.cuts.append(cut)
        self.examine(cut)

    def examine(self, cut: Cut, closely: bool = False) -> None:
        if not (finding := _examine(self.rows, cut, self.direction, self.algorithm, closely)):
            return
        marked, regular = finding.loops[0].labelling.multiplies, finding.style.name == "regular"
        if cut.period < self.passes / _FINER and finding.features.likeness(marked) < UNLIKE:
            return  # the parts of a square
        if finding.convincing or regular or not self._is_inner(cut):
            self.found.append(finding)
        if len(cut) > _GROUPED and not regular and not any(each.convincing for each in self.found):
            groups = grouped(finding.cut, finding.features, marked)
            points = groups and _examine(self.rows, groups, self.direction, self.algorithm)
            if points and points.style.name in READABLE:
                self.found.append(points)
        self.finest = max(
            [self.finest, *(each.cut.period / _FINER for each in self.found if each.convincing)]
        )

    def ranked(self) -> list[Finding]:
        """Among a few operations, any classes can be made out. Those that exact times contradict are void."""
        timed = [each.cut for each in self.found if each.timed]
        found = [
            each
            for each in self.found
            if each.timed
            or not any(len(each.cut) < 2 * len(cut) and _one_scale(each.cut, cut) for cut in timed)
        ]
        return sorted(_with_passes_merged(found, self.cuts), key=lambda each: -each.merit)

    def best(self) -> Finding | None:
        return next(iter(self.ranked()), None)

    def worth_a_closer_look(self) -> list[Cut]:
        """The clearest cut and the best so far, one to a period."""
        best = self.best()
        if best and best.settled and len(best.cut) > _AMPLE:
            return []
        outer = [each for each in self.cuts[::-1] if not self._is_inner(each, _CLEAREST)]
        ranked = sorted(outer, key=lambda each: -each.samples * each.clarity**2)
        chosen: list[Cut] = []
        for cut in [*ranked[:1], *([best.cut] if best else []), *ranked[1:]]:
            new = not any(_one_scale(cut, each) for each in chosen)
            if new and 4 <= len(cut) <= _MOST and cut.clarity > _FAINTEST:
                chosen.append(cut)
        return chosen[:2]

    def _is_inner(self, cut: Cut, clarity: float = 0.55) -> bool:
        outer = (each for each in self.cuts if each.period > INNER * cut.period and len(each) > 3)
        return any(each.clarity > clarity and each.samples > cut.samples / 3 for each in outer)


def _one_scale(one: Cut, other: Cut) -> bool:
    return 1 / _FINER <= one.period / other.period <= _FINER


def _with_passes_merged(found: list[Finding], cuts: list[Cut]) -> list[Finding]:
    """The passes of a regular loop recur more clearly than its operations, and those that make its table pass
    for a rare class. So a cut into passes is no rival but a witness, unless they differ in mid-loop."""
    for fine in sorted(found, key=lambda each: -each.cut.period):
        if fine.style.name != "regular":
            continue
        length = (fine.style.width + 1) * fine.cut.samples / len(fine.cut)
        passes = [each for each in cuts if abs(each.period / length - 1) < 0.1]
        rivals = [each for each in found if abs(each.cut.period / length - 1) < 0.1]
        if fine.may_be_parts and any(each.style.name == "regular" for each in rivals):
            continue
        if passes and not any(map(fine.may_be_inside, rivals)):
            clarity = max(each.clarity for each in (fine.cut, *passes))
            found = [each for each in found if not any(each is other for other in (fine, *rivals))]
            found.append(replace(fine, cut=replace(fine.cut, clarity=clarity)))
    return found


def _examine(
    rows: Rows, cut: Cut, direction: Direction | None, algorithm: Algorithm | None, closely: bool = False
) -> Finding | None:
    if max(run.stop - run.start for run in cut.runs) < len(cut) / 4:
        return None
    rows = rows.about(cut)
    if timed := len(cut) <= MANY and cut.clarity > _FAINTEST and label_by_time(rows, cut):
        # Landmarks that recur in every junction show that it is no chance grouping.
        cut, features, labellings = replace(cut, clarity=1.0), Features.of(rows, cut), timed
    else:
        cut, features, labellings = _labelled(rows, cut, closely)
    if not labellings:
        return None
    loops = [Loop.of(rows, cut, features, each) for each in labellings]
    if not (multiplies := (labelling := loops[0].labelling).multiplies[loops[0].span]).any():
        return None
    style = style_of(multiplies, direction, algorithm)
    if style.name in ("regular", "uneven") and style.width + 1 > INNER:
        return None
    # A cut with a faint motif is a chance grouping, unless the order of its classes bears it out.
    real = expit(labelling.gain) * expit(labelling.order + 20 * (cut.clarity - 0.8))
    if style.name == "sparse" and multiplies.sum() > max(5, len(multiplies) / 12):
        style = style._replace(
            probability=style.probability / 2
        )  # so may a random exponent's, if some are missed
    if style.name in READABLE:  # a class that neither order nor code bears out is an interrupt, or data
        borne = expit(2 * (labelling.order - CONVINCING)) * (not labelling.takes_turns)
        real *= 1 - 0.4 * (1 - labelling.distinct) * (1 - borne)
    orders = order_odds(rows, cut, labelling.multiplies, features.noise)
    return Finding(cut, features, loops, style, float(real), orders, bool(timed))


def _labelled(rows: Rows, cut: Cut, closely: bool) -> tuple[Cut, Features, list[Labelling]]:
    """With the boundaries moved to where the classes differ, if that is elsewhere."""
    markers = find_markers(rows, cut) if closely else None
    for may_turn in (True, False):
        features = Features.of(rows, cut)
        features = features.with_junctions(markers.values) if markers else features
        if not (labellings := label(features)):
            break
        marked = labellings[0].multiplies
        spot = (markers and markers.spot(marked)) or features.spot(marked) or 0
        if not may_turn or abs(spot) < _OFF:
            break
        cut = cut.turned(spot)
    return cut, features, labellings
