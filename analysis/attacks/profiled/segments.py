"""Profiled attacks on files whose traces are rows of equal segments, each with a label."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from leaklab.traces import InputError, TraceSet
from leaklab.traces.traceset import BLOCK_SAMPLES, Progress

from ...signal.arrays import Flags, Floats, Integers
from ...statistics.checks import require_finite
from .points import Points, choose_points
from .templates import METHODS, USUAL_POINTS, Templates, beats_chance, check_method

MOST_CLASSES = 256

_HELD_BACK = 4  # one part in so many tests the templates


@dataclass(frozen=True)
class TemplateResult:
    labels: Integers = field(repr=False)  # the likeliest for each segment
    works: bool  # whether the templates beat chance on training data that they had not seen
    accuracy: float  # there
    classes: Integers = field(repr=False)
    scores: Floats = field(repr=False)  # log likelihoods, as segments x classes
    points: Points = field(repr=False)
    method: str
    traces: int
    source: str

    @property
    def value(self) -> int | None:
        """The labels as the digits of one number, the first on top, if the classes are 0 to 2^k - 1."""
        width = len(self.classes).bit_length() - 1
        if not self.works or not np.array_equal(self.classes, np.arange(1 << width)):
            return None
        return int("".join(f"{label:0{width}b}" for label in self.labels), 2)

    def right(self, truth: ArrayLike) -> int:
        """How many segments were read rightly. It is for the evaluator, after the attack."""
        truth = np.ravel(truth)
        if len(truth) != len(self.labels):
            raise InputError(
                f"the truth has {len(truth)} labels, and a trace has {len(self.labels)} segments"
            )
        return int((truth == self.labels).sum())

    def summary(self) -> str:
        test = f"{self.accuracy:.1%} of the training segments that were held back"
        if not self.works:
            return f"The template attack failed: it reads {test}, which is no better than chance."
        return (
            f"The template attack ({METHODS[self.method]}, {len(self.points.samples)} points) read "
            f"{len(self.labels):,} segments from {self.traces:,} {self.source} traces. "
            f"It reads {test}."
        )

    def to_json(self) -> dict[str, Any]:
        confidence = special.softmax(self.scores, axis=1).max(axis=1)
        return {
            "labels": self.labels.tolist() if self.works else None,
            "value": None if self.value is None else f"{self.value:x}",
            "confidence": confidence.round(4).tolist() if self.works else None,
            "accuracy": round(self.accuracy, 4),
            "points": self.points.samples.tolist(),
            **{name: getattr(self, name) for name in ("method", "traces", "source")},
            "summary": self.summary(),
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
) -> TemplateResult:
    """Learn from `training` what its labels look like, and read those of `target`.

    Every trace is `segments` equal parts. `labels` has one for each part, if all training traces share them,
    or else that for each trace in turn. All traces of `target` hold one secret, and are averaged.
    `points` and `count` are as in `choose_points`. `shuffle` mixes up the labels, for a control.
    """
    method = check_method(method)
    count = USUAL_POINTS[method] if count is None else count
    training, target = (
        each if isinstance(each, TraceSet) else TraceSet.from_array(each) for each in (training, target)
    )
    length, other = (_segment_length(each, segments) for each in (training, target))
    if length != other:
        raise InputError(
            f"a segment has {length} samples in the training traces, and {other} in the target's"
        )
    classes, table, held = _arranged(labels, len(training), segments, shuffle)

    kept = np.where(held, -1, table)
    examples = (
        (block.reshape(-1, length), kept[rows].ravel())
        for rows, block in _blocks(training, segments, progress)
    )
    chosen = choose_points(examples, len(classes), points, count)
    features = np.concatenate([block[..., chosen.samples] for _, block in _blocks(training, segments)])

    # Averaging lowers the noise, but not what differs from place to place. Templates must weigh the two as
    # the target does, so training traces that share their labels are averaged as far as the target's are.
    shared = np.size(labels) < table.size
    if shared:
        groups = max(len(training) // len(target), 1)
        features = np.array([group.mean(axis=0) for group in np.array_split(features, groups)])
        table, held = table[:groups], held[:groups]

    trial = Templates(features[~held], table[~held], len(classes), method).scores(features[held])
    accuracy, truth = float(np.mean(trial.argmax(axis=1) == table[held])), table[held]
    if shared:  # a place counts once in the test, however many traces have it
        trial, truth = trial.reshape(len(table), -1, len(classes)).sum(axis=0), table[0, held[0]]

    templates = Templates(features.reshape(table.size, -1), table.ravel(), len(classes), method)
    total = sum(block[..., chosen.samples].sum(axis=0, dtype=float) for _, block in _blocks(target, segments))
    require_finite(np.sum(total, axis=0))
    scores = templates.scores(np.asarray(total) / len(target))
    works, read = beats_chance(trial.argmax(axis=1), truth), classes[scores.argmax(axis=1)]
    return TemplateResult(read, works, accuracy, classes, scores, chosen, method, len(target), target.source)


def _segment_length(traces: TraceSet, segments: int) -> int:
    if not len(traces) or np.ptp(traces.lengths):
        raise InputError("a profiled attack needs traces, all of one length; align and crop them first")
    if segments < 1 or traces.lengths[0] % segments:
        raise InputError(f"traces of {traces.lengths[0]} samples do not split into {segments} equal segments")
    return int(traces.lengths[0]) // segments


def _arranged(
    labels: ArrayLike, traces: int, segments: int, shuffle: bool
) -> tuple[Integers, Integers, Flags]:
    """The classes; and as traces x segments, the number of each one's class and whether it is held back."""
    given = np.ravel(labels)
    if len(given) not in (segments, traces * segments):
        raise InputError(
            f"expected a label for each of {segments} segments, or {traces * segments} for those of all "
            f"{traces} traces, not {len(given)}; --segments says how many a trace has"
        )
    if given.dtype.kind not in "biuf" or not np.all(np.mod(given, 1) == 0):
        raise InputError("labels must be whole numbers")
    classes, numbers, sizes = np.unique(given.astype(np.int64), return_inverse=True, return_counts=True)
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise InputError(f"the labels must have 2 to {MOST_CLASSES} different values, not {len(classes)}")
    if sizes.min() < _HELD_BACK:
        raise InputError(
            f"each label must come at least {_HELD_BACK} times, and {classes[sizes.argmin()]} does not"
        )
    rng, held = np.random.default_rng(0), np.zeros(len(given), bool)
    numbers = rng.permutation(numbers) if shuffle else numbers
    for number in range(len(classes)):
        held[rng.permutation(np.flatnonzero(numbers == number))[::_HELD_BACK]] = True
    return classes, np.resize(numbers, (traces, segments)), np.resize(held, (traces, segments))


def _blocks(
    traces: TraceSet, segments: int, progress: Progress | None = None
) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Some rows at a time, as traces x segments x samples."""
    width = int(traces.lengths[0])
    height = max(1, BLOCK_SAMPLES // width)
    for first in range(0, len(traces), height):
        rows = slice(first, min(first + height, len(traces)))
        yield rows, traces.samples[rows, :width].reshape(-1, segments, width // segments)
        if progress:
            progress(rows.stop, len(traces))
