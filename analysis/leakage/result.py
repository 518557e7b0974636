"""What TVLA found, in numbers and in words."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .envelope import Envelope
from .extent import Extent
from .scan import LEAK
from .sums import Difference
from .timing import Timing

Verdict = Literal["leak", "pass", "inconclusive"]

_LEAKS_IN_JSON = 100


@dataclass(frozen=True)
class OrderResult:
    order: int
    max_t: float
    at: int
    threshold: float  # at that sample
    leaking: int  # samples


@dataclass(frozen=True)
class CurvePoint:
    """The test as it stood after the first `traces` traces."""

    traces: int
    orders: tuple[OrderResult, ...]


@dataclass(frozen=True)
class TvlaResult:
    """Samples are numbered as in the set, whatever the window. Differences are in the samples' own unit.

    Where a class has too few traces for a t, `max_t` and `threshold` are NaN and `at` is None.
    """

    verdict: Verdict
    source: str
    subject: dict[str, str]  # the target, variant, plan and phase, where the set names them
    rule: str
    order: int
    alpha: float
    counts: tuple[int, int]  # traces in class 0 and class 1, less those in `left_out`
    start: int
    stop: int
    reason: str = ""  # why it is inconclusive
    notes: tuple[str, ...] = ()
    max_t: float = math.nan  # the largest |t| over all samples and orders
    at: int | None = None
    threshold: float = math.nan  # at that sample and order
    orders: tuple[OrderResult, ...] = ()
    leaking: int = 0  # samples that leak at any order
    # Rows of (sample, order, t, threshold), strongest first; at most the strongest 100,000.
    leaks: NDArray[np.void] = field(default_factory=lambda: np.empty(0, LEAK), repr=False)
    detectable: float = math.nan  # the difference of means that reaches the threshold at the median sample
    detectable_worst: float = math.nan  # and at the noisiest one
    step: float = 0.0  # between ADC codes
    clipped: int = 0  # values at an end of the ADC's range
    timing: Timing | None = field(default=None, repr=False)
    curve: tuple[CurvePoint, ...] = field(default=(), repr=False)
    t: NDArray[np.float64] | None = field(default=None, repr=False)  # orders x samples, up to 2^21 samples
    envelope: Envelope | None = field(default=None, repr=False)
    difference: Difference | None = None  # the strongest leak in a sum over samples, or in a clamped sample
    left_out: tuple[int, ...] = ()  # bad traces; those of a second set are numbered on from the first
    interleaved: bool = True  # False if the classes were recorded one after the other, or in long runs
    extent: Extent | None = None  # how much of the operation was tested
    unmodelled: tuple[str, ...] = ()  # what the firmware did that the simulator let through without a model
    ignored: int = 0  # samples of the window that the caller kept out of the test
    model_name: str | None = None  # of the simulator, as are the next two
    model_fitted: bool | None = None
    model_label: str | None = None
    doubts: tuple[str, ...] = field(default=(), repr=False)  # `reason`, and notes that would stand in for it

    @property
    def samples(self) -> int:
        return self.stop - self.start

    @property
    def leaking_samples(self) -> NDArray[np.int64]:
        """The samples in `leaks`, in order."""
        return np.unique(self.leaks["sample"])

    @property
    def traces_to_detection(self) -> int | None:
        """The first point of the curve from which on every point shows a leak."""
        found = None
        for point in reversed(self.curve):
            if not any(each.leaking for each in point.orders):
                break
            found = point.traces
        return found

    def summary(self) -> str:
        """The verdict and its grounds, and for simulated traces their model."""
        return f"{self._verdict()} Model: {self.model_label}." if self.model_label else self._verdict()

    def _verdict(self) -> str:
        data = f"{self.counts[0]:,} + {self.counts[1]:,} {self.source} traces"
        if self.verdict == "inconclusive":
            return f"Inconclusive on {data}: {self.reason}."
        if self.verdict == "pass":
            return (
                f"No leak found in {data} of {self.samples:,} samples: {self._peak()}; "
                f"a difference of {self.detectable:.3g} between the classes' means would have shown."
                + (f" This tests {self.extent.summary()}." if self.extent else "")
            )
        findings = []
        if self.leaking:
            findings.append(f"{self.leaking:,} of {self.samples:,} samples leak, and {self._peak()}")
        if self.difference and (not self.leaking or abs(self.difference.t) > 2 * self.max_t):
            findings.append(self.difference.summary())
        if self.timing and self.timing.leak:
            findings.append(f"the timing leaks, as {self.timing.summary()}")
        return f"Leak in {data}: {'; '.join(findings)}."

    def _peak(self) -> str:
        order = f" at order {max(self.orders, key=lambda each: each.max_t).order}" if self.order > 1 else ""
        halves = " in each half" if self.rule == "classic" else ""
        size = f"{self.max_t:.2f}" if self.max_t < 1e6 else f"{self.max_t:.1e}"
        return (
            f"the largest |t| is {size}{order} at sample {self.at} (threshold {self.threshold:.2f}{halves})"
        )

    def to_json(self) -> dict[str, Any]:
        """Plain values, with None in place of NaN."""
        numbers = ("max_t", "threshold", "detectable", "detectable_worst", "step")
        plain = ("at", "source", "subject", "rule", "order", "alpha", "samples", "leaking", "clipped")
        timing = self.timing and {k: v for k, v in vars(self.timing).items() if k != "durations"}
        return {
            "verdict": self.verdict,
            **{name: value if math.isfinite(value := getattr(self, name)) else None for name in numbers},
            **{name: getattr(self, name) for name in plain},
            **{name: getattr(self, name) for name in ("model_name", "model_fitted", "model_label")},
            "traces": sum(self.counts),
            "counts": list(self.counts),
            "window": f"{self.start}:{self.stop}",
            "share_tested": self.extent and self.extent.share,
            "share_of": self.extent and self.extent.of,
            "left_out": list(self.left_out),
            "ignored": self.ignored,
            "interleaved": self.interleaved,
            "difference": self.difference and asdict(self.difference),
            "orders": [asdict(each) for each in self.orders],
            "leaks": [
                dict(zip(LEAK.names or (), row, strict=True)) for row in self.leaks[:_LEAKS_IN_JSON].tolist()
            ],
            "timing": timing,
            "curve": [asdict(point) for point in self.curve],
            "traces_to_detection": self.traces_to_detection,
            "reason": self.reason or None,
            "notes": list(self.notes),
            "unmodelled": list(self.unmodelled),
            "summary": self.summary(),
        }
