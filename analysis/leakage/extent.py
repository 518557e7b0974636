"""Which samples can be tested, and what share of the operation they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import InputError, TraceSet, Window
from leaklab.traces.store.attributes import OPERATION_CYCLES

from .rule import FEWEST_TRACES
from .timing import cycle_counts


def testable(
    lengths: NDArray[np.int64], labels: NDArray[np.int8], window: Window | str | None
) -> tuple[slice, slice]:
    """The samples of `window`, and the first part of them that ten traces of each class reach."""
    used = lengths[labels >= 0] if (labels >= 0).any() else lengths
    if not len(used) or not used.min():
        raise InputError("one of the traces has no samples" if len(used) else "there are no traces")
    wanted = Window.parse(window).within(int(used.max()))
    ends = [np.sort(lengths[labels == label])[-FEWEST_TRACES:][:1] for label in (0, 1)]
    return wanted, slice(wanted.start, max(wanted.start, int(np.concatenate(ends).min(initial=wanted.stop))))


@dataclass(frozen=True)
class Extent:
    """How much was tested of the whole operation or, where the file does not tell its length, of a part."""

    tested: float
    whole: float
    unit: str  # "cycles" or "samples"
    of: str  # "operation", "recording", or a phase such as "phase core"
    cycles: float | None = None  # tested, wherever the file gives its samples a cycle

    @property
    def share(self) -> float:
        return min(self.tested / self.whole, 1.0)

    @property
    def percent(self) -> str:
        """Never rounded up to all."""
        percent = 100 * self.share
        return f"{percent:.2g}%" if percent < 99 else f"{int(10 * percent) / 10:g}%"

    def of_operation(self, cycles: float) -> "Extent":
        return (
            self if self.cycles is None else Extent(self.cycles, cycles, "cycles", "operation", self.cycles)
        )

    def summary(self) -> str:
        tested = min(self.tested, self.whole)
        text = f"{self.percent} of the {self.of} ({tested:,.0f} of {self.whole:,.0f} {self.unit})"
        return text if self.of == "operation" else f"{text}; the file does not give the operation's length"


def extent_of(sets: Sequence[TraceSet], labels: NDArray[np.int8], columns: slice, clipped: int) -> Extent:
    """`clipped` samples among `columns` were not tested."""
    attributes, lengths = sets[0].attributes, np.concatenate([each.lengths for each in sets])[labels >= 0]
    samples = max(float(np.clip(lengths, columns.start, columns.stop).mean()) - columns.start - clipped, 0)
    rate, cycles = attributes.get("samples_per_cycle"), None
    if isinstance(rate, int | float) and rate > 0:
        # Below one a cycle, the simulator's samples are means over cycles, and a scope's skip them.
        cycles = samples / (rate if sets[0].source == "simulated" else max(rate, 1))
    extent = Extent(
        columns.stop - columns.start - clipped, int(lengths.max()), "samples", "recording", cycles
    )

    counts = cycle_counts(sets, labels)
    # Where only some calls of a function were captured, the cycle counts are theirs.
    pulse = 0 if counts is None or "function" in attributes else float(counts[labels >= 0].mean())
    phase = "all" if "interface" in attributes else attributes.get("phase", "all")  # only ours has phases
    whole = pulse if phase == "all" and pulse else attributes.get(OPERATION_CYCLES)
    if isinstance(whole, int | float) and whole > 0:
        return extent.of_operation(whole)
    if cycles is not None and pulse and attributes.get("iterations") == "all":
        return Extent(cycles, pulse, "cycles", f"{phase} phase", cycles)
    return extent
