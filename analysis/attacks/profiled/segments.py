"""Reading the labels of a target whose traces are rows of equal segments."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from leaklab.traces import InputError, Progress, TraceSet

from ...keys.rank import MOST_BITS, RankCurve, curve_runs, key_rank
from ...leakage.reading import model_in, unmodelled_in
from ...signal.arrays import Floats, Integers
from ...statistics.checks import require_finite
from ..ranked import RankedResult
from .pattern import Adaptation, Unlike
from .points import Points
from .templates import METHODS
from .training import Profile, as_set, blocks, segment_length, train_templates

_REFUTED = 1e-4  # the chance of so many wrong segments, if the stated probabilities held
_FAINT = 0.25  # of the lead over guessing that the templates had in training


@dataclass(frozen=True)
class TemplateResult(RankedResult):
    name = "The template attack"

    labels: Integers = field(repr=False)  # the likeliest for each segment
    works: bool  # the templates beat chance on training data held back, and the target resembles that
    accuracy: float  # there
    classes: Integers = field(repr=False)
    scores: Floats = field(repr=False)  # log likelihoods, as segments x classes
    points: Points = field(repr=False)
    method: str
    traces: int
    source: str
    confidence: Floats = field(repr=False)  # the probability that each label is right
    adaptation: Adaptation | None = None  # None if the target does not resemble the training
    runs: dict[int, list[Floats]] = field(default_factory=dict, repr=False)  # scores from fewer traces
    agreeing: int | None = None  # segments; `against` sets this, the rank and the curve

    @property
    def value(self) -> int | None:
        """The labels as the digits of one number, the first on top, if the classes are 0 to 2^k - 1.

        It is the likeliest reading, and no claim: see `expected_errors`.
        """
        width = len(self.classes).bit_length() - 1
        if not self.works or not np.array_equal(self.classes, np.arange(1 << width)):
            return None
        return int("".join(f"{label:0{width}b}" for label in self.labels), 2)

    @property
    def exponent(self) -> int | None:
        """The value, once the truth has confirmed it."""
        return self.value if self.agreeing == len(self.labels) else None

    @property
    def readings(self) -> list[int]:
        return [] if self.value is None else [self.value]

    @property
    def expected_errors(self) -> float:
        return float((1 - self.confidence).sum())

    def right(self, truth: ArrayLike) -> int:
        """How many segments were read rightly. It is for the evaluator, after the attack."""
        truth = np.ravel(truth)
        if len(truth) != len(self.labels):
            raise InputError(
                f"the truth has {len(truth)} labels, and a trace has {len(self.labels)} segments"
            )
        return int((truth == self.labels).sum())

    def against(self, truth: ArrayLike) -> "TemplateResult":
        """As the evaluator sees it: with the true labels' rank, and its curve if runs were kept."""
        right, total = self.right(truth), len(self.labels)
        result = replace(self, agreeing=right)
        if not self.works:
            return result
        if special.bdtr(right, total, self.confidence.mean()) < _REFUTED:
            doubt = (
                f"{total - right:,} segments are wrong where {self.expected_errors:,.1f} were expected, so "
                "the target or its labels differ from the training in a way that the traces do not show"
            )
            commonest = np.unique(truth, return_counts=True)[1].max() / total
            is_lucky = special.bdtrc(right - 1, total, commonest) >= _REFUTED
            result = replace(result, doubt=doubt, leak=None if is_lucky else doubt, wrong=True)
        if not np.isin(truth, self.classes).all() or total * np.log2(len(self.classes)) > MOST_BITS:
            return result
        numbers = np.searchsorted(self.classes, np.ravel(truth))
        curve = RankCurve.of(self.runs, numbers) if self.runs else None
        return replace(result, rank=key_rank(self.scores, numbers), curve=curve)

    def summary(self) -> str:
        test = f"{self.accuracy:.1%} of the training segments that were held back"
        if self.doubt and not self.works:
            return f"{self.name} read nothing: {self.doubt}."
        if not self.works:
            return f"{self.name} failed: it reads {test}, which is no better than chance."
        adapted = self.adaptation and self.adaptation.summary()
        return (
            f"{self.name} ({METHODS[self.method]}, {len(self.points.samples)} points) read "
            f"{len(self.labels):,} segments from {self.traces:,} {self.source} traces"
            f"{f', allowing for {adapted}' if adapted else ''}. It reads {test}."
        )

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "labels": self.labels.tolist() if self.works else None,
            "value": None if self.value is None else f"{self.value:x}",
            "confidence": (np.floor(self.confidence * 1e4) / 1e4).tolist() if self.works else None,
            "expected_errors": round(self.expected_errors, 2) if self.works else None,
            "accuracy": round(self.accuracy, 4),
            "points": self.points.samples.tolist(),
            "method": self.method,
            "traces": self.traces,
            "adaptation": self.adaptation and asdict(self.adaptation),
            "right": self.agreeing,
        }


def template(
    training: TraceSet | ArrayLike,
    labels: ArrayLike,
    target: TraceSet | ArrayLike,
    *,
    segments: int = 1,
    method: str = "lda",
    points: str = "snr",
    count: int | None = None,
    shuffle: bool = False,
    progress: Progress | None = None,
    curve: bool = False,
) -> TemplateResult:
    """Learn from `training` what its labels look like, and read those of `target`.

    Every trace is `segments` equal parts. `labels` has one for each part, if all training traces share them,
    or else that for each trace in turn. `points` and `count` are as in `choose_points`. `shuffle` mixes up
    the labels, for a control. `target` and `curve` are as in `apply_templates`.
    """
    training, target = as_set(training), as_set(target)
    _check_length(segment_length(training, segments), target, segments)
    how: dict[str, Any] = {"method": method, "points": points, "count": count, "shuffle": shuffle}
    profile = train_templates(training, labels, segments=segments, progress=progress, **how)
    return apply_templates(profile, target, curve=curve)


def apply_templates(
    profile: Profile, target: TraceSet | ArrayLike, *, segments: int | None = None, curve: bool = False
) -> TemplateResult:
    """Read `target`, whose traces all hold one secret and are averaged. By default they have as many
    `segments` as those of the training. With `curve`, ever fewer traces are read too, for `against`."""
    target, segments = as_set(target), segments or profile.segments
    _check_length(len(profile.pattern.mean), target, segments)
    reader, classes = profile.reader(len(target)), profile.classes
    mean = sum(block.sum(axis=0, dtype=float) for _, block in blocks(target, segments)) / np.float64(
        len(target)
    )
    require_finite(np.ravel(mean) ** 2)

    adaptation, doubt, runs = None, None, {}
    try:
        found = profile.pattern.match(mean.mean(axis=0), segments) if reader.check.works else Adaptation()
        features = _features(profile, found, mean.ravel())
        scores = reader.scores(features) if reader.check.works else reader.gaussians.scores(features)
        adaptation = found
    except Unlike as error:
        scores = np.zeros((segments, len(classes)))
        doubt = (
            f"the target does not resemble the training, as {error}; check that both are of the same code, "
            "cut alike and at one sample rate"
        )
    works = adaptation is not None and reader.check.works
    if adaptation and works and curve:
        runs = _runs(profile, adaptation, target)
    confidence = reader.probabilities(scores).max(axis=1)
    leak = (
        f"about {confidence.sum():,.1f} of {segments:,} segments are read rightly, where guessing gives "
        f"{segments / len(classes):,.1f}"
    )
    guessing = 1 / len(classes)
    is_faint = confidence.mean() - guessing < _FAINT * (reader.check.accuracy - guessing)
    if works and is_faint and special.bdtrc(int(confidence.sum()), segments, guessing) > _REFUTED:
        works, doubt = (
            False,
            "the target is so much noisier than the training that its reading would be a guess",
        )
    read = classes[scores.argmax(axis=1)], works, reader.check.accuracy, classes, scores
    settings = profile.points, profile.method, len(target), target.source
    result = TemplateResult(
        *read, *settings, confidence, adaptation, runs, leak=leak if works else None, doubt=doubt
    )
    return replace(result, model=model_in([target])[2], unmodelled=unmodelled_in([target]))


def _check_length(length: int, target: TraceSet, segments: int) -> None:
    if (other := segment_length(target, segments)) != length:
        raise InputError(
            f"a segment has {length} samples in the training traces, and {other} in the target's"
        )


def _features(profile: Profile, adaptation: Adaptation, trace: Floats) -> Floats:
    """Segments x points, as the training's bench would have recorded them."""
    starts = np.arange(0, len(trace), len(profile.pattern.mean)) + adaptation.shift
    columns = starts[:, None] + profile.points.samples
    features = (trace.take(columns, mode="clip") - adaptation.level) / adaptation.gain
    return np.where(
        (columns >= 0) & (columns < len(trace)), features, profile.pattern.mean[profile.points.samples]
    )


def _runs(profile: Profile, adaptation: Adaptation, target: TraceSet) -> dict[int, list[Floats]]:
    """A run in which the classes are not found gives no label a lead."""
    found: dict[int, list[Floats]] = {}
    for size, runs in curve_runs(len(target)).items():
        reader = profile.reader(size)
        for rows in runs:
            total = sum(block.sum(axis=(0, 1), dtype=float) for _, block in blocks(target, 1, rows))
            features = _features(profile, adaptation, np.asarray(total) / size)
            scores: Floats = np.zeros((len(features), len(profile.classes)))
            with suppress(Unlike):
                scores = reader.scores(features)
            found.setdefault(size, []).append(scores)
    return found
