"""Keeping an earlier loop out of a right-to-left exponent.

Code that runs just before an exponentiation, such as Euclid's algorithm, calls the same routines. Its rounds
can pass for squares, and so for zeros at the exponent's bottom. They give themselves away by fitting badly as
a group, or by a stumble where the true loop begins: a gap, or a multiplication that is quick as it is by one.
"""

import numpy as np

from ...segmentation.segments import Segments
from ...signal.arrays import Floats
from ...signal.decimation import Level
from .classifier import Classifier

_LONGEST = 32  # operations


def leading_background(detections: Floats, classifier: Classifier, level: Level) -> int:
    """How many of the first operations belong to something else. Each row is a start, a stop and log odds."""
    if len(detections) < 14 or len(multiplies := np.flatnonzero(detections[:, 2] > 0)) < 4:
        return 0
    starts, stops = detections[:, 0], detections[:, 1]
    lengths = stops - starts
    short, usual = np.quantile(lengths[multiplies], [0.2, 0.5])
    logs = np.log(classifier.classify(Segments(level, starts[: 2 * _LONGEST], stops[: 2 * _LONGEST])).misfit)
    best, count = 0.0, 0
    for index in (each for each in multiplies if each <= min(_LONGEST, len(detections) * 2 // 5)):
        first, by_one = index == multiplies[0], lengths[index] < 0.92 * short
        gap = index and abs(starts[index] - stops[index - 1]) > 0.1 * usual
        stumble = gap or lengths[index] < 0.9 * usual
        sparse = np.sum(multiplies < index) <= max(1, index / 6)
        if index and sparse and (first or stumble or by_one):
            low, middle, high = np.quantile(logs[index + 1 :], [0.16, 0.5, 0.84])
            squares = logs[:index][detections[:index, 2] <= 0] - middle
            excess = squares.sum() / np.sqrt(max(1, len(squares))) / ((high - low) / 2 + 0.05)
            # Zeros at the bottom of an even exponent also come before a multiplication by one.
            needed = (
                (-2 if gap else 0 if stumble else 2.5) if first else (-2 if by_one and index > 2 else 1.5)
            )
            if excess - needed > best:
                best, count = excess - needed, int(index)
        if by_one or (first and stumble):
            break
    return count
