"""Telling multiplications from squares in a long loop, with no labels to learn from.

All that is known is that no multiplication follows another. So there are three kinds of junction: between two
squares, before a multiplication, and after one. A labelling counts by how much likelier it makes the
measurements than one kind would, or these kinds in any order.
"""

import math
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from ....signal.arrays import Flags, Floats, Integers
from ..sequences import kinds_of, smooth
from .measuring import WHOLE

_TAILS = 6  # degrees of freedom of the Student distribution that measurements are taken to follow
_SHARPEST = 60  # variance between kinds over that within; so no one measurement, which may slip, decides
_PLAIN = 3.5  # standard deviations
_SURE = 30.0  # nats; more evidence than this changes nothing, and would overflow


class Labelling(NamedTuple):
    multiplies: Flags
    likelihoods: Floats  # of each junction as each kind, over that of one kind for all
    gain: float  # in log likelihood over one kind, less the cost of what was fitted
    order: float  # the same over these kinds in any order
    separation: float  # of the kinds, in standard deviations
    bodies: Floats | None = None  # each operation's log odds of being a multiplication, if its own code tells

    @property
    def merit(self) -> float:
        """Order tells most, but a rare class has little of it to show."""
        return min(self.order, self.gain / 2) + 2 * math.log1p(max(0, self.gain))


def label(values: Floats) -> list[Labelling]:
    """Labellings of the operations, from a row of measurements for each junction."""
    found: dict[bytes, Labelling] = {}
    for guess in _guesses(values):
        if any(each.order > _SURE and alike(guess, each.multiplies) for each in found.values()):
            continue
        fits = [fit for ends in ((1, 0), (0, 1)) if (fit := fitted(values, np.pad(guess, ends), 1))]
        best = fitted(values, max(fits, key=lambda fit: fit.gain).multiplies) if fits else None
        if best and best.gain > 0 and best.order > -2:
            # A fit from a poor guess may only just have come to the same labels.
            key = best.multiplies.tobytes()
            found[key] = max(best, found.get(key, best), key=lambda each: each.gain)
    return list(found.values())


def shifted(values: Floats, labelling: Labelling) -> list[Labelling]:
    """A junction does not say which of its two operations is the multiplication. So this, and the same moved
    by one operation where that is nearly as good."""
    moved = (
        fitted(values, np.pad(labelling.multiplies, 1)[start:][: len(values) + 1], 1) for start in (0, 2)
    )
    return [labelling, *(fit for fit in moved if fit and fit.gain > 0.3 * labelling.gain)]


def alike(one: Flags, other: Flags) -> bool:
    shared = np.correlate(np.pad(one, 2).astype(float), other).max()
    return bool(one.sum() + other.sum() - 2 * shared <= 0.2 * other.sum() + 0.5)


def splits(values: Floats) -> tuple[Flags, Floats]:
    """For each column its upper group, by the best threshold; and the log likelihood that two groups gain."""
    count = len(values)
    values = values - values.mean(axis=0)
    ordered, sizes = -np.sort(-values, axis=0), np.arange(1, count)[:, None]
    total = values.var(axis=0)
    within = np.maximum(total - np.cumsum(ordered, axis=0)[:-1] ** 2 / (sizes * (count - sizes)), 0)
    gains = count / 2 * np.log((total + 1) / (within + 1))
    entropy = -xlogy(sizes, sizes / count) - xlogy(count - sizes, 1 - sizes / count)
    at, columns = (gains - entropy / 2).argmax(axis=0), np.arange(values.shape[1])
    return values > ordered[at + 1, columns], gains[at, columns] - entropy[at, 0]


def _guesses(values: Floats) -> list[Flags]:
    """Groups of junctions that have the extremes of some measurement, and may adjoin the multiplications."""
    values, count = np.hstack([values, -values]), len(values)
    order = np.argsort(values, axis=0)
    ranks, sizes = np.empty_like(order), np.arange(1, count // 2 + 2)[:, None]
    np.put_along_axis(ranks, order, np.arange(count)[:, None], axis=0)
    later = np.maximum(ranks[1:], ranks[:-1]) * values.shape[1] + np.arange(values.shape[1])
    repeats = (
        np.bincount(later.ravel(), minlength=values.size).reshape(values.shape)[: len(sizes)].cumsum(axis=0)
    )
    gaps = np.diff(np.take_along_axis(values, order[: len(sizes) + 1], axis=0), axis=0)

    def best(scores: Floats, most: int) -> Flags:
        columns = np.argsort(-scores.max(axis=0))[:most]
        return (ranks[:, columns] <= scores[:, columns].argmax(axis=0)).T

    # They seldom come twice in a row.
    apart = 2 * np.log(gaps + 0.05).clip(max=2) - 2.5 * repeats
    ordered = best(np.minimum(sizes, 0.36 * count) ** 2 * 1.5 / count + apart, 60)
    # Or those of another group come next, which shows even where multiplications are few.
    groups = best(apart + np.minimum(sizes, count / 8) / 2, 300).astype(np.float32)
    shared, members = groups[:, :-1] @ groups[:, 1:].T, groups.sum(axis=1)
    paired = (shared * np.log(count / members) - 2 * (members[:, None] + members - 2 * shared)).max(axis=1)
    # Or they stand far apart, and not only at the ends, as other work does.
    inside = np.cumsum(np.abs(order[: len(sizes)] - count / 2) < 3 * count / 8, axis=0)
    rare = best(np.where((repeats <= 1) & (inside > 0) & (sizes < count / 6), gaps, 0), 20)
    found: list[Flags] = []
    for guesses, more in ((ordered, 3), (groups[np.argsort(-paired)[:40]] > 0, 2), (rare, 1)):
        fresh = (guess for guess in guesses if not any(alike(guess, each) for each in found))
        for guess in islice(fresh, more):  # each one changes what is fresh
            found.append(guess)
    return found


def fitted(values: Floats, marked: Flags, rounds: int = 2) -> Labelling | None:
    """The kinds from the labels and the labels from the kinds, in turn."""
    for _ in range(rounds):
        # What is measured of whole operations holds where a junction is out of step, so it counts apart.
        found = [_classify(part, kinds_of(marked)) for part in np.split(values, [WHOLE // 2, WHOLE], axis=1)]
        if not (
            experts := [each for each in found if each and each[2] > _PLAIN] or list(filter(None, found[2:]))
        ):
            return None
        likelihoods, cost, separation = (np.sum(each, axis=0) for each in zip(*experts, strict=True))
        odds, likelihood = smooth(likelihoods, min(0.5, marked.sum() / max(1, np.sum(~marked))))
        before, marked = marked, odds > 0
        if (before == marked).all():
            break
    # Kinds that lie close can be forced into any order, so no more is credited than a fair coin would give.
    order = min(likelihood - in_any_order(likelihoods, kinds_of(marked)), marked.sum() / 2)
    return Labelling(marked, likelihoods, likelihood - cost, order, separation)


def in_any_order(likelihoods: Floats, kinds: Integers) -> float:
    return float(np.log(np.exp(likelihoods) @ np.bincount(kinds, minlength=3) / len(kinds)).sum())


def _classify(values: Floats, kinds: Integers) -> tuple[Floats, float, float] | None:
    """Linear discriminants on the measurements that are worth their cost.

    Gives each row's log likelihood for each kind, over that for one kind alone; the cost of the choices and
    means; and how far apart the kinds lie.
    """
    rows, sizes = len(values), np.bincount(kinds, minlength=3)
    if np.count_nonzero(sizes) < 2 or not values.size:
        return None
    members = (kinds == np.flatnonzero(sizes)[:, None]).astype(np.float32)
    fits = np.abs(members @ values / (values.std(axis=0) + 1)) / members.std(axis=1)[:, None] / rows
    chosen = np.unique(np.argsort(-fits, axis=1)[:, : min(4, 2 + rows // 48)])
    choice, values = math.log(values.shape[1]), values[:, chosen]
    ordered = (np.sort(values[kinds == (k if sizes[k] else sizes.argmax())], 0) for k in range(3))
    centres = np.array([each[len(each) // 2] + each[(len(each) - 1) // 2] for each in ordered]) / 2
    errors, between = values - centres[kinds], centres - sizes @ centres / rows
    spread, variance = np.abs(errors).sum(axis=0) / (rows - 3) * 1.25, sizes @ between**2 / rows
    errors = np.clip(errors, -3 * spread, 3 * spread)
    within = errors.T @ errors / (rows - 3 - len(chosen))
    within += np.diag(1 + 0.1 * spread**2 + variance / _SHARPEST)
    one = _student(values - sizes @ centres / rows, within + between.T * sizes @ between / rows)
    likelihoods = (_student(values - centres[:, None], within) - one).T
    steps = centres - np.roll(centres, 1, axis=0)
    separation = math.sqrt((steps * np.linalg.solve(within, steps.T).T).sum(axis=1).max())
    # A row that suits no kind is an interrupt or other work, and says nothing.
    likelihoods = np.logaddexp(likelihoods, -math.log(10 * rows)).clip(max=_SURE)
    return likelihoods, choice * (1 + len(chosen) / 3), separation


def _student(errors: Floats, covariance: Floats) -> Floats:
    distances = (errors @ np.linalg.inv(covariance) * errors).sum(axis=-1)
    return -((_TAILS + len(covariance)) * np.log1p(distances / _TAILS) + np.linalg.slogdet(covariance)[1]) / 2
