"""Pieces of a trace, read as a loop of squares and multiplications with other work about it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from ...signal.arrays import Flags, Floats
from .rows import Rows
from .sequences import Sequence, smooth

SLIVER = 0.55  # of an operation

_FRAMED = 0.05  # of an operation: by so much a trigger misses its end
_SHORT = 0.07  # of an operation
_DRAWN = 0.2  # by so much a few in a row are longer or shorter, where a cut is out of step
_USUAL = 4.0  # log odds that an operation runs the loop's code
_LAST = 24  # operations of each class, by which the usual power is known
_SWING = 256  # samples
_ODDITY = 3.3  # standard deviations, and more where those are few


@dataclass(frozen=True)
class Loop:
    source: Rows
    edges: Floats  # of the pieces
    routine: Floats  # for each, the log odds that it runs the loop's code
    sequences: list[Sequence]  # the likeliest first
    likelihoods: Floats  # of each junction as each kind, over that of other work
    separation: float  # of the kinds, in standard deviations

    @cached_property
    def best(self) -> Sequence:
        return next((each for each in self.sequences if each.multiplies.any()), self.sequences[0])

    @cached_property
    def lengths(self) -> Floats:
        """The usual samples of a square and of a multiplication."""
        return usual_lengths(np.diff(self.edges).clip(1)[self.best.span], self.best.multiplies)

    @cached_property
    def spread(self) -> float:
        """By what share the length of an operation usually varies."""
        return float(np.median(np.abs(self.stretches(self.best) - 1)))

    @property
    def uneven(self) -> bool:
        return self.spread > 0.008

    @cached_property
    def works(self) -> Flags:
        """Whether each piece is an operation, of the loop or of other work."""
        return self.routine > -1.5

    @property
    def slivers(self) -> Flags:
        """Pieces at the ends of the trace that are far shorter than an operation."""
        ends = (self.edges[:-1] < 1) | (self.edges[1:] > self.source.scales.samples - 1)
        return ends & (np.diff(self.edges) < SLIVER * self.lengths.min())

    def odds(self, sequence: Sequence) -> Floats:
        """Each operation's log odds of being a multiplication, if the loop starts and stops so."""
        return smooth(self.likelihoods[sequence.junctions], 0.5)[0]

    def stretches(self, sequence: Sequence) -> Floats:
        """Each operation's length, over the usual one of its class."""
        return np.diff(self.edges).clip(1)[sequence.span] / self.lengths[sequence.multiplies.astype(int)]

    def slips(self, sequence: Sequence) -> Flags:
        """Where an operation may have been missed, imagined or mistaken. The first two work on other data."""
        lengths = self.stretches(sequence)
        found = (lengths + np.roll(lengths, 1) < 1.3) | (lengths < min(0.6, 1 - 6 * self.spread))
        found[4:-2] |= np.abs(uniform_filter1d(lengths, 4) - 1)[4:-2] > max(_DRAWN, 3 * self.spread)
        # Beside a stray edge one is short, and its neighbour long or else taken for the longer routine.
        least = np.sort(lengths)[len(lengths) // 16] - max(_SHORT, 3 * self.spread)
        long = lengths * self.lengths[sequence.multiplies * 1] > (1 + _SHORT) * self.lengths[0]
        found |= long & ((np.roll(lengths, 1) < least) | (np.roll(lengths, -1) < least))
        found[:3] = found[-2:] = False
        found[1:-1] |= lengths[1:-1] > 1.42  # one that is lost makes its two neighbours longer by half
        return found

    def seams(self, sequence: Sequence) -> Flags:
        """Junctions that are like no other: the exponent's next word is fetched, or another loop begins."""
        return np.zeros(len(sequence.multiplies) - 1, bool)

    def unusual(self, at: int) -> bool:
        """Whether an operation does not quite run the loop's code, as on an operand of 1."""
        return bool(self.routine[at] < _USUAL)

    @cached_property
    def off_level(self) -> Flags:
        """Pieces that draw other power than the last squares do, and than the last multiplications. Code that
        keeps time is the same on an operand of 1, but nearly all its words are 0."""
        level, starts, stops = (
            self.source.scales.level(self.lengths.min(), 8),
            self.edges[:-1],
            self.edges[1:],
        )
        # One that is too long has other code on the side away from the loop's middle.
        extra = (stops - starts - self.lengths.max()).clip(0)
        early = np.arange(len(extra)) < (self.best.start + self.best.stop) / 2
        places = np.linspace(starts + extra * early, stops - extra * ~early, 17)[[1, -2]] / level.step
        sums = np.append(0, np.cumsum(level.frames, dtype=float))
        first, last = np.interp(places, np.arange(len(sums)), sums)
        powers, marked = (last - first) / (places[1] - places[0]).clip(1e-9), self.best.multiplies[3:-1]
        squares, others = (powers[self.best.span][3:-1][each][-_LAST:] for each in (~marked, marked))
        if len(squares) < 4:
            return np.zeros(len(powers), bool)
        usual = squares.mean(), (others if len(others) else squares).mean()
        limit = (_ODDITY + 12 / len(squares)) * squares.std(ddof=1)
        off = np.abs(powers[:, None] - usual).min(axis=1)
        if not len(others):  # a second routine has a power of its own
            off[np.abs((stops - starts) / self.lengths[0] - 1) > _SHORT] = 0
        # Data move it by less than the code swings. More is idling that the piece takes in.
        swing = self.source.read(starts[[self.best.stop - 2]].astype(int), _SWING, 1).std()
        return (off > limit) & (off < swing) & ~self.slivers

    @property
    def converted(self) -> bool:
        """Whether a multiplication is known to come some way before the loop, as a conversion does."""
        return False

    @property
    def early(self) -> float:
        """The log odds that every mark is one operation early."""
        return -math.inf

    def offset_at(self, end: int) -> float:
        """By how many samples the operation at this end may really reach farther than its edges say."""
        return 0.0

    def framing(self, spare: float, end: int) -> float:
        """How well it suits a trigger that so much of an operation is left over at this end of the trace, as
        a probability density. It is infinite if the trace plainly goes on."""
        error = math.hypot(_FRAMED, 1.5 * self.spread)
        return (
            math.inf if spare > 3 * _FRAMED else math.exp(-((min(spare, 0) / error) ** 4) / 2) / _FRAMED / 2.2
        )


def usual_lengths(lengths: Floats, marked: Flags) -> Floats:
    return np.array(
        [np.sort(lengths[each])[each.sum() // 2] if each.any() else 1 for each in (~marked, marked)]
    )
