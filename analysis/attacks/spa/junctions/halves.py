"""Two loops of about one length, one after the other, as under CRT."""

import math

import numpy as np

from ....signal.warp import warped
from ..grammar import Direction
from ..readings import Reading, readings_of
from ..rows import step_midway
from ..sequences import kinds_of
from .loop import CutLoop

_FEWEST_HALF = 48  # passes in each
_TWO_LOOPS = 7.0  # nats of evidence for them


def halves_of(loop: CutLoop, direction: Direction | None) -> list[list[Reading]]:
    """The readings of each; none if it is one loop."""
    best, junctions = loop.best, loop.junctions
    passes, kinds = np.cumsum(~best.multiplies)[:-1], kinds_of(best.multiplies)
    if passes[-1] < 2 * _FEWEST_HALF:
        return []
    frames = warped(junctions.rows[best.junctions], junctions.lags[best.junctions])
    frames -= np.array(
        [frames[kinds == kind].sum(axis=0) / max(1, np.sum(kinds == kind)) for kind in range(3)]
    )[kinds]
    step, late = step_midway(frames)
    # Other work may come between.
    central = np.flatnonzero(np.abs(passes - passes[-1] / 2) <= 6 + passes[-1] / 100)
    odd = np.abs(loop.stretches(best) - 1) > 0.3
    against = 4 * odd[central] * (odd.mean() < 0.05) - loop.likelihoods[best.junctions].max(axis=1)[
        central
    ].clip(max=0)
    change = np.clip(12 * math.log(step), -3, 12)
    if np.convolve(against, np.ones(4)).max() + change < _TWO_LOOPS:
        return []
    # A modulus shows late in an operation, and so perhaps only at the junction after the first.
    before = np.cumsum(np.sign(late)) * (change > 3)
    at = best.start + int(central[(against - np.minimum(before[central], before[central - 1])).argmax()])
    halves = [readings_of(loop, direction, part=part) for part in (slice(0, at + 1), slice(at + 1, None))]
    return halves if all(halves) else []
