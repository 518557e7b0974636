"""Which cluster is which digit: a search for the assignment that best explains the fetches."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...signal.arrays import Floats, Integers
from .clusters import Clusters
from .evidence import Evidence

_STARTS = 60
_CLIMBS = 3
_EVEN = 8.0  # log odds against an even exponent, which RSA never has
_WITNESS = 10.0  # the most that the table's multiplications say about which cluster is digit 1
_TRUST = 0.8  # of log odds, as no model is exact
_WORDS = 0.8  # the same for those from words, on top of that
_MARGIN = 20.0  # log odds
_CANDIDATES = 200


def label_clusters(
    clusters: Clusters, evidence: Evidence, by_words: Floats | None = None
) -> tuple[Integers, Floats]:
    """Candidate readings of the digits below the top, the best first, and their log odds against it.

    `by_words` is the log odds of each cluster being each entry, from `words`.
    """
    hints = _hints(clusters, 1 << evidence.fetches.width) + (0 if by_words is None else _WORDS * by_words)
    scores: dict[bytes, float] = {}
    for digits in _first_guesses(clusters, evidence, hints)[:_CLIMBS]:
        _climb(digits, clusters, evidence, hints, scores)
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)[:_CANDIDATES]
    readings = np.array([np.frombuffer(each, np.uint8) for each in ranked]).astype(int)
    return readings, _TRUST * np.array([scores[each] - scores[ranked[0]] for each in ranked])


def stands_out(clusters: Clusters, evidence: Evidence) -> bool:
    """Whether the clusters, at their best digits, explain the fetches far better than shuffled ones do."""
    hints = np.zeros((clusters.count, 1 << evidence.fetches.width))
    shuffled = replace(clusters, labels=np.random.default_rng(0).permutation(clusters.labels))
    readings = [_first_guesses(each, evidence, hints)[0][each.labels] for each in (clusters, shuffled)]
    real, control = evidence(np.array(readings))
    return bool(real > 1.5 * max(control, 0) + _MARGIN)


def _hints(clusters: Clusters, entries: int) -> Floats:
    """Log odds of each cluster being each digit, from all but the fetches."""
    hints = np.zeros((clusters.count, entries))
    hints[:, 1] = clusters.witness_odds.clip(-_WITNESS, _WITNESS)
    hints[clusters.labels[-1], ::2] -= _EVEN
    return hints


def _first_guesses(clusters: Clusters, evidence: Evidence, hints: Floats) -> list[Integers]:
    """Good assignments, the best first, by a quick model in which a fetch shows its own digit alone.

    From a random one, see what each sample seems to show, label the clusters by that, and so on.
    """
    entries, rng = 1 << evidence.fetches.width, np.random.default_rng(0)
    some = rng.integers(entries, size=256 * entries)
    tally = np.eye(entries, dtype=np.float32)[some]
    typical = np.tensordot(tally / tally.sum(axis=0), evidence.fetches.signs(some), (0, 0))
    members = np.eye(clusters.count, dtype=np.float32)[clusters.labels]
    sums, sizes = np.tensordot(members, evidence.fetches.steps, (0, 0)), members.sum(axis=0)
    bits = len(evidence.rows)

    def improve(digits: Integers) -> tuple[float, Integers]:
        signs = typical - np.tensordot(sizes, typical[digits], 1) / sizes.sum()
        signs /= np.sqrt(sizes @ (signs[digits] ** 2).sum(axis=1) / bits) + 1e-6
        score, slopes = evidence.weigh(np.tensordot(signs[digits], sums, ((0, 1), (0, 1))) / bits)
        expected = (signs @ slopes).reshape(entries, -1)
        fits = sums.reshape(len(digits), -1) @ expected.T - 0.5 * sizes[:, None] * (expected**2).sum(axis=1)
        better = linear_sum_assignment(fits + hints, maximize=True)[1]
        return float(score + hints[np.arange(len(digits)), digits].sum()), better

    found: dict[tuple[int, ...], float] = {}
    for start in range(4 * _STARTS):
        digits: Integers = rng.permutation(entries)[: clusters.count]
        if start >= _STARTS:  # the best so far, with some bits of each digit changed about
            digits = _relatives(entries, rng)[list(max(found, key=found.__getitem__))]
        while (key := tuple(digits.tolist())) not in found:
            found[key], digits = improve(digits)
    return [np.array(each) for each in sorted(found, key=found.__getitem__, reverse=True)]


def _relatives(entries: int, rng: np.random.Generator) -> Integers:
    """A permutation of digits that keeps much of their similarity: a rotation, two bits swapped, or a bit
    flipped where another is set."""
    digits = np.arange(entries)
    for _ in range(rng.integers(1, 4)):
        one, other = rng.choice(entries.bit_length() - 1, 2, replace=False)
        differ = (digits >> one ^ digits >> other) & 1
        changes = (
            digits ^ (differ << one | differ << other),
            digits ^ (digits >> other & 1) << one,
            digits ^ (~digits >> other & 1) << one,
            digits ^ 1 << one,
        )
        digits = changes[rng.integers(len(changes))]
    return digits


def _climb(
    digits: Integers, clusters: Clusters, evidence: Evidence, hints: Floats, scores: dict[bytes, float]
) -> None:
    """Swap two digits, or move one multiplication, while that helps. Every reading met goes into `scores`."""
    entries = 1 << evidence.fetches.width
    rows = np.arange(len(clusters.labels))
    hints = (hints / np.bincount(clusters.labels)[:, None])[clusters.labels]  # a row takes its share along
    # Each digit has a group: a cluster or, past their count, an empty one.
    digits = np.concatenate([digits, np.setdiff1d(np.arange(entries), digits)])
    belonging = np.pad(clusters.odds, ((0, 0), (0, entries - clusters.count)))
    belonging -= belonging[rows, clusters.labels][:, None]
    moves = np.argwhere((belonging > -25) & (clusters.labels[:, None] != np.arange(entries)))
    moves = moves[np.argsort(-belonging[tuple(moves.T)])[: 6 * entries]]
    groups, best = clusters.labels, -np.inf
    while True:
        options = [(digits, groups)]
        options += [(_swapped(digits, *pair), groups) for pair in combinations(range(entries), 2)]
        options += [(digits, np.where(rows == row, group, groups)) for row, group in moves]
        readings = np.array([each[0][each[1]] for each in options], np.uint8)
        keys = [each.tobytes() for each in readings]
        new = [index for index, key in enumerate(keys) if key not in scores]
        for index, score in zip(new, evidence(readings[new].astype(int)) if new else [], strict=True):
            score += hints[rows, readings[index]].sum() + belonging[rows, options[index][1]].sum()
            scores[keys[index]] = max(float(score), scores.get(keys[index], -np.inf))
        step = max(range(len(keys)), key=lambda index: scores[keys[index]])
        if scores[keys[step]] <= best:
            return
        best, (digits, groups) = scores[keys[step]], options[step]


def _swapped(digits: Integers, one: int, other: int) -> Integers:
    digits = digits.copy()
    digits[[one, other]] = digits[[other, one]]
    return digits
