"""The target's clock, and the ADC's as a multiple of it."""

import math
import time
from typing import Any, NamedTuple

from leaklab.firmware import Image
from leaklab.firmware.builder import KernelImage
from leaklab.traces import InputError

from ..errors import BenchError
from . import vendor
from .models import Model

_SETTLE_SECONDS = 0.25  # the scope's frequency counter lags, and the package keeps its first reading
_SLACK = 0.002  # by which a scope's clock may miss the one that was asked for, with no word from the package
# A Husky that is connected to while its ADC runs above about 150 MHz records garbage
# (newaetech/chipwhisperer 559).
_SAFE_TO_LEAVE_HZ = 100e6


class Sampling(NamedTuple):
    multiple: int  # ADC clocks in a cycle of the target
    step: int  # one ADC sample in this many is kept


def follows_target(scope: Any, model: Model) -> bool:
    """Whether the ADC's clock is made from one that the target gives."""
    if not model.has_fpga:
        return bool(scope.adc.clk_src == "ext")
    clock = scope.clock
    return bool(clock.clkgen_src != "system" or clock.adc_src.startswith("extclk"))


class Clocks:
    """With `hz` the clocks are ours to set. Without, they stay as the user has them."""

    def __init__(self, scope: Any, model: Model, hz: float | None) -> None:
        self._scope, self._model, self.ours = scope, model, hz is not None
        self.hz, self.multiple = 0.0, 0
        if hz is not None:
            self._set_target(hz)
            made = self._read_target()
            if not math.isclose(made, hz, rel_tol=0.03) or made > model.top_rate:
                raise InputError(
                    f"the {model.name} cannot make {hz:,.0f} Hz and sample at it (the nearest clock that "
                    f"it makes is {made:,.0f} Hz); change clock_hz"
                )
        self.read()
        if self.ours:
            self.tune(1)

    def read(self) -> bool:
        """Ask the scope, and say whether anything has changed."""
        before, hz = (self.hz, self.multiple), self._read_target()
        if not 0 < hz <= self._model.top_rate:
            raise InputError(
                f"the {self._model.name} has the target's clock at {hz:,.0f} Hz; call its default_setup()"
            )
        self.hz, self.multiple = hz, self._read_multiple(hz)
        return (self.hz, self.multiple) != before

    def require_fit(self, image: Image) -> None:
        """Our HAL sets a chip up for a part of its range. A user's firmware may use all of it."""
        chip, built = image.chip, isinstance(image, KernelImage)
        least, most = chip.hal_clock_hz if built else chip.clock_hz
        if not least * (1 - _SLACK) <= self.hz <= most * (1 + _SLACK):
            subject = f"leaklab's firmware for the {chip.part}" if built else f"the {chip.part}"
            span = f"{least / 1e6:g} to {most / 1e6:g}" if least else f"up to {most / 1e6:g}"
            setting = "clock_hz" if self.ours else "the scope's clock"
            raise InputError(f"{subject} runs at {span} MHz, not at {self.hz / 1e6:.4g}; change {setting}")

    @property
    def most_cycles_a_sample(self) -> int:
        return self._model.most_step // self._multiples[0]

    def sampling(self, rate: float) -> Sampling:
        """The slowest ADC clock that gives `rate` samples a cycle."""
        model, whole = self._model, rate < 1 or rate == round(rate)
        for multiple in self._multiples:
            step = round(multiple / rate)
            if whole and 1 <= step <= model.most_step and math.isclose(rate * step, multiple, rel_tol=1e-6):
                return Sampling(multiple, step)
        raise InputError(
            f"the {model.name}{'' if self.ours else ', as it is set up,'} cannot take {rate:g} samples a "
            f"cycle; use {self._multiples[-1]}, or that over a whole number, down to one in "
            f"{self.most_cycles_a_sample:,} cycles"
        )

    def tune(self, multiple: int) -> bool:
        """Say whether anything changed. If so the target's clock may have stumbled."""
        if multiple == self.multiple:
            return False
        if not self._model.has_fpga:
            self._scope.adc.clk_freq = multiple * self.hz
        elif self._model.family == "husky":
            with vendor.complaints():
                self._scope.clock.adc_mul = multiple
        else:  # here `adc_mul` takes a value and does nothing with it
            self._scope.clock.adc_src = f"clkgen_x{multiple}"
        time.sleep(_SETTLE_SECONDS)
        before = self.hz
        self.read()
        # A Husky only logs a setting that failed, and makes both clocks anew from one PLL.
        if self.multiple != multiple or not math.isclose(self.hz, before, rel_tol=0.01):
            raise BenchError(f"the {self._model.name} would not run its ADC at {multiple} times the clock")
        self.relock()
        return True

    def locked(self) -> bool:
        return not self._model.has_fpga or bool(self._scope.clock.adc_locked)

    def relock(self) -> None:
        for _ in range(5):
            if self.locked():
                return
            self._scope.clock.reset_adc()
            time.sleep(_SETTLE_SECONDS)
        raise BenchError("the scope's ADC clock will not lock; unplug the scope and plug it in again")

    def shift_phase(self) -> None:
        """A Nano's two clocks start at a random phase to each other. The target's clock stumbles."""
        self._scope.reset_clock_phase()

    def slow_down(self) -> None:
        """Before the scope is let go."""
        if self.ours and self._model.family == "husky" and self.hz * self.multiple > _SAFE_TO_LEAVE_HZ:
            self.tune(1)

    @property
    def _multiples(self) -> list[int]:
        if not self.ours:
            return [self.multiple]
        return [each for each in self._model.multiples if each * self.hz <= self._model.top_rate]

    def _set_target(self, hz: float) -> None:
        if self._model.has_fpga:
            self._scope.clock.clkgen_freq = hz
        else:
            self._scope.adc.clk_src = "int"  # a Nano keeps what the last program set
            self._scope.io.clkout = self._scope.adc.clk_freq = hz

    def _read_target(self) -> float:
        if not self._model.has_fpga:
            return float(self._scope.io.clkout)
        clock = self._scope.clock
        clock._cached_adc_freq = None  # it may date from a time when there was no clock
        if self._model.family != "husky" and clock.adc_src.startswith("extclk"):
            # Measured, so rounded: the last digits would differ when the capture is resumed.
            return float(f"{clock.adc_freq / clock.adc_mul:.3g}")
        return float(clock.clkgen_freq or 0)

    def _read_multiple(self, hz: float) -> int:
        scope, model = self._scope, self._model
        multiple: float
        if not model.has_fpga:
            multiple = 1 if follows_target(scope, model) else scope.adc.clk_freq / hz
        elif model.family == "husky":  # its `adc_mul` is what was asked for, which may be more than it does
            multiple = scope.clock.adc_freq / hz
        else:
            multiple = scope.clock.adc_mul
        if round(multiple) < 1 or not math.isclose(multiple, round(multiple)):
            raise InputError("the scope must sample at a whole multiple of the target's clock")
        return round(multiple)
