"""A second witness of the classes: the body of each operation.

It does not rest on their lengths or their junctions, which jitter and noise spoil together.
"""

import math

import numpy as np
from scipy.ndimage import uniform_filter1d

from ....signal.arrays import Flags, Floats, Integers
from ....signal.samples import standardised
from ....signal.warp import BLOCK, costs, warp, warped
from ..rows import middle
from ..sequences import smooth
from .classes import Labelling
from .measuring import Junctions

_FRAMES = 2048  # of an operation, at most
_EXAMPLES = 24  # of each class
_FEWEST = 10
_APART = 4.5  # standard deviations, from which the classes are two routines
_TAILS = 6  # degrees of freedom
_SURE = 8.0  # nats


def witnessed(junctions: Junctions, labelling: Labelling) -> Labelling:
    """With what the bodies say as well, if these classes are two routines."""
    marked, shortest = labelling.multiplies, float(np.quantile(junctions.lengths, 0.2))
    step = 1 << max(0, math.ceil(math.log2(shortest / _FRAMES)))
    width = int(0.9 * shortest / step) // BLOCK * BLOCK
    if labelling.bodies is not None or min(marked.sum(), np.sum(~marked)) < _FEWEST or width < 4 * BLOCK:
        return labelling
    band = max(BLOCK, width // 12)
    starts = ((junctions.edges[:-1] + 0.04 * shortest) / step).astype(int) - band
    rows = junctions.source.read(starts, width + 2 * band, step)
    rows -= uniform_filter1d(rows, 4 * BLOCK + 1, axis=1)
    classes = np.flatnonzero(~marked), np.flatnonzero(marked)
    misfits = np.array([_misfits(rows, each[middle(len(each), _EXAMPLES)], band) for each in classes])
    if (odds := class_odds(misfits[0] - misfits[1], marked)) is None:
        return labelling
    # One that is like neither works on unusual data, or is other code.
    low, usual, high = np.quantile(least := misfits.min(axis=0), [0.25, 0.5, 0.75])
    return with_bodies(junctions, labelling, odds * (least < usual + 3 * (high - low)))


def with_bodies(junctions: Junctions, labelling: Labelling, odds: Floats) -> Labelling:
    """With each operation's own log odds of being a multiplication."""
    odds[: np.argmax(junctions.works > 0) + 4] = 0  # as the first do, on 1 or a small base
    likelihoods = labelling.likelihoods + np.minimum(0, odds[1:, None] * [-1, 1, -1])
    return labelling._replace(
        multiplies=smooth(likelihoods, 0.5)[0] > 0, likelihoods=likelihoods, bodies=odds
    )


def class_odds(scores: Floats, marked: Flags) -> Floats | None:
    """Each one's log odds of being marked. None if the scores of the two classes do not lie well apart."""
    if min(marked.sum(), np.sum(~marked)) < _FEWEST:
        return None
    centres = np.array([np.median(scores[each]) for each in (~marked, marked)])
    spread = 1.5 * np.median(np.abs(scores - centres[marked * 1])) + 0.03 * np.ptp(centres) + 1e-9
    if centres[1] - centres[0] < _APART * spread:
        return None
    square, multiply = -(_TAILS + 1) / 2 * np.log1p(((scores - centres[:, None]) / spread) ** 2 / _TAILS)
    return (multiply - square).clip(-_SURE, _SURE)


def by_operands(junctions: Junctions, labels: list[Flags], without: Flags | None = None) -> Floats:
    """By how many standard errors each set of marked operations differs from the rest. One routine that is in
    step to the sample shows its operands, and only the true multiplications all share the base."""
    length = float(np.median(junctions.lengths)) / junctions.step
    some = np.arange(len(junctions) - 1)[middle(len(junctions) - 1, 8 * _EXAMPLES)]
    some = some if without is None else some[~without[1:-1][some]]
    starts = (junctions.edges[1:-2][some] / junctions.step + 0.15 * length).round().astype(int)
    rows = junctions.source.read(starts, int(min(length / 2, 4 * _FRAMES)), junctions.step)
    rows = standardised(rows - rows.mean(axis=1, keepdims=True))
    marks = standardised(np.array([each[1:-1][some] for each in labels], np.float32).T)
    return (((marks.T @ rows) ** 2).mean(axis=1) / len(rows) - 1) * math.sqrt(rows.shape[1] / 2)


def _misfits(rows: Floats, examples: Integers, band: int) -> Floats:
    """Of each row against the mean of the examples, with what it costs to bring it into step."""
    total = float(rows[examples].var()) + 1e-12
    shape, variance = rows[examples[len(examples) // 2], band:-band], 0.6 * total
    for _ in range(2):
        frames = warped(rows[examples], warp(rows[examples], shape, variance)[0])
        shape, variance = frames.mean(axis=0), float(np.median(frames.var(axis=0))) + 0.04 * total
    lags, errors = warp(rows, shape, variance)
    return costs(lags, errors, variance) / total
