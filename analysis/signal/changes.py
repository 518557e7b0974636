"""Change points: where a signal stops being one thing and starts being another."""

import numpy as np

from .arrays import Floats


def change_point(odds: Floats) -> int:
    """The place that best splits the values into a part below zero and then a part above it."""
    return int(np.cumsum(np.append(0, odds), dtype=np.float64).argmin())


def best_interval(gains: Floats) -> tuple[int, int]:
    """Start and stop of the interval with the largest sum."""
    totals = np.append(0, np.cumsum(gains, dtype=np.float64))
    stop = int((totals - np.minimum.accumulate(totals)).argmax())
    return int(totals[: stop + 1].argmin()), stop


def agreement(first: Floats, second: Floats, block: int) -> Floats:
    """For each sample, the log odds that two signals show the same code. They do in some tenth of their
    blocks at least."""
    squares = (first - second) ** 2
    blocks = squares[: len(squares) // block * block].reshape(-1, block).mean(axis=1)
    alike = 1.5 * np.quantile(blocks, 0.1) + 1e-4
    unlike = max(first.var() + second.var(), 1.3 * alike)
    odds = 0.5 * (np.log(unlike / alike) - squares * (1 / alike - 1 / unlike))
    return np.maximum(odds, -6)  # data now and then makes the same code differ widely
