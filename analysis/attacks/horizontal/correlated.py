"""Samples that show the same value. A word is loaded many times, and one bit, such as a sign in Karatsuba,
can fill dozens of samples. Such samples must count once, and together they have less noise than any one."""

import numpy as np

from ...signal.arrays import Floats
from ...signal.samples import standardised

_BLOCK = 1024


def redundancy(rows: Floats) -> Floats:
    """For each column, about how many show the same thing, itself included."""
    rows = standardised(rows[:256])
    blocks = (_strong(rows[:, at : at + _BLOCK], rows) for at in range(0, rows.shape[1], _BLOCK))
    return np.concatenate([np.einsum("ij,ij->i", block, block) for block in blocks]).clip(1)


def pooling(rows: Floats) -> Floats:
    """The matrix that adds to each column those that are correlated with it."""
    rows = standardised(rows)
    strong = _strong(rows, rows)
    return strong * strong * strong


def _strong(some: Floats, rows: Floats) -> Floats:
    correlations = some.T @ rows / len(rows)
    correlations *= correlations**2 > max(11 / len(rows), 0.1)
    return correlations
