"""Telling squares from multiplications, and both from anything else, with no labels to learn from."""

from dataclasses import dataclass

import numpy as np

from .grammar import smooth
from .kinds import Kind, Signs
from .shapes import Flags, Floats, Shape, Stretches

_HOPELESS = 2.3  # a separation that more rounds will not mend


@dataclass(frozen=True)
class Verdicts:
    odds: Floats  # log odds that each stretch is a multiplication
    known: Flags  # whether it is like either kind
    misfit: Floats  # to the likelier kind


@dataclass(frozen=True)
class Model:
    """Squares and multiplications as one trace shows them."""

    kinds: tuple[Kind, Kind]
    telling_limit: float  # of an operation's misfit where the kinds differ
    limit: float  # and all over

    @classmethod
    def learn(cls, stretches: Stretches, multiplies: Flags, common: Shape) -> "tuple[Model, Verdicts] | None":
        """Refine a guess at which stretches are multiplications. None if one kind dies out."""
        usable = np.ones(len(stretches), bool)
        for _ in range(3):
            if not (usable & multiplies).any() or not (usable & ~multiplies).any():
                return None
            kinds = _learn_kinds(
                stretches.examples(usable & ~multiplies), stretches.examples(usable & multiplies), common
            )
            square, multiply = signs = _signs(kinds, stretches)
            model = cls(
                kinds,
                _limit(np.where(multiplies, multiply.telling_misfit, square.telling_misfit)[usable], 4.0),
                _limit(np.where(multiplies, multiply.misfit, square.misfit)[usable], 3.0),
            )
            verdicts = model._verdicts(*signs)
            found = smooth(np.where(verdicts.known, verdicts.odds, 0), stretches.linked) > 0
            changes = np.sum((verdicts.known != usable) | (verdicts.known & (multiplies != found)))
            usable, multiplies = verdicts.known, found
            if changes <= 0.04 * multiplies.sum() or model.separation < _HOPELESS:
                break
        return model, verdicts

    @property
    def separation(self) -> float:
        """How far apart the kinds are, in spreads."""
        return (self.kinds[0].separation + self.kinds[1].separation) / 2

    @property
    def by_junction(self) -> bool:
        """Whether both kinds are one routine, and only the few instructions between two calls differ."""
        square, multiply = self.kinds
        return square.narrow and multiply.narrow and abs(len(multiply.shape) / len(square.shape) - 1) < 0.08

    def judge(self, stretches: Stretches) -> Verdicts:
        return self._verdicts(*_signs(self.kinds, stretches))

    def _verdicts(self, square: Signs, multiply: Signs) -> Verdicts:
        odds = (multiply.odds - square.odds) / 2
        fits = [
            (each.telling_misfit < self.telling_limit) & (each.misfit < self.limit) & ~each.mistimed
            for each in (square, multiply)
        ]
        misfit = np.where(odds > 0, multiply.misfit, square.misfit)
        return Verdicts(odds, _without_strangers(np.where(odds > 0, fits[1], fits[0]), misfit), misfit)


def _learn_kinds(squares: Stretches, multiplies: Stretches, common: Shape) -> tuple[Kind, Kind]:
    usual = [float(np.median(each.lengths)) for each in (squares, multiplies)]
    lengths = min(common.lengths[0], *usual), max(common.lengths[1], *usual)
    return (
        Kind.learn(Shape.learn(squares, common.noise, lengths), squares, multiplies),
        Kind.learn(Shape.learn(multiplies, common.noise, lengths), multiplies, squares),
    )


def _signs(kinds: tuple[Kind, Kind], stretches: Stretches) -> list[Signs]:
    return [
        kind.signs(kind.shape.match(stretches.level, stretches.starts, stretches.stops)) for kind in kinds
    ]


def _limit(misfits: Floats, least: float) -> float:
    """Where outliers begin, judged by the better half, since up to a third may be something else."""
    low, middle = np.quantile(np.log(misfits), [0.16, 0.5])
    return float(np.exp(middle + max(np.log(least), 3.5 * (middle - low))))


def _without_strangers(known: Flags, misfit: Floats) -> Flags:
    """Disown a neighbouring loop: one whose rounds, up to a break, each nearly pass but together do not."""
    if known.sum() < 16:
        return known
    known, logs = known.copy(), np.log(misfit)
    for order in (np.arange(len(known)), np.arange(len(known))[::-1]):
        strongest, end = 0.0, 0
        for cut in np.flatnonzero(~known[order][: min(len(known) * 2 // 5, 200)]):
            outer, inner = logs[order[:cut]], logs[order[cut:]][known[order[cut:]]]
            if len(outer) and len(inner) > 8:
                low, middle, high = np.quantile(inner, [0.16, 0.5, 0.84])
                excess = np.quantile(outer, 0.4) - middle
                score = excess * np.sqrt(len(outer)) / ((high - low) / 2 + 1e-9)
                if excess > np.log(1.25) and score > max(strongest, 2.5):
                    strongest, end = score, int(cut)
        known[order[:end]] = False
    return known
