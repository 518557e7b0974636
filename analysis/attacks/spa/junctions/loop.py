"""A loop whose operations were told apart by their junctions."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ....signal.arrays import Flags, Floats, Integers
from ....signal.warp import BLOCK
from ..loop import Loop
from ..sequences import Sequence
from .anchors import FEW
from .bodies import by_operands
from .measuring import Junctions

SURE = 8.0  # log odds of a label

# The chance that each kind of junction is the shortest. That after a multiplication tests no bit.
_SHORTEST = np.array([0.03, 0.09, 0.88])
_UNEQUAL = 0.08  # lengths that differ by less do not decide the classes
_FOREIGN = -2.5  # nats
_TESTED_FIRST = -3.0  # log odds that a loop from the top tests the bit before it squares
_ECHO = 0.04  # of what the marked operations show: so much the squares after them show too
_HALVES = 140  # operations; of more, `halves` finds two loops
_HEAVY = 0.7  # the share of noise in a trace's variance


@dataclass(frozen=True)
class CutLoop(Loop):
    junctions: Junctions
    evidence: float  # log likelihood of this order of junctions, over any order
    block: int  # in which the kinds differ
    mixed: float  # the share of their code in which two junctions of one kind differ
    differ: float  # and two of different kinds
    forced: int = 0  # junctions that do not suit the kind that the order gives them
    bodies: Floats | None = None  # each piece's log odds of being a multiplication, if its own code tells

    @classmethod
    def of(
        cls,
        junctions: Junctions,
        sequences: list[Sequence],
        likelihoods: Floats,
        separation: float,
        evidence: float,
        block: int,
        mixed: tuple[float, float],
    ) -> "CutLoop":
        """Its pieces are those of the junctions."""
        pieces = junctions.source, junctions.edges, junctions.works
        return cls(*pieces, sequences, likelihoods, separation, junctions, evidence, block, *mixed)

    @property
    def offset(self) -> float:
        """How many samples past the cut's boundaries the kinds differ."""
        return (self.block * BLOCK - len(self.junctions.mean) / 2) * self.junctions.step

    @property
    def two_lengths(self) -> bool:
        return bool(np.ptp(np.log(self.lengths)) > _UNEQUAL)

    @property
    def two_routines(self) -> bool:
        return bool(
            self.differ > self.mixed + 0.15
            and self.lengths[1] > 0.95 * self.lengths[0]
            and self.best.multiplies[2:].any()
        )

    @cached_property
    def works(self) -> Flags:
        """Also those that adjoin a junction of the loop."""
        known = np.pad(self.likelihoods.max(axis=1) > 2, 1)
        return (self.routine > -1.5) | known[1:] | known[:-1]

    @property
    def sure(self) -> bool:
        """Whether another cut has nothing to add."""
        plain = self.junctions.exact or np.abs(self.odds(self.best)[2:-2]).min(initial=np.inf) > SURE / 2
        return bool(plain and not self.slips(self.best).any())

    @property
    def checked(self) -> bool:
        """Whether its labels have a second witness: exact times, or the operations' bodies."""
        return self.junctions.exact or self.bodies is not None

    @property
    def swappable(self) -> bool:
        """In heavy noise a cut can give two neighbours each other's lengths, which then vouch for their
        classes."""
        noisy = self.junctions.variance > _HEAVY * self.junctions.total
        return noisy and not self.checked and self.two_lengths

    def slips(self, sequence: Sequence) -> Flags:
        """A junction that is none of the loop's may hide other work if it is late. Midway, it may join two
        loops of one length. And an operation's body may gainsay its class."""
        late = np.abs(self.stretches(sequence) - 1) > _UNEQUAL
        midway = np.abs(np.linspace(-1, 1, len(late) - 1)) < 0.1 * (len(late) < _HALVES)
        found = super().slips(sequence)
        found[1:] |= self.seams(sequence) & (late[1:] | late[:-1] | midway)
        if self.bodies is not None:
            found[3:] |= (self.bodies[sequence.span] * (2 * sequence.multiplies - 1) < _FOREIGN)[3:]
        return found

    def seams(self, sequence: Sequence) -> Flags:
        foreign = self.likelihoods[sequence.junctions].max(axis=1) < _FOREIGN
        foreign[:3] = foreign[-2:] = False
        return foreign

    @cached_property
    def early(self) -> float:
        """Where the bit is tested before the square, the square of a 1 has a caller of its own, and the
        junctions about it pass for those of a multiplication. Only the operands can tell."""
        if self.bodies is not None or self.two_lengths or len(self.best.multiplies) < FEW:
            return -math.inf
        marked = np.zeros(len(self.routine), bool)
        marked[self.best.span] = self.best.multiplies
        # Such squares may stand out too, by the depth of their stack.
        (own,), (later,) = (
            by_operands(self.junctions, [each], marked & ~each) for each in (marked, np.roll(marked, 1))
        )
        return _TESTED_FIRST + float(np.clip(later - _ECHO * own, -6, 3))

    def offset_at(self, end: int) -> float:
        return -self.offset if end else self.offset


def by_times(kinds: Integers, times: Floats) -> float:
    """The log odds that code is so written that junctions of these kinds take these times."""
    sizes = np.bincount(kinds, minlength=3)
    usual = np.where(sizes, np.bincount(kinds, times, 3) / sizes.clip(1), np.inf)
    return math.log(_SHORTEST[usual <= usual.min() + 1].mean() / _SHORTEST[sizes > 0].mean())
