"""The search, digit by digit. The right guess keeps the second device in step with the victim for longest."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import InputError, Progress, Window

from ...signal.changes import change_point
from .divergence import Samples, align, average, squared_difference
from .result import MesdResult, Round

# Lengths are in passes of the exponent loop. Wrong guesses part from the victim within one pass of a round's
# start. The right one lasts at least one operation more, which is 0.4 of a pass in the binary method.
_ROUND_LENGTH = 2.3
_LEAST_LEAD = 0.2
# Bit by bit, the best guess is also one of the next round's, so a longer trace of it saves another run.
_AHEAD = 2.2

_REPEATS = (1, 4, 16)  # traces averaged for a guess, in one attempt after the other
_SETTLED_BITS = 4  # at the end, at least; nothing follows them in the trace, so the public key is asked
_QUANTISATION = 1 / 12  # the least variance of an ADC code
_OUTLIER = 8  # caps one sample's say: the few that handle the exponent itself differ for every guess
_BINS = 160


def _fill_with_ones(known: int, left: int) -> int:
    return (known + 1 << left) - 1


@dataclass(frozen=True)
class Method:
    """What the attacker knows of the implementation, from the second device."""

    exponent_bits: int  # that the loop reads, from the top
    digit_bits: int  # the width of the window; 1 for the binary method
    skips_zeros: bool  # the loop starts at the top set bit
    pass_samples: int  # in one pass of the loop, for a digit of ones
    lead_in: int = 0  # samples before the first pass, as for a table
    jitter: int = 0  # the most by which two traces may be shifted, in samples
    # The exponent for which the loop reads the given bits and then so many more; None if there is none.
    complete: Callable[[int, int], int | None] = _fill_with_ones


# Each takes a number that is new for every trace, and returns ADC codes. The input is the same throughout.
Victim = Callable[[Window, int], NDArray[Any]]
ProfilingDevice = Callable[[int, Window, int], NDArray[Any]]
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


@dataclass(frozen=True)
class _Take:
    """Repeated traces of one exponent."""

    window: Window
    traces: list[NDArray[Any]]

    def covers(self, window: Window) -> bool:
        return self.window.start <= window.start and (window.stop or 0) <= (self.window.stop or 0)

    def within(self, window: Window) -> list[NDArray[Any]]:
        first, stop = (edge - self.window.start for edge in (window.start, window.stop or 0))
        return [trace[first:stop] for trace in self.traces]


@dataclass
class _Search:
    victim: Victim
    profiling_device: ProfilingDevice
    confirm: Callable[[int], bool]
    method: Method
    map: Map
    progress: Progress
    traces: int = 0
    repeats: int = 1
    noise: float = 0.0
    rounds: list[Round] = field(default_factory=list)
    kept: dict[int | None, _Take] = field(default_factory=dict)

    def attempt(self, repeats: int) -> int | None:
        self.repeats, self.rounds = repeats, []
        ones = self.method.complete(0, self.method.exponent_bits)
        first, second = self._record([ones, ones], self._window(0))
        self.noise = max(float(squared_difference(first, second).mean()), 2 * _QUANTISATION / repeats)
        if not self.method.skips_zeros:
            return self._read(0, self.method.exponent_bits)
        return next(filter(None, (self._read(1, length - 1) for length in self._lengths())), None)

    def _lengths(self) -> Iterator[int]:
        """Skipping zeros takes time, so only an exponent of the victim's length starts in step with it."""
        lengths = range(self.method.exponent_bits, 0, -1)
        for batch in (lengths[first : first + 8] for first in range(0, len(lengths), 8)):
            found = self._compare([self.method.complete(1, length - 1) for length in batch], 0)
            for length, divergence in zip(batch, found.divergences, strict=True):
                if divergence > 1.5 * _LEAST_LEAD * self.method.pass_samples or length <= _SETTLED_BITS:
                    yield length

    def _read(self, known: int, left: int) -> int | None:
        """Go on from the bits `known`, with `left` more below them."""
        digit_bits, start, rounds = self.method.digit_bits, 0, []
        while left > max(_SETTLED_BITS, digit_bits):
            width = (left - 1) % digit_bits + 1
            left -= width
            filled = [self.method.complete(known << width | digit, left) for digit in range(1 << width)]
            rounds.append(found := self._compare(filled, start))
            if len(rounds) > len(self.rounds):
                self.rounds = rounds
            if found.lead < _LEAST_LEAD:
                return None
            known = known << width | found.best
            tried = [each for each, guess in zip(found.divergences, filled, strict=True) if guess]
            start = int(np.median(sorted(tried)[:-1] or [start + self.method.pass_samples]))
            self.progress(self.method.exponent_bits - left, self.method.exponent_bits)
        candidates = (self.method.complete(bits, 0) for bits in range(known << left, known + 1 << left))
        return next((each for each in candidates if each and self.confirm(each)), None)

    def _window(self, start: int) -> Window:
        return Window(
            start, (start or self.method.lead_in) + math.ceil(_ROUND_LENGTH * self.method.pass_samples)
        )

    def _compare(self, exponents: list[int | None], start: int) -> Round:
        """A guess that no exponent makes is None, and counts as wrong from the start."""
        window, pass_samples = self._window(start), self.method.pass_samples
        victim, *recorded = self._record([None, *filter(None, exponents)], window)
        guesses = [recorded.pop(0) if exponent else victim[:0] for exponent in exponents]
        differences = [squared_difference(victim, guess) / self.noise for guess in guesses]

        # Noise alone has a mean of 1 and a variance of 2 here. With the level this far above it, the chance
        # that noise moves a divergence by the least lead is about exp(-20), whatever the signal.
        level = 1 + math.sqrt(80 / (_LEAST_LEAD * pass_samples))
        divergences = [
            start + change_point(np.minimum(each, _OUTLIER * level) - level) for each in differences
        ]
        *_, second, best = sorted([start, *divergences])
        stop = start + max(_BINS, *map(len, differences))
        bins = np.array([_binned(each, stop - start) for each in differences], np.float32)
        return Round(start, stop, tuple(divergences), (best - second) / pass_samples, bins)

    def _record(self, exponents: list[int | None], window: Window) -> list[Samples]:
        """An averaged trace for each exponent, all aligned to the first. None stands for the victim's."""
        assert window.stop is not None
        at_hand = {each: kept for each, kept in self.kept.items() if kept.covers(window)}
        ahead = _AHEAD * self.method.pass_samples if self.method.digit_bits == 1 and window.start else 0
        longer = Window(window.start, window.stop + math.ceil(ahead))
        fresh = iter(self._run([each for each in exponents if each not in at_hand], longer))
        takes = [at_hand.get(each) or next(fresh) for each in exponents]
        self.kept = dict(zip(exponents, takes, strict=True)) if ahead else {}

        traces = [take.within(window) for take in takes]
        span = int(_LEAST_LEAD * self.method.pass_samples)
        return [
            average([align(one, traces[0][0], self.method.jitter, span) for one in each]) for each in traces
        ]

    def _run(self, exponents: list[int | None], window: Window) -> list[_Take]:
        jobs = list(enumerate((each for each in exponents for _ in range(self.repeats)), self.traces))
        self.traces += len(jobs)

        def one(job: tuple[int, int | None]) -> NDArray[Any]:
            number, exponent = job
            if exponent is None:
                return self.victim(window, number)
            return self.profiling_device(exponent, window, number)

        traces = list(self.map(one, jobs))
        return [
            _Take(window, traces[first : first + self.repeats]) for first in range(0, len(jobs), self.repeats)
        ]


def _binned(values: Samples, length: int) -> NDArray[Any]:
    size = length // _BINS
    padded = np.full(size * _BINS, np.nan)
    padded[: len(values)] = values[: len(padded)]
    return padded.reshape(_BINS, size).mean(axis=1)


def mesd(
    victim: Victim,
    twin: ProfilingDevice,
    confirm: Callable[[int], bool],
    method: Method,
    *,
    source: str = "imported",
    map: Map = map,
    progress: Progress | None = None,
) -> MesdResult:
    """Recover the victim's exponent or scalar. `confirm(exponent)` tries one against the public key.

    `victim(window, number)` records the device under attack, and `twin(exponent, window, number)` the
    attacker's own. Both may return fewer samples where the operation ends. `map` may run them in parallel.
    """
    if method.exponent_bits <= method.digit_bits or method.pass_samples < _BINS:
        raise InputError(f"MESD needs a loop of several passes, each of at least {_BINS} samples")
    search = _Search(victim, twin, confirm, method, map, progress or (lambda done, total: None))
    for repeats in _REPEATS:
        if (exponent := search.attempt(repeats)) or _all_stood_out(search.rounds):
            break  # averaging helps only where no guess stood out
    search.progress(1, 1)
    reason = "" if exponent else _why_not(search.rounds, method)
    rounds = tuple(search.rounds)
    return MesdResult(
        exponent, reason, rounds, method.digit_bits, _LEAST_LEAD, search.repeats, search.traces, source
    )


def _all_stood_out(rounds: list[Round]) -> bool:
    return bool(rounds) and rounds[-1].lead >= _LEAST_LEAD


def _why_not(rounds: list[Round], method: Method) -> str:
    if _all_stood_out(rounds):
        return "every digit had a clear best guess, but the public key rejects the exponent that they make"
    if len(rounds) > 1:
        unit = "bit" if method.digit_bits == 1 else "digit"
        return f"no guess stood out for {unit} {len(rounds)} from the top"
    return "no first guess keeps in step with the victim, as when the input or the exponent is blinded"
