"""The TVLA rule: how large a t must be to count as a leak. docs/methods.md gives the reasons."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..statistics.moments import Moments

Floats = NDArray[np.float64]

USUAL_THRESHOLD = 4.5
FEWEST_TRACES = 10  # in a class
_TABLE_POINTS = 2048
_MOST_RAISED = 1000.0  # keeps a raised threshold finite


class Judged(NamedTuple):
    t: Floats  # orders x samples, as are the next two
    threshold: Floats
    leaks: NDArray[np.bool_]
    detectable: Floats  # for each sample, the difference of means that would leak
    unconfirmed: int  # values of t past Student's threshold that the second opinion did not back


@dataclass(frozen=True)
class Rule:
    order: int
    level: float | None  # the false-alarm rate of one sample at one order; None holds the threshold at 4.5

    def judge(self, moments: Moments, step: float, low: Floats, high: Floats) -> Judged:
        """Test two classes whose samples lie between `low` and `high`, at every order up to the rule's.

        Student's law fails for unequal classes and for higher orders. There a t past its threshold needs a
        second opinion; where that falls short by some factor, the threshold becomes that factor times |t|.
        """
        t, threshold = np.empty((2, self.order, moments.samples))
        leaks, unconfirmed = np.empty(t.shape, bool), 0
        sizes = np.maximum(moments.sizes, 2)
        for row, order in enumerate(range(1, self.order + 1)):
            t[row], errors = moments.welch(order, step, with_errors=True)
            size = np.abs(t[row])
            threshold[row] = student(sizes, errors, self.level) if self.level else USUAL_THRESHOLD
            # Where a lower order leaks, the classes are already known to differ.
            doubtful = np.flatnonzero((size > threshold[row]) & ~leaks[:row].any(axis=0))
            if order == 1:
                needed = threshold[row]
                if self.level:
                    needed = np.maximum(needed, pooled(sizes, errors, self.level))
                detectable = needed * np.sqrt(errors[0] + errors[1])
                shortfall = needed[doubtful] / size[doubtful]
            elif self.level:
                some = moments.take(samples=doubtful)
                shortfall = _shuffled(some, order, low[doubtful], high[doubtful], self.level)
            else:
                shortfall = np.zeros(len(doubtful))
            short = doubtful[shortfall > 1]
            threshold[row, short] = size[short] * shortfall[shortfall > 1]
            unconfirmed += len(short)
            leaks[row] = size > threshold[row]
        return Judged(t, threshold, leaks, detectable, unconfirmed)

    def fewest_for_higher_orders(self) -> int:
        """With fewer traces than this, no data at all could show a leak at order 2 or 3 alone."""
        return int(special.ndtri(self.level / 2) ** 2) + 2 if self.level else 0


def student(sizes: NDArray[np.int64], errors: Floats, level: float) -> Floats:
    """The larger of 4.5 and Student's two-sided quantile at Welch's degrees of freedom."""
    share = errors[0] / (errors[0] + errors[1])
    inverse_freedom = share**2 / (sizes[0] - 1) + (1 - share) ** 2 / (sizes[1] - 1)
    return np.maximum(_quantile(inverse_freedom, int(sizes.min()), level), USUAL_THRESHOLD)


def pooled(sizes: NDArray[np.int64], errors: Floats, level: float) -> Floats:
    """The Welch's t at which the t with pooled variances is significant too.

    A small class that is quiet by chance both raises Welch's t and lowers its threshold. Pooling is not
    fooled by that, and for equal classes it asks nothing more.
    """
    if (sizes[0] == sizes[1]).all():
        return np.zeros(1)
    return _quantile(1 / (sizes.sum(axis=0) - 2), int(sizes.min()), level) * pooling(sizes, errors)


def pooling(sizes: NDArray[np.int64], errors: Floats) -> Floats:
    """Welch's t over the t with pooled variances."""
    variance = (sizes * (sizes - 1.0) * errors).sum(axis=0) / (sizes.sum(axis=0) - 2)
    return np.sqrt(variance * (1 / sizes).sum(axis=0) / errors.sum(axis=0))


def _quantile(inverse_freedom: Floats, few: int, level: float) -> Floats:
    """Student's two-sided quantile, for at least `few` - 1 degrees of freedom."""
    if len(inverse_freedom) < _TABLE_POINTS // 8:
        return -special.stdtrit(1 / np.nan_to_num(inverse_freedom, nan=1), level / 2)
    table, slopes, spacing = _quantiles(few, level)
    position = np.nan_to_num(inverse_freedom) / spacing
    index = position.astype(np.intp)
    return np.exp(table[index] + (position - index) * slopes[index])


@lru_cache(maxsize=64)
def _quantiles(few: int, level: float) -> tuple[Floats, Floats, float]:
    """The quantile's logarithm is nearly linear in 1 / freedom, so a table gives 7 digits, and fast."""
    spacing = 1 / (few - 1) / _TABLE_POINTS
    freedom = 1 / (np.arange(1, _TABLE_POINTS + 2) * spacing)
    table = np.log(-np.append(special.ndtri(level / 2), special.stdtrit(freedom, level / 2)))
    return table, np.diff(table), spacing


def _shuffled(moments: Moments, order: int, low: Floats, high: Floats, level: float) -> Floats:
    """By what factor a higher moment differs less than shuffled labels could make it; under 1 is a leak.

    Student's law does not hold for powers of a few, discrete or skewed samples. So take y = (x - the mean of
    all traces)^order, which the labels do not change, and bound class 0's sum of y under random labels with
    Bernstein's inequality. That asks nothing of the noise's distribution.
    """
    sizes = moments.sizes
    count = sizes.sum(axis=0)
    share = sizes[0] / count
    centre = (sizes * moments.origins + moments.sums[:, 0]).sum(axis=0) / count
    first = moments.about(0, centre)
    both = first + moments.about(1, centre)
    mean = both[order - 1] / count
    excess = first[order - 1] - sizes[0] * mean
    scatter = np.maximum(both[2 * order - 1] - count * mean**2, 1e-14 * both[2 * order - 1])
    variance = share * (1 - share) * scatter * count / (count - 1)

    # The most that one trace can add to the skew of the sum. Equal classes have none.
    ends = np.array([(low - centre) ** order, (high - centre) ** order, np.zeros_like(centre)]) - mean
    jump = np.maximum(((1 - 2 * share) * np.sign(excess) * ends).max(axis=0), 0)

    exponent = special.ndtri(level / 2) ** 2 / 2
    lead = jump * exponent / 3
    needed = lead + np.sqrt(lead**2 + 2 * variance * exponent) + np.finfo(float).tiny
    return needed / np.maximum(np.abs(excess), needed / _MOST_RAISED)
