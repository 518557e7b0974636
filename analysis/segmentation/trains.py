"""Trains: marks that recur at just two intervals, as those of a loop with one branch do.

Where a trace is clean, dozens of its motifs make trains. Each may mean a few things, and they vote.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..signal.arrays import Flags, Floats, Integers
from ..signal.changes import best_interval

LET_IN = 1.22  # a longer pass, over a shorter; less is a final subtraction

_RATIO = (1.08, 3.6)  # of the two intervals
_WIDTH = 0.05  # an interval is within this share of the usual one, and a third of the way to the other
_AGREE, _MANY = 3, 12  # motifs, or marks; a few marks make a train by chance too
_CHANCE = 32  # marks; a shorter train amid many more may be any groups of operations
_DATA = 0.02  # the weight of a branch on data, among the meanings of a train
_WORD = 6  # intervals in a row, by which a place in a doubling is known
_KINDS = 64  # of interval
_GROUPED = 200  # marks from which they may be the products of double-and-add


class Passes(NamedTuple):
    """Some passes of a loop, which take one operation's time, or that and another's."""

    marks: Floats  # one at the same place in each pass; if they are `apart`, in each operation
    long: Flags  # the intervals that hold the second operation
    times: Floats  # of the two
    apart: bool
    share: float  # the probability that this is what the marks mean
    all_marks: Floats  # of their motif

    @property
    def density(self) -> float:
        """Of its motif's marks, in each interval."""
        return np.sum((self.all_marks > self.marks[0]) & (self.all_marks <= self.marks[-1])) / len(self.long)


def find_passes(motifs: Iterable[tuple[Floats, float]]) -> list[Passes]:
    """From each motif's marks and clarity: one for each pair of times, first that on which most agree."""
    groups: list[list[tuple[float, Passes]]] = []
    for marks, clarity in motifs:
        for passes in (
            each
            for train in (marks, *_doublings(marks, _sizes(marks))[-1:])
            for each in _meanings(train, marks)
        ):
            alike = (
                each for each in groups if max(abs(each[0][1].times - passes.times)) <= 0.04 * passes.times[0]
            )
            if not (group := next(alike, [])):
                groups.append(group)
            group.append((clarity * float(np.ptp(passes.marks)), passes))
    found = []
    for group in groups:
        weights, members = zip(*group, strict=True)
        # The latest marks lie nearest to the ends of the operations.
        span = max(np.ptp(each.marks) for each in members)
        whole = (each for each in members if np.ptp(each.marks) > 0.9 * span - each.times.sum())
        best = max(whole, key=lambda each: (each.apart, each.marks[-1]))
        if len(group) >= _AGREE or len(best.marks) >= _MANY:
            # Trains of passes and trains of operations leave only one meaning.
            share = (
                1.0
                if len({each.apart for each in members}) > 1 and _usual(best.times[1] / best.times[0]) > 0.01
                else best.share
            )
            found.append((sum(weights) * share, best._replace(share=share)))
    return [each for _, each in sorted(found, key=lambda each: -each[0])]


def find_doublings(starts: Integers) -> list[Passes]:
    """From where each product of double-and-add starts, to the sample."""
    marks, kinds = starts.astype(float), np.unique(np.diff(starts), return_inverse=True)[1] % _KINDS
    found = (each for train in _doublings(marks, kinds) for each in _meanings(train, marks) if not each.apart)
    return sorted(found, key=lambda each: -each.share * len(each.marks))


def _train(marks: Floats) -> tuple[Floats, Flags] | None:
    """The longest run of marks with two intervals, and which are the longer."""
    if len(marks) < 4:
        return None
    logs = np.log(np.diff(marks))

    def commonest(among: Floats) -> tuple[float, int]:
        ordered = np.append(np.sort(among), np.inf)
        counts = np.searchsorted(ordered, ordered + _WIDTH) - np.arange(len(ordered))
        return float(ordered[counts.argmax() + counts.max() // 2]), int(counts.max())

    one, count = commonest(logs)
    if count < 0.3 * len(logs):
        return None
    # The first interval may be that from other work.
    apart = np.exp(np.abs(logs[1:] - one))
    usual = sorted([one, commonest(logs[1:][(apart > _RATIO[0]) & (apart < _RATIO[1])])[0]])
    short, long = (np.abs(logs - each) < min(_WIDTH, (usual[1] - usual[0]) / 3) for each in usual)
    start, stop = best_interval(np.where(short | long, 1.0, -len(logs)))
    few = stop - start < _MANY and max(start, len(logs) - stop) > 1 + len(logs) // 8
    if few or np.mean(short | long) < 0.6 or len(set(long[start:stop])) < 2:
        return None
    return marks[start : stop + 1], long[start:stop]


def _meanings(marks: Floats, all_marks: Floats) -> Iterator[Passes]:
    """They are of passes; or else of operations, and then one interval never comes twice in a row."""
    if not (train := _train(marks)):
        return
    (marks, longer), found = train, []
    if len(marks) < _CHANCE and np.ptp(marks) < np.ptp(all_marks) / 4:
        return
    short, long = (float(np.median(np.diff(marks)[each])) for each in (~longer, longer))
    missed = longer.sum() <= 2 and abs(long / short - round(long / short)) < _WIDTH
    if long > LET_IN * short and not missed:
        found.append((_usual(long / short - 1), longer, [short, long - short], False))
    for rare, times in ((longer, [short, long]), (~longer, [long, short])):
        if not np.any(rare[1:] & rare[:-1]) and np.sum(~rare) >= 2:
            chance = np.exp(min(30, rare.sum() ** 2 / len(rare)))
            found.append((_usual(times[1] / times[0]) * chance, rare, times, True))
    total = sum(each[0] for each in found) + _DATA * (long < 1.95 * short)
    for weight, second, times, apart in found:
        yield Passes(marks, second, np.array(times), apart, weight / total, all_marks)


def _usual(ratio: float) -> float:
    """The weight of a multiplication that takes so long, over a square. By a small base it is much
    quicker."""
    return 1.0 if 0.95 < ratio < 1.7 else 1e-4 if 0.6 < ratio < 1 else 0.05 if ratio < 1 else 0.01


def _sizes(marks: Floats) -> Integers:
    gaps = np.diff(marks)
    return np.round(gaps / np.sort(gaps)[int(0.3 * len(gaps)) :][:1]).astype(int).clip(max=_KINDS - 1)


def _doublings(marks: Floats, kinds: Integers) -> list[Floats]:
    """A doubling and an addition are each a fixed series of products. So some run of the `kinds` of interval
    recurs just once in a pass, though the products be all alike. The longest train last."""
    if len(marks) <= _GROUPED:
        return []
    words, found = np.zeros(len(marks), int), []
    for length in range(1, _WORD):
        words = words[:-1] * _KINDS + kinds[length - 1 :]
        for word, count in zip(*np.unique(words, return_counts=True), strict=True):
            if 24 * count > len(marks) > 4 * count and (
                train := _train(marks[np.flatnonzero(words == word)])
            ):
                intervals = np.diff(train[0])
                if 2 * intervals[~train[1]].mean() < intervals[train[1]].mean():
                    found.append(train[0])
    return sorted({len(each): each for each in found}.values(), key=len)
