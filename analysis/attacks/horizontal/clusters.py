"""Which multiplications share their second operand, and so their digit.

A few samples in a hundred depend on that operand alone, and nothing says which. So the attack goes round:
the pairs of multiplications that look most alike show the samples on which they agree, and those samples
give a better measure of looking alike.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.stats import norm
from sklearn.cluster import AgglomerativeClustering

from ...signal.arrays import Flags, Floats, Integers
from ...signal.samples import standardised
from .correlated import pooling, redundancy

_ROUNDS = 7
_KEPT = 3584  # samples, after the first rounds
_NEIGHBOURS = 128  # samples that share a prior
_SHARES = np.array([0, 0.1, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9], np.float32)


@dataclass(frozen=True)
class Clusters:
    labels: Integers
    odds: Floats  # multiplications x clusters: log odds of belonging there, against having a new operand
    similarity: Floats  # for each pair, the log odds of a shared operand
    shares: Floats  # for each sample, how much of its variance is due to the operand
    witness_odds: Floats  # for each cluster, that it has the operand of the witnesses

    @property
    def count(self) -> int:
        return int(self.labels.max()) + 1


def cluster(rows: Floats, witnesses: Floats, entries: int) -> Clusters:
    """Sort multiplications, one a row, into at most `entries` clusters.

    The `witnesses` all have one operand. They are compared with the clusters, and have no say in them.
    """
    both = standardised(np.concatenate([rows, witnesses]))
    rows = standardised(rows)
    weights = 1 / redundancy(rows)
    similarity: Floats = (rows * weights**2) @ rows.T
    for done in range(_ROUNDS):
        # At first only the very best pairs are likely to be right.
        shares = _shares(rows, _best_pairs(similarity, min(1, 0.5 + 0.1 * done) / entries))
        similarity = _similarity(rows, shares, weights)

    plain = rows
    # Whole segments are kept: single samples would be chosen for their luck, and then trusted.
    kept = np.sort(np.argsort(-uniform_filter1d(shares.mean(axis=0), _NEIGHBOURS))[:_KEPT])
    pool = pooling(rows[:, kept])
    rows, both = standardised(rows[:, kept] @ pool), standardised(both[:, kept] @ pool)
    weights = 1 / redundancy(rows)
    labels = _link(similarity, entries)
    for _ in range(3):
        shares = _shares(rows, labels[:, None] == labels)
        similarity = _similarity(rows, shares, weights)
        # Too many clusters at first, as two that should be one are easier to find than the reverse.
        labels = _link(similarity, entries * 3 // 2)
        labels = _merge(rows, shares.mean(axis=0), weights, labels, entries)
    labels, odds = _settle(rows, shares, weights, labels, entries, 0)
    labels, odds = _settle(rows, shares, weights, labels, entries, _shortfall(labels, odds))
    witnessed = _similarity(both, np.broadcast_to(shares.mean(axis=0), both.shape), weights)
    by_row = witnessed[len(rows) :, : len(rows)].mean(axis=0)
    shares = _shares(plain, labels[:, None] == labels).mean(axis=0)
    return Clusters(labels, odds, similarity, shares, np.bincount(labels, by_row) / np.bincount(labels))


def _best_pairs(similarity: Floats, share: float) -> Flags:
    others = similarity[~np.eye(len(similarity), dtype=bool)]
    return similarity >= np.quantile(others, 1 - share)


def _shares(rows: Floats, pairs: Flags) -> Floats:
    """How much of each sample's variance is due to the operand, going by its agreement within the pairs.

    Each row gets what the other rows teach, or a wrong pair would vouch for itself.
    """
    links = pairs.astype(np.float32)
    np.fill_diagonal(links, 0)
    # Without this, the pairs of one large cluster would outweigh all the others.
    degrees = np.sqrt(np.maximum(links.sum(axis=0), 1))
    links /= np.sqrt(degrees[:, None] * degrees)
    links /= max(links.sum(), 1)
    squares, parts = links.sum(axis=0)[:, None] * rows**2, (links @ rows) * rows
    agreement = parts.sum(axis=0) / (squares.sum(axis=0) + 1e-6)
    shares, slopes = _shrunk(agreement, float(np.sqrt(2 * (links**2).sum())) + 1e-3)
    return np.clip(shares - 2 * slopes * (parts - agreement * squares), 0, _SHARES[-1])


def _shrunk(agreement: Floats, error: float) -> tuple[Floats, Floats]:
    """The expected share of each sample and its slope in the agreement, by empirical Bayes.

    The operand shows in some segments and not in others, so a sample's prior comes from those around it.
    """
    misfit = ((agreement - _SHARES[:, None]) / error) ** 2
    likelihood = np.exp(np.maximum(-0.5 * (misfit - misfit.min(axis=0)), -40))
    prior = np.exp(-8 * _SHARES[:, None])
    for _ in range(5):
        posterior = prior * likelihood
        posterior /= posterior.sum(axis=0)
        prior = uniform_filter1d(posterior, _NEIGHBOURS, axis=1) + 1e-4
    means = _SHARES @ posterior
    return means, (_SHARES**2 @ posterior - means**2) / error**2


def _similarity(rows: Floats, shares: Floats, weights: Floats) -> Floats:
    """Log odds of two rows being correlated by `shares`, sample by sample, against being independent."""
    gains, squares = weights * shares / (1 - shares**2), rows**2
    costs = gains * shares
    fixed = (costs * squares).sum(axis=1) + np.log1p(-(shares**2)) @ weights
    similarity = (gains * rows) @ rows.T - 0.5 * (costs @ squares.T + fixed[:, None])
    return (similarity + similarity.T) / 2


def _link(similarity: Floats, count: int) -> Integers:
    model = AgglomerativeClustering(min(count, len(similarity)), metric="precomputed", linkage="average")
    return model.fit_predict(similarity.max() - similarity.astype(np.float64))


def _merge(rows: Floats, shares: Floats, weights: Floats, labels: Integers, entries: int) -> Integers:
    """Join clusters while that makes the samples likelier, or there are more than `entries`."""

    def worth(sums: Floats, sizes: Floats) -> Floats:
        variance = 1 + (sizes[..., None] - 1) * shares
        return 0.5 * (shares * sums**2 / (1 - shares) / variance - np.log(variance / (1 - shares))) @ weights

    members = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    sums, sizes = members.T @ rows, members.sum(axis=0)
    gains = np.full((len(sizes), len(sizes)), -np.inf)

    def appraise(one: int) -> None:
        apart = worth(sums, sizes) + worth(sums[one], sizes[one])
        joined = worth(sums + sums[one], sizes + sizes[one]) - apart
        gains[one] = gains[:, one] = np.where((sizes > 0) & (np.arange(len(sizes)) != one), joined, -np.inf)

    for one in range(len(sizes)):
        appraise(one)
    while gains.max() > 0 or (sizes > 0).sum() > entries:
        one, other = divmod(int(gains.argmax()), len(sizes))
        labels = np.where(labels == other, one, labels)
        sums[one], sizes[one] = sums[one] + sums[other], sizes[one] + sizes[other]
        sizes[other], gains[other], gains[:, other] = 0, -np.inf, -np.inf
        appraise(one)
    return np.unique(labels, return_inverse=True)[1]


def _shortfall(labels: Integers, odds: Floats) -> float:
    """What odds of zero are really worth, going by the odds of members and of others."""
    own = labels[:, None] == np.arange(odds.shape[1])
    members, others = odds[own & (own.sum(axis=0) > 1)], odds[~own]
    if min(len(members), len(others)) < 8:
        return 0
    densities = [norm.logpdf(0, each.mean(), each.std() + 1e-3) for each in (members, others)]
    return float(np.clip(densities[0] - densities[1], 0, 5))


def _settle(
    rows: Floats, shares: Floats, weights: Floats, labels: Integers, entries: int, bonus: float
) -> tuple[Integers, Floats]:
    """Move each row to the cluster whose other members predict it best, or to an empty one."""
    members = np.eye(entries, dtype=np.float32)[labels]
    sums, sizes = members.T @ rows, members.sum(axis=0)
    odds = np.zeros((len(rows), entries))
    for _ in range(4):
        before = labels.copy()
        for index, (row, share) in enumerate(zip(rows, shares, strict=True)):
            sums[labels[index]] -= row
            sizes[labels[index]] -= 1
            pull = share / (1 + (sizes[:, None] - 1) * share)
            variance = 1 - pull * sizes[:, None] * share
            misfits = (row - pull * sums) ** 2 / variance + np.log(variance)
            odds[index] = 0.5 * (row**2 - misfits) @ weights + bonus * (sizes > 0)
            if odds[index].max() > odds[index, labels[index]] + 1e-3:
                labels[index] = odds[index].argmax()
            sums[labels[index]] += row
            sizes[labels[index]] += 1
        if (labels == before).all():
            break
    used, labels = np.unique(labels, return_inverse=True)
    return labels, odds[:, used]
