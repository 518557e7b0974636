"""Which multiplications share an operand, and whether that is more than chance.

A few samples in a hundred depend on the table's entry alone, and nothing says which. So the search goes
round: the pairs that look most alike show the samples on which they agree, and those give a better measure of
alike. A sample's *share* is the part of its variance that is due to the entry.
"""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.linalg import toeplitz
from scipy.ndimage import uniform_filter1d
from scipy.spatial.distance import squareform
from scipy.stats import t as student

from ...signal.arrays import Flags, Floats, Integers
from ...signal.matching import window_sums
from ...signal.samples import standardised

_SHARES = np.array([0, 0.1, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9], np.float32)
_NEIGHBOURS = 128  # samples that share a prior: an entry shows in some stretches of code, and not in others
_SEED_ROWS = 128  # that teach the first shares; more only cost time
_KEPT = 1024  # samples
_SPARE = 2  # clusters too many at first, or an odd row would take one, and two entries share another
_ONE = 6  # log odds from which two clusters are one, as an entry may not be used
_PERMUTATIONS = 48


@dataclass(frozen=True)
class Clusters:
    labels: Integers
    odds: Floats  # rows x clusters: log odds of belonging there, against having an operand of its own
    witnessed: Floats  # for each cluster, the standard errors by which it is like the witness
    # For each pair of the first rows, the log odds of a shared operand. It is from before any samples were
    # chosen: those that are chosen to fit clusters would bear out any.
    similarity: Floats
    elsewhere: Floats  # the same without the twelfth of the operation that shows most


def cluster(rows: Floats, witness: Floats, entries: int) -> Clusters:
    """Sort multiplications, one a row, into `entries` clusters, of which some may be empty.

    The `witness` is one more row, which is compared with the clusters and has no say in them.
    """
    seeds = standardised(rows[: max(_SEED_ROWS, 4 * entries)])
    weights = np.concatenate(
        [weights_of(part) for part in np.array_split(seeds, 1 + seeds.shape[1] // 256, 1)]
    )
    similarity: Floats = (seeds * weights) @ seeds.T
    for part in np.linspace(0.5, 1, 6):  # of the pairs that share an entry; at first only the best are right
        pairs = similarity >= np.quantile(squareform(similarity, checks=False), 1 - part / entries)
        shares, similarity = _similarity(seeds, weights, pairs)
    stretch = len(shares) // 12
    outside = np.abs(
        np.arange(len(shares)) - window_sums(weights * shares**2, stretch).argmax() - stretch // 2
    )
    elsewhere = _similarity(seeds, weights * (outside > stretch // 2), pairs)[1]

    # Stretches count as well as single samples, which may be lucky. Those that show the same are pooled.
    kept = np.sort(np.argsort(-(shares / 2 + uniform_filter1d(shares, 32)) * np.sqrt(weights))[:_KEPT])
    rows, witness = rows[:, kept], witness[kept]
    # Witnesses are called by other code, so some of their samples are far out, and must not count for much.
    witness, rows = (
        ((witness - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-6)).clip(-3, 3),
        standardised(rows),
    )
    alike = _correlated(rows)
    both = np.vstack([rows, witness]) @ (alike * alike * alike)
    both /= both[:-1].std(axis=0) + 1e-6
    rows, witness, weights = both[:-1], both[-1], weights_of(both[:-1])
    labels = np.append(_link(similarity, entries), -1 - np.arange(len(rows) - len(seeds)))
    for _ in range(4):
        labels = _link(closer := _similarity(rows, weights, labels[:, None] == labels)[1], entries + _SPARE)

    shares = shares_of(rows, labels[:, None] == labels)[0]
    finer, at = labels, np.arange(len(rows))
    while labels.max() >= entries:  # the cluster whose rows fit best elsewhere goes
        odds = _membership(rows, labels, labels.max() + 1, shares, weights)
        odds[at, labels] = -np.inf
        gone = labels == np.bincount(labels, odds.max(axis=1)).argmax()
        labels = np.unique(np.where(gone, odds.argmax(axis=1), labels), return_inverse=True)[1]
    for _ in at:
        odds = _membership(rows, labels, entries, shares, weights)
        gains = odds.max(axis=1) - odds[at, labels]
        members = np.eye(entries)[labels]
        alike = members.T @ odds.clip(-1e3) / members.sum(axis=0).clip(1)[:, None] * (1 - np.eye(entries))
        if gains.max() > 1e-3:
            labels[gains.argmax()] = odds[gains.argmax()].argmax()
        elif alike.max() > _ONE:
            labels[labels == alike.argmax() // entries] = alike.argmax() % entries
        else:
            break
    # Two or three of another digit vouch for each other. So the loosest parts are judged by the rest alone.
    rest = (labels[:, None] == labels) & (finer[:, None] != finer)
    for row in np.flatnonzero(((few := np.bincount(finer)[finer]) > 1) & (few <= rest.sum(axis=1))):
        odds[row, labels[row]] = min(odds[row, labels[row]], closer[row, rest[row]].mean() * 2**0.5)
    votes = (members.T @ rows) * weights * shares * witness.clip(-2, 2)
    scores = votes.sum(axis=1) / np.sqrt((votes**2).sum(axis=1) + 1e-6)
    spread = max(2, np.sqrt(np.mean(np.sort(scores)[:-1] ** 2)))  # as the samples are not independent
    return Clusters(labels, odds, scores / spread, similarity, elsewhere)


def chance_of(similarity: Floats, entries: int) -> float:
    """A permutation test: the chance of clusters as tight as these, if no operand is ever used again.

    Samples are correlated anyway, and carries and signs split the rows in two, so any rows have principal
    components, and some clusters. But only a choice among few entries makes those depend on each other. Each
    is permuted on its own, and Student's t extends the tail of what the permutations give. What two rows
    share by their distance in the loop is taken out first: that is its counter, and no secret.
    """
    similarity = similarity - toeplitz([similarity.diagonal(lag).mean() for lag in range(len(similarity))])
    np.fill_diagonal(similarity, np.quantile(similarity, 1 - 0.5 / entries))
    similarity -= similarity.mean(axis=0)
    similarity -= similarity.mean(axis=1, keepdims=True)
    count = min(entries, len(similarity) // 3)
    components, rng = np.linalg.eigh(similarity)[1][:, 1 - count :], np.random.default_rng(0)

    def looseness(points: Floats) -> float:
        points = points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-12)
        return float(np.log((linkage(points, "ward")[: len(points) - count, 2] ** 2).sum() + 1e-12))

    chance = np.array([looseness(rng.permuted(components, axis=0)) for _ in range(_PERMUTATIONS)])
    return float(student.cdf((looseness(components) - chance.mean()) / chance.std(ddof=1), len(chance) - 1))


def shares_of(rows: Floats, pairs: Flags) -> tuple[Floats, Floats]:
    """Each sample's share by empirical Bayes, from its agreement within the pairs; and each row's part in
    that."""
    links = (pairs & ~np.eye(len(pairs), dtype=bool)).astype(np.float32)
    degrees = np.sqrt(links.sum(axis=0).clip(1))  # or the pairs of one large cluster outweigh all the others
    links /= degrees[:, None] * degrees
    links /= max(links.sum(), 1)
    parts, squares = (links @ rows) * rows, links.sum(axis=0)[:, None] * rows**2
    agreement = parts.sum(axis=0) / (squares.sum(axis=0) + 1e-6)
    error = float(np.sqrt(2 * (links**2).sum())) + 1e-3
    misfit = ((agreement - _SHARES[:, None]) / error) ** 2
    likelihood = np.exp(np.maximum(-0.5 * (misfit - misfit.min(axis=0)), -30))
    prior = np.exp(-8 * _SHARES[:, None])
    for _ in range(4):
        posterior = prior * likelihood
        posterior /= posterior.sum(axis=0)
        prior = uniform_filter1d(posterior, _NEIGHBOURS, axis=1) + 1e-4
    shares = _SHARES @ posterior
    squares *= agreement
    parts -= squares
    parts *= 2 * (_SHARES**2 @ posterior - shares**2) / error**2
    return shares, parts


def _correlated(rows: Floats) -> Floats:
    """The correlations of their columns, where they are clearly more than chance."""
    correlations = rows.T @ (rows / np.float32(len(rows)))
    correlations *= correlations**2 > max(11 / len(rows), 0.1)
    return correlations


def weights_of(rows: Floats) -> Floats:
    """Columns that show the same thing count once together: one sign in Karatsuba fills dozens."""
    correlations = _correlated(rows)
    return 1 / np.einsum("ij,ij->i", correlations, correlations).clip(1)


def _similarity(rows: Floats, weights: Floats, pairs: Flags) -> tuple[Floats, Floats]:
    """The shares that the pairs teach, and the log odds of any two rows being correlated by so much."""
    shares, parts = shares_of(rows, pairs)
    # A row is judged by what the others teach, or the members of a false cluster would vouch for each other.
    taught, gains = np.clip(shares - parts, 0, _SHARES[-1], out=parts), weights / (1 - shares**2)
    taught *= gains
    taught *= rows
    costs = rows**2 @ (gains * shares**2)
    similarity = taught @ rows.T - (costs + costs[:, None] + np.log1p(-(shares**2)) @ weights) / 2
    return shares, np.minimum(similarity, similarity.T)


def _link(similarity: Floats, count: int) -> Integers:
    distances = squareform(similarity.max() - similarity.astype(np.float64), checks=False)
    return fcluster(linkage(distances, "average"), count, "maxclust") - 1


def _membership(rows: Floats, labels: Integers, entries: int, shares: Floats, weights: Floats) -> Floats:
    """The log odds of each row by what each cluster's other members predict of it: rows x clusters."""

    def polynomial(sums: Floats, sizes: Floats) -> tuple[Floats, Floats, Floats]:
        pull = shares / (1 + (sizes - 1) * shares)
        mean, variance = pull * sums, 1 - pull * sizes * shares
        fixed = -(mean**2 / variance + np.log(variance)) @ weights / 2
        return weights * (1 - 1 / variance) / 2, weights * mean / variance, fixed

    members = np.eye(entries, dtype=np.float32)[labels]
    sums, sizes = members.T @ rows, members.sum(axis=0)[:, None]
    square, plain, fixed = polynomial(sums, sizes)
    odds = rows**2 @ square.T + rows @ plain.T + fixed
    square, plain, fixed = polynomial(sums[labels] - rows, sizes[labels] - 1)
    odds[np.arange(len(rows)), labels] = ((square * rows + plain) * rows).sum(axis=1) + fixed
    odds[np.outer(sizes[labels] == 1, sizes == 0)] = -np.inf  # that is only another name for its cluster
    return odds
