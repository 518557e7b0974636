"""A second witness where squares and multiplications are two routines: the body of each operation.

It does not rest on their lengths or their junctions, which jitter and noise spoil together.
"""

import math

import numpy as np
from scipy.ndimage import uniform_filter1d

from ....signal.arrays import Floats, Integers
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


def witnessed(junctions: Junctions, labelling: Labelling) -> Labelling | None:
    """With what the bodies say as well. None if they do not fall into these classes."""
    marked, shortest = labelling.multiplies, float(np.quantile(junctions.lengths, 0.2))
    step = 1 << max(0, math.ceil(math.log2(shortest / _FRAMES)))
    width = int(0.9 * shortest / step) // BLOCK * BLOCK
    if min(marked.sum(), np.sum(~marked)) < _FEWEST or width < 4 * BLOCK:
        return None
    band = max(BLOCK, width // 12)
    starts = ((junctions.edges[:-1] + 0.04 * shortest) / step).astype(int) - band
    rows = junctions.source.read(starts, width + 2 * band, step)
    rows -= uniform_filter1d(rows, 4 * BLOCK + 1, axis=1)
    classes = np.flatnonzero(~marked), np.flatnonzero(marked)
    scores = np.subtract(*(_misfits(rows, each[middle(len(each), _EXAMPLES)], band) for each in classes))
    centres = np.array([np.median(scores[each]) for each in classes])
    spread = 1.5 * np.median(np.abs(scores - centres[marked * 1])) + 0.03 * np.ptp(centres) + 1e-9
    if centres[1] - centres[0] < _APART * spread:
        return None
    square, multiply = -(_TAILS + 1) / 2 * np.log1p(((scores - centres[:, None]) / spread) ** 2 / _TAILS)
    odds = (multiply - square).clip(-_SURE, _SURE)
    likelihoods = labelling.likelihoods + np.minimum(0, odds[1:, None] * [-1, 1, -1])
    return labelling._replace(
        multiplies=smooth(likelihoods, 0.5)[0] > 0, likelihoods=likelihoods, bodies=odds
    )


def _misfits(rows: Floats, examples: Integers, band: int) -> Floats:
    """Of each row against the mean of the examples, with what it costs to bring it into step."""
    total = float(rows[examples].var()) + 1e-12
    shape, variance = rows[examples[len(examples) // 2], band:-band], 0.6 * total
    for _ in range(2):
        frames = warped(rows[examples], warp(rows[examples], shape, variance)[0])
        shape, variance = frames.mean(axis=0), float(np.median(frames.var(axis=0))) + 0.04 * total
    lags, errors = warp(rows, shape, variance)
    return costs(lags, errors, variance) / total
