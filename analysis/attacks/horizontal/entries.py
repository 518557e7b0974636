"""The table's entries, as they are stored.

An operation ends by storing its result word by word, and the square after it loads the same words. Over the
loop, that shows which samples of an operation's end go together, and how well they tell a word. The same
samples of the operations that made the table then describe its entries.

A *view* of a number holds the expected Hamming weight of some of its words, in standard deviations, and the
part of each weight's variance that this explains: (..., 2, words).
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import correlate1d, uniform_filter1d
from scipy.signal import find_peaks
from scipy.stats import median_abs_deviation

from ...segmentation.window_loop import WindowLoop
from ...signal.arrays import Flags, Floats, Integers
from ...signal.samples import Samples, standardised
from .operands import Features

MISSEEN = 0.02  # the chance that a view is not of its number, as when a branch moves the stores
_TAIL, _HEAD = 1024, 8192  # samples of an operation's end, and of a square
_SQUARES = 320  # that are learnt from
_SEED, _JOINS = 5.3, 3.7  # standard errors, for one pair of samples in millions and for one in thousands
_FEWEST, _SPARE, _WORDS = 4, 2, 64
_REACH = 10  # samples on either side of a store
_CLEAREST = 0.85  # of a word's variance, as no two pieces of code show quite the same of it
_REPEATED = 7.0  # standard errors: the least by which one square is like another of the same number


@dataclass(frozen=True)
class Words:
    entries: Floats  # views
    top: Floats  # for each entry, the log odds that it is the first square's operand, and so the top digit's
    kept: Floats  # for the first multiplications, the log odds of leaving a number as it was
    features: Features  # of a square
    loads: Floats  # features x words: how each shows there


def same(one: Floats, other: Floats) -> Floats:
    """The log odds that two views are of one number."""
    (x, p), (y, q) = np.moveaxis(one, -2, 0), np.moveaxis(other, -2, 0)
    return -((q * x**2 + p * y**2 - 2 * x * y) / (1 - p * q) + np.log1p(-p * q)).sum(axis=-1) / 2


def _joined(one: Floats, other: Floats) -> Floats:
    """Two views of one number as one."""
    (x, p), (y, q) = np.moveaxis(one, -2, 0), np.moveaxis(other, -2, 0)
    return np.stack([x * (1 - q) + y * (1 - p), p + q - 2 * p * q], axis=-2) / (1 - p * q)[..., None, :]


def _view(values: Floats, shown: Floats) -> Floats:
    return np.stack(np.broadcast_arrays(values * np.sqrt(shown), shown), axis=-2)


def read_words(samples: Samples, loop: WindowLoop) -> Words | None:
    """None if the table is not in the trace, or no store shows."""
    if not len(loop.table):
        return None
    ends = loop.ends[: _SQUARES // loop.width]
    tails, classes = _tails(samples, loop, ends)
    part = loop.square if loop.one_routine else loop.square * 2 // 3
    features = Features(samples, ends[:, 1] - loop.square + part, part, _HEAD)
    heads = features.of(ends[:, :-1].ravel() - loop.square + part)
    halves = features.of(loop.table[::2] - loop.square + part)
    places = heads.reshape(len(ends), loop.width, -1)  # each has its own code and addresses
    halves -= places[:, -1].mean(axis=0)
    places -= places.mean(axis=0)
    scale = np.sqrt(np.einsum("ij,ij->j", heads, heads) / len(heads)) + 1e-6
    heads, halves = heads / scale, halves / scale
    taught = np.flatnonzero(np.arange(1, ends.size) % ends.shape[1] != loop.width)  # a square comes next
    before, after = tails[taught], heads[1:]
    if not len(cells := _stores(before, after)):
        return None

    # One piece of code stores every word, so all words teach one filter, for each class of operations.
    shape = np.einsum("nwc,nw->c", before[:, cells], after @ _joining(after, before[:, cells[:, _REACH]]))
    stored, shown = standardised(tails[:, cells] @ shape), np.zeros(len(tails), np.float32)
    run = _whole_number(np.sort(after.T @ stored[taught], axis=0)[-3:].mean(axis=0) / np.sqrt(len(taught)))
    cells, stored = cells[run][-_WORDS:], stored[:, run][:, -_WORDS:]
    for _ in range(2):
        loaded = after @ (loads := _joining(after, stored[taught]))
        # A word's own samples: where it is computed, or if they are plain, where its code is unlike the rest.
        least = np.where(np.arange(tails.shape[1]) < cells[0, 0], _JOINS, _SEED)[:, None]
        inputs = np.dstack([tails[:, cells], tails @ _joining(before, loaded, least)])
        for members in (classes, ~classes):
            own = members[taught] if members[taught].sum() >= 8 else np.ones(len(taught), bool)
            rows, targets = inputs[taught][own].reshape(-1, inputs.shape[2]), loaded[own].ravel()
            gains = np.linalg.solve(rows.T @ rows + 20 * np.eye(rows.shape[1]), rows.T @ targets)
            link = np.sqrt(np.mean((rows @ gains) ** 2)) + 1e-6
            stored[members], shown[members] = inputs[members] @ gains / link, link
    # An entry's address shows in every word alike.
    stored[ends.size :] -= stored[ends.size :].mean(axis=1, keepdims=True)
    # A link is of two views. For the clearer class they are taken to be equally good.
    views = _view(stored, (shown**2 / shown.max()).clip(0, _CLEAREST)[:, None])
    links = (stored[taught] * loaded).mean(axis=0).clip(0, _CLEAREST)
    entries = np.concatenate([np.zeros_like(views[:2]), views[ends.size :]])
    # Entry 2 i may be the square of entry i. That shows, unless one routine does all.
    squared = (np.median(np.abs(halves), axis=1) < 0.8) & (not loop.one_routine)  # 0.67 for normal values
    at = 1 + np.flatnonzero(squared)
    entries[at] = _joined(entries[at], _view(halves[squared].clip(-3, 3) @ loads, links))
    results = views[: ends.size].reshape(*ends.shape, 2, -1)
    kept = same(results[:, -1], results[:, -2])
    first = _view(heads[0] @ loads, links)
    top = same(first, np.concatenate([results[:1, 0], entries[1:]]))  # the square of one is one
    top = np.logaddexp(top, np.log(MISSEEN)) + _repeated(heads, halves, squared)
    return Words(entries, top, kept, features, loads)


def _tails(samples: Samples, loop: WindowLoop, ends: Integers) -> tuple[Floats, Flags]:
    """The last samples of the loop's operations and then the table's, standardised, and in two classes: a
    final subtraction changes what they show, and is what varies most."""
    length = min(max(_TAIL, loop.square // 64), 3 * _TAIL, loop.square // 3)
    tails = samples.rows(np.append(ends, loop.table) - length, length)
    looped, entries = tails[: ends.size], tails[ends.size :]
    usual = looped.reshape(*ends.shape, length).mean(axis=0)
    nearest = ((entries[:, None] - usual) ** 2).sum(axis=2).argmin(axis=1)
    tails -= usual[np.append(np.arange(ends.size) % len(usual), nearest)]
    tails /= looped.std(axis=0) + 1e-6
    scores = tails @ tails[0]
    for _ in range(12):  # the first principal component, by the power method
        scores = tails @ (scores[: ends.size] @ looped) / (np.abs(scores).max() + 1e-6)
    classes = scores > np.mean(np.quantile(scores, [0.05, 0.95]))
    for members in (classes, ~classes):
        tails[members] -= looped[members[: ends.size]].sum(axis=0) / max(1, int(members[: ends.size].sum()))
    tails /= looped.std(axis=0) + 1e-6
    # Entries go to other addresses, which are no part of their value.
    entries *= (entries**2).mean(axis=0) < 1 + 4 * np.sqrt(2 / len(entries))
    return tails.clip(-3, 3), classes


def _joining(rows: Floats, words: Floats, least: float | Floats = _JOINS, shared: bool = False) -> Floats:
    """Weights for the samples that go with each word. Unless `shared`, a sample goes with one word only, or
    neighbours would blur into each other, and the same evidence count for each."""
    scores = rows.T @ words / np.float32(np.sqrt(len(rows)))
    weights = scores * ((scores > least) & (shared | (scores == scores.max(axis=1, keepdims=True))))
    return weights / ((rows @ weights).std(axis=0) + 1e-6)


def _stores(before: Floats, after: Floats) -> Integers:
    """The samples about each word's store, and some beyond the first and the last: words x samples."""
    best = (before.T @ after).max(axis=1) / np.sqrt(len(before))
    best += 2 * uniform_filter1d(best - np.median(best), 64)  # stores come together
    seeds = find_peaks(best, _SEED, distance=2)[0]
    if len(seeds := seeds[np.argsort(-best[seeds])[: 2 * _WORDS]]) < _FEWEST:
        return np.zeros((0, 0), int)
    words = after @ _joining(after, before[:, seeds], shared=True)
    words = after @ _joining(after, before @ _joining(before, words, shared=True), shared=True)
    profiles = links = words.T @ before
    around = sliding_window_view(np.pad(links, ((0, 0), (_REACH, _REACH))), 2 * _REACH + 1, axis=1)
    for _ in range(3):  # a word is stored where its profile is like the others'
        usual = around[np.arange(len(seeds)), profiles.argmax(axis=1)].mean(axis=0)
        profiles = correlate1d(links, usual, mode="constant")
    strengths = np.zeros(before.shape[1])
    np.maximum.at(strengths, profiles.argmax(axis=1), profiles.max(axis=1))
    places = find_peaks(strengths, np.median(profiles.max(axis=1)) / 2, distance=2)[0]
    if len(places) < _FEWEST:
        return np.zeros((0, 0), int)
    # Words that follow each other at an even pace show those that were missed, and the strays.
    pace = np.median(np.diff(places))
    run = find_peaks(strengths, strengths[places].min(), distance=max(1, 0.7 * pace))[0]
    run = max(np.split(run, np.flatnonzero(np.diff(run) > 4.5 * pace) + 1), key=len)
    numbers = np.append(0, np.cumsum(np.round(np.diff(run) / pace)))
    if len(run) > 0.7 * max(len(places), numbers[-1]):
        wanted = np.arange(-_SPARE, numbers[-1] + _SPARE + 1)
        even = np.interp(wanted, numbers, run) + (wanted - wanted.clip(0, numbers[-1])) * pace
        places = even[(even >= 0) & (even < before.shape[1])].round().astype(int)
    return (places[:, None] + np.arange(-_REACH, _REACH + 1)).clip(0, before.shape[1] - 1)


def _whole_number(strengths: Floats) -> slice:
    """The words that are loaded again, by so many standard errors. Their number is mostly a round one."""
    sums = np.cumsum(np.append(0, strengths - min(_SEED, (_JOINS + float(np.median(strengths))) / 2)))
    counts = np.arange(len(sums)) - np.arange(len(sums))[:, None]
    gains = np.where(counts > 0, sums - sums[:, None] + (counts % 8 == 0), -np.inf)
    return slice(*divmod(int(gains.argmax()), len(sums)))


def _repeated(heads: Floats, halves: Floats, squared: Flags) -> Floats:
    """For each entry, the log odds that the first square repeats a square of it from end to end: the one
    that made entry 2 i from entry i, or for entry 0, which is one, the next."""
    rows = np.vstack([heads[1], halves.clip(-3, 3), heads[2:]]) * heads[0]
    # The median is not moved by a sign that two happen to share.
    alike = np.median(rows[:, : rows.shape[1] // 32 * 32].reshape(len(rows), 32, -1).sum(axis=2), axis=1)
    error = median_abs_deviation(alike, scale="normal") + 1e-9
    scores = (alike[: 1 + len(halves)] - np.median(alike)) / error
    expected, unsure = max(scores.max(), _REPEATED), np.append(0.5, np.where(squared, 1e-3, 0.5))
    odds = np.logaddexp(np.log1p(-unsure) + expected * scores - expected**2 / 2, np.log(unsure))
    return np.append(odds, np.zeros(len(odds)))
