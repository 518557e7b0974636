"""The runs behind measured or imported traces, and where their cycles lie in the recording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.audit.lockstep import Path as Run
from leaklab.audit.variations import counterparts
from leaklab.calibration import Alignment, Comparison, RecordedRuns
from leaklab.capture import SimulatorBench, Subject, Trial
from leaklab.capture.simulator import DELAYS, Model
from leaklab.traces import InputError, Window

from .mix import Mix
from .reruns import MOST_PAIRS, Integers, Reruns

_PHASES = 4  # of a cycle, at which the model's pulse is read


def own_alignment(comparison: Comparison) -> Alignment:
    """`compare` aligns by the best model that it knows. Another may show the same effects a cycle sooner."""
    overlay, alignment = comparison.overlay, comparison.alignment
    recorded, expected = (np.diff(each) for each in (overlay.pulses(DELAYS), overlay.power(comparison.model)))
    fits = [np.nansum(recorded[:, lag : lag + expected.shape[1]] * expected) for lag in range(2 * DELAYS + 1)]
    lag = int(np.argmax(fits)) - DELAYS
    return replace(alignment, start=alignment.start + lag * alignment.samples_per_cycle)


@dataclass(frozen=True)
class Aligned(Reruns):
    subject: Subject[Any]
    model: Model
    comparison: Comparison

    @classmethod
    def of(cls, comparison: Comparison) -> "Aligned":
        if comparison.doubt:
            raise InputError(f"no line can be named, since {comparison.doubt}")
        return cls(comparison.overlay.runs.subject, comparison.model.changed(jitter=0), comparison)

    @property
    def bench(self) -> SimulatorBench:
        return self._runs.bench

    @cached_property
    def mix(self) -> Mix:
        return Mix.of(self.model, _PHASES)

    def trial(self, index: int) -> Trial:
        return self._runs.trial(index)

    def covers(self, samples: Integers) -> NDArray[np.bool_]:
        cycles = self._cycles_of(samples)
        return (cycles >= 0) & (self._usual.is_steady | (cycles < self.comparison.overlay.cycles.stop))

    def position(self, samples: Integers) -> tuple[Integers, Integers]:
        """The peak of the recording's pulse is laid on that of the model's."""
        usual, cycles = self._usual, self._cycles_of(samples)
        past_peak = (samples - usual.samples(0, cycles)) / usual.samples_per_cycle - usual.peak / usual.phases
        peak = np.abs(self.model.taps(_PHASES)).max(axis=1).argmax()
        return np.divmod(_PHASES * cycles + peak + np.rint(_PHASES * past_peak).astype(np.int64), _PHASES)

    def cycles(self, samples: Window) -> Window:
        if samples.stop is None:
            return Window()
        first, last = self._cycles_of(np.array([samples.start, samples.stop - 1])).clip(0).tolist()
        return Window(min(first, last), last + 1)

    def counterparts(self, indices: Sequence[int], cycles: int | None) -> Iterator[tuple[Run, Run]] | None:
        campaign = self._runs.campaign
        if not campaign or not campaign.plan.has_classes:
            return None
        pairs = (counterparts(campaign, index) for index in indices[:MOST_PAIRS])
        return ((self.path(first, cycles), self.path(second, cycles)) for first, second in pairs)

    @property
    def notes(self) -> list[str]:
        comparison = self.comparison
        fit = f"mean r {comparison.mean_r or 0:.2f}, {comparison.slips:,} slips"
        notes = [
            f"the lines come from aligning the traces with their simulation ({fit}), and the causes from the "
            f"model {comparison.to_json()['model_label']}"
        ]
        if unknown := self._runs.unknown:
            notes.append(
                f"nothing gives {' or '.join(unknown)}, so the simulation makes it up; --field gives it"
            )
        return notes

    @property
    def _runs(self) -> RecordedRuns:
        return self.comparison.overlay.runs

    @cached_property
    def _usual(self) -> Alignment:
        """That of the median trace, as a t-test takes all to be in step."""
        return replace(own_alignment(self.comparison), shifts=np.zeros(1), slips={})

    def _cycles_of(self, samples: Integers) -> Integers:
        return self._usual.cycles(0, int(samples.max(initial=0)) + 1)[samples]
