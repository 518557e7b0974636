"""A model as data: weights for each feature and delay, a pulse, and noise. docs/simulator.md has the format.

power[t] = sum of weight[f][d] * features[t - d][f]
sample[P * t + p] = baseline[p] + sum of pulse[P * k + p] * power[t - k] + noise

At another rate than P the pulse is interpolated so that its peak is sampled, and one sample a cycle is that
peak. Below that, a sample is the mean of its cycles, with the noise of one.
"""

import difflib
import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, Strict, field_validator, model_validator

from ..settings import Settings
from .features import DELAYS, FEATURES, SINGLE_LINES, WIRES
from .model import ADC_BITS, Jitter, LeakageModel, Noise

FORMAT = 1
LONGEST_PULSE = 32  # cycles
MOST_SAMPLES_PER_CYCLE = 256

_LARGEST = 1e6  # of any number, so that no sum leaves the range of a float
_BUSY_WIRES, _BUSY_BITS = 8, 12  # a very busy cycle changes this many bits on each of so many wires
_HEAD_ROOM = 6  # standard deviations of the noise


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it must be one line of printable text")
    return text


Number = Annotated[float, Strict(), Field(ge=-_LARGEST, le=_LARGEST)]
ByDelay = Annotated[tuple[Number, ...], Field(min_length=1, max_length=DELAYS)]
Text = Annotated[str, Field(max_length=2000), AfterValidator(_printable)]


class Weights(Settings):
    """For each feature, its weight at each delay. What is left out is zero."""

    fitted: dict[str, ByDelay] = Field(default_factory=dict)  # to recordings
    assumed: dict[str, ByDelay] = Field(default_factory=dict)

    @field_validator("fitted", "assumed")
    @classmethod
    def _known(cls, table: dict[str, ByDelay]) -> dict[str, ByDelay]:
        for name in table:
            if name not in FEATURES:
                close = difflib.get_close_matches(name[:100], FEATURES, n=1)
                advice = f"did you mean {close[0]}?" if close else "see capture.simulator.FEATURES"
                raise ValueError(f"{name[:100]!r} is not a feature; {advice}")
        return table

    @model_validator(mode="after")
    def _marked_once(self) -> Self:
        fitted, assumed = _matrix(self.fitted), _matrix(self.assumed)
        for row, delay in np.argwhere((fitted != 0) & (assumed != 0)):
            raise ValueError(f"{FEATURES[row]} is both fitted and assumed at the delay {delay}")
        if np.abs(fitted + assumed)[np.isin(FEATURES, list(WIRES))].max() < 1 / _LARGEST:
            raise ValueError("those of all wires are zero, so that nothing could ever leak")
        return self


class PowerModel(Settings):
    format: Literal[1] = 1
    name: Annotated[Text, Field(min_length=1, max_length=100)]
    description: Text = ""
    architecture: Text | None = None  # the only one that it runs on
    core: Text | None = None  # the one that it was fitted to
    part: Text | None = None  # the chip that it was fitted to
    origin: tuple[Text, ...] = Field((), max_length=1000)
    samples_per_cycle: Annotated[int, Strict(), Field(ge=1, le=MOST_SAMPLES_PER_CYCLE)]
    pulse: tuple[Number, ...] = Field(min_length=1)  # ADC steps for a unit of power, from its cycle's start
    baseline: tuple[Number, ...]  # the ADC code of no power, for each sample of a cycle
    noise: Annotated[Noise, Strict()]  # a standard deviation, in ADC steps
    noise_elsewhere: Annotated[Noise, Strict()] | None = None  # on any chip but `part`
    own_noise: Annotated[Noise, Strict()] | None = None  # what it was before it was changed
    jitter: Annotated[Jitter, Strict()] = 0  # recording starts up to this many cycles late, at random
    weights: Weights

    @field_validator("format", mode="before")
    @classmethod
    def _readable(cls, version: object) -> object:
        if type(version) is not int or version != FORMAT:
            raise ValueError(
                f"this leaklab reads models of format {FORMAT}; a later one needs a later leaklab"
            )
        return version

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        rate = self.samples_per_cycle
        if len(self.baseline) != rate:
            raise ValueError(f"baseline needs {rate} values, one for each sample of a cycle")
        if len(self.pulse) > LONGEST_PULSE * rate:
            raise ValueError(f"the pulse may last {LONGEST_PULSE} cycles, or {LONGEST_PULSE * rate} samples")
        if np.abs(self.pulse).max() < 1 / _LARGEST:
            raise ValueError("the pulse is all zeros, so that nothing could ever leak")
        return self

    def __hash__(self) -> int:
        return hash((self.name, self.noise, self.jitter, self.pulse))

    @property
    def is_fitted(self) -> bool:
        return any(map(any, self.weights.fitted.values()))

    @property
    def label(self) -> str:
        """The words for a verdict."""
        return self.label_on(self.core)

    def is_fitted_to(self, core: str | None, part: str | None = None) -> bool:
        return (
            self.is_fitted and self.core in (None, core) and (None in (part, self.part) or part == self.part)
        )

    def label_on(self, core: str | None, part: str | None = None) -> str:
        if not self.is_fitted:
            words = "assumed, not fitted"
        elif not self.is_fitted_to(core):
            words = "fitted to another chip, not to this one"
        else:
            words = "fitted to recordings"
            if not self.is_fitted_to(core, part):
                words += f" of the {self.part}, which has the same core"
                if self.noise_elsewhere is not None:
                    words += ", at the noise of the leakiest such chip that is known"
            if any(map(any, self.weights.assumed.values())):
                words += ", with some weights assumed"
        if self.own_noise is not None:
            words += f", with noise of {self.noise:g} in place of {self.own_noise:g}"
        return f"{self.name}, {words}"

    @property
    def sigma(self) -> float:
        return self.noise

    def matrix(self) -> NDArray[np.float64]:
        """The weights, as FEATURES x DELAYS."""
        return _matrix(self.weights.fitted) + _matrix(self.weights.assumed)

    def taps(self, samples: int = 1, cycles: int = 1) -> NDArray[np.float64]:
        """For each sample of a slot, the response to a unit of power in this slot and in those before it."""
        rate, pulse = self.samples_per_cycle, [0, *self.pulse, 0]
        times = self._times(samples)[:, None] + rate * np.arange(len(self.pulse) // rate + 2)
        taps = np.interp(times, np.arange(-1, len(pulse) - 1), pulse)
        if cycles > 1:  # a cycle's response falls into two slots, by where in its own the cycle lies
            lags = np.arange(taps.shape[1]) / cycles
            slots = np.arange(math.ceil(lags[-1]) + 1)
            taps = taps @ np.maximum(0, 1 - np.abs(lags[:, None] - slots))
        return taps[:, : np.flatnonzero(taps.any(axis=0)).max(initial=0) + 1]

    def offsets(self, samples: int = 1) -> NDArray[np.float64]:
        """For each sample of a slot, the ADC code of no power."""
        rate = self.samples_per_cycle
        return np.interp(self._times(samples), np.arange(rate), self.baseline, period=rate)

    def _times(self, samples: int) -> NDArray[np.float64]:
        """When a cycle is sampled, in the pulse's own samples. The peak is never missed."""
        rate = self.samples_per_cycle
        peak, step = int(np.argmax(np.abs(self.pulse))) % rate, rate / samples
        return peak + step * (np.arange(1 - samples, 1) + (rate - 1 - peak) * samples // rate)

    def changed(self, noise: float | None = None, jitter: int | None = None) -> Self:
        own = self.noise if self.own_noise is None else self.own_noise
        noise, jitter = self.noise if noise is None else noise, self.jitter if jitter is None else jitter
        changes = {"noise": noise, "own_noise": None if noise == own else own, "jitter": jitter}
        return self.model_validate(dict(self) | changes)

    def on_part(self, part: str) -> Self:
        """With the noise for that chip, unless one has been chosen."""
        if self.part in (None, part) or self.noise_elsewhere is None or self.own_noise is not None:
            return self
        return self.model_copy(update={"noise": self.noise_elsewhere})

    def on_arm(self, gain: float) -> Self:
        """For wires of 32 bits. The gain takes the noise with it."""
        noises = {"noise": gain * self.noise, "own_noise": self.own_noise and gain * self.own_noise}
        pulse = tuple(gain * each for each in self.pulse)
        return self.model_validate(dict(self) | noises | {"architecture": "arm", "pulse": pulse})

    def unmixed(self) -> Self:
        """A model in which each cycle shows in its own sample alone, as clearly as in all that it reached."""
        matrix, is_wire = self.matrix(), np.isin(FEATURES, list(WIRES))
        weights = np.where(is_wire, np.linalg.norm(matrix, axis=1), matrix.sum(axis=1))
        lowest, highest = (2 * extreme(weights[~is_wire], initial=0) for extreme in (np.min, np.max))
        bits = (
            np.where(np.isin(FEATURES, list(SINGLE_LINES)), 1, 32)
            if self.architecture == "arm"
            else _BUSY_BITS
        )
        highest += np.sort((bits * weights)[is_wire])[-_BUSY_WIRES:].sum()
        peak, margin = np.abs(self.pulse).max(), _HEAD_ROOM * self.noise + 1
        scale = min(1, ((1 << ADC_BITS) - 1) / (peak * (highest - lowest) + 2 * margin))
        marked: dict[str, dict[str, tuple[float]]] = {"fitted": {}, "assumed": {}}
        for name, weight in zip(FEATURES, weights.tolist(), strict=True):
            if weight:
                marked["fitted" if name in self.weights.fitted else "assumed"][name] = (weight,)
        changes = {
            "samples_per_cycle": 1,
            "pulse": (float(scale * peak),),
            "baseline": (float(scale * (margin - peak * lowest)),),
            "noise": float(scale * self.noise),
            "own_noise": None if self.own_noise is None else float(scale * self.own_noise),
            "noise_elsewhere": self.noise_elsewhere and float(scale * self.noise),
            "jitter": 0,
            "weights": marked,
        }
        return self.model_validate(dict(self) | changes)


Model = LeakageModel | PowerModel


def stored_model(stored: Mapping[str, Any]) -> Model:
    """The model that a trace file holds. The classic one has no `format`."""
    return PowerModel.model_validate(stored) if "format" in stored else LeakageModel.model_validate(stored)


def _matrix(table: Mapping[str, tuple[float, ...]]) -> NDArray[np.float64]:
    matrix = np.zeros((len(FEATURES), DELAYS))
    for name, weights in table.items():
        matrix[FEATURES.index(name), : len(weights)] = weights
    return matrix
