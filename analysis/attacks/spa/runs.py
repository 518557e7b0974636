"""Joining operations into unbroken runs, across missed landmarks and out to both ends of the loop."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from .grammar import Direction
from .kinds import Kind
from .model import Model, Verdicts
from .prelude import prelude
from .pyramid import Level
from .shapes import Floats, Stretches

_SURE = 8.0  # log odds of an operation that fits only one kind
_TELLING = 0.06  # the part of a kind's telling weight that may lie outside its operation, as it is cut


class Step(NamedTuple):
    """One operation; positions are in frames."""

    start: float
    stop: float
    odds: float  # log odds that it is a multiplication
    misfit: float


@dataclass
class _Walker:
    """Finds the operation next to a known one, by trying both shapes there.

    Operations are cut so that what tells them apart comes first (left to right) or last (right to left).
    The loop then has an open end, where such a part is the last thing seen, and a closed end, where a square
    must stand and its telling part may be replaced by the loop's own start or finish.
    """

    level: Level
    model: Model
    direction: Direction
    budget: int  # one operation at a time is slow, and a landmark that needs many is the wrong one

    def next(
        self, position: float, forward: bool, after_multiply: bool, outward: bool
    ) -> tuple[Step | None, bool]:
        """The next operation if there is one, and whether it was whole, so that more may follow."""
        self.budget -= 1
        if self.budget < 0:
            return None, False
        trials = [_Trial.of(self.level, self.model, k, position, forward) for k in (0, 1)]
        whole = [trial.tells and trial.body > 0.6 for trial in trials]
        if after_multiply and forward and outward and self.direction == "left-to-right":
            # The exponent is probably at its end, and a bare reduction looks much like a square.
            whole[0] &= (
                trials[0].fitted > 0.9 * trials[0].inside and trials[0].misfit < 1.7 and trials[0].odds > 1
            )
        if all(whole):
            shared = min(len(trial.costs) for trial in trials)
            square, multiply = (trial.costs[:shared].sum() for trial in trials)
            odds = (trials[1].odds - trials[0].odds) / 2 + (square - multiply) / 6
            odds += 6 * np.log(trials[0].misfit / trials[1].misfit)
            return trials[int(odds > 0)].step(odds), True
        if any(whole):
            return trials[whole[1]].step(_SURE if whole[1] else -_SURE), True
        for k, trial in enumerate(trials):  # the trace ends inside an operation, but shows enough to name it
            if (
                0.25 < trial.inside < 1
                and trial.body > 0
                and trial.fitted > 0.9 * trial.inside
                and trials[1 - k].misfit > 3 * trial.misfit
            ):
                return trial.step(_SURE / 2 if k else -_SURE / 2), False
        if forward == (self.direction == "left-to-right"):
            if not after_multiply and trials[1].near < min(2 * self.model.telling_limit, trials[0].near):
                return trials[1].step(_SURE / 2), False
        elif self._may_lack_its_sign() and trials[0].body > 0.6 and trials[0].fitted > 0.5:
            return trials[0].step(-_SURE / 2), False
        return None, False

    def _may_lack_its_sign(self) -> bool:
        """Whether the closed end's square may show only its body. Right to left, one more does no harm."""
        return self.direction == "right-to-left" or self.model.by_junction

    def walk(self, position: float, forward: bool, limit: float, beside: list[Step]) -> list[Step]:
        """Operations from `position` on, away from those `beside` it, as far as `limit` at most."""
        found: list[Step] = []
        near = min(len(kind.shape) for kind in self.model.kinds) * 0.4
        going, last = True, beside[-1 if forward else 0] if beside else None
        while going and (limit - position if forward else position - limit) > near:
            step, going = self.next(position, forward, bool(last and last.odds > 0), math.isinf(limit))
            if step:
                found.append(step)
                position = step.stop if forward else step.start
                going &= not last or min(last.odds, step.odds) < 0
                last = step
        return found if forward else found[::-1]


@dataclass(frozen=True)
class _Trial:
    start: float
    stop: float
    tells: bool  # the part that marks this kind is there
    odds: float  # of this kind against the other
    near: float  # its misfit in the telling part next to the known operation
    body: float  # the share of the other points that fit
    inside: float  # the share of all points that lie in the trace
    fitted: float  # the share of all points that fit
    misfit: float
    costs: Floats  # squared errors over the noise, in the order of the walk

    @classmethod
    def of(cls, level: Level, model: Model, k: int, position: float, forward: bool) -> "_Trial":
        kind, at = model.kinds[k], np.array([position])
        match = kind.shape.match(level, at if forward else None, None if forward else at)
        errors, mean = match.errors[0], kind.shape.mean
        inside, known = ~np.isnan(errors), np.nan_to_num(errors)
        local = uniform_filter1d(known**2 / kind.variance, max(3, len(mean) // 8))
        # Where the shape is faint, anything quiet fits it. So it must also be there at about its own size.
        fits = inside & (local < 1.5 * model.limit)
        present = 1 + (known * fits) @ mean / (fits @ mean**2 + 1e-12) > 0.5
        telling = kind.telling
        plain = telling < 2 / len(mean)
        signs = kind.signs(match)
        tells = inside @ telling > 0.6 and signs.telling_misfit[0] < model.telling_limit
        return cls(
            near=min(_near(kind, errors, share, forward) for share in (1 / 4, 1 / 8)),
            start=match.positions[0, 0],
            stop=match.positions[0, -1],
            tells=bool(tells and not signs.mistimed[0]),
            odds=float(signs.odds[0]),
            body=float(present * fits[plain].mean()),
            inside=float(inside.mean()),
            fitted=float(fits.mean()),
            costs=np.minimum(known**2 / kind.shape.noise, 12)[:: 1 if forward else -1],
            misfit=float(np.median(local[inside]) + signs.telling_misfit[0]) / 2 if inside.any() else 9,
        )

    def step(self, odds: float) -> Step:
        return Step(self.start, self.stop, odds, self.misfit)


def _near(kind: Kind, errors: Floats, share: float, forward: bool) -> float:
    """The misfit of the share of an operation that comes first in a walk, where the shape is there at all."""
    points = len(errors)
    count = max(4, int(share * points))
    part = slice(count) if forward else slice(-count, None)
    errors, mean = errors[part], kind.shape.mean[part] - kind.shape.mean[part].mean()
    if np.isnan(errors).any() or errors.var() > 0.5 * mean.var():
        return np.inf
    weights = kind.telling[part] + 0.5 / points
    return float((errors - errors.mean()) ** 2 / kind.variance[part] @ weights / weights.sum())


def join(
    model: Model, stretches: Stretches, verdicts: Verdicts, direction: Direction, budget: int
) -> list[list[Step]]:
    """The unbroken runs of operations among stretches that the model has judged."""
    turn = _turn(model.kinds, direction)
    walker = _Walker(
        stretches.level,
        replace(model, kinds=(model.kinds[0].turned(turn), model.kinds[1].turned(turn))),
        direction,
        budget,
    )
    cuts = _cuts(model, stretches, verdicts, turn, direction)
    lengths = stretches.lengths[verdicts.known]
    shortest, longest = 0.85 * lengths.min(), 1.25 * lengths.max()

    runs: list[list[Step]] = []
    for start, stop, steps in _chains(cuts, stretches, verdicts, direction):
        if runs:
            runs[-1] += walker.walk(runs[-1][-1].stop, True, start, runs[-1])
        behind = runs[-1][-1].stop if runs else -np.inf
        if behind > start + 0.4 * shortest:  # the walk fell out of step with the landmarks
            runs.append(runs.pop()[:-1] or [Step(start, start, 0, 0)])
            behind = runs[-1][-1].stop
        steps = walker.walk(start, False, behind, steps) + steps
        first = steps[0].start if steps else start
        if shortest < first - behind < longest:  # one operation that something disturbed
            odds = walker.model.judge(Stretches(stretches.level, np.array([behind]), np.array([first]))).odds[
                0
            ]
            runs[-1] += [Step(behind, first, odds / 2, float(model.limit)), *steps]
        elif abs(first - behind) < 0.45 * shortest:
            runs[-1] += steps
        elif steps or (steps := walker.walk(stop, True, stop + shortest, [])):
            runs.append(steps)
    if runs:
        walker.budget = max(walker.budget, 4)
        runs[-1] += walker.walk(runs[-1][-1].stop, True, np.inf, runs[-1])
    runs = [[step for step in run if step.stop > step.start] for run in runs]
    if direction == "left-to-right":
        return runs
    return [run[prelude(np.array(run), walker.model, walker.level) :] for run in runs]


def _turn(kinds: tuple[Kind, Kind], direction: Direction) -> int:
    """How many points after a landmark an operation begins; negative counts back from the next one."""
    order = 1 if direction == "left-to-right" else -1
    return order * min(int(np.searchsorted(np.cumsum(kind.telling[::order]), _TELLING)) for kind in kinds)


def _cuts(model: Model, stretches: Stretches, verdicts: Verdicts, turn: int, direction: Direction) -> Floats:
    """The boundary between operations in each stretch; exact, by warping, where a walk sets out."""
    starts, stops = stretches.starts, stretches.stops
    cuts = (starts if direction == "left-to-right" else stops) + turn
    known = np.pad(verdicts.known, 1)
    linked = np.pad(stretches.linked, 1)
    outer = verdicts.known & ~(known[:-2] & linked[:-1] & known[2:] & linked[1:])
    for k, kind in enumerate(model.kinds):
        rows = outer & ((verdicts.odds > 0) == k)
        if rows.any() and turn:
            cuts[rows] = kind.shape.match(stretches.level, starts[rows], stops[rows]).positions[
                :, turn - (turn < 0)
            ]
    return cuts


def _chains(
    cuts: Floats, stretches: Stretches, verdicts: Verdicts, direction: Direction
) -> list[tuple[float, float, list[Step]]]:
    """Known stretches in a row, as the operations from each one's cut to the next."""
    known = np.flatnonzero(verdicts.known)
    chains = np.split(known, np.flatnonzero(~stretches[known].linked) + 1)
    shift = direction == "right-to-left"
    return [
        (
            cuts[chain[0]],
            cuts[chain[-1]],
            [
                Step(cuts[i], cuts[i + 1], verdicts.odds[i + shift], verdicts.misfit[i + shift])
                for i in chain[:-1]
            ],
        )
        for chain in chains
    ]
