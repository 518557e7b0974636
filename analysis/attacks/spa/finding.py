"""One cut with its classes and its algorithm, and how far it can be believed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from ...segmentation.operations import Cut
from ...signal.arrays import Flags, Floats
from .classes import splits
from .features import Features
from .grammar import Direction, Style
from .reading import Loop, Reading

READABLE = ("binary", "sparse", "sliding-window")
CONVINCING = 8.0  # nats, which some 50 operations give
CLEAR = 0.75  # of a cut's motif
MANY = 24  # passes; fewer that are all alike may be the squares of a short exponent
_SHARP = 10.0  # standard deviations between the classes
_SURE = 6.0  # log odds of an operation's class
_COUNTERS = (1, 2, 4, 8, 16, 32)  # passes after which the fetching of bits repeats
_ON_TIME = 0.5  # samples: times that round to the same


@dataclass(frozen=True)
class Finding:
    cut: Cut
    features: Features
    loops: list[Loop]  # its labellings, the likeliest first
    style: Style
    real: float  # the probability that the classes are squares and multiplications
    orders: Floats  # for each junction, the log odds against a swap of its two operations
    timed: bool = False  # whether the exact times of its junctions gave the classes

    @property
    def explained(self) -> float:
        """The share of the trace that the loop takes."""
        span = self.loops[0].span
        return float(np.sum((self.cut.stops - self.cut.starts)[span])) / self.loops[0].scales.samples

    @cached_property
    def merit(self) -> float:
        """Higher for a clear cut that explains much, with sure classes whose order is beyond chance."""
        loop, name = self.loops[0], self.style.name
        labelling = loop.labelling
        sure = np.mean(np.abs(labelling.odds[loop.span]) > 4) * np.mean(loop.bodies[loop.span] > 0)
        # A branch on data marks a sixth of the operations or so, and a long exponent has more ones, or few.
        marked = labelling.multiplies[loop.span]
        evidence = (
            0.7 if name in READABLE and len(marked) > MANY and 3 < marked.sum() < len(marked) / 4 else 3.0
        )
        if name in READABLE:
            evidence = (evidence + (3 - evidence) * labelling.distinct) * (0.4 + 0.6 * labelling.distinct)
        elif marked.sum() < MANY:
            evidence = 1.5
        if name in ("binary", "sliding-window") and not labelling.takes_turns:
            trust = 1 + max(labelling.distinct, expit(labelling.order - 2 * CONVINCING))
            evidence += max(0, trust * labelling.order * self.clean - CONVINCING)
        if name == "unknown" or self.may_be_parts:
            evidence /= 4
        fit = (
            np.exp(-5 * loop.slips)
            * self.real
            * self.explained
            * sure**2
            * self.clean
            * max(1, labelling.gain) ** 0.1
        )
        return float(fit * self.cut.clarity ** (2 if evidence > 4 * CONVINCING else 4) * evidence)

    @cached_property
    def may_be_parts(self) -> bool:
        """The parts of an operation come at even times too, but a ladder's operations are alike."""
        marked = self.loops[0].labelling.multiplies
        gaps = np.diff(self.cut.starts[marked])
        even = len(gaps) > 3 and np.mean(np.abs(gaps / np.median(gaps) - 1) < 0.1) > 0.7
        return bool(even or self.style.name not in READABLE) and self.features.likeness(marked) < 0.6

    @property
    def clean(self) -> float:
        """Near 1 if the classes hardly overlap. Where they do, an order can be forced on any two."""
        return float(expit(self.loops[0].labelling.separation - 5))

    @property
    def certainty(self) -> float:
        """That the loop is of this style."""
        return self.real * self.style.probability * (0.5 if self.may_be_parts else 1)

    def in_order(self, reading: Reading) -> Floats:
        """For each junction within the reading, the probability that its operations are not swapped."""
        return expit(self.orders[reading.start : reading.stop - 1])

    def readings(self, direction: Direction | None, bits: int | None = None) -> list[Reading]:
        return [reading for loop in self.loops for reading in loop.readings(direction, bits)]

    def halves(self, direction: Direction | None) -> list[list[Reading]]:
        """The readings of each half, if it is two loops."""
        loop = self.loops[0]
        middle = loop.halves[1]
        return [
            list(loop.readings(direction, None, *part)) for part in ((0, middle), (middle, None)) if middle
        ]

    def two_kinds_of_pass(self) -> Flags | None:
        """Where two operations take turns: each pass's kind, if they come in two, as if by tossing a coin."""
        span = self.loops[0].span
        if self.style.width != 1 or span.stop - span.start < 48:
            return None
        for start in (span.start, span.start + 1):
            upper, gains = splits(self.features.junctions.values[start : span.stop - 1 : 2])
            changes = [np.mean(upper[lag:] != upper[:-lag], axis=0) for lag in (1, 2, 8)]
            gains[np.max(np.abs(np.array(changes) - 0.5), axis=0) > 1.5 / np.sqrt(len(upper))] = 0
            if gains.max() > len(upper) / 2:
                return upper[:, gains.argmax()]
        return None

    @property
    def keeps_time(self) -> bool:
        """Whether each pass takes as long as one a fixed number before it, as a counter alone would have it.
        If not, there is a branch on data, or jitter in which one could hide."""
        size, ends = self.style.width + 1, self.features.ends[self.loops[0].span]
        times = ends[size:] - ends[:-size]
        lags = (size * passes for passes in _COUNTERS if 2 * size * passes < len(times))
        return any(np.mean(np.abs(times[lag:] - times[:-lag]) < _ON_TIME) > 0.85 for lag in lags)

    def may_be_inside(self, other: "Finding") -> bool:
        """Whether this regular loop may be the rows of the other's operations: it keeps its pattern about one
        of their multiplications, or they are few and end in one."""
        labelling = other.loops[0].labelling
        if other.style.name not in READABLE or other.real < 0.5 or labelling.distinct < 0.5:
            return False
        if len(other.cut) < MANY and labelling.multiplies[-2:].any():
            return True
        marks = np.flatnonzero(self.loops[0].labelling.multiplies)
        even = np.diff(marks) == self.style.width + 1
        inner = np.pad(even[:-2] & even[1:-1] & even[2:], 2)
        middles = (other.cut.starts + other.cut.stops)[labelling.multiplies] / 2
        return bool(inner[np.searchsorted(self.cut.stops[marks], middles).clip(max=len(inner) - 1)].any())

    @property
    def settled(self) -> bool:
        """Whether a closer look has nothing to add."""
        loop = self.loops[0]
        sure = np.abs(loop.labelling.odds[loop.span][1:-1]).min(initial=np.inf) > _SURE
        regular = self.style.name == "regular" and self.cut.clarity > CLEAR and not self.may_be_parts
        known = regular or (self.convincing and loop.labelling.weight > -0.05)
        return bool(known and sure and loop.labelling.separation > _SHARP)

    @property
    def beyond_chance(self) -> bool:
        """Whether it is a leak even if no reading is right. The rows of a few products have order too."""
        labelling = self.loops[0].labelling
        return self.convincing and (labelling.distinct > 0.5 or labelling.order > 2 * CONVINCING)

    @property
    def convincing(self) -> bool:
        order = self.real * self.clean * self.loops[0].labelling.order
        return (
            self.style.name in ("binary", "sliding-window")
            and order > np.clip(len(self.cut) / 8, CONVINCING, 2.5 * CONVINCING)
            and self.loops[0].slips < 0.03
            and not (self.may_be_parts or self.loops[0].labelling.takes_turns)
            and (self.cut.clarity > CLEAR or order > 4 * CONVINCING)
        )
