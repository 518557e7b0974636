"""Learning templates from files whose traces are rows of equal segments, each with a label."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leaklab.traces import InputError, Progress, TraceSet, reporting
from leaklab.traces.traceset import BLOCK_SAMPLES

from ...signal.arrays import Flags, Floats, Integers
from ...statistics.moments import Moments
from .pattern import Pattern
from .points import Points, check_count, points_of, survey
from .reader import Check, Reader, check_on
from .templates import USUAL_POINTS, Gaussians, check_method, covariance

MOST_CLASSES = 256

_FOLDS = 4  # each part of the training is held back in turn,
_ENOUGH_CHECKED = 2000  # until so many segments have been: a share is then known to 1%


@dataclass(frozen=True)
class Averaged:
    """Templates for the mean of `traces` traces, and the covariance of what differs from trace to trace.

    Averaging lowers that noise, but not what differs from place to place, and templates must weigh the two
    as the target does.
    """

    gaussians: Gaussians
    traces: int
    noise: Floats

    @classmethod
    def learn(cls, features: NDArray[Any], labels: Integers, classes: int, method: str) -> "Averaged":
        """`features` is repeats x segments x points."""
        mean = features.mean(axis=0, dtype=float)
        gaussians, repeats = Gaussians.learn(mean, labels, classes, method), len(features)
        if repeats == 1:
            return cls(gaussians, 1, np.zeros((1, 1, 1)))
        groups = [labels >= 0] if method == "lda" else [labels == each for each in range(classes)]
        noises = ((features[:, rows] - mean[rows]).reshape(-1, mean.shape[1]) for rows in groups)
        noise = np.array([covariance(each, len(each) // repeats * (repeats - 1)) for each in noises])
        return cls(gaussians, repeats, noise)

    def of(self, traces: int) -> Gaussians:
        more = max(1 / traces - 1 / self.traces, 0) * self.noise
        return replace(self.gaussians, covariances=self.gaussians.covariances + more)


@dataclass(frozen=True)
class Profile:
    """All that training gives. It holds no trace."""

    classes: Integers = field(repr=False)
    method: str
    segments: int  # in a trace
    points: Points = field(repr=False)
    pattern: Pattern = field(repr=False)
    templates: Averaged = field(repr=False)
    checks: tuple[Check, ...] = field(repr=False)  # for means of ever more traces, from 1 on
    traces: int
    source: str

    def reader(self, traces: int) -> Reader:
        """For the mean of so many traces."""
        check = [each for each in self.checks if each.traces <= traces][-1]
        return Reader(self.templates.of(traces), check)


def train_templates(
    training: TraceSet | ArrayLike,
    labels: ArrayLike,
    *,
    segments: int = 1,
    method: str = "lda",
    points: str = "snr",
    count: int | None = None,
    shuffle: bool = False,
    progress: Progress | None = None,
) -> Profile:
    """Learn what the labels look like. The arguments are those of `template`."""
    method, traces = check_method(method), as_set(training)
    count = check_count(USUAL_POINTS[method] if count is None else count)
    length = segment_length(traces, segments)
    classes, numbers, folds = _arranged(labels, len(traces), segments, shuffle)
    needed = min(-(-_ENOUGH_CHECKED * _FOLDS // len(numbers)), _FOLDS)
    held = [folds == fold for fold in range(needed)]

    def surveyed(left_out: Flags) -> tuple[Moments, float]:
        table = np.resize(np.where(left_out, -1, numbers), (len(traces), segments))
        parts = ((block.reshape(-1, length), table[rows].ravel()) for rows, block in blocks(traces, segments))
        return survey(parts, len(classes))

    # Points that were chosen with a segment in view would flatter the templates on it.
    choices = []
    for left_out in reporting([*held, folds < 0], progress, needed + 2):
        moments, step = surveyed(left_out)
        choices.append(points_of(moments, step, points, count))
    wanted = np.unique(np.concatenate([each.samples for each in choices]))
    features = np.concatenate([block[..., wanted] for _, block in blocks(traces, segments)])
    features = features.reshape(-1, len(numbers), len(wanted))
    *trials, whole = (features[..., np.searchsorted(wanted, each.samples)] for each in choices)

    tried = [
        (Averaged.learn(some[:, ~rows], numbers[~rows], len(classes), method), some[:, rows], numbers[rows])
        for some, rows in zip(trials, held, strict=True)
    ]
    sizes = sorted({*(1 << power for power in range(len(whole).bit_length())), len(whole)})
    checks = tuple(
        check_on([(each.of(size), _means(rows, size), truth) for each, rows, truth in tried], size)
        for size in sizes
    )
    templates, pattern = Averaged.learn(whole, numbers, len(classes), method), Pattern.of(moments)
    if progress:
        progress(1, 1)
    return Profile(
        classes, method, segments, choices[-1], pattern, templates, checks, len(traces), traces.source
    )


def _means(features: NDArray[Any], size: int) -> Floats:
    """Over `size` repeats at a time, until there are enough."""
    groups = min(len(features) // size, -(-_ENOUGH_CHECKED // features.shape[1]))
    return np.asarray(
        features[: groups * size].reshape(groups, size, *features.shape[1:]).mean(axis=1, dtype=float)
    )


def _arranged(
    labels: ArrayLike, traces: int, segments: int, shuffle: bool
) -> tuple[Integers, Integers, Integers]:
    """The classes; and for each label the number of its class, and the fold that holds it back."""
    given = np.ravel(labels)
    if len(given) not in (segments, traces * segments):
        raise InputError(
            f"expected a label for each of {segments} segments, or {traces * segments} for those of all "
            f"{traces} traces, not {len(given)}; --segments says how many a trace has"
        )
    if given.dtype.kind not in "biuf" or not np.all(np.mod(given, 1) == 0):
        raise InputError("labels must be whole numbers")
    if segments > 1 and (given.reshape(-1, segments) == given[:segments]).all():
        given = given[:segments]  # one secret, written out for each trace: its places are no new evidence
    classes, numbers, sizes = np.unique(given.astype(np.int64), return_inverse=True, return_counts=True)
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise InputError(f"the labels must have 2 to {MOST_CLASSES} different values, not {len(classes)}")
    if sizes.min() < _FOLDS:
        raise InputError(
            f"each label must come at least {_FOLDS} times, and {classes[sizes.argmin()]} does not"
        )
    rng, folds = np.random.default_rng(0), np.zeros(len(given), np.int64)
    numbers = rng.permutation(numbers) if shuffle else numbers
    for number, size in enumerate(sizes):
        folds[rng.permutation(np.flatnonzero(numbers == number))] = np.arange(size) % _FOLDS
    return classes, numbers, folds


def as_set(traces: TraceSet | ArrayLike) -> TraceSet:
    return traces if isinstance(traces, TraceSet) else TraceSet.from_array(traces)


def segment_length(traces: TraceSet, segments: int) -> int:
    if not len(traces) or np.ptp(traces.lengths) or not traces.lengths[0]:
        raise InputError("a profiled attack needs traces, all of one length; align and crop them first")
    if segments < 1 or traces.lengths[0] % segments:
        raise InputError(f"traces of {traces.lengths[0]} samples do not split into {segments} equal segments")
    return int(traces.lengths[0]) // segments


def blocks(
    traces: TraceSet, segments: int, rows: slice = slice(None)
) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Some rows at a time, as traces x segments x samples."""
    width = int(traces.lengths[0])
    height = max(1, BLOCK_SAMPLES // width)
    start, stop, _ = rows.indices(len(traces))
    for first in range(start, stop, height):
        some = slice(first, min(first + height, stop))
        yield some, traces.samples[some, :width].reshape(-1, segments, width // segments)
