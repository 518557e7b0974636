"""Following a loop of two routines again, once its classes are roughly known.

The first cut has one shape for both, and under jitter it slips by a turn of an inner loop. A chain for each
routine does not, and says which of them each operation is.
"""

import numpy as np

from ....segmentation.chains import Chains, Frames
from .bodies import class_odds, with_bodies
from .classes import Labelling, fitted
from .loop import CutLoop
from .measuring import Junctions

_STATES = 192  # in the shorter routine
_MOST_FRAMES = 1 << 18
_EXAMPLES = 4  # of each class, at least
_OTHERS = 0.03  # of the loop's operations: by so many the chains may find more or fewer
_WEIGHT = 2  # of a body's odds: the junctions have already failed


def retraced(loop: CutLoop) -> tuple[Junctions, Labelling] | None:
    """None if the chains do not tell the classes apart, or find another loop."""
    scales, period = loop.source.scales, float(loop.lengths.min())
    step = max(1, period / _STATES, scales.samples / _MOST_FRAMES)
    frames, edges, best = (
        Frames.of(scales.frames(step), round(period / step)),
        loop.edges / step - 0.5,
        loop.best,
    )
    typical = np.abs(loop.stretches(best) - 1) <= 2 * loop.spread + 0.002
    classes = [best.start + np.flatnonzero(typical & (best.multiplies == each)) for each in (False, True)]
    if min(map(len, classes)) < _EXAMPLES:
        return None
    shapes, spreads = zip(*(frames.shape_of(edges[at], edges[at + 1]) for at in classes), strict=True)
    chains = Chains.of(list(shapes), max(spreads))
    chains, frames = chains.trained(frames, edges[(best.start + best.stop) // 2], period / step)
    second = (path := chains.follow(frames)) >= chains.firsts[1]
    states = path - second * chains.firsts[1]
    turns = 1 + np.flatnonzero((np.diff(states) < -chains.lengths.min() / 4) & (states[1:] >= 0))
    if len(turns) < len(best.multiplies) / 2:
        return None
    # What the cut has beyond them is kept.
    anchors, old = (turns - states[turns] + 0.5) * step, loop.edges[1:-1]
    anchors = np.append(anchors, old[(old < anchors[0] - period / 2) | (old > anchors[-1] + period / 2)])
    anchors = np.unique(anchors[(anchors > period / 8) & (anchors < scales.samples - period / 8)])
    if abs(len(anchors) - len(old)) > 2 + _OTHERS * len(old):
        return None
    junctions = Junctions.at(loop.source, anchors, loop.junctions.step, float(np.median(np.diff(anchors))))
    # What each piece gains over the background if all must be squares, and if all must be multiplications.
    gains = [np.append(0, np.cumsum(each.gains(frames, each.follow(frames)))) for each in chains.apart()]
    bounds = (junctions.edges / step).astype(int).clip(0, len(path))
    marked = np.diff(np.append(0, np.cumsum(2 * second - 1))[bounds]) > 0
    odds = class_odds(np.diff((gains[1] - gains[0])[bounds]), marked)
    if odds is None or not (labelling := fitted(junctions.measurements, marked, 1)):
        return None
    return junctions, with_bodies(junctions, labelling, _WEIGHT * odds)
