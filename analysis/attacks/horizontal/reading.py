"""The digits of one exponentiation, with the likeliest other readings."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...segmentation.window_loop import WindowLoop
from ...signal.arrays import Floats, Integers
from ...signal.samples import Samples
from .clusters import Clusters, cluster
from .direct import read_directly
from .evidence import Evidence
from .fetches import read_fetches
from .labelling import label_clusters, stands_out
from .top import top_by_entry, top_by_fetch
from .words import read_clusters, read_words

Method = Literal["operands", "fetches"]

_HEAD = 8192  # samples of a multiplication that are compared
_CANDIDATES = 200


@dataclass(frozen=True)
class DigitReading:
    loop: WindowLoop
    method: Method
    digits: Integers  # the top one first
    candidates: Integers  # other readings, each with one change or a few, the likeliest first
    odds: Floats  # of each against `digits`, as a logarithm
    sound: bool  # the trace bears out the method; if not, the odds mean nothing
    similarity: Floats  # of each pair of multiplications: the log odds of a shared operand

    @property
    def exponent(self) -> int:
        return self.number(self.digits)

    def number(self, digits: Integers) -> int:
        return sum(digit << self.loop.width * at for at, digit in enumerate(digits[::-1].tolist()))

    @property
    def confidence(self) -> float:
        """That every digit is right."""
        return float(self.sound * np.exp(-np.logaddexp(0, self.odds).sum()))

    @property
    def confidences(self) -> Floats:
        return self.sound * np.exp(-np.logaddexp(0, self.odds) @ (self.candidates != self.digits))


def read(samples: Samples, loop: WindowLoop) -> list[DigitReading]:
    """By each method, the more confident first."""
    evidence = Evidence(read_fetches(samples, loop))
    length = min(loop.multiplication // 2, _HEAD)
    rows = samples.rows(loop.multiplications, length)
    clusters = cluster(rows, samples.rows(loop.table_multiplications, length), 1 << loop.width)
    readings = [_by_operands(samples, loop, rows, clusters, evidence)]
    if readings[0].confidence < 0.5:
        readings.append(_by_fetches(loop, clusters, evidence))
    return sorted(readings, key=lambda each: (each.sound, each.confidence), reverse=True)


def _by_operands(
    samples: Samples, loop: WindowLoop, rows: Floats, clusters: Clusters, evidence: Evidence
) -> DigitReading:
    entries, labels = 1 << loop.width, clusters.labels
    readings, odds = label_clusters(clusters, evidence)
    sound = stands_out(clusters, evidence)
    top: Floats = np.zeros(entries)
    if sound and (words := read_words(samples, loop)):

        def digits() -> Integers:
            return np.array(
                [np.bincount(readings[0][labels == each]).argmax() for each in range(clusters.count)]
            )

        for _ in range(3):
            before = digits()
            operands = read_clusters(rows, clusters.shares, labels, words.entries[before])
            readings, odds = label_clusters(clusters, evidence, operands.same(words.entries))
            if (digits() == before).all():
                break
        top = words.top_odds(words.entries + operands.scattered(digits(), entries))
    top = top_by_entry(samples, loop, top_by_fetch(evidence, readings[0]), top)
    return DigitReading(loop, "operands", *_with_top(readings, odds, top), sound, clusters.similarity)


def _by_fetches(loop: WindowLoop, clusters: Clusters, evidence: Evidence) -> DigitReading:
    digits, chances, sound = read_directly(evidence)
    odds = (chances - chances.max(axis=1, keepdims=True)).ravel()
    places, values = np.indices(chances.shape).reshape(2, -1)
    others = np.flatnonzero(values != digits[places])
    others = others[np.argsort(-odds[others])[:_CANDIDATES]]
    readings = np.tile(digits, (len(others) + 1, 1))
    readings[1 + np.arange(len(others)), places[others]] = values[others]
    # The model was fitted to these very digits, which flatters them.
    ranked = _with_top(readings, np.append(0, odds[others] / 2), top_by_fetch(evidence, digits))
    return DigitReading(loop, "fetches", *ranked, bool(sound), clusters.similarity)


def _with_top(readings: Integers, odds: Floats, top: Floats) -> tuple[Integers, Integers, Floats]:
    best, *others = np.argsort(-top)
    candidates = [[best, *each] for each in readings[1:]] + [[each, *readings[0]] for each in others]
    odds = np.append(odds[1:], top[others] - top[best])
    order = np.argsort(-odds, kind="stable")
    return np.append(best, readings[0]), np.array(candidates)[order], odds[order]
