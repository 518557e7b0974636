"""The period of the exponent loop: some squares of one length, then a multiplication, over and over."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..signal.arrays import Floats
from ..signal.changes import agreement, best_interval
from ..signal.matching import correlations, products
from ..signal.samples import LEAST_VARIANCE, Samples

WIDTHS = range(2, 7)

_CHUNK = 1 << 23  # samples whose autocorrelation is taken
_SHORTEST = 600  # samples in an iteration
_CYCLE = 16  # the most iterations after which the fetching of digits repeats its timing
_BLOCKS = 32


@dataclass(frozen=True)
class LoopPeriod:
    period: int  # of an iteration, give or take `slack`
    square: int
    width: int  # squares in an iteration, and so bits in a digit
    anchor: int  # where one run of squares ends

    @property
    def slack(self) -> int:
        return _slack(self.period)


def _slack(period: int) -> int:
    """An iteration that starts on a new limb of the exponent is a few instructions longer."""
    return min(max(32, period // 1000), 256)


def loop_periods(samples: Samples, start: int, stop: int) -> Iterator[LoopPeriod]:
    """Possible periods of the first loop between two samples, the likeliest first."""
    length = min((stop - start) // 3, _CHUNK)
    if length < 4 * _SHORTEST:
        return
    first = start + (stop - start) * 2 // 7 - length // 2  # past the table, and before a second loop
    chunk = samples.piece(first, length)
    chunk -= chunk.mean()
    lags = _autocorrelation(chunk)
    highest = lags[_SHORTEST:].max()
    if highest < 12 / np.sqrt(length):
        return
    cycle = _peak(lags, _SHORTEST + int(np.argmax(lags[_SHORTEST:] > 0.985 * highest - 3 / np.sqrt(length))))
    for count in range(min(_CYCLE, cycle // _SHORTEST), 0, -1):
        period = round(cycle / count)
        if count == 1 or _repeats(chunk, period, highest):
            for square in _square_lengths(lags, period):
                if found := _squares(_folded(chunk, cycle, 2 * period + square), period, square):
                    yield LoopPeriod(period, square, found[0], first + found[1])


def _autocorrelation(chunk: Floats) -> Floats:
    lags = len(chunk) * 3 // 5
    sums = products(np.pad(chunk, (0, lags - 1)), chunk)
    means = sums / np.arange(len(chunk), len(chunk) - lags, -1, dtype=np.float32)
    return means / (means[0] + 1e-12)


def _peak(lags: Floats, near: int) -> int:
    return near + int(lags[near : near + 8].argmax())


def _repeats(chunk: Floats, period: int, full: float) -> bool:
    """Whether nearly all of one period comes again in the next."""
    block, slack = period // _BLOCKS, _slack(period)
    misses = 0
    for start in range(0, block * _BLOCKS, block):
        later = chunk[start + period - slack : start + period + slack + block]
        misses += correlations(later, chunk[start : start + block], LEAST_VARIANCE).max() < 0.7 * full
        if misses > _BLOCKS // 8:
            return False
    return True


def _folded(chunk: Floats, cycle: int, length: int) -> Floats:
    """The start of the chunk, averaged with its repeats."""
    starts = range(0, max(1, len(chunk) - length), cycle)
    return np.mean([chunk[start : start + length] for start in starts], axis=0)


def _square_lengths(lags: Floats, period: int) -> Iterator[int]:
    shortest = period // 20
    lags = lags[shortest : period // 3 + 1].copy()
    for _ in range(4):
        best = int(lags.argmax())
        yield shortest + best
        lags[max(0, best - period // 200) : best + period // 200 + 1] = -1


def _squares(chunk: Floats, period: int, square: int) -> tuple[int, int] | None:
    """How many squares follow each other, and where they end. All but the last are like the next."""
    span = min(2 * period, len(chunk) - square)
    odds = agreement(chunk[:span], chunk[square : square + span], max(16, square // 8))
    start, stop = best_interval(odds)
    repeats = (stop - start) / square
    width = round(repeats) + 1
    if width not in WIDTHS or not repeats - round(repeats) > -0.15 or (width + 0.9) * square > period:
        return None
    return width, stop + square
