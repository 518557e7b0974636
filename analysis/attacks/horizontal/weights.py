"""Gaussian evidence on the Hamming weights of words, which adds up over the places where a number shows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...signal.arrays import Floats, Integers


@dataclass(frozen=True)
class Weights:
    """What is known of some numbers' words, one number a row: Gaussian evidence in natural parameters."""

    pull: Floats
    precision: Floats

    @classmethod
    def seen(cls, rows: Floats, loadings: Floats) -> "Weights":
        """From standardised samples, each of which correlates with the words by `loadings`."""
        gains = loadings / (1 - loadings**2)
        precision = (gains * loadings).sum(axis=1)
        trust = 1 / (1 + precision / 6)  # many samples of one word share some of their noise
        pull = rows @ gains.T * trust
        return cls(pull, np.broadcast_to(precision * trust, pull.shape))

    def __add__(self, other: "Weights") -> "Weights":
        return Weights(self.pull + other.pull, self.precision + other.precision)

    def __getitem__(self, rows: Any) -> "Weights":
        return Weights(self.pull[rows], self.precision[rows])

    def scattered(self, rows: Integers, count: int) -> "Weights":
        """As `rows` of `count` numbers, with nothing known of the others."""
        places = np.eye(count)[rows].T
        return Weights(places @ self.pull, places @ self.precision)

    def same(self, other: "Weights") -> Floats:
        """For each number here and each there, the log odds that they are one."""
        mine = self[:, None]
        return (mine + other).evidence() - mine.evidence() - other.evidence()

    def evidence(self) -> Floats:
        """The log odds of the samples agreeing as they do, against noise."""
        return 0.5 * (self.pull**2 / (1 + self.precision) - np.log1p(self.precision)).sum(axis=-1)
