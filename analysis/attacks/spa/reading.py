"""One attempt to read a trace: its operations, and how far they are to be believed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...segmentation.segments import Segments, Shape
from ...signal.arrays import Flags, Floats, Integers
from .classifier import Classifier
from .clustering import guess_classes, sample
from .crt import find_crt_boundary
from .grammar import ORDERLY, Direction, exponent_of, orderliness, smooth, window_width
from .runs import Detection, join

_FAINTEST = 3.0  # separation of the classes below which nothing is read
_MANY = 300  # operations; so many in a repeating pattern are inner loops, and not worth following
_CERTAIN = 5.0  # log odds


@dataclass(frozen=True)
class OperationRun:
    """Operations in a row. Positions are in samples, and may overhang the ends of the trace a little."""

    starts: Floats
    stops: Floats
    evidence: Floats  # log odds of a multiplication, from each one's own signs
    direction: Direction
    converted: bool = False  # the loop's set-up, or a conversion, is seen to come before it

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, part: slice) -> "OperationRun":
        return OperationRun(self.starts[part], self.stops[part], self.evidence[part], self.direction)

    @cached_property
    def odds(self) -> Floats:
        """The same, with the grammar's help."""
        return smooth(self.evidence)

    @property
    def multiplies(self) -> Flags:
        return self.odds > 0

    @property
    def multiplications(self) -> int:
        return int(self.multiplies.sum())

    @property
    def duration(self) -> float:
        return float(self.stops[-1] - self.starts[0])

    @cached_property
    def exponent(self) -> int:
        return exponent_of(self.multiplies, self.direction)

    @cached_property
    def orderliness(self) -> float:
        return orderliness(self.multiplies)

    @property
    def slips(self) -> int:
        """How many operations the grammar had to overrule."""
        return int(np.sum((self.evidence > 0) & ~self.multiplies))

    @property
    def expected_errors(self) -> float:
        return float(np.sum(1 / (1 + np.exp(np.minimum(np.abs(self.odds), 50)))))


@dataclass(frozen=True)
class LoopReading:
    runs: list[OperationRun]  # in the order of time
    separation: float  # of the two classes, in standard deviations; 0 if all operations are alike
    strength: float  # the variance that the shapes explain, over the rest
    ratio: float  # of a multiplication's length to a square's
    overlap: float  # the share of an operation that both classes have in common

    @property
    def run(self) -> OperationRun:
        return max(self.runs, key=len)

    @property
    def interval(self) -> float:
        return float(np.median(self.run.stops - self.run.starts))


def read(segments: Segments, direction: Direction) -> Iterator[LoopReading]:
    """Every reading that segments of one operation each allow."""
    some = sample(segments)
    examples = some.examples()
    low, high = np.quantile(segments.lengths, [0.05, 0.95])
    common = Shape.learn(examples, examples.noise(), (low, high))
    # A few segments of anything are somewhat alike.
    if len(segments) < 12 and common.mean.var() < 1.5 * common.noise:
        return
    rows = examples.rows(len(common))
    yield from _alike(segments, float(rows.mean(axis=0).var() / (rows.var(axis=0).mean() + 1e-12)), direction)
    seen: list[Flags] = []
    plenty = False  # whether a guess has already found many multiplications
    for guess in guess_classes(some, common):
        learnt = Classifier.learn(some, guess, common)
        if not learnt:
            continue
        classifier, classified = learnt
        multiplies = classified.known & (classified.odds > 0)
        repeats = np.sum(multiplies[1:] & multiplies[:-1] & some.linked)
        lawful = repeats <= 1 + 0.4 * multiplies.sum() * multiplies.mean()
        sound = classifier.separation > _FAINTEST and classified.known.mean() > 0.5
        if not lawful or not sound or any(np.array_equal(multiplies, each) for each in seen):
            continue
        seen.append(multiplies)
        orderly = orderliness(multiplies) > ORDERLY
        if orderly and len(segments) > _MANY and not window_width(multiplies[:-1][some.linked]):
            continue
        promising = not orderly and classifier.separation > 5 and 0.2 < multiplies.mean() < 0.45
        strays = classifier.separation < 6 or (plenty and len(some) > 24)  # such as interrupts
        if strays and 0 < multiplies.mean() < 0.15:
            continue
        plenty = plenty or (multiplies.mean() > 0.2 and classifier.separation > 6 and not repeats)
        if some is not segments:
            classified = classifier.classify(segments)
        chains = join(classifier, segments, classified, direction, 150 if promising else 24)
        crt = find_crt_boundary(segments, classified, classifier) if direction == "left-to-right" else None
        step = segments.level.step
        if runs := [run for each in chains for run in _tidy(each, classifier, step, direction, crt)]:
            square, multiply = classifier.classes
            ratio, overlap = len(multiply.shape) / len(square.shape), max(square.overlap, multiply.overlap)
            yield LoopReading(runs, classifier.separation, square.strength, ratio, overlap)


def _alike(segments: Segments, strength: float, direction: Direction) -> Iterator[LoopReading]:
    """Operations of one class only, out to the ends of the trace where no whole one more would fit."""
    length, lengths = segments.lengths.mean(), segments.lengths
    if len(segments) < 6 or strength < 2 or not segments.linked.all() or np.ptp(lengths) > 0.1 * length:
        return
    edges = np.append(segments.starts, segments.stops[-1])
    whole = round(len(segments.level.frames) / length)
    if whole - len(segments) <= 2:
        edges = np.arange(whole + 1) * length
    edges *= segments.level.step
    run = OperationRun(edges[:-1], edges[1:], np.full(len(edges) - 1, -_CERTAIN), direction)
    yield LoopReading([run], 0, strength, 1, 1)


def _tidy(
    chain: list[Detection], classifier: Classifier, scale: int, direction: Direction, crt: float | None
) -> Iterator[OperationRun]:
    """Break a run where it surely defies the grammar, and settle its ends."""
    if len(chain) < 3:
        return
    table = np.array(chain)
    certain = table[:, 2] > _CERTAIN
    breaks = np.flatnonzero(certain[1:] & certain[:-1]) + 1
    leftwards = direction == "right-to-left"
    # Where only a junction tells the classes apart, the loop's own start or finish may pass for either.
    by_junction = classifier.by_junction
    if by_junction or leftwards:
        breaks = breaks[breaks != (len(table) - 1 if leftwards else 1)]
    # Of two multiplications in a row, the outer one is a conversion.
    for part in np.split(table, np.union1d(breaks, _second_loop(table, crt))):
        converted = bool(not leftwards and not by_junction and len(part) and part[0, 2] > -2)
        starts, stops, evidence = part[converted:].T.copy()
        if len(starts) < 3:
            continue
        if not leftwards:
            evidence[0] = -50
        elif evidence[-2] > 0:
            evidence[-1] = -50
        yield OperationRun(starts * scale, stops * scale, evidence, direction, converted)


def _second_loop(table: Floats, boundary: float | None) -> Integers:
    """The first operation of a second loop: the nearest to the boundary that follows a multiplication."""
    starts, after = table[:, 0], np.flatnonzero(table[:-1, 2] > 0) + 1
    earliest, latest = starts[min(8, len(starts) - 1)], starts[max(-8, -len(starts))]
    if boundary is None or not len(after) or not earliest < boundary < latest:
        return after[:0]
    return after[[np.abs(starts[after] - boundary).argmin()]]
