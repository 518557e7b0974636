"""Reasons not to believe a reading, and the weight of one that is left."""

import numpy as np

from ...segmentation.bits import BitSegments
from ...segmentation.segments import FRAMES
from ...signal.decimation import Decimation
from .grammar import ORDERLY, spells_window, window_width
from .reading import LoopReading, OperationRun

_SEPARATION = 3.5  # in standard deviations
_FAINT = 2.0  # strength
_PURE = 9.0  # the strength that a brief run needs
_BRIEF = 128  # operations
_MOST_ERRORS = 1.0  # that the confidences may add up to
_FEW = 8  # multiplications, below which the grammar is no evidence
_F4 = 65537  # the one sparse exponent that is likely enough to be believed among other code
_ODD_RATIO = 1.55  # of the classes' lengths


def long_runs(reading: LoopReading) -> list[OperationRun]:
    """The runs that are too long to be a chance match, in the order of time."""
    main = reading.run
    return [run for run in reading.runs if run is main or (len(run) >= 8 and run.multiplications >= 2)]


def regularity(reading: LoopReading) -> str | None:
    """How the reading is regular, in a way that says nothing about an exponent."""
    run = reading.run
    if not run.multiplies.any():
        return f"its {len(run)} operations are all alike"
    width = window_width(run.multiplies)
    # Methods with a window run left to right, so the other way more is believed.
    lenient = run.direction == "right-to-left" and (width == 2 or run.multiplications <= 4)
    if width and not lenient:
        pattern = "a square" if width == 1 else f"{width} squares"
        return f"its {len(run)} operations are regular, {pattern} to each multiplication"
    if run.orderliness > ORDERLY + 0.1 * run.multiplications and not (width and lenient):
        return f"its {len(run)} operations follow a repeating pattern"
    return None


def rejection(reading: LoopReading, scales: Decimation) -> str | None:
    """Why no exponent is to be claimed from the reading; None if one is."""
    run, multiplications = reading.run, reading.run.multiplications
    if reason := regularity(reading):
        return reason
    if reading.separation < _SEPARATION or run.slips > 1 + 0.03 * multiplications:
        return f"its {len(run)} operations do not fall clearly into squares and multiplications"
    if run.expected_errors > _MOST_ERRORS:
        return f"about {run.expected_errors:.0f} of its {len(run)} operations may be misread"
    if len(parts := long_runs(reading)) > 1:
        return f"its operations come in {len(parts)} separate runs"
    if multiplications >= _FEW and multiplications > 0.45 * len(run) and not 0.93 < reading.ratio < 1.45:
        return f"its {len(run)} operations take turns, like parts of something larger"
    if reading.strength < _FAINT and not fills(run, scales.samples):
        return f"its {len(run)} operations are too faint to tell where the loop begins and ends"
    # The inner steps of a few Karatsuba products also obey the grammar, but their classes are mixed bags.
    leftwards = run.direction == "right-to-left"
    if (8 if leftwards else 0) < len(run) < _BRIEF and reading.strength < _PURE:
        return f"its {len(run)} operations are too few and too unlike one another to be believed"
    unproven = multiplications < _FEW or not (leftwards or len(run) >= _BRIEF or looks_random(run))
    if (unproven or run.multiplies.mean() < 0.1) and not _stands_alone(reading, scales):
        return f"its {len(run)} operations have too few multiplications to rule out a chance likeness"
    return None


def bits_rejection(segmented: BitSegments, reading: LoopReading) -> str | None:
    """The same for `BitSegments`, whose operations are beyond doubt."""
    count, brief = len(segmented.ones), len(reading.run) < _BRIEF
    if not segmented.ones.any():
        return f"its {count} rounds are all alike"
    if spells_window(segmented.bits):
        return regularity(reading) or f"its {len(reading.run)} operations are those of a fixed window"
    if len(reading.runs) > 1:
        return f"its operations come in {len(reading.runs)} separate runs"
    return None if brief else regularity(reading)


def fills(run: OperationRun, samples: int) -> bool:
    """Whether the trace holds just the operations and little more, as when a trigger frames them."""
    return bool(-0.07 < (samples - run.duration) / np.median(run.stops - run.starts) < 0.1)


def _stands_alone(reading: LoopReading, scales: Decimation) -> bool:
    """Whether a run is a whole loop, and not a piece that a window has cut from something larger."""
    run = reading.run
    if reading.strength < 3:
        return False
    if run.direction == "right-to-left":  # the top bit closes it, and something else follows
        closed = run.multiplies[-2] and scales.samples - run.stops[-1] > -0.1 * reading.interval
        # A long run with hardly a multiplication is more likely the inner loop of a few operations.
        dense = len(run) >= 4 and run.multiplies.mean() > 0.1
        return bool(closed and (dense or fills(run, scales.samples)))
    if reading.separation < 6 or len(run) < 10 or not 0.93 < reading.ratio < _ODD_RATIO:
        return False
    public = run.converted and run.exponent | 1 == _F4
    return (public and run.duration > 0.75 * scales.samples) or _amid_quiet(reading, scales)


def _amid_quiet(reading: LoopReading, scales: Decimation) -> bool:
    level = scales.level(reading.interval, FRAMES // 4)
    edges = np.clip([reading.run.starts[0], reading.run.stops[-1]], 0, None) // level.step
    before, inside, after = np.split(np.abs(np.diff(level.frames)), edges.astype(int))
    sides = [side for side in (before, after) if len(side) * level.step > reading.interval]
    return len(sides) == 2 and all(
        np.quantile(side, 0.75) < 0.5 * np.quantile(inside, 0.75) for side in sides
    )


def looks_random(run: OperationRun) -> bool:
    """Whether there are so many ones and zeros, so disorderly, that only an exponent explains them."""
    ones = run.multiplications
    zeros = len(run) - 2 * ones
    return min(ones, zeros) >= max(10, 0.25 * (ones + zeros)) and run.orderliness < ORDERLY


def two_loops(reading: LoopReading) -> bool:
    """Whether the reading is of two exponents of about one length, as under CRT."""
    runs = long_runs(reading)
    lengths = [run.exponent.bit_length() for run in runs]
    sound = all(looks_random(run) and run.expected_errors < _MOST_ERRORS for run in runs)
    return len(runs) == 2 and sound and max(lengths) - min(lengths) <= 16


def weight(reading: LoopReading, samples: int) -> float:
    """How much a reading counts against others of the same trace, from 0 to 1."""
    run, multiplications = reading.run, reading.run.multiplications
    return float(
        (min(reading.separation / 6, 1) ** 2 if multiplications else 1)
        * sum(each.duration for each in long_runs(reading))
        / samples
        * (reading.strength / (reading.strength + 3))
        * (max(multiplications, 0.5) / (multiplications + 4))
        * min(1, 3 * max(multiplications, 1) / len(run)) ** 0.5
        * min(1, 0.2 + 2 * reading.overlap)
        # The two halves of every operation also take turns, and pass for an exponent of nearly all ones.
        * (0.4 if multiplications >= 8 and multiplications > 0.45 * len(run) else 1)
        * (1 if run.exponent % 2 else 0.8)
        * (1 if run.direction == "right-to-left" or fills(run, samples) or run.converted else 0.7)
        * (0.6 if run.direction == "right-to-left" and not run.multiplies[-2:].any() else 1)
        / (1 + run.slips + run.expected_errors)
        * (1 if 1 / _ODD_RATIO < reading.ratio < _ODD_RATIO else 0.3)
    )
