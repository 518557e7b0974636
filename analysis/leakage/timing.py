"""The timing test: do the two classes take the same time?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import TraceSet

from ..statistics.moments import Moments
from .outliers import favoured_class
from .rule import Rule
from .sums import leak_level

_FAR = 10  # median distances from the median
_FEW_DURATIONS = 16


@dataclass(frozen=True)
class Timing:
    """Pairs are (class 0, class 1). The test is of the mean (order 1) and of the spread (order 2)."""

    unit: str  # "cycles" of the whole operation, or "samples" of the trace
    leak: bool
    order: int  # the one that came closest to its threshold, or went furthest past it
    t: float
    threshold: float
    means: tuple[float, float]
    deviations: tuple[float, float]
    durations: tuple[NDArray[np.int64], NDArray[np.int64]]
    ranked: bool = False  # t is that of the durations' ranks, since a few far ones drown the plain t
    doubt: str = ""  # on a duration that is too rare for any test, and that one class lacks

    @property
    def constant(self) -> bool:
        return self.means[0] == self.means[1] and not any(self.deviations)

    def summary(self) -> str:
        if self.constant:
            return f"every trace takes {self.means[0]:,.0f} {self.unit}"
        fixed, random = (f"{m:,.1f} ± {d:,.1f}" for m, d in zip(self.means, self.deviations, strict=True))
        return (
            f"the classes take {fixed} and {random} {self.unit} (|t| = {abs(self.t):.2f} "
            f"{'on ranks ' if self.ranked else ''}at order {self.order}, threshold {self.threshold:.2f})"
        )


def cycle_counts(sets: Sequence[TraceSet], labels: NDArray[np.int8]) -> NDArray[np.int64] | None:
    """If every trace has one."""
    if not all("cycles" in each.metadata for each in sets):
        return None
    cycles = np.concatenate([np.asarray(each.metadata["cycles"]).reshape(-1) for each in sets])
    known = cycles.dtype.kind in "iuf" and len(cycles) == len(labels) and (cycles[labels >= 0] >= 0).all()
    return np.where(labels >= 0, cycles, 0).astype(np.int64) if known else None


def timing_test(sets: Sequence[TraceSet], labels: NDArray[np.int8], alpha: float) -> Timing:
    """Test the traces' lengths, and their cycle counts if all have one; return the more telling."""
    measures = {"samples": np.concatenate([each.lengths for each in sets]).astype(np.int64)}
    if (cycles := cycle_counts(sets, labels)) is not None:
        measures = {"cycles": cycles, **measures}
    measures, labels = {unit: values[labels >= 0] for unit, values in measures.items()}, labels[labels >= 0]
    tests = [_compare(unit, values, labels, alpha / len(measures)) for unit, values in measures.items()]
    best = max(tests, key=lambda test: abs(test.t) / test.threshold)
    if best.leak or all(test.constant for test in tests):
        return best
    for unit, values in measures.items():
        if (ranked := _compare(unit, values, labels, leak_level(alpha) / len(measures), ranked=True)).leak:
            return ranked
    doubts = (doubt for unit, values in measures.items() for doubt in _rare(unit, values, labels))
    return replace(best, doubt=next(doubts, ""))


def _compare(
    unit: str, values: NDArray[np.int64], labels: NDArray[np.int8], alpha: float, ranked: bool = False
) -> Timing:
    fixed, random = values[labels == 0], values[labels == 1]
    if ranked:
        ordered = np.sort(values)
        values = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, side="right")
    moments = Moments(2, 4, 1)
    moments.update(values[:, None], labels.astype(np.int64))
    judged = Rule(2, alpha / 2).judge(
        moments, 1, np.array([values.min()], float), np.array([values.max()], float)
    )
    row = int((np.abs(judged.t) / judged.threshold).argmax())
    return Timing(
        unit=unit,
        leak=bool(judged.leaks.any()),
        order=row + 1,
        t=float(judged.t[row, 0]),
        threshold=float(judged.threshold[row, 0]),
        means=(float(fixed.mean()), float(random.mean())),
        deviations=(float(fixed.std(ddof=1)), float(random.std(ddof=1))),
        durations=(fixed, random),
        ranked=ranked,
    )


def _rare(unit: str, values: NDArray[np.int64], labels: NDArray[np.int8]) -> Iterator[str]:
    for label in (0, 1):
        own, others = values[labels == label], values[labels != label]
        odd = others[others != own[0]]
        # One or two short traces are more likely cut off than quick. Cycle counts are exact.
        if not np.ptp(own) and len(odd) and (unit == "cycles" or len(odd) > 2 or odd.max() > own[0]):
            yield (
                f"every trace of class {label} takes {own[0]:,} {unit}, and {len(odd):,} of class "
                f"{1 - label} take {_span(odd)}"
            )
    distances = np.abs(values - np.median(values))
    kinds = np.unique(values)
    groups = [(distances > _FAR * np.median(distances), 1)]
    if len(kinds) <= _FEW_DURATIONS:
        groups += [(values == kind, len(kinds)) for kind in kinds]
    for rows, tests in groups:
        if (favoured := favoured_class(rows, labels, tests)) is not None:
            yield (
                f"{np.count_nonzero(rows & (labels == favoured)):,} of the {rows.sum():,} traces that take "
                f"{_span(values[rows])} {unit} are of class {favoured}"
            )


def _span(values: NDArray[np.int64]) -> str:
    return f"{values.min():,} to {values.max():,}" if np.ptp(values) else f"{values[0]:,}"
