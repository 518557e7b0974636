"""The Hamming weights of a number's words, as they show where it is stored and where it is used.

This ties a table entry to its cluster and to the first square. Every operation ends by storing its result
word by word, which numbers them. Other code takes them up in runs at an even pace, so in a map of
correlations, words against samples, it shows as straight lines. No one point of that map stands out of the
noise; a line does.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit, log_softmax, logsumexp
from sklearn.cluster import KMeans

from ...segmentation.window_loop import WindowLoop
from ...signal.arrays import Floats, Integers
from ...signal.samples import Samples, standardised
from .weights import Weights

_TAIL, _HEAD = 3072, 4096  # samples of an operation's end, and of a square's start
_ITERATIONS = 192  # that are learnt from
_WORDS = 64
_SAME_CODE = 0.35  # mean square difference, over the variance of the average operation
_PACES = [pace for pace in range(-32, 129) if pace]  # samples from one word to the next
_SURE = 5.6  # standard errors, among some millions of lines
_COPIES = 8
_COPY_SHOWS = 0.55  # the correlation with a word's weight that is taken for its load and store
_RUNS = 16  # that a multiplication is expected to have of its second operand


@dataclass(frozen=True)
class Words:
    entries: Weights  # of the table
    first: Weights  # of the first square's operand, which is the top digit's entry
    copies: Weights  # of the same, as it is copied: a row for each place where that may be, then an empty one

    def top_odds(self, entries: Weights) -> Floats:
        """For each entry, the log odds that it is the first square's operand."""
        places = self.copies.same(self.first)
        places[-1] += np.log(len(places) / 4)
        return logsumexp(log_softmax(places, axis=0) + (self.first + self.copies).same(entries), axis=0)


def read_words(samples: Samples, loop: WindowLoop) -> Words | None:
    """None if the operations do not end in an even run of stores."""
    table, entries = len(loop.table_squares), 1 << loop.width
    tails = samples.rows(_tails(samples, loop), min(_TAIL, loop.square // 3))
    stores = _stores(tails.mean(axis=0))
    if stores is None:
        return None
    seen = (tails - tails.mean(axis=0))[:, stores]
    rough = _roughly(seen)
    earlier = standardised(tails[:, : stores.min()])
    made = Weights.seen(earlier, _loadings(rough, earlier))  # where the reduction makes the words

    starts = [*loop.table_squares, *loop.squares[:_ITERATIONS].ravel()]
    heads = standardised(samples.rows(starts, min(_HEAD, loop.square // 2)))
    squared = Weights.seen(heads, _loadings((rough + made)[2 * table : -1], heads[table + 1 :]))
    stored = _calibrated(np.dstack([seen, made.pull]), squared[table + 1 :], 2 * table)

    known = stored.scattered(np.arange(2, entries), entries)
    known += squared[:table].scattered(np.arange(1, table + 1), entries)
    start = int(loop.squares[0, 0])
    length = min(start - int(loop.table_multiplications[-1]) - loop.multiplication, stores.size + 128)
    return Words(
        known, squared[table : table + 1], _copies(samples.piece(start - length, length), len(stores))
    )


def _copies(segment: Floats, count: int) -> Weights:
    """The weights of `count` words, at the few places in one segment that are most like an even copy."""
    found: list[tuple[float, Floats]] = []
    for pace in range(2, min(16, len(segment) // count) + 1):
        windows = sliding_window_view(segment, count * pace).reshape(-1, count, pace)
        found += zip(windows.var(axis=1).mean(axis=1).tolist(), windows, strict=True)
    pulls = np.zeros((_COPIES + 1, count))
    for pull, (_, words) in zip(pulls[:-1], sorted(found, key=lambda each: each[0]), strict=False):
        on_bus = words.mean(axis=0) > words.mean()  # loads and stores draw most
        pull[:] = standardised(words[:, on_bus].sum(axis=1, keepdims=True))[:, 0]
    seen = Weights.seen(pulls, _COPY_SHOWS * np.eye(count))
    return Weights(seen.pull, seen.precision * pulls.any(axis=1, keepdims=True))


def _tails(samples: Samples, loop: WindowLoop) -> Integers:
    """Where the tails start: those of entries 2 and up, then each in the loop that a square follows."""
    length = min(_TAIL, loop.square // 3)
    stops = loop.squares[:_ITERATIONS] + loop.square
    shape = samples.rows(stops[:16].ravel() - length, length).mean(axis=0)

    def tails(near: Integers) -> Integers:
        return np.array([samples.locate(shape, stop - length, length // 8)[0] for stop in near.tolist()])

    table = [loop.table_squares + loop.square, loop.table_multiplications + loop.multiplication]
    products = tails(loop.multiplications[:_ITERATIONS] + loop.multiplication)
    in_loop = np.column_stack([stops[:, :-1] - length, products])
    return np.append(tails(np.column_stack(table).ravel()), in_loop)


def _stores(usual: Floats) -> Integers | None:
    """The samples, words x pace, of the short piece of code that repeats most often at the very end."""
    usual = usual / usual.std()
    best = np.empty((0, 0), int)
    for pace in range(3, 33):
        windows = sliding_window_view(usual, pace)
        for last in range(len(windows) - 1, max(len(windows) - 64 - pace, 2 * pace), -1):
            if np.mean((windows[last] - windows[last - pace]) ** 2) < _SAME_CODE / 4:
                starts = _repeats(windows, last, pace)
                if len(starts) > max(7, len(best)):
                    best = starts[:, None] + np.arange(pace)
    return best[:_WORDS] if best.size else None


def _repeats(windows: Floats, start: int, pace: int) -> Integers:
    """All the starts of the code at `start`, in a row but for the few instructions that close a loop."""
    misfits = np.mean((windows - (windows[start] + windows[start - pace]) / 2) ** 2, axis=1)
    starts = [start]
    for sign in (-1, 1):
        at = start
        while True:
            near = at + sign * np.arange(pace, pace + 16)
            near = near[(near >= 0) & (near < len(misfits))]
            near = near[misfits[near] < _SAME_CODE]
            if not len(near):
                break
            starts.append(at := int(near[0]))
    return np.sort(starts)


def _roughly(seen: Floats) -> Weights:
    """What most of a store's samples show together is the word's weight."""
    seen = seen - seen.mean(axis=1, keepdims=True)  # a carry shows in every word alike
    variances, axes = np.linalg.eigh(np.cov(seen.reshape(-1, seen.shape[2]).T))
    share = np.clip(0.8 * (1 - variances[0] / variances[-1]), 0.05, 0.6)
    words = standardised(seen @ (axes[:, -1] * np.sign(axes[:, -1].sum())))
    return Weights.seen(words, np.sqrt(share) * np.eye(seen.shape[1]))


def _calibrated(seen: Floats, squared: Weights, table: int) -> Weights:
    """The weights in the first `table` of the stores `seen`. The others teach how, by the squares after them.

    After a carry the modulus is subtracted, and only the last few samples show the result. So operations are
    sorted into two classes, and each is learnt on its own.
    """
    means = seen[..., :-1].mean(axis=1)
    classes = KMeans(2, n_init=4, random_state=0).fit_predict(means)
    seen = np.dstack([seen, np.roll(seen, 1, axis=1), np.roll(seen, -1, axis=1)])
    pull, precision = np.zeros((2, table, seen.shape[1]))
    for mask in (classes == 0, classes == 1):
        if (taught := mask[table:-1]).sum() < 8:
            continue
        own = seen - seen[mask].mean(axis=0)
        inputs, targets = own[table:-1][taught], squared.pull[taught]
        # A pull is its precision times the weight, plus noise.
        links = np.einsum("nwp,nw->p", inputs, targets) / (squared.precision[taught].sum() + 1e-6)
        covariance = np.cov(inputs.reshape(-1, len(links)).T) + 1e-4 * np.eye(len(links))
        gains = np.linalg.solve(covariance, links)
        share = max(float(gains @ links), 1e-6)
        trusted = min(share, 0.7)
        pull[mask[:table]] = own[:table][mask[:table]] @ gains * np.sqrt(trusted / share) / (1 - trusted)
        precision[mask[:table]] = trusted / (1 - trusted)
    return Weights(pull, precision)


def _lines(values: Floats, length: int) -> Iterator[tuple[int, int, list[Floats]]]:
    """For each pace: the first sample that a line can start at, and the values at each point of all lines."""
    for pace in _PACES:
        first, count = max(0, -pace * (length - 1)), values.shape[-1] - abs(pace) * (length - 1)
        if count > 0:
            yield pace, first, [values[..., first + k * pace :][..., :count] for k in range(length)]


def _loadings(known: Weights, rows: Floats, length: int = 4) -> Floats:
    """How each sample correlates with each word, where a line shows it."""
    reliability = np.sqrt(known.precision[0] / (1 + known.precision[0]))
    scores = (standardised(known.pull).T @ rows / np.sqrt(len(rows))).astype(np.float32)
    steps, found = np.arange(length), []
    for pace, first, points in _lines(np.minimum(scores, _SURE), length):
        sums = sum(each[k : len(scores) - length + 1 + k] for k, each in enumerate(points))
        sure = np.argwhere(sums > _SURE * np.sqrt(length))
        found += [(word + steps, first + at + pace * steps) for word, at in sure]
    found += [(word[None], at[None]) for word, at in np.argwhere(scores > _SURE)]
    found.sort(key=lambda line: -scores[line].min())
    loadings, taken = np.zeros_like(scores), np.zeros(scores.shape[1], bool)
    for words, at in found:
        # A line that only crosses stronger ones has points that show nothing.
        if scores[words, at].min() > scores[words, at].mean() - 2.2:
            new = ~taken[at]
            loadings[words[new], at[new]] = scores[words, at].mean() / np.sqrt(len(rows))
            taken[at] = True
    return (loadings / reliability[:, None]).clip(0, 0.7)


def read_clusters(
    rows: Floats, shares: Floats, labels: Integers, entries: Weights, length: int = 8
) -> Weights:
    """The weights of each cluster's operand, given which entry each is likely to be.

    With only a table's worth of numbers to learn from, no line is sure, and each counts by its chance. That
    is judged for each cluster from the others, so that a wrong name cannot vouch for itself.
    """
    members = np.eye(labels.max() + 1)[labels]
    sizes = members.sum(axis=0)[:, None]
    means = members.T @ standardised(rows) / np.sqrt(sizes * (1 + (sizes - 1) * shares))
    loadings = 0.65 * np.sqrt(sizes * shares / (1 + (sizes - 1) * shares))
    gains = loadings / (1 - loadings**2)
    seen = Weights(gains * means, gains * loadings)

    at = _even_runs(rows.mean(axis=0), shares, length)
    count = entries.pull.shape[1]
    blocks = _blocks(count, length)
    mine, theirs = seen[:, at][:, :, None], entries[:, blocks][:, None]
    odds = (mine + theirs).evidence() - mine.evidence() - theirs.evidence()
    chances = expit(odds.sum(axis=0) - odds + np.log(_RUNS / (_RUNS + odds[0].size)))

    links = np.zeros((len(sizes), count, rows.shape[1]), np.float32)
    for line, block in np.argwhere(chances.max(axis=0) > 0.02):
        links[:, blocks[block], at[line]] += chances[:, line, block, None]
    links /= links.sum(axis=1, keepdims=True).clip(1)
    return Weights(
        np.einsum("cwt,ct->cw", links, seen.pull), np.einsum("cwt,ct->cw", links**2, seen.precision)
    )


def _blocks(count: int, length: int) -> Integers:
    """The words that a run may take. In an unrolled loop, one instruction takes every second or fourth."""
    if count % length:
        return np.arange(count - length + 1)[:, None] + np.arange(length)
    steps = [step for step in (1, 2, 4) if count % (length * step) == 0]
    return np.concatenate(
        [np.arange(count).reshape(-1, length, step).swapaxes(1, 2).reshape(-1, length) for step in steps]
    )


def _even_runs(usual: Floats, shares: Floats, length: int) -> Integers:
    """Evenly spaced samples that all show the operand and draw alike, as one instruction would."""
    runs, worth = [], []
    for pace, first, points in _lines(np.stack([usual / usual.std(), shares]), length):
        levels, shown = np.swapaxes(points, 0, 1)
        quality = np.log(shown + 0.02).mean(axis=0) - 3 * levels.std(axis=0)
        starts = np.flatnonzero(quality > np.log(0.08))
        runs.append(first + starts[:, None] + pace * np.arange(length))
        worth.append(quality[starts])
    return np.concatenate(runs)[np.argsort(-np.concatenate(worth))[:600]]
