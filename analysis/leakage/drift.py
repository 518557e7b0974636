"""Classes that were recorded one after the other differ by whatever drifted between them."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..statistics.moments import Moments
from .baseline import independent_columns

PARTS = 4  # of each class, in recording order; group 2 * part + label

_FEWEST_RUNS = -3.5  # standard deviations from the number of runs that shuffled labels have
_NOTABLE = 4.0  # |t|; columns below it say little about whether the ones that leak drift
_SIGNIFICANT = 0.01
# A steady drift puts the classes 3.1 deviations of a class's parts apart, and a random walk exceeds 12 about
# once in 200 sets.
_DEVIATIONS = 12


def are_interleaved(labels: NDArray[np.int8]) -> bool:
    """By Wald and Wolfowitz's test of runs."""
    used = labels[labels >= 0]
    pairs = 2 * int(used.sum()) * int((1 - used).sum())
    if pairs <= len(used):
        return True
    expected = pairs / len(used)
    changes = np.count_nonzero(np.diff(used))
    return bool(changes - expected >= _FEWEST_RUNS * np.sqrt(expected * (expected - 1) / (len(used) - 1)))


def allowance(parts: Moments, order: int, step: float, pilot: NDArray[Any]) -> NDArray[np.float64]:
    """For each column, how much of |t| drift may account for, by how far each class differs from itself.

    It is 0 unless the parts of a class differ by more than noise, in this column or in all with a notable t.
    """
    t, errors = joined(parts, 1).welch(order, step, with_errors=True)
    found, notable = np.zeros(len(t)), np.flatnonzero(np.abs(t) > _NOTABLE)
    if not len(notable):
        return found
    some, independent = parts.take(samples=notable), independent_columns(pilot[:, notable])
    excess, noise = _wander(some, order, step, independent)
    found[notable] = _DEVIATIONS * np.sqrt(excess * noise / errors[:, notable].sum(axis=0))
    if order > 1:  # a mean that moves also widens and skews its class, which no part of it shows
        share = _wander(some, 1, step, independent)[0] / parts.counts.mean()
        error = np.sqrt(2 * (1 / joined(some, 1).counts).sum())  # of a variance of 1
        found[notable] += np.sqrt(_DEVIATIONS) * share ** (order / 2) / error
    return found


def _wander(
    parts: Moments, order: int, step: float, independent: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The variance between the parts of a class, beyond and in units of what noise gives; and that unit."""
    apart, noise = np.zeros((2, parts.samples))
    pairs = [[2 * a + label, 2 * b + label] for label in (0, 1) for a, b in combinations(range(PARTS), 2)]
    for pair in pairs:
        t, errors = parts.take(pair).welch(order, step, with_errors=True)
        apart += t**2 * errors.sum(axis=0)
        noise += errors.sum(axis=0)
    ratio, freedom = apart / noise, np.array([2 * (PARTS - 1), parts.counts.sum() - 2 * PARTS])
    typical = ratio.mean() * (1 - 2 / freedom[1])  # 1 without drift
    if special.fdtrc(*freedom * independent, typical) < _SIGNIFICANT:
        ratio = np.maximum(ratio, min(typical, np.median(ratio) + 1))
    else:
        ratio[special.fdtrc(*freedom, ratio) >= _SIGNIFICANT] = 1
    return ratio - 1, noise / (2 * len(pairs))


def joined(parts: Moments, count: int) -> Moments:
    """The same sums, with each class in `count` parts."""
    each = len(parts.counts) // (2 * count)
    if each == 1:
        return parts
    firsts = [2 * each * part + label for part in range(count) for label in (0, 1)]
    whole = parts.take(firsts)
    for later in range(1, each):
        whole.merge(parts.take([first + 2 * later for first in firsts]))
    return whole
