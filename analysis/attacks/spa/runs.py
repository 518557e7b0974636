"""Joining operations into unbroken runs, across missed motifs and out to both ends of the loop."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from ...segmentation.segments import Segments
from ...signal.arrays import Floats
from ...signal.decimation import Level
from .background import leading_background
from .classes import ClassModel
from .classifier import Classification, Classifier
from .grammar import Direction

_SURE = 8.0  # log odds of an operation that fits only one class
_TELLING = 0.06  # the part of a class's telling weight that may lie outside its operation, as it is cut


class Detection(NamedTuple):
    """One operation; positions are in frames."""

    start: float
    stop: float
    odds: float  # log odds that it is a multiplication


@dataclass
class _Walker:
    """Finds the operation next to a known one, by trying both shapes there.

    Operations are cut so that what tells them apart comes first (left to right) or last (right to left).
    The loop then has an open end, where such a part is the last thing seen, and a closed end, where a square
    must stand and its telling part may be replaced by the loop's own start or finish.
    """

    level: Level
    classifier: Classifier
    direction: Direction
    budget: int  # one operation at a time is slow, and a motif that needs many is the wrong one

    def next(
        self, position: float, forward: bool, after_multiply: bool, outward: bool
    ) -> tuple[Detection | None, bool]:
        """The next operation if there is one, and whether it was whole, so that more may follow."""
        self.budget -= 1
        if self.budget < 0:
            return None, False
        trials = [_Trial.of(self.level, self.classifier, k, position, forward) for k in (0, 1)]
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
            return trials[int(odds > 0)].detection(odds), True
        if any(whole):
            return trials[whole[1]].detection(_SURE if whole[1] else -_SURE), True
        for k, trial in enumerate(trials):  # the trace ends inside an operation, but shows enough to name it
            if (
                0.25 < trial.inside < 1
                and trial.body > 0
                and trial.fitted > 0.9 * trial.inside
                and trials[1 - k].misfit > 3 * trial.misfit
            ):
                return trial.detection(_SURE / 2 if k else -_SURE / 2), False
        if forward == (self.direction == "left-to-right"):
            if not after_multiply and trials[1].near < min(2 * self.classifier.telling_limit, trials[0].near):
                return trials[1].detection(_SURE / 2), False
        elif self._may_lack_its_sign() and trials[0].body > 0.6 and trials[0].fitted > 0.5:
            return trials[0].detection(-_SURE / 2), False
        return None, False

    def _may_lack_its_sign(self) -> bool:
        """Whether the closed end's square may show only its body. Right to left, one more does no harm."""
        return self.direction == "right-to-left" or self.classifier.by_junction

    def walk(self, position: float, forward: bool, limit: float, beside: list[Detection]) -> list[Detection]:
        """Operations from `position` on, away from those `beside` it, as far as `limit` at most."""
        found: list[Detection] = []
        near = min(len(model.shape) for model in self.classifier.classes) * 0.4
        going, last = True, beside[-1 if forward else 0] if beside else None
        while going and (limit - position if forward else position - limit) > near:
            detection, going = self.next(position, forward, bool(last and last.odds > 0), math.isinf(limit))
            if detection:
                found.append(detection)
                position = detection.stop if forward else detection.start
                going &= not last or min(last.odds, detection.odds) < 0
                last = detection
        return found if forward else found[::-1]


@dataclass(frozen=True)
class _Trial:
    start: float
    stop: float
    tells: bool  # the part that marks this class is there
    odds: float  # of this class against the other
    near: float  # its misfit in the telling part next to the known operation
    body: float  # the share of the other points that fit
    inside: float  # the share of all points that lie in the trace
    fitted: float  # the share of all points that fit
    misfit: float
    costs: Floats  # squared errors over the noise, in the order of the walk

    @classmethod
    def of(cls, level: Level, classifier: Classifier, k: int, position: float, forward: bool) -> "_Trial":
        model, at = classifier.classes[k], np.array([position])
        match = model.shape.match(level, at if forward else None, None if forward else at)
        errors, mean = match.errors[0], model.shape.mean
        inside, known = ~np.isnan(errors), np.nan_to_num(errors)
        local = uniform_filter1d(known**2 / model.variance, max(3, len(mean) // 8))
        # Where the shape is faint, anything quiet fits it. So it must also be there at about its own size.
        fits = inside & (local < 1.5 * classifier.limit)
        present = 1 + (known * fits) @ mean / (fits @ mean**2 + 1e-12) > 0.5
        telling = model.telling
        plain = telling < 2 / len(mean)
        signs = model.signs(match)
        tells = inside @ telling > 0.6 and signs.telling_misfit[0] < classifier.telling_limit
        return cls(
            near=min(_near(model, errors, share, forward) for share in (1 / 4, 1 / 8)),
            start=match.positions[0, 0],
            stop=match.positions[0, -1],
            tells=bool(tells and not signs.mistimed[0]),
            odds=float(signs.odds[0]),
            body=float(present * fits[plain].mean()),
            inside=float(inside.mean()),
            fitted=float(fits.mean()),
            costs=np.minimum(known**2 / model.shape.noise, 12)[:: 1 if forward else -1],
            misfit=float(np.median(local[inside]) + signs.telling_misfit[0]) / 2 if inside.any() else 9,
        )

    def detection(self, odds: float) -> Detection:
        return Detection(self.start, self.stop, odds)


def _near(model: ClassModel, errors: Floats, share: float, forward: bool) -> float:
    """The misfit of the share of an operation that comes first in a walk, where the shape is there at all."""
    points = len(errors)
    count = max(4, int(share * points))
    part = slice(count) if forward else slice(-count, None)
    errors, mean = errors[part], model.shape.mean[part] - model.shape.mean[part].mean()
    if np.isnan(errors).any() or errors.var() > 0.5 * mean.var():
        return np.inf
    weights = model.telling[part] + 0.5 / points
    return float((errors - errors.mean()) ** 2 / model.variance[part] @ weights / weights.sum())


def join(
    classifier: Classifier, segments: Segments, classified: Classification, direction: Direction, budget: int
) -> list[list[Detection]]:
    """The unbroken runs of operations among segments that have been classified."""
    turn = _turn(classifier.classes, direction)
    walker = _Walker(
        segments.level,
        replace(classifier, classes=(classifier.classes[0].turned(turn), classifier.classes[1].turned(turn))),
        direction,
        budget,
    )
    cuts = _cuts(classifier, segments, classified, turn, direction)
    lengths = segments.lengths[classified.known]
    shortest, longest = 0.85 * lengths.min(), 1.25 * lengths.max()

    runs: list[list[Detection]] = []
    for start, stop, detections in _chains(cuts, segments, classified, direction):
        if runs:
            runs[-1] += walker.walk(runs[-1][-1].stop, True, start, runs[-1])
        behind = runs[-1][-1].stop if runs else -np.inf
        if behind > start + 0.4 * shortest:  # the walk fell out of step with the motifs
            runs.append(runs.pop()[:-1] or [Detection(start, start, 0)])
            behind = runs[-1][-1].stop
        detections = walker.walk(start, False, behind, detections) + detections
        first = detections[0].start if detections else start
        if shortest < first - behind < longest:  # one operation that something disturbed
            between = Segments(segments.level, np.array([behind]), np.array([first]))
            odds = walker.classifier.classify(between).odds[0]
            runs[-1] += [Detection(behind, first, odds / 2), *detections]
        elif abs(first - behind) < 0.45 * shortest:
            runs[-1] += detections
        elif detections or (detections := walker.walk(stop, True, stop + shortest, [])):
            runs.append(detections)
    if runs:
        walker.budget = max(walker.budget, 4)
        runs[-1] += walker.walk(runs[-1][-1].stop, True, np.inf, runs[-1])
    runs = [[detection for detection in run if detection.stop > detection.start] for run in runs]
    if direction == "left-to-right":
        return runs
    return [run[leading_background(np.array(run), walker.classifier, walker.level) :] for run in runs]


def _turn(classes: tuple[ClassModel, ClassModel], direction: Direction) -> int:
    """How many points after a motif an operation begins; negative counts back from the next one."""
    order = 1 if direction == "left-to-right" else -1
    return order * min(int(np.searchsorted(np.cumsum(model.telling[::order]), _TELLING)) for model in classes)


def _cuts(
    classifier: Classifier, segments: Segments, classified: Classification, turn: int, direction: Direction
) -> Floats:
    """The boundary between operations in each segment; exact, by warping, where a walk sets out."""
    cuts = (segments.starts if direction == "left-to-right" else segments.stops) + turn
    known = np.pad(classified.known, 1)
    linked = np.pad(segments.linked, 1)
    outer = classified.known & ~(known[:-2] & linked[:-1] & known[2:] & linked[1:])
    for k, model in enumerate(classifier.classes):
        rows = outer & ((classified.odds > 0) == k)
        if rows.any() and turn:
            cuts[rows] = model.shape.fit(segments[rows]).positions[:, turn - (turn < 0)]
    return cuts


def _chains(
    cuts: Floats, segments: Segments, classified: Classification, direction: Direction
) -> list[tuple[float, float, list[Detection]]]:
    """Known segments in a row, as the operations from each one's cut to the next."""
    known = np.flatnonzero(classified.known)
    chains = np.split(known, np.flatnonzero(~segments[known].linked) + 1)
    odds = classified.odds[direction == "right-to-left" :]
    return [
        (cuts[chain[0]], cuts[chain[-1]], [Detection(cuts[i], cuts[i + 1], odds[i]) for i in chain[:-1]])
        for chain in chains
    ]
