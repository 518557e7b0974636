"""One attempt to read a trace: its operations, and how far they are to be believed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .grammar import ORDERLY, Direction, exponent_of, orderliness, smooth, window_width
from .halves import find_pause
from .model import Model
from .runs import Step, join
from .shapes import Flags, Floats, Shape, Stretches
from .splits import guess_kinds, sample

_FAINTEST = 3.0  # separation of the kinds below which nothing is read
_MANY = 300  # operations; so many in a repeating pattern are inner loops, and not worth following
_CERTAIN = 5.0  # log odds


@dataclass(frozen=True)
class Run:
    """Operations in a row. Positions are in samples, and may overhang the ends of the trace a little."""

    starts: Floats
    stops: Floats
    evidence: Floats  # log odds of a multiplication, from each one's own signs
    direction: Direction
    converted: bool = False  # the loop's set-up, or a conversion, is seen to come before it

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, part: slice) -> "Run":
        return Run(self.starts[part], self.stops[part], self.evidence[part], self.direction)

    @cached_property
    def odds(self) -> Floats:
        """The same, with the grammar's help."""
        return smooth(self.evidence)

    @property
    def multiplies(self) -> Flags:
        return self.odds > 0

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
class Reading:
    runs: list[Run]  # in the order of time
    separation: float  # of the two kinds, in spreads; 0 if all operations are alike
    strength: float  # the variance that the shapes explain, over the rest
    ratio: float  # of a multiplication's length to a square's
    kinship: float  # the share of an operation that both kinds have in common

    @property
    def run(self) -> Run:
        return max(self.runs, key=len)

    @property
    def interval(self) -> float:
        return float(np.median(self.run.stops - self.run.starts))


def read(stretches: Stretches, direction: Direction) -> Iterator[Reading]:
    """Every reading that stretches of one operation each allow."""
    some = sample(stretches)
    examples = some.examples()
    low, high = np.quantile(stretches.lengths, [0.05, 0.95])
    common = Shape.learn(examples, examples.noise(), (low, high))
    # A few stretches of anything are somewhat alike.
    if len(stretches) < 12 and common.mean.var() < 1.5 * common.noise:
        return
    rows = examples.rows(len(common))
    yield from _alike(
        stretches, float(rows.mean(axis=0).var() / (rows.var(axis=0).mean() + 1e-12)), direction
    )
    seen: list[Flags] = []
    plenty = False  # whether a guess has already found many multiplications
    for guess in guess_kinds(some, common):
        learnt = Model.learn(some, guess, common)
        if not learnt:
            continue
        model, verdicts = learnt
        multiplies = verdicts.known & (verdicts.odds > 0)
        repeats = np.sum(multiplies[1:] & multiplies[:-1] & some.linked)
        lawful = repeats <= 1 + 0.4 * multiplies.sum() * multiplies.mean()
        sound = model.separation > _FAINTEST and verdicts.known.mean() > 0.5
        if not lawful or not sound or any(np.array_equal(multiplies, each) for each in seen):
            continue
        seen.append(multiplies)
        orderly = orderliness(multiplies) > ORDERLY
        if orderly and len(stretches) > _MANY and not window_width(multiplies[:-1][some.linked]):
            continue
        promising = not orderly and model.separation > 5 and 0.2 < multiplies.mean() < 0.45
        if 0 < multiplies.mean() < 0.15 and (
            model.separation < 6 or (plenty and len(some) > 24)
        ):  # strays, such as interrupts
            continue
        plenty = plenty or (multiplies.mean() > 0.2 and model.separation > 6 and not repeats)
        if some is not stretches:
            verdicts = model.judge(stretches)
        steps = join(model, stretches, verdicts, direction, 150 if promising else 24)
        pause = find_pause(stretches, verdicts, model) if direction == "left-to-right" else None
        if runs := [
            run for each in steps for run in _tidy(each, model, stretches.level.step, direction, pause)
        ]:
            square, multiply = model.kinds
            ratio, kinship = len(multiply.shape) / len(square.shape), max(square.kinship, multiply.kinship)
            yield Reading(runs, model.separation, square.strength, ratio, kinship)


def _alike(stretches: Stretches, strength: float, direction: Direction) -> Iterator[Reading]:
    """Operations of one kind only, out to the ends of the trace where no whole one more would fit."""
    length, lengths = stretches.lengths.mean(), stretches.lengths
    if len(stretches) < 6 or strength < 2 or not stretches.linked.all() or np.ptp(lengths) > 0.1 * length:
        return
    edges = np.append(stretches.starts, stretches.stops[-1])
    whole = round(len(stretches.level.frames) / length)
    if whole - len(stretches) <= 2:
        edges = np.arange(whole + 1) * length
    edges *= stretches.level.step
    yield Reading(
        [Run(edges[:-1], edges[1:], np.full(len(edges) - 1, -_CERTAIN), direction)], 0, strength, 1, 1
    )


def _tidy(
    steps: list[Step], model: Model, scale: int, direction: Direction, pause: float | None
) -> Iterator[Run]:
    """Break a run where it surely defies the grammar, and settle its ends."""
    if len(steps) < 3:
        return
    table = np.array(steps)
    certain = table[:, 2] > _CERTAIN
    breaks = np.flatnonzero(certain[1:] & certain[:-1]) + 1
    leftwards = direction == "right-to-left"
    # Where only a junction tells the kinds apart, the loop's own start or finish may pass for either.
    by_junction = model.by_junction
    if by_junction or leftwards:
        breaks = breaks[breaks != (len(table) - 1 if leftwards else 1)]
    # Of two multiplications in a row, the outer one is a conversion.
    for part in np.split(table, np.union1d(breaks, _seam(table, pause))):
        converted = bool(not leftwards and not by_junction and len(part) and part[0, 2] > -2)
        starts, stops, evidence, _ = part[converted:].T.copy()
        if len(starts) < 3:
            continue
        if not leftwards:
            evidence[0] = -50
        elif evidence[-2] > 0:
            evidence[-1] = -50
        yield Run(starts * scale, stops * scale, evidence, direction, converted)


def _seam(table: Floats, pause: float | None) -> NDArray[np.intp]:
    """The first operation of a second loop: the nearest to the pause that follows a multiplication."""
    starts, after = table[:, 0], np.flatnonzero(table[:-1, 2] > 0) + 1
    if (
        pause is None
        or not len(after)
        or not starts[min(8, len(starts) - 1)] < pause < starts[max(-8, -len(starts))]
    ):
        return after[:0]
    return after[[np.abs(starts[after] - pause).argmin()]]
