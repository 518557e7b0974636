"""A loop with the algorithm that its order spells, and how far that can be believed."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...segmentation.operations import Cut
from ...signal.arrays import Flags
from .grammar import Direction, Style
from .junctions.anchors import FEW
from .junctions.halves import halves_of
from .junctions.loop import CutLoop
from .junctions.passes import has_table, one_routine
from .loop import Loop
from .readings import Reading
from .timed.loop import TimedLoop

READABLE = ("binary", "sparse", "sliding-window")
CONVINCING = 9.0  # nats of evidence, from which an order is beyond chance
EXPECTED = 5.0  # log odds that the clearest and coarsest cut of a trace is into a loop's operations
CLEAR = 0.7  # of a motif

_RARE = 5.0  # nats against a long exponent with hardly any ones: an interrupt is as good a cause
_SUBTRACTS = 0.1  # of all operations: so many may end in a subtraction, and a chosen exponent has fewer ones
_CHOSEN = 5.0  # nats
_ROUTINE = 2.0  # nats for multiplications that run other code, as no branch on data does
_MIXED = 0.17  # of the code about two junctions of one kind: the most that branches on data change
_WANDER = 4.0  # by so many times the spread of lengths a wandering clock adds to that
_PARTS = 0.55  # and about two kinds: a square shares more with a multiplication than its halves do
_ROWS = 0.45  # of their code: in so much the last row of a product differs from the others
_ONE_LENGTH = 0.03  # by so much a window's squares may usually differ in length
_UNEVEN = 0.08  # of an operation's length: the most that the data usually change it
_UNEQUAL = 0.3  # the log of two lengths' ratio, from which they may be those of two operations and three
_FORCED = 0.96  # the chance that a junction which does not suit its kind has the right one anyway
_FAINT = 0.45  # nats of order for each multiplication; labels that are all right mostly show more
_EXACT = 3.0  # nats for operations that were followed to the sample, since those cannot slip
_LONE = 0.85  # the probability that such a one is a multiplication
_DECISIVE = 100.0  # log odds: a loop whose every operation matches to the sample leaves no cut a say


@dataclass(frozen=True)
class Finding(ABC):
    loop: Loop
    style: Style

    @property
    @abstractmethod
    def odds(self) -> float:
        """The log odds that it is the exponent's loop, against the other findings and against none."""

    @property
    @abstractmethod
    def whole(self) -> float:
        """The probability that its pieces are then the operations, and neither groups nor parts of them."""

    @property
    @abstractmethod
    def convincing(self) -> bool:
        """Whether it is a leak even if no reading is right."""

    @property
    def faint(self) -> bool:
        """Whether it convinces by its length alone, so that some of its labels may well be wrong."""
        return False

    @property
    def may_be_passes(self) -> bool:
        """A ladder's passes and then a conversion look like squares and a last multiplication."""
        return False

    def halves(self, direction: Direction | None) -> list[list[Reading]]:
        return []


Guess = tuple[Flags, Callable[[], Finding | None]]  # labels of all pieces, and how to make a finding of them


@dataclass(frozen=True)
class TimedFinding(Finding):
    loop: TimedLoop

    @property
    def odds(self) -> float:
        return EXPECTED if self.loop.share <= 0.8 else EXPECTED + 3 if self.rare else _DECISIVE

    @property
    def rare(self) -> bool:
        """A long loop with few multiplications, which may be final subtractions instead."""
        return self.style.name == "sparse" and len(self.loop.best.multiplies) > FEW

    @property
    def whole(self) -> float:
        loop = self.loop
        long = (np.abs(np.diff(loop.edges) / loop.lengths[1] - 1) < 0.03) & (loop.routine > 0)
        by_chance = loop.best.multiplies.mean() > _SUBTRACTS or long.sum() < 2  # or one is an interrupt
        return loop.share / (1 + (self.rare and by_chance))

    @property
    def convincing(self) -> bool:
        return self.style.probability > 0.9 and not self.style.even and self.loop.best.multiplies.sum() > 6

    @property
    def takes_turns(self) -> bool:
        """As the halves of an operation do too."""
        return bool(np.mean(np.diff(self.loop.best.multiplies)) > 0.9)


@dataclass(frozen=True)
class CutFinding(Finding):
    loop: CutLoop
    cut: Cut
    inner: float  # the log of how many of its operations go to one of the coarsest clear cut

    @property
    def order(self) -> float:
        """By its kinds of junction, or by the intervals alone. The best of many measurements has some by
        chance."""
        return max(
            self.loop.evidence,
            self.style.order - _CHOSEN * (np.ptp(np.log(self.loop.lengths)) < 0.12) - 2 * self.loop.forced
            if self.style.order
            else -np.inf,
        )

    @cached_property
    def evidence(self) -> float:
        """For the order of its junctions, less what the parts of an operation or an odd one would show
        too."""
        loop, marked = self.loop, self.loop.best.multiplies
        evidence = self.order
        if self.style.name in READABLE:
            evidence = (
                min(evidence, 2 if self.style.even else 1.5 * marked.sum()) + _ROUTINE * loop.two_routines
            )
            subtracts = self.style.name == "binary" and loop.junctions.follow_data(loop.best)
            if subtracts or loop.junctions.take_turns(loop.best):
                evidence = min(evidence, 0)
        if self.style.name == "sparse" and len(marked) > FEW and not self.timely:
            evidence = min(evidence, 0) - _RARE
        excess = max(0, loop.mixed - _MIXED - _WANDER * min(loop.spread, 0.02))
        if evidence < 60 or loop.mixed > 0.1 or self.style.name not in READABLE:
            excess += max(0, loop.differ - _PARTS)
        excess += max(0, loop.spread - _UNEVEN)
        return min(evidence, 30 * math.exp(-20 * excess)) - 60 * excess - 30 * loop.slips(loop.best).mean()

    @property
    def convincing(self) -> bool:
        readable = self.style.name in READABLE and self.style.probability > 0.9
        return readable and self.evidence > CONVINCING and not (self.groups and self.cut.clarity < CLEAR)

    @property
    def odds(self) -> float:
        if self.convincing:
            return (
                8
                + 6 * math.log(max(self.style.order, CONVINCING))
                + math.log(self.order)
                + 10 * math.log(self.cut.clarity)
                + _EXACT * self.loop.junctions.exact
                - 20 * self.loop.mixed
                - self.loop.slips(self.loop.best).sum()
            )
        # A long loop that can be read would have convinced.
        most = {"regular": 9, "uneven": 5, "unknown": 1, "sparse": 11}.get(
            self.style.name,
            8 if len(self.cut) <= FEW + 3 else max(1, self.evidence * (len(self.cut) < 2 * FEW)),
        )
        return (
            min(EXPECTED + self.evidence, most)
            - 30 * (1 - self.cut.clarity) ** 2
            - 3 * max(0, self.inner - self.passes)
            + _EXACT * self.timely
        )

    @cached_property
    def timely(self) -> bool:
        """Whether exact times show its multiplications to be calls."""
        return self.style.name in READABLE and self.loop.junctions.save_time(self.loop.best)

    @property
    def whole(self) -> float:
        marked = self.loop.best.multiplies
        lone = marked.sum() == 1 and len(marked) < 8  # among so few, any odd operation would do for it
        unchecked = self.style.name in READABLE and not self.loop.checked
        forced = _FORCED ** (unchecked * max(0, self.loop.forced - 2))  # those at the ends are other work
        return forced * (0.5 if self.groups or self.loop.swappable or self.faint else _LONE if lone else 1.0)

    @property
    def faint(self) -> bool:
        return (
            self.convincing
            and not self.loop.checked
            and self.order < _FAINT * self.loop.best.multiplies.sum()
        )

    @property
    def may_be_passes(self) -> bool:
        return not self.loop.best.multiplies[1:-1].any()

    @property
    def unequal(self) -> bool:
        """Groups of two and three operations can spell bits too."""
        return bool(np.ptp(np.log(self.loop.lengths)) > _UNEQUAL)

    @property
    def groups(self) -> bool:
        """Whether its pieces may be such groups."""
        return self.unequal and not self.loop.two_routines and self.cut.clarity < 1

    @cached_property
    def rows(self) -> bool:
        """Whether the operations of what looks like a fixed window may be parts of products."""
        loop, width = self.loop, self.style.width
        if self.style.name not in ("regular", "uneven") or width < 2:
            return False
        plain = one_routine(loop, width) or has_table(loop, width)
        return loop.differ > _ROWS or loop.spread > _ONE_LENGTH or not plain

    @property
    def passes(self) -> float:
        """The passes of a regular loop recur more clearly than its operations, and are no rival."""
        regular = self.style.name == "regular" and self.loop.differ < _PARTS and not self.rows
        return math.log(self.style.width + 1) * regular

    def halves(self, direction: Direction | None) -> list[list[Reading]]:
        return halves_of(self.loop, direction)
