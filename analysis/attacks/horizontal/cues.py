"""Where the multiplications may show what is known of each entry.

A *cue* has some things to explain, each by one of some causes or by none: a word that was seen stored should
show again in some sample. No code is taken for granted, so nothing says in which. A cue holds the log odds of
every cause, if a cluster is an entry: clusters x entries x things x causes.
"""

import numpy as np

from ...signal.arrays import Floats, Integers
from ...signal.samples import standardised
from .clusters import shares_of

FIT = 0.85  # the correlation of a weight with all that the entry adds to a sample that shows it
_WORD_SHARE = 0.6  # of a sample that shows a word. Those with more are mostly signs, which crowd words out
_SAMPLES = 224  # that are looked at
RUN, _RUNS, _SLOWEST = 8, 600, 128  # words in a run, runs that are looked at, and samples from word to word
_MOST = 4  # log odds from one sample


def _means(rows: Floats, labels: Integers, entries: int) -> tuple[Floats, Floats]:
    """Each cluster's mean in each sample, in standard deviations; and the part of that which is no noise."""
    members = np.eye(entries, dtype=np.float32)[labels]
    sums, sizes = members.T @ standardised(rows), members.sum(axis=0)[:, None]
    within = (len(rows) - (sums**2 / sizes.clip(1)).sum(axis=0)) / max(1, len(rows) - len(set(labels)))
    shares = (1 - within).clip(0.15, 0.95)
    variances = 1 + (sizes - 1) * shares
    return sums / np.sqrt(sizes.clip(1) * variances), sizes * shares / variances


def showing(runs: Floats, labels: Integers, expected: Floats, shown: Floats) -> Floats:
    """The log odds that each run of samples (rows x runs x length) shows each block of `expected` values
    (entries x blocks x length), which for each entry explain so much of their variance."""
    entries, blocks, length = expected.shape
    values, clarity = np.reshape(
        _means(runs.reshape(len(runs), -1), labels, entries), (2, entries, -1, length)
    )
    flat = expected.reshape(-1, length).astype(np.float32)
    odds = flat @ (values * np.sqrt(clarity)).swapaxes(1, 2) - flat**2 / 2 @ clarity.swapaxes(1, 2)
    odds = odds.reshape(entries, entries, blocks, -1)
    rest = 1 - clarity.mean(axis=2)[:, None, None] * shown[:, None, None].astype(np.float32)
    odds /= rest
    odds += ((values**2).sum(axis=2)[:, None, None] * (1 - 1 / rest) - length * np.log(rest)) / 2
    return odds.clip(-_MOST * length**0.5, _MOST * length**0.5, out=odds)


def _words(runs: Floats, labels: Integers, stored: Floats) -> Floats:
    words, length = stored.shape[2], runs.shape[2]
    blocks = np.arange(words % length // 2, words - length + 1, length)[:, None] + np.arange(length)
    seen = (stored[:, 0] - stored[:, 0].mean(axis=0))[:, blocks]
    if length > 1:  # a sign or an address may show all along a run, and would count many times
        runs, seen = (each - each.mean(axis=2, keepdims=True) for each in (runs, seen))
    return showing(runs, labels, FIT * seen, FIT**2 * stored[:, 1].mean(axis=1))


def by_samples(rows: Floats, labels: Integers, stored: Floats) -> Floats:
    """A word may show in any sample. Those that show the same are joined."""
    rows = standardised(rows[:, 1:] + rows[:, :-1])  # a value shows in two cycles
    shares = shares_of(rows, labels[:, None] == labels)[0]
    columns = np.argsort(np.abs(shares - _WORD_SHARE))[: 10 * _SAMPLES]
    means = standardised(_means(rows[:, columns], labels, len(stored))[0][np.unique(labels)])
    least = len(means) * np.tanh(4 / np.sqrt(max(len(means) - 3, 1)))  # Fisher's z: more than chance
    free, groups = np.ones(len(columns), bool), list[np.ndarray]()
    while free.any() and len(groups) < _SAMPLES:
        groups.append(free & (means[:, free.argmax()] @ means > least))
        groups[-1][free.argmax()] = True
        free &= ~groups[-1]
    pooled = rows[:, columns] @ (np.array(groups).T * shares[columns, None])
    return _words(pooled[..., None], labels, stored)


def by_runs(rows: Floats, labels: Integers, stored: Floats) -> Floats:
    """Code mostly takes words in turn, at an even pace. Where no one sample stands out, such a run does."""
    usual, rows = rows.mean(axis=0), standardised(rows)
    shares = shares_of(rows, labels[:, None] == labels)[0]
    steps = np.arange(1, _SLOWEST + 1)[:, None] * np.arange(RUN)
    runs = (np.argsort(-shares)[: 2 * _RUNS, None, None] + steps).reshape(-1, RUN)
    runs = runs[runs[:, -1] < len(shares)].T
    # The likeliest show the entry in every sample, and draw alike in each, as one instruction would.
    misfits = 3 * (usual / usual.std())[runs].std(axis=0) - np.log(shares + 0.02)[runs].mean(axis=0)
    return _words(rows[:, runs.T[np.argpartition(misfits, _RUNS)[:_RUNS]]], labels, stored)


def by_squares(rows: Floats, labels: Integers, stored: Floats, loads: Floats) -> Floats:
    """Where one routine does all, a word shows in some of the samples in which it does in a square."""
    shares = shares_of(rows := standardised(rows), labels[:, None] == labels)[0]
    pooled = rows @ (loads * (shares * (shares > 0.15))[:, None])
    return _words(pooled[..., None], labels, stored).diagonal(0, 2, 3)[..., None]
