"""Sequences of squares and multiplications, in which no multiplication follows another."""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d
from scipy.special import betaln

from ...signal.arrays import Flags, Floats, Integers

_BEAM = 96
_ENDS = 24  # that are kept
_HOPELESS = 22.0  # nats behind the best
_SURE, _MARGIN = 5.0, 12  # nats, and junctions on each side: amid so many sure ones, nothing else is tried
_FIRST = 0.05  # the weight, among a kind's junctions so far, of one that is like none of them
_ONES, _ZEROS = 1.0, 1.5  # the bits that are counted before any is seen


class Sequence(NamedTuple):
    score: float  # a log likelihood, over that of other work
    start: int  # its first operation in the cut
    multiplies: Flags

    @property
    def stop(self) -> int:
        return self.start + len(self.multiplies)

    @property
    def span(self) -> slice:
        return slice(self.start, self.stop)

    @property
    def junctions(self) -> slice:
        return slice(self.start, self.stop - 1)


class _Step(NamedTuple):
    """The beam after one junction, and after any settled ones that follow it."""

    at: int
    stop: int
    scores: Floats
    starts: Integers
    parents: Integers  # rows of the step before
    kinds: Integers


def kinds_of(multiplies: Flags) -> Integers:
    """Of the junctions: 0 between squares, 1 before a multiplication, 2 after one."""
    return np.minimum(2, multiplies[1:] + 2 * multiplies[:-1])


def smooth(likelihoods: Floats, rate: float) -> tuple[Floats, float]:
    """Forward-backward: each operation's log odds of being a multiplication, and the whole log likelihood.
    A multiplication follows a square at this `rate`."""
    steps = (np.exp(likelihoods) * [1 - rate, rate + 1e-9, 1]).tolist()
    forward, backward, scales = [1.0], [1.0], []
    for stay, rise, fall in steps:
        scales.append(stay + fall * forward[-1])
        forward.append(rise / scales[-1])
    for stay, rise, fall in steps[::-1]:
        backward.append(fall / (stay + rise * backward[-1]))
    likelihood = np.log(scales).sum() + math.log((1 + forward[-1]) / 2)
    return np.log(forward) + np.log(backward[::-1]), float(likelihood)


def likeliest_sequences(
    likelihoods: Floats, first: Floats, *, recurs: Floats | None = None
) -> list[Sequence]:
    """With their starts and stops, by a beam search; the best first. `likelihoods` are those of each junction
    as each kind, over that of other work, and `first` the same if it is the first of a loop.

    Where the junctions are too few to learn the kinds from, `recurs` has the likelihood ratio of each two
    being the same code. A junction is then foretold by those that the sequence has given its kind so far.
    """
    count, likeliest = len(likelihoods), likelihoods.argmax(axis=1)
    scores, starts, marked = np.zeros(0), np.zeros(0, int), np.zeros(0, bool)
    seen = np.zeros((0, 3, 1 + count * (recurs is not None)))  # each kind's number, and its sums of `recurs`
    doubtful, at = np.append(np.flatnonzero(~_settled(likelihoods)), count), 0
    steps: list[_Step] = []
    while at < count:
        scores, starts = np.append(scores, [0, -0.5]), np.append(starts, [at, at])
        marked = np.append(marked, [False, True])
        seen = np.concatenate([seen, np.zeros((2, *seen.shape[1:]))])
        # After a square comes a bit, at the rate so far. After a multiplication comes a square.
        bits = seen[:, :2, 0] + [_ZEROS, _ONES]
        moves = np.column_stack([np.log(bits / bits.sum(axis=1)[:, None]), np.zeros(len(bits))])
        moves[:-2] += likelihoods[at]
        moves[-2:] += first[at]
        if recurs is not None:
            moves += np.log((seen[..., 1 + at] + _FIRST) / (seen[..., 0] + _FIRST))
        moves[marked[:, None] != [False, False, True]] = -np.inf
        if len(run := np.arange(at + 1, doubtful[np.searchsorted(doubtful, at)])):
            moves[:, np.arange(3) != likeliest[at]] = -np.inf
        totals = (scores[:, None] + moves).ravel()
        kept = np.argsort(-totals)[:_BEAM]
        parents, kinds = np.divmod(kept[totals[kept] > totals[kept[0]] - _HOPELESS], 3)
        scores, starts, seen = totals[3 * parents + kinds], starts[parents], seen[parents]
        marked = np.full(len(kinds), likeliest[run[-1]] == 1) if len(run) else kinds == 1
        seen[np.arange(len(kinds)), kinds] += 1 if recurs is None else np.append(1, recurs[at])
        if len(run):
            before = betaln(*(seen[:, :2, 0] + [_ZEROS, _ONES]).T)
            seen[..., 0] += np.bincount(likeliest[run], minlength=3)
            scores += betaln(*(seen[:, :2, 0] + [_ZEROS, _ONES]).T) - before + likelihoods[run].max(1).sum()
        steps.append(_Step(at, at + 1 + len(run), scores, starts, parents, kinds))
        at = steps[-1].stop
    return sorted(_traced_back(steps, likeliest), key=lambda each: -each.score) if steps else []


def _traced_back(steps: list[_Step], likeliest: Integers) -> list[Sequence]:
    """The best sequences that end with any step."""
    ends = sorted(steps, key=lambda each: -each.scores[0])[:_ENDS]
    every = -np.sort(-np.concatenate([each.scores for each in ends]))[: 4 * _BEAM]
    least = max(every[-1], every[0] - _HOPELESS)
    chosen = [(each, row) for each in ends for row in np.flatnonzero(each.scores >= least)]
    stops, rows = np.array([(each.stop, row) for each, row in chosen]).T
    kinds, now = np.tile(likeliest.astype(np.int8), (len(chosen), 1)), rows
    for step in steps[::-1]:
        # Before its start and after its stop, a sequence follows any row.
        now = np.where(stops == step.stop, rows, np.minimum(now, len(step.kinds) - 1))
        kinds[:, step.at], now = step.kinds[now], step.parents[now]
    spans = (own[each.starts[row] : each.stop] for own, (each, row) in zip(kinds, chosen, strict=True))
    return [
        Sequence(float(each.scores[row]), int(each.starts[row]), np.append(own[0] == 2, own == 1))
        for own, (each, row) in zip(spans, chosen, strict=True)
    ]


def _settled(likelihoods: Floats) -> Flags:
    """Junctions far from any doubt: each is plainly of one kind, which suits the one before it."""
    ordered, kinds = np.sort(likelihoods), likelihoods.argmax(axis=1)
    sure = (ordered[:, 2] > 1) & (ordered[:, 2] - ordered[:, 1] > _SURE)
    sure[1:] &= (kinds[:-1] == 1) == (kinds[1:] == 2)
    return minimum_filter1d(sure, 2 * _MARGIN + 1, mode="constant")
