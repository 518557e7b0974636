"""From a loop's samples to its clusters, and from those to digits."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import permutations

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import log_softmax

from ...keys.lattice import upper_halves
from ...keys.rsa import PublicKey
from ...segmentation.ends import in_step
from ...segmentation.window_loop import WindowLoop
from ...signal.arrays import Floats, Integers
from ...signal.samples import Samples
from . import cues
from .clusters import chance_of, cluster
from .entries import MISSEEN, Words, read_words
from .fetches import BitLoop, bit_loop
from .naming import evidence, name, search
from .operands import multiplications
from .reading import DigitReading, ranked

_COMPARED = 1 << 13, 1 << 15  # samples of a multiplication: the least and the most
_STORED = 2048  # words of all entries that are matched, to bound the memory
_NAMINGS = 256
# These come from checking stated probabilities against outcomes, in benchmarks/horizontal_success.py.
_TRUST = 0.45  # of a multiplication's log odds, as its own cluster has helped to choose the samples
_ALONE = 1.0  # log odds against a cluster of one, as a multiplication may just be unlike its fellows
_SURE = 6.0  # log odds: the most that one hint, or the fetch of one digit, is worth
_FETCHED = 16  # the same for all fetches, in a naming
_MISPLACED = 0.03  # the chance that another operation comes just before or after the table


class Solver:
    def __init__(self, samples: Samples, loop: WindowLoop) -> None:
        self.samples, self.loop, self.values = samples, loop, np.arange(1 << loop.width)
        self.rows, witness = multiplications(samples, loop, int(np.clip(loop.square * 3 // 4, *_COMPARED)))
        self.clusters = cluster(self.rows, witness, len(self.values))
        self.labels = self.clusters.labels
        self.sizes = np.bincount(self.labels, minlength=len(self.values))

    @cached_property
    def chance(self) -> float:
        return chance_of(self.clusters.similarity, len(self.values))

    @property
    def chance_elsewhere(self) -> float:
        """A random byte that is used all through one stretch also comes again by luck, and so makes groups.
        An entry shows in other stretches too."""
        return chance_of(self.clusters.elsewhere, len(self.values))

    @property
    def in_step(self) -> bool:
        """Multiplications that run unlike code, or run it at other times, fall into groups too."""
        return in_step(self.rows[:, : self.rows.shape[1] // 2])

    def unnamed(self) -> DigitReading:
        found = ranked(self._digits(self.values[None]), np.zeros(1), self._chances(self.values))
        return DigitReading(self.loop, self.clusters, *found, sound=False)

    def by_lattice(self, key: PublicKey) -> Iterator[tuple[DigitReading, Integers]]:
        """Readings whose upper half follows from the key, and agrees with the clusters; and that half."""
        odds, seen = np.sort(self.clusters.odds, axis=1), set()
        trust = np.append(-np.inf, (odds[:, -1] - odds[:, -2]) / 2)
        for upper in upper_halves(key, np.append(len(self.values), self.labels), trust, self.loop.width):
            votes = self._votes(known := upper[: -math.ceil(12 / self.loop.width)])
            if votes[linear_sum_assignment(-votes)].sum() > 0.75 * len(known) and known.tobytes() not in seen:
                seen.add(known.tobytes())
                namings, odds = search([], _SURE * votes, self.sizes, _NAMINGS)
                found = ranked(self._digits(namings), log_softmax(odds), self._chances(namings[0]), known)
                yield DigitReading(self.loop, self.clusters, *found), known

    def by_table(self, known: Integers) -> DigitReading:
        """The reading that best matches the table's entries, given any leading digits that are known."""
        if not (words := read_words(self.samples, self.loop)):
            return self.unnamed()
        fetch, hints = bit_loop(self.samples, self.loop), self._hints(words) + _SURE * self._votes(known)
        guides = [fetch.cue(self.labels)] if fetch else []
        # Four entries are too few for their words to beat chance, but their namings can all be tried.
        every = np.array(list(permutations(range(4))))
        proved = bool(fetch and len(hints) == 4 and fetch.odds(self._digits(every)).max() > 2 * _FETCHED)
        if not (named := name(self._accounts(words), guides, hints, self.sizes, proved)):
            return self.unnamed()
        (names, cue), top = named, int(words.top.argmax())
        for _ in range(5):
            seen = evidence(cue, names)
            odds = np.logaddexp(seen, np.log(MISSEEN)) + hints
            namings, scores = self._rivals(names, odds, seen, fetch, top)
            if (namings[0] == names).all() or len(set(names := namings[0])) < len(names):
                break

        readings, chances = self._digits(namings, top), self._chances(namings[0])
        alone = 1 + np.flatnonzero(self.sizes[self.labels] == 1)
        chances[0] = words.top
        chances[alone] = chances[alone].clip(np.log(MISSEEN))  # as when the other operand is one
        chances[alone] += odds[self.labels[alone - 1]] - _ALONE * (self.values == readings[0, alone, None])
        if fetch:
            places, values = np.nonzero(chances > chances.max(axis=1, keepdims=True) - 2 * _SURE)
            changed = np.where(np.arange(len(chances)) == places[:, None], values[:, None], readings[0])
            exact = fetch.odds(np.vstack([readings[0], changed]))
            chances[places, values] += (exact[1:] - exact[0]).clip(-_SURE, _SURE)
        return DigitReading(self.loop, self.clusters, *ranked(readings, scores, chances, known))

    def _digits(self, namings: Integers, top: int = 0) -> Integers:
        return np.column_stack([np.full(len(namings), top), namings[:, self.labels]])

    def _chances(self, names: Integers) -> Floats:
        """The log odds of each value of each digit, by the clusters, which say nothing of the top one."""
        chances = np.zeros((1 + len(self.labels), len(names)))
        for value in self.values:
            own = (names == value) & (self.sizes > 0)
            chances[1:, value] = _TRUST * self.clusters.odds[:, own].max(axis=1) if own.any() else -_ALONE
        return chances

    def _votes(self, known: Integers) -> Floats:
        """How often each cluster has each digit, among the leading digits."""
        votes = np.zeros((len(self.values), len(self.values)))
        np.add.at(votes, (self.labels[: max(0, len(known) - 1)], known[1:]), 1)
        return votes

    def _hints(self, words: Words) -> Floats:
        """Entries 0 and 1 are not made with the rest. The first is one, which leaves a number as it is, or
        adds the modulus; and the second made the odd entries."""
        hints = np.zeros((len(self.values), len(self.values)))
        np.add.at(hints[:, 0], self.labels[: len(words.kept)], np.logaddexp(0, words.kept) - np.log(2))
        hints[:, 1] = np.logaddexp(0, 4 * self.clusters.witnessed - 8) - np.log(2)
        return hints.clip(-_SURE, _SURE)

    def _accounts(self, words: Words) -> Iterator[Floats]:
        """Cues from the words. They rest on the same samples, so one is taken. The likeliest first."""
        if self.loop.one_routine:
            rows = words.features.of(self.loop.ends[:, -1])
            yield cues.by_squares(rows, self.labels, words.entries, words.loads)
        stored = words.entries[..., -_STORED // len(self.values) :]
        ways = [cues.by_runs, cues.by_samples] if stored.shape[2] >= cues.RUN else [cues.by_samples]
        for way in ways if stored.shape[2] >= 4 * cues.RUN else ways[::-1]:
            yield way(self.rows, self.labels, stored)

    def _rivals(
        self, names: Integers, odds: Floats, seen: Floats, fetch: BitLoop | None, top: int
    ) -> tuple[Integers, Floats]:
        """These names and others, the best first, with their log odds against that. `odds` are of each
        cluster being each entry, and `seen` is the words' part in those."""
        at, used = self.values, self.sizes > 0
        # Two clusters may be one, as an entry may not be used.
        ones, others = np.nonzero(np.outer(used, used) & (at != at[:, None]))
        joined = np.where(at == ones[:, None], names[others, None], names)
        alike = (np.eye(len(at))[self.labels].T @ self.clusters.odds.clip(-1e3))[ones, others]
        joins = np.where(self.sizes[ones] > 1, _TRUST * alike / np.sqrt(self.sizes[ones]), -np.inf)
        swapped = np.where(at == others[:, None], names[ones, None], joined)
        namings = np.vstack([names, search([], odds, self.sizes, _NAMINGS)[0], swapped, joined])
        scores = odds[at, namings] @ used + np.pad(joins, (len(namings) - len(joins), 0))
        # A table that is misplaced has every name moved, and the entry at one end unexplained.
        for by, end in ((1, at[-1]), (-1, 2)):
            namings = np.vstack([namings, np.append([0, 1], np.roll(at[2:], by))[names]])
            scores = np.append(scores, scores[0] + np.log(_MISPLACED) - seen[names == end, end].sum())
        kept = np.sort(np.unique(namings[:, used], axis=0, return_index=True)[1])
        if fetch:
            kept = kept[scores[kept] > scores[0] - _FETCHED]
            exact = fetch.odds(self._digits(namings[kept], top))
            scores[kept] += (exact - exact.max()).clip(-_FETCHED)
        kept = kept[np.argsort(-scores[kept], kind="stable")]
        return namings[kept], scores[kept] - scores[kept[0]]
