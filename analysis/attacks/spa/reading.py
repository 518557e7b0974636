"""From labelled operations to exponents, each with its probability.

A loop's middle is seldom in doubt, but its ends are. Conversions to and from Montgomery form look like its
operations, the leading 1 may or may not have operations of its own, and the trace may stop early.
So every way to begin and end is weighed, by how its operations fit and by how such code is usually written.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product

import numpy as np
from scipy.special import expit, log_expit, logsumexp

from ...segmentation.operations import Cut
from ...signal.arrays import Flags, Floats
from ...signal.decimation import Decimation
from .classes import ODDITY, UNLIKE, Labelling, kinds_of, oddness
from .features import Features
from .grammar import Direction, number_of
from .mending import false_ends
from .rows import Rows

# Priors. They are judgements, and benchmarks/spa_success.py checks the probabilities that come of them.
_DIRECTIONS: dict[Direction, float] = {"left-to-right": 0.96, "right-to-left": 0.04}  # unless the user says
_ODD = {"left-to-right": 0.8, "right-to-left": 0.98}  # RSA's exponents are; scalars mostly run from the top
_NEIGHBOUR = 0.25  # other work on the same routines adjoins an end of the loop
_LOOKS_ALIKE = 0.3  # such an operation passes for one of the loop's
_SAME_JUNCTION = 0.03  # and so does the junction to it, if the loop's own kinds of junction can be told apart
_FROM_ONE = (
    0.02,
    0.12,
    0.7,
    0.95,
)  # the loop starts from 1, after 0, 1, 2 or more operations that are not its
_BARE_MULTIPLY = 0.01  # a left-to-right loop begins with a multiplication
_BY_ONE = (0.4, 0.9)  # the first multiplication from the right is by 1, and missed: if times are even, if not
_CUT_OFF = (0.01, 0.2)  # a trace that starts, or ends, amid operations does so within the loop
_TWO_LOOPS = 0.1  # CRT
_ANY_LENGTH = 0.3  # the exponent's length is not at or just below a round number

_END_ODDS, _CERTAIN = 6.0, 40.0  # log odds: the most for an end's class, and for a class that is assumed
_RARE = 0.02  # at least so many of the loop's own operations look odd, for their data or an interrupt
_HOPELESS = 16.0  # nats against a labelling and its ends, from which they are not read
_STEP = 4.0  # times the spread of an operation, which no data bring about
_OTHER_WORK = 24  # operations at each end that are no example of the loop's shapes
_ENDS = 6  # places that are tried for each end
_FEWEST_HALF = 24  # passes in each loop of CRT


@dataclass(frozen=True)
class Reading:
    exponent: int
    weight: float  # a log probability, up to a constant
    direction: Direction
    start: int  # the loop's first operation in the cut
    odds: Floats  # of its operations
    cut_off: float = 0.0  # the probability that the loop goes on beyond the trace

    @property
    def stop(self) -> int:
        return self.start + len(self.odds)

    @property
    def multiplies(self) -> Flags:
        return self.odds > 0

    @property
    def certainty(self) -> float:
        """That all operations have their right class, and that none lies beyond the trace."""
        return math.exp(log_expit(np.abs(self.odds)).sum()) * (1 - self.cut_off)


@dataclass(frozen=True)
class Loop:
    """One labelling of one cut, and how well each operation and junction suits it."""

    cut: Cut
    labelling: Labelling
    scales: Decimation
    wholes: Floats  # each operation's shape
    bodies: Floats  # log odds that each belongs to the loop
    junctions: Floats  # that each lies within the loop, against at an end of it

    @classmethod
    def of(cls, rows: Rows, cut: Cut, features: Features, labelling: Labelling) -> "Loop":
        # Shapes drift over a long loop, so they are compared with those of nearly all of it.
        scales, margin = rows.scales, min(0.3, _OTHER_WORK / len(cut))
        bodies = oddness(features.bodies, labelling.multiplies.astype(int), margin)[0]
        if features.likeness(labelling.multiplies) < UNLIKE:  # a chain may have been laid on any other code
            bodies[false_ends(rows, cut, labelling.multiplies)] = np.inf
        junctions, passing = oddness(features.junctions, kinds_of(labelling.multiplies))
        whole = (cut.starts > -0.1 * cut.period) & (cut.stops < scales.samples + 0.1 * cut.period)
        blindness = max(_SAME_JUNCTION, passing * _LOOKS_ALIKE / 2)
        worst = np.where(cut.starts[1:] > cut.stops[:-1], np.inf, junctions)
        bodies, junctions = _belongs(bodies, _LOOKS_ALIKE) * whole, _belongs(worst, blindness)
        spreads = features.wholes.std(axis=1)
        if spreads[0] > _STEP * np.median(spreads):  # the step from idling hides whether it is an operation
            bodies[0], junctions[0] = 0, math.log(_NEIGHBOUR)
        # Leading zeros square 1 again and again, and beside those any other data look odd.
        marks = np.flatnonzero(labelling.multiplies & (bodies > 0) & np.append(False, junctions > 0))
        if 1 < len(marks) < len(cut) / 10 and labelling.distinct > 0.9 and len(cut.runs) == 1:
            for each in (bodies[marks[0] : marks[-1]], junctions[marks[0] : marks[-1]]):
                each.clip(min=1, out=each)
        return cls(cut, labelling, scales, features.wholes, bodies, junctions)

    def extents(self, first: int = 0, last: int | None = None) -> list[tuple[float, int, int]]:
        """The likeliest starts and stops of a loop within these operations, with their log weights."""
        last = len(self.cut) if last is None else last
        bodies, junctions = self.bodies[first:last], self.junctions[first : last - 1]
        starts, stops = (_trims(bodies[::way], junctions[::way]) for way in (1, -1))
        found = [
            (starts[head] + stops[tail], first + head, last - tail)
            for head, tail in product(*(np.argsort(-each)[:_ENDS].tolist() for each in (starts, stops)))
            if head + tail + 2 <= last - first
        ]
        found = sorted(found, reverse=True)[: 2 * _ENDS] or [(0.0, first, last)]
        return [(weight - found[0][0], start, stop) for weight, start, stop in found]

    @cached_property
    def span(self) -> slice:
        return slice(*self.extents()[0][1:])

    @cached_property
    def _stretch(self) -> Floats:
        """Each operation's length, over the usual one of its class."""
        lengths, marked = self.cut.stops - self.cut.starts, self.labelling.multiplies
        return lengths / np.where(marked, np.median(lengths[marked]), np.median(lengths[~marked]))

    @cached_property
    def _suspects(self) -> Flags:
        """Where an operation may have been missed or imagined."""
        breaks = self.cut.starts[1:] > self.cut.stops[:-1]
        off = np.abs(self._stretch - 1)
        # However much the data stretch them: one that is lost makes its two neighbours longer by half.
        suspects = (off > np.clip(8 * np.quantile(off, 0.8), 0.25, 0.45)) | np.append(False, breaks)
        if self.labelling.multiplies[self.span].sum() <= 3:  # so few do not show all that one may look like
            odd = np.pad((self.junctions < 0) & (kinds_of(self.labelling.multiplies) == 0), 1)
            suspects |= ~self.labelling.multiplies & ((odd[1:] & odd[:-1]) | (off > 0.2))
        return suspects

    @property
    def slips(self) -> float:
        """The share of the loop's operations that may have been missed or imagined."""
        return float(self._suspects[self.span][2:-1].sum() / (self.span.stop - self.span.start))

    @cached_property
    def uneven(self) -> bool:
        """Whether the time of an operation follows its data."""
        return bool(np.quantile(np.abs(self._stretch[self.span] - 1), 0.65) > 0.013)  # over a frame

    @cached_property
    def halves(self) -> tuple[float, int]:
        """The probability that there are two loops of about one length, and where the second begins."""
        start, stop = self.span.start, self.span.stop
        passes = np.cumsum(~self.labelling.multiplies[start:stop])
        middle = np.flatnonzero(np.abs(passes - passes[-1] / 2) <= 6 + passes[-1] / 100) + start
        if passes[-1] < 2 * _FEWEST_HALF:
            return 0.0, 0
        against = (
            self.junctions[middle]
            + np.minimum(self.bodies[middle], 0)
            + np.minimum(self.bodies[middle + 1], 0)
        )
        # Another modulus draws other power. Drift would do as much from each quarter to the next.
        squares = self.wholes[start:stop][~self.labelling.multiplies[start:stop]]
        means = [quarter.mean(axis=0) for quarter in np.array_split(squares, 4)]
        first, across, last = (np.diff(means, axis=0) ** 2 / (squares.var(axis=0) + 1e-9)).sum(axis=1) + 1e-9
        change = np.clip(8 * math.log(across / (first + last) / 1.5), -4, 10)
        odds = logsumexp(-against) + math.log(_TWO_LOOPS / len(middle)) + change
        return float(expit(odds)), int(middle[self.junctions[middle].argmin()]) + 1

    def readings(
        self, direction: Direction | None, bits: int | None, first: int = 0, last: int | None = None
    ) -> Iterator[Reading]:
        unseen = not first and self._room(0) > 0  # work that the cut passed over may hold a conversion
        for weight, start, odds in self._sequences(first, last):
            if self.labelling.weight + weight < -_HOPELESS:
                continue
            stop, multiplies = start + len(odds), odds > 0
            gaps = int(self._suspects[start + 2 : stop - 1].sum())
            beyond = 0 if bits else self._beyond(start, stop, multiplies)
            for way in [direction] if direction else list(_DIRECTIONS):
                openings = self._openings(start, first, multiplies[0]) if way == "right-to-left" else ()
                # Work on 1 looks like no other, just as a conversion does.
                before = max(start - first, unseen, 2 * bool(self.bodies[start] < 0))
                for exponent, prior, size in _exponents(multiplies, way, before, openings):
                    if exponent > 2 and (length := _length_prior(exponent.bit_length(), size, bits)):
                        prior *= (_ODD[way] if exponent & 1 else 1 - _ODD[way]) * _DIRECTIONS[way] * length
                        # A loop that is cut off may have any length.
                        either = 1 + beyond * _any(exponent.bit_length()) / length
                        total = self.labelling.weight + weight + math.log(prior * either)
                        yield Reading(exponent, total, way, start, odds, 1 - 0.5**gaps / either)

    def _sequences(self, first: int, last: int | None) -> Iterator[tuple[float, int, Floats]]:
        """Each extent, with either class for its first and last operation, which lack a junction."""
        for weight, start, stop in self.extents(first, last):
            odds = self.labelling.odds_within(start, stop)
            ends = odds[[0, -1]].clip(-_END_ODDS, _END_ODDS)
            if self.bodies[start] < 0:  # what is unlike both classes says nothing of its own
                ends[0] = np.clip(
                    odds[0] - np.diff(self.labelling.bodies[start])[0], -_END_ODDS / 2, _END_ODDS / 2
                )
            for signs in np.array(list(product((1, -1), repeat=2))):
                chosen = np.concatenate([signs[:1] * _CERTAIN, odds[1:-1], signs[1:] * _CERTAIN])
                if (chosen > 0).any() and not np.any((chosen[1:] > 0) & (chosen[:-1] > 0)):
                    yield weight + log_expit(signs * ends).sum(), start, chosen

    def _openings(self, start: int, first: int, multiplies: bool) -> tuple[float, ...]:
        """From the right, the first multiplication is by 1, and may look like no other. The weights of a loop
        that begins as it seems to, after such a one, and after that and its square."""
        missed, (quick, merged) = _BY_ONE[self.uneven], self._by_one(start)
        # What is odd in this operation and its junction is then no sign of other work.
        excuse = math.exp(-min(self.bodies[start], 0) - min(self.junctions[start], 0))
        if start > first and self.cut.stops[start - 1] == self.cut.starts[start]:
            # The junction tells in which class the piece before it ended.
            kinds = self.labelling.junctions[start - 1]
            odds = np.clip(kinds[2] - kinds[0], -_END_ODDS / 2, _END_ODDS / 2)
            one, two = self._by_one(start - 1) * expit([odds, -odds] if not multiplies else [0, 0]) * 2
        else:
            room = self._room(start)
            one, two = min(room, 1), (0, self.uneven * multiplies / 4, 1)[room]
        return (
            (1 - missed + missed * excuse * quick * multiplies) / 2,
            missed * (one + excuse * merged) * (not multiplies) / 4,
            missed * two / 4,
        )

    def _by_one(self, at: int) -> tuple[float, float]:
        """How well a piece suits a quick multiplication by 1; and that with its square. A long one may also
        be that with the work before it."""
        lengths = self.cut.stops - self.cut.starts
        if self.bodies[at] > 0 and abs(lengths[at] / self.cut.period - 1) < 0.2:
            return 0.1, 0.0
        if lengths[at] > 1.3 * self.cut.period:
            return 0.5, 1.0
        return 0.1 + 2 * float(np.mean(lengths > lengths[at])), 0.0

    def _room(self, start: int) -> int:
        """How many operations, up to two, may lie unrecognised before this one; none in idle time."""
        level, period = self.scales.level(self.cut.period, 64), self.cut.period
        edges = (self.cut.starts[start] + period * np.array([-4, -2.2, -0.7, -0.1, 0, 1])) // level.step
        far, near, own = (level.frames[max(0, a) : max(0, b)] for a, b in edges.astype(int).reshape(3, 2))
        if len(far) >= 12:
            looks = np.array([[each.mean(), each.std()] for each in (far, near, own)])
            if np.abs(looks[1] - looks[0]).sum() < 0.4 * np.abs(looks[2] - looks[0]).sum():
                return 0
        return int(np.searchsorted([0.3, 1.2], self.cut.starts[start] / period))

    def _beyond(self, start: int, stop: int, multiplies: Flags) -> float:
        """The odds that the trace cuts the loop short, with no trigger to frame it: then its first and last
        operations would be whole by chance alone."""
        cut = self.cut
        margins = cut.starts[start], self.scales.samples - cut.stops[stop - 1]
        touching = [
            on and margin < 0.6 * cut.period for on, margin in zip(cut.open_ends, margins, strict=True)
        ]
        if not any(touching):
            return 0.0
        lengths = (cut.stops - cut.starts)[start:stop]
        usual = [np.median(lengths[multiplies == multiplies[end]]) for end in (0, -1)]
        early, late = (
            (cut.stops[start] - usual[0]) / cut.period,
            (self.scales.samples - cut.starts[stop - 1] - usual[1]) / cut.period,
        )

        odds = 0.0
        for touches, prior, miss in zip(touching, _CUT_OFF, (early, late), strict=True):
            # Where the start lacks a part of an operation, the end must have it, or was reached by chance.
            miss = min(abs(miss) if early > -0.15 else 1, abs(early + late) if all(touching) else 1, 1)
            # Mostly by a few instructions; at the start, often by some setting up as well.
            framed = math.exp(-miss / 0.03) / 0.06 + (0.5 if prior == _CUT_OFF[0] else 0.05)
            odds += touches * prior / (1 - prior) / framed
        return float(odds)


def likeliest(readings: list[Reading]) -> list[tuple[Reading, float]]:
    """For each exponent its best reading, and the probability that it is right; the likeliest first."""
    total = logsumexp([each.weight for each in readings]) if readings else 0
    found: dict[int, tuple[Reading, float]] = {}
    for each in sorted(readings, key=lambda each: -each.weight):
        best, probability = found.get(each.exponent, (each, 0.0))
        found[each.exponent] = best, probability + math.exp(each.weight - total) * each.certainty
    return sorted(found.values(), key=lambda each: -each[1])


def _belongs(oddities: Floats, passing: float) -> Floats:
    """Log odds of belonging to the loop, if other work passes as usual at this rate."""
    usual = expit(2 * (ODDITY - oddities))
    middle = oddities[len(usual) * 3 // 10 : len(usual) * 7 // 10]
    rate = max(_RARE, (np.sum(middle > ODDITY) + 0.3) / (len(middle) + 10))
    return np.log(usual * (1 - rate) + (1 - usual) * rate) - np.log(
        usual * passing + (1 - usual) * (1 - passing)
    )


def _trims(bodies: Floats, junctions: Floats) -> Floats:
    """The log weight of leaving out 0, 1, 2... operations at the start."""
    lost = np.cumsum(bodies[:-1] + junctions)
    return np.append(0, math.log(_NEIGHBOUR) - lost)


def _exponents(
    multiplies: Flags, direction: Direction, before: int, openings: tuple[float, ...]
) -> Iterator[tuple[int, float, int]]:
    """What the operations may mean: an exponent, its prior, and the loop's length if that is fixed."""
    number, passes = number_of(multiplies, direction)
    if direction == "right-to-left":
        fixed = passes if not multiplies[-1] and passes > number.bit_length() else 0
        meanings = zip((number, number | 1, number << 1 | 1), openings, (fixed, fixed, 0), strict=True)
        yield from (each for each in meanings if each[1])
    elif multiplies[0]:
        yield number, _BARE_MULTIPLY, 0
    else:
        from_one = _FROM_ONE[min(before, 3)]
        yield 1 << passes | number, 1 - from_one, 0
        yield number, from_one * 0.6, passes
        if number.bit_length() == passes:
            yield number, from_one * 0.4 * 2, 0


@lru_cache(1 << 12)
def _length_prior(length: int, size: int, bits: int | None) -> float:
    """Of a loop of a fixed `size`, or else of one as long as the exponent."""
    if bits:
        return float(bits in (length, size))
    if size:
        return _round(size) + 0.01 * _any(size)
    return _ANY_LENGTH * _any(length) + sum(
        _round(length + short) * 0.35 * 0.65**short for short in range(16)
    )


def _any(length: int) -> float:
    return 1 / (7 * length)  # even in the logarithm, over three decades


def _round(size: int) -> float:
    if size % 8:
        return 0.0
    return 0.05 if size.bit_count() == 1 else 0.01 if size % 32 == 0 else 0.25 / size
