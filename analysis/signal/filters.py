"""Filtering and resampling, with no delay: a peak stays where it was."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import signal

from leaklab.traces import InputError, TraceSet

from ..leakage.clipping import ONCE_CLIPPED, clipped_stretches
from .derived import as_set, derive, extended

_LOWEST = 1e-5  # cut-off, as a fraction of the sample rate; the filter then has 800,000 taps
_CYCLES = 4  # of the narrowest band that the filter reaches to either side
_LARGEST_TERM = 10_000  # of a resampling ratio


def filter_traces(
    traces: TraceSet | ArrayLike, *, lowpass: float | None = None, highpass: float | None = None
) -> TraceSet:
    """Keep what is below `lowpass` and above `highpass`, both as fractions of the sample rate.

    If `highpass` is the greater, the band between the two is removed instead.
    """
    source = as_set(traces)
    given = {name: edge for name, edge in (("lowpass", lowpass), ("highpass", highpass)) if edge is not None}
    if not given:
        raise InputError("give a low-pass cut-off, a high-pass cut-off, or both")
    for name, edge in given.items():
        if not _LOWEST <= edge < 0.5:
            raise InputError(
                f"the {name} cut-off is {edge:g} of the sample rate, not from {_LOWEST:g} to under 0.5"
            )
    edges = sorted(given.values())
    narrowest = min(np.diff([0, *edges, 0.5 + _LOWEST]))
    if narrowest < _LOWEST:
        raise InputError(f"the two cut-offs must be at least {_LOWEST:g} of the sample rate apart")
    reach = math.ceil(_CYCLES / narrowest)
    passes_zero = lowpass == edges[0]
    taps = signal.firwin(2 * reach + 1, edges, window="blackman", pass_zero=passes_zero, fs=1)
    taps[reach] += passes_zero - taps.sum()  # an offset passes whole or not at all, however large it is

    def piece(row: int, start: int, stop: int) -> NDArray[np.float64]:
        return signal.oaconvolve(extended(source, row, start - reach, stop + reach), taps, "valid")

    step = "filter " + ", ".join(f"{name} {edge:g}" for name, edge in given.items())
    return derive(source, piece, step, **_clipping(source))


def resample(traces: TraceSet | ArrayLike, ratio: Fraction | float | str) -> TraceSet:
    """Take `ratio` new samples for each old one, such as "1/8" or 2.5, without aliasing."""
    source, exact = as_set(traces), _ratio(ratio)
    up, down = exact.numerator, exact.denominator
    reach = down * math.ceil((10 * max(up, down) / up + 1) / down)  # whole periods, beyond the filter's own

    def piece(row: int, start: int, stop: int) -> NDArray[np.float64]:
        first, last = start // up * down - reach, -(-stop // up) * down + reach
        skip = start - first // down * up
        samples = extended(source, row, first, last)
        level = float(source.trace(row)[:1][0])  # the filter's ripple would turn an offset into a tone
        return signal.resample_poly(samples - level, up, down)[skip : skip + stop - start] + level

    rates = {
        name: source.attributes[name] * up / down
        for name in ("sample_rate", "samples_per_cycle")
        if isinstance(source.attributes.get(name), int | float)
    }
    most = max(1, (1 << 21) * up // max(up, down))
    lengths = -(-source.lengths * up // down)
    return derive(
        source, piece, f"resample {exact}", lengths=lengths, most=most, **rates, **_clipping(source)
    )


def _clipping(source: TraceSet) -> dict[str, Any]:
    """A filter hides the rails, so a later test is told of them."""
    steps = source.attributes.get("processing", ())
    found = (
        [] if any(step.startswith(("filter", "resample")) for step in steps) else clipped_stretches(source)
    )
    return {ONCE_CLIPPED: found} if found else {}


def _ratio(ratio: Fraction | float | str) -> Fraction:
    try:
        exact = Fraction(ratio.replace(" ", "") if isinstance(ratio, str) else ratio)
    except (ValueError, ZeroDivisionError, OverflowError):
        raise InputError(
            f"{ratio!r} is not a ratio; write a number or a fraction, such as 0.5 or 1/8"
        ) from None
    if not Fraction(1, _LARGEST_TERM) <= exact <= 100:
        raise InputError(f"the ratio must be from 1/{_LARGEST_TERM} to 100, not {ratio}")
    return exact.limit_denominator(_LARGEST_TERM // math.ceil(exact))
