"""Telling squares from multiplications, and both from anything else, with no labels to learn from."""

from dataclasses import dataclass

import numpy as np

from ...segmentation.segments import Segments, Shape
from ...signal.arrays import Flags, Floats
from .classes import ClassModel, Signs
from .grammar import smooth

_HOPELESS = 2.3  # a separation that more rounds will not mend


@dataclass(frozen=True)
class Classification:
    odds: Floats  # log odds that each segment is a multiplication
    known: Flags  # whether it is like either class
    misfit: Floats  # to the likelier class


@dataclass(frozen=True)
class Classifier:
    """Squares and multiplications as one trace shows them."""

    classes: tuple[ClassModel, ClassModel]
    telling_limit: float  # of an operation's misfit where the classes differ
    limit: float  # and all over

    @classmethod
    def learn(
        cls, segments: Segments, multiplies: Flags, common: Shape
    ) -> "tuple[Classifier, Classification] | None":
        """Refine a guess at which segments are multiplications. None if one class dies out."""
        usable = np.ones(len(segments), bool)
        for _ in range(3):
            if not (usable & multiplies).any() or not (usable & ~multiplies).any():
                return None
            classes = _learn_classes(
                segments.examples(usable & ~multiplies), segments.examples(usable & multiplies), common
            )
            square, multiply = signs = _signs(classes, segments)
            classifier = cls(
                classes,
                _limit(np.where(multiplies, multiply.telling_misfit, square.telling_misfit)[usable], 4.0),
                _limit(np.where(multiplies, multiply.misfit, square.misfit)[usable], 3.0),
            )
            classified = classifier._combine(*signs)
            found = smooth(np.where(classified.known, classified.odds, 0), segments.linked) > 0
            changes = np.sum((classified.known != usable) | (classified.known & (multiplies != found)))
            usable, multiplies = classified.known, found
            if changes <= 0.04 * multiplies.sum() or classifier.separation < _HOPELESS:
                break
        return classifier, classified

    @property
    def separation(self) -> float:
        """How far apart the classes are, in standard deviations."""
        return (self.classes[0].separation + self.classes[1].separation) / 2

    @property
    def by_junction(self) -> bool:
        """Whether both classes are one routine, and only the few instructions between two calls differ."""
        square, multiply = self.classes
        return square.narrow and multiply.narrow and abs(len(multiply.shape) / len(square.shape) - 1) < 0.08

    def classify(self, segments: Segments) -> Classification:
        return self._combine(*_signs(self.classes, segments))

    def _combine(self, square: Signs, multiply: Signs) -> Classification:
        odds = (multiply.odds - square.odds) / 2
        fits = [
            (each.telling_misfit < self.telling_limit) & (each.misfit < self.limit) & ~each.mistimed
            for each in (square, multiply)
        ]
        misfit = np.where(odds > 0, multiply.misfit, square.misfit)
        return Classification(odds, _without_background(np.where(odds > 0, fits[1], fits[0]), misfit), misfit)


def _learn_classes(squares: Segments, multiplies: Segments, common: Shape) -> tuple[ClassModel, ClassModel]:
    usual = [float(np.median(each.lengths)) for each in (squares, multiplies)]
    lengths = min(common.lengths[0], *usual), max(common.lengths[1], *usual)
    return (
        ClassModel.learn(Shape.learn(squares, common.noise, lengths), squares, multiplies),
        ClassModel.learn(Shape.learn(multiplies, common.noise, lengths), multiplies, squares),
    )


def _signs(classes: tuple[ClassModel, ClassModel], segments: Segments) -> list[Signs]:
    return [model.signs(model.shape.fit(segments)) for model in classes]


def _limit(misfits: Floats, least: float) -> float:
    """Where outliers begin, judged by the better half, since up to a third may be something else."""
    low, middle = np.quantile(np.log(misfits), [0.16, 0.5])
    return float(np.exp(middle + max(np.log(least), 3.5 * (middle - low))))


def _without_background(known: Flags, misfit: Floats) -> Flags:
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
