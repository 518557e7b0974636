"""How to record an operation that is far longer than a scope's buffer, and which part that covers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from leaklab.traces import InputError, Window

from ..bench import Acquisition
from ..recording.campaign import Campaign
from ..recording.runs import require_repeatable, samples_in
from ..subject.phases import Span
from ..subject.trial import is_randomised
from .scopes import Scope
from .settings import ChipWhispererSettings
from .stepping import can_step

_HEADROOM = 1.1  # for runs that take longer than the one that was timed


@dataclass(frozen=True)
class Planner:
    scope: Scope
    settings: ChipWhispererSettings

    def buffered(self, start: int, rate: float) -> int:
        """How many samples the buffer holds, from number `start` on."""
        return self.scope.holds(start, self.scope.clocks.sampling(rate).step)

    def in_one_run(self, start: int, rate: float) -> int:
        return max(self.buffered(start, rate), self.settings.longest_stream * self._streams(rate))

    def fits(self, acquisition: Acquisition) -> bool:
        window, rate = acquisition.window, acquisition.samples_per_cycle
        return window.stop is not None and window.stop - window.start <= self.in_one_run(window.start, rate)

    def piece(self, acquisition: Acquisition, cycles: int) -> Acquisition:
        """As much of the window's start as one run records, if runs take about `cycles`."""
        start, rate = acquisition.window.start, acquisition.samples_per_cycle
        if not (most := self.in_one_run(start, rate)):
            raise self._out_of_reach(rate)
        expected = max(start + self.buffered(start, rate), math.ceil(cycles * rate * _HEADROOM))
        return replace(
            acquisition, window=Window(start, min(acquisition.window.stop or expected, start + most))
        )

    def cover(self, campaign: Campaign, cycles_of: Callable[[Campaign], int]) -> tuple[Campaign, int]:
        """A rate or a window that the user has chosen stands. Otherwise the `coverage` setting decides."""
        model, wish = self.scope.model, self.settings.coverage
        if (wish == "stream" and not model.stream_bits) or (wish == "decimate" and not model.has_fpga):
            raise InputError(f'the {model.name} cannot {wish}; set coverage = "auto"')
        free = campaign.samples_per_cycle is None and campaign.window == Window()
        campaign = replace(campaign, samples_per_cycle=campaign.samples_per_cycle or 1.0)
        held = self.buffered(0, campaign.samples_per_cycle or 1)
        cycles = cycles_of(campaign)
        if free and cycles > held:
            if wish == "iterations" or (wish == "auto" and not model.has_fpga):
                campaign, cycles = _from_the_loop(campaign, cycles, held, cycles_of)
            else:
                campaign = self._whole_phase(campaign, cycles)
        return replace(campaign, coverage=self._describe(campaign, cycles)), cycles

    def _out_of_reach(self, rate: float) -> InputError:
        return InputError(
            f"the {self.scope.model.name} records only the {self.buffered(0, rate):,} samples after a "
            "trigger, and the firmware cannot raise one near enough to all of this window; narrow --window, "
            "or use a smaller key or another scope"
        )

    def _streams(self, rate: float) -> bool:
        scope = self.scope
        bits = rate * scope.clocks.hz * scope.adc_bits
        return self.settings.coverage in ("auto", "stream") and bits <= scope.model.stream_bits

    def _whole_phase(self, campaign: Campaign, cycles: int) -> Campaign:
        """Every cycle if a stream or a few tiles can give that, else as many as one run holds.

        If one run falls short even at the largest step, it takes tiles, or else only the phase's start.
        """
        wish, held = self.settings.coverage, self.in_one_run(0, 1)
        randomised = is_randomised(campaign.trial(0))
        few = wish == "auto" and not randomised and cycles <= held * self.settings.most_tiles
        if wish == "tile" or cycles <= held or (few and not self._streams(1)):
            return campaign
        # A prime step cannot lock on to a loop and show the same few of its cycles over and over.
        for step in filter(_is_prime, range(2, self.scope.clocks.most_cycles_a_sample + 1)):
            campaign, held = replace(campaign, samples_per_cycle=1 / step), self.in_one_run(0, 1 / step)
            if cycles * _HEADROOM <= step * held:
                return campaign
        samples = samples_in(Window(), cycles, 1 / step)
        if randomised:  # a later run may be longer, and no tile can make up for that
            return replace(campaign, window=Window(0, min(samples, held)))
        most = held * self.settings.most_tiles
        return replace(campaign, window=Window(0, most)) if samples > most else campaign

    def _describe(self, campaign: Campaign, cycles: int) -> dict[str, object]:
        window, rate = campaign.window, campaign.samples_per_cycle or 1
        samples, held = samples_in(window, cycles, rate), self.in_one_run(window.start, rate)
        stepped = samples > held and not self.scope.model.has_fpga
        if stepped:
            if not can_step(campaign.trial(0), rate):
                raise self._out_of_reach(rate)
            held = self.buffered(0, rate)
        if samples > held:
            require_repeatable(campaign.trial(0))
        methods = {
            "trigger": stepped or campaign.span.iterations is not None,
            "decimation": rate < 1,
            "streaming": samples > self.buffered(window.start, rate) and self._streams(rate),
            "tiling": samples > held,
        }
        narrowed = campaign.span.iterations is not None or campaign.span.function is not None
        whole = not narrowed and samples == samples_in(Window(), cycles, rate)
        return {
            "method": ", ".join(name for name, used in methods.items() if used) or "buffer",
            "part": _part(campaign.span, window, rate),
            "every_cycle": rate >= 1 and whole,
        }


def _is_prime(number: int) -> bool:
    return all(number % factor for factor in range(2, math.isqrt(number) + 1))


def _part(span: Span, window: Window, rate: float) -> str:
    part = str(span)
    if window != Window():
        end = "" if window.stop is None else round(window.stop / rate)
        part = f"cycles {round(window.start / rate)}:{end} of {part}"
    return f"one cycle in {1 / rate:g} of {part}" if rate < 1 else part


def _from_the_loop(
    campaign: Campaign, cycles: int, held: int, cycles_of: Callable[[Campaign], int]
) -> tuple[Campaign, int]:
    """One buffer from the trigger, which our firmware can raise at the loop's first pass, past the tables."""
    if campaign.span == Span("core") and campaign.subject.has_phases:
        campaign = replace(campaign, span=Span("core", Window(0, None)))
        cycles = cycles_of(campaign)
    return (replace(campaign, window=Window(0, held)) if cycles > held else campaign), cycles
