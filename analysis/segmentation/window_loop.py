"""A fixed-window loop among the operations that `operations` finds, placed to the sample.

    table:  2^w - 2 operations     loop:  S S S S M  S S S S M  ...

What leads up to an operation differs with its place in the loop, even where one routine does them all. That
gives the window's width and the loop's extent.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from leaklab.traces import Progress, Trace

from ..signal.arrays import Flags, Floats, Integers
from ..signal.changes import best_interval
from ..signal.decimation import Decimation
from ..signal.samples import Samples
from .ends import Ends, in_step
from .novelty import novelty
from .operations import Cut, find_operations

WIDTHS = range(2, 7)
FEWEST = 12  # iterations

_SHORTEST, _HEAD = 400, 1 << 12  # samples of an operation, and of it that are compared
_FASTEST, _USUAL = 0.002, 0.1  # cycles of a product over its bits squared: under a Cortex-M4's, and an AVR's
_FRAMES = 96  # in the shortest operation that a trace of its length can have
_COARSEST = 1000  # frames of the trace; fewer cannot show the operations of the shortest loop
_LOOK = 32  # operations on each side, by which a cut is judged
_UNLIKE = 1.5  # times the usual distance to the nearest lead of a place
_FITTING = 0.6, 0.85  # of a loop's iterations fit their places: at least, and in a plain one
_LEAD = 256  # samples on either side of an operation's start


@dataclass(frozen=True)
class WindowLoop:
    """Positions are the samples at which operations end, or stop keeping time."""

    ends: Integers  # iterations x (squares, then the multiplication)
    table: Integers  # the operations just before, taken to make entries 2 and up; none if they are missing
    whole: bool  # the loop ends in the trace
    one_routine: bool  # squares run the code of multiplications

    @property
    def width(self) -> int:
        return self.ends.shape[1] - 1

    @property
    def square(self) -> int:
        return int(np.diff(self.ends[:, :2]).min())

    @property
    def lengths(self) -> Integers:
        """Of the multiplications, each with what leads up to it."""
        return self.ends[:, -1] - self.ends[:, -2]


def window_loops(trace: NDArray[Any] | Trace, progress: Progress | None = None) -> list[list[WindowLoop]]:
    """The loop, and under CRT the second. For each, the ways to take one of its operations as the
    multiplication, the likeliest first."""
    samples, shortest = Samples(trace), (_FASTEST / 6 * len(trace) ** 2) ** (1 / 3)
    scales = Decimation.read(trace, progress, 1 << int(shortest / _FRAMES).bit_length())
    scales = replace(
        scales, levels=[each for each in scales.levels if len(each.frames) > _COARSEST] or scales.levels
    )
    best: list[list[WindowLoop]] = []
    longest = np.inf
    for cut in _cuts(samples, scales):
        if cut.period > longest or len(ends := (tracker := Ends(samples, cut)).around(_LOOK)) < 3 * FEWEST:
            continue
        if (period := _period(_leads(samples, ends))) - 1 not in WIDTHS:
            if _oddness(cut) < 1 and np.ptp(np.diff(ends)) < cut.period / 2:
                longest = 1.5 * cut.period  # a binary loop, whose pairs can pass for a window's operations
            continue
        loops = list(_loops(samples, tracker.around(len(samples)), period, len(cut) / 5))
        if loops and (not best or _rank(loops[0][0]) > _rank(best[0][0])):
            best, loop = loops, loops[0][0]
            # Whole iterations can pass for operations: then a finer cut has more of them.
            if len(loop.table) and loop.whole and loop.square < 40 * _USUAL * loop.ends[:, 1:].size ** 2:
                return best
    return best if best and best[0][0].square < longest else []


def _rank(loop: WindowLoop) -> tuple[bool, int]:
    return len(loop.table) > 0, loop.ends.size


def _oddness(cut: Cut) -> float:
    return float(abs(np.log10(cut.period / len(cut) ** 2 / _USUAL)))


def _cuts(samples: Samples, scales: Decimation) -> Iterator[Cut]:
    """The likeliest first. The rows of a product recur too, and so do whole iterations. But there are about
    as many operations as bits, and a product's time goes with the square of those."""
    for again in (False, True):
        later = []
        for cut in find_operations(novelty(samples, scales.levels[0].step) if again else scales):
            if len(cut) >= 3 * FEWEST and cut.period >= max(_SHORTEST, _FASTEST * len(cut) ** 2 / 6):
                if _oddness(cut) < 1:
                    yield cut
                else:
                    later.append(cut)
        yield from sorted(later, key=_oddness)


def _loops(samples: Samples, ends: Integers, period: int, fewest: float) -> Iterator[list[WindowLoop]]:
    for _ in range(2):
        found = sorted(_ways(samples, ends, period), key=lambda each: not each[0])
        if (most := max((loop.ends.size for plain, loop in found if plain), default=0)) < fewest:
            return
        yield (ways := [loop for _, loop in found if loop.ends.size > 0.9 * most])
        ends = ends[ends > ways[0].ends[-1, -1]]
        if len(ends) < 0.8 * ways[0].ends.size:
            return


def _leads(samples: Samples, ends: Integers) -> Floats:
    """The samples about each operation's start, or for a longer one as far before its end."""
    leads = samples.rows(ends - int(np.quantile(np.diff(ends), 0.1)) - _LEAD, 2 * _LEAD)
    return leads - leads.mean(axis=1, keepdims=True)


def _period(leads: Floats) -> int:
    """The fewest operations after which the leads repeat; 1 if they never do."""
    lags = np.array([np.mean((leads[lag:] - leads[:-lag]) ** 2) for lag in range(1, WIDTHS[-1] + 2)])
    return 1 if lags.min() > 0.93 * lags.max() else 1 + int(np.argmax(lags < lags.min() + np.ptp(lags) / 4))


def _ways(samples: Samples, ends: Integers, period: int) -> Iterator[tuple[bool, WindowLoop]]:
    """Each with whether it plainly is a loop. If one is, the others may have its true multiplication."""
    leads, times = _leads(samples, ends), np.diff(ends, prepend=0)
    # An operation fits a place if it is like one that has it, past the table and before a second loop.
    quarter = len(ends) // 4
    inside = np.arange(quarter, min(quarter * 7 // 2, max(quarter * 7 // 4, quarter + 16 * period)))
    places = [inside[inside % period == place][:64] for place in range(period)]
    fits = np.zeros((period, len(ends)), bool)
    for fit, own in zip(fits, places, strict=True):
        distances = cdist(leads, leads[own], "sqeuclidean")
        distances[own, np.arange(len(own))] = np.inf
        fit[:] = distances.min(axis=1) < _UNLIKE * np.quantile(distances[own].min(axis=1), 0.8)
    usual = np.array([leads[own].mean(axis=0) for own in places])
    lengths = [np.median(times[own]) for own in places]
    for last in np.argsort(-cdist(usual, usual).sum(axis=0)).tolist():
        first_square, *squares, longest = np.roll(lengths, -last - 1)
        if min(first_square, *squares, longest) < 0.95 * max(squares) or first_square > 1.25 * max(squares):
            continue
        # The first square of all is led up to by other code, so no first square has to fit.
        firsts = np.arange((last + 1) % period, len(ends) - period + 1, period)
        plain = (last + np.arange(2, period)) % period
        whole = fits[plain].any(axis=0)[firsts[:, None] + np.arange(1, period - 1)].all(axis=1)
        taken = times[firsts[:, None] + np.arange(1, period)] / [*squares, longest]
        if longest > 1.1 * max(squares) and period > 3:  # then times tell, even where the leads vary
            whole |= (np.abs(taken - 1) < 0.045).all(axis=1)
        whole &= np.abs(taken[:, -1] - 1) < 0.3
        start, stop = best_interval(np.where(whole, 1.0, -0.9))
        stop = start + _first_half(whole[start:stop], taken[start:stop])
        too_fast = min(squares) < _FASTEST * ((stop - start) * (period - 1)) ** 2
        if stop - start < FEWEST or (share := whole[start:stop].mean()) < _FITTING[0] or too_fast:
            continue
        first, after, entries = firsts[start], firsts[stop - 1] + period, (1 << period - 1) - 2
        loop = ends[first:after].reshape(-1, period)
        square = int(np.diff(loop[:, :2]).min())
        # It is cut short if squares follow, or if the trace stops inside what could be one.
        if after + 1 < len(ends):
            cut_short = fits[plain, after + 1].any()
        else:
            cut_short = 0.15 * square < len(samples) - ends[-1] < square
        heads = samples.rows(loop[:16].ravel() - square * 7 // 8, min(square // 3, _HEAD))
        heads = heads.reshape(-1, period, heads.shape[1])
        if not in_step(np.concatenate(heads[:, :-1])):  # as in a binary loop
            continue
        alike = np.corrcoef(heads.mean(axis=0))[0]
        table = ends[first - entries : first] if first >= entries else ends[:0]
        yield share >= _FITTING[1], WindowLoop(loop, table, not cut_short, bool(alike[-1] > 0.9 * alike[1]))


def _first_half(whole: Flags, taken: Floats) -> int:
    """How many iterations come before CRT's second table, or else all. That may happen to take as many
    operations as some iterations do, and the second loop then goes on in step with the first."""
    late = np.abs(taken - 1).max(axis=1) > 0.1
    between = np.flatnonzero(~whole[:-1] & ~whole[1:] & (late[:-1] | late[1:]))
    return int(next((at for at in between if abs(2 * at / len(whole) - 1) < 0.1), len(whole)))
