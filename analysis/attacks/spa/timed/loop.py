"""From a train of marks to the whole of its loop, or to nothing if any of it fails to keep time."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ....segmentation.trains import Passes
from ....signal.arrays import Floats, Integers
from ..loop import Loop
from ..rows import Rows
from ..sequences import likeliest_sequences
from .examples import CLEAN, SLACK, Examples
from .operations import CHECKED, NEAR, Operations

_SHORTEST = 64  # samples of an operation
_UNEVEN = 0.45, 0.17  # by so much fits may be off 1: between the marks, and between the true edges
_SURELY = 0.7  # the fit of an operation
_SAME = 0.62  # of a piece at even odds
_DOUBTFUL = 0.5  # and of what may still be one
_UNLIKE = 0.18  # by so much a multiplication must fit the squares less than they do
_WHOLLY = 0.86  # the fit of a piece that is all of a routine
_FOREIGN, _ENTIRE = 0.3, 0.97  # and of one that shares no code with it, at most; and of one that holds it
_GROUP = 0.3, 0.7  # a square, over a group of operations that has one
_OTHERS = 5  # operations of other work beyond the ends; more are of a second loop, or of this one

_SHARP = 20.0  # nats for a fit of 1
_SURE, _LEAST = 6.0, 3.0  # nats: the most for being an operation, and the least for a class in mid-loop
_ON_TIME = -1.5, 3.0  # nats for a multiplication at an end: called later or sooner than the others, or not
_STEADY = 0.02  # of a square
_BRIEF = 0.6  # of a square: no conversion is so quick
_AKIN = 0.97  # the probability of a short multiplication that runs a square's code
_ALONE = 0.85  # and of a lone one
_CONVERSION = 0.5  # the density of a small miss, as a conversion can pass for the end of an operation


@dataclass(frozen=True)
class TimedLoop(Loop):
    share: float  # the probability that the two routines are a square and a multiplication
    open_start: bool  # the trace starts within an operation
    miss: float  # of the first operation: so much too little or too much, if the last one is whole
    distant: float = 0.0  # the best fit of a multiplication anywhere before its pieces

    @property
    def converted(self) -> bool:
        return self.distant > _WHOLLY

    def framing(self, spare: float, end: int) -> float:
        """The last operation is whole by its making, so it is the first that tells."""
        if self.open_start and not end:
            return 0.0
        if spare > 0.7:
            return math.inf
        return super().framing(-abs(spare) - self.miss, end) + _CONVERSION * (abs(spare) + self.miss < 0.3)


def timed_loop(source: Rows, passes: Passes) -> TimedLoop | None:
    usable = passes.times.min() >= _SHORTEST and np.ptp(passes.times) > SLACK * passes.times[0]
    found = Operations.of(source, passes) if usable else None
    if (
        not found
        or len(set(found.multiplies)) < 2
        or not found.keep_time(ahead := found.examples(1), _UNEVEN[0])
    ):
        return None
    for turn in range(1 if ahead[0].alike > CLEAN else 3):  # in noise, more operations make better examples
        ahead = found.examples(1) if turn else ahead
        found = found.extended(ahead, _SURELY).extended(found.examples(-1), _SURELY)
    found, open_end = found.turned(found.examples(1, NEAR))
    if len(set(found.multiplies)) < 2:
        return None
    ahead, behind = found.examples(1), found.examples(-1)
    shorter, longer = ahead[:: 1 if found.times[0] < found.times[1] else -1]
    held, unlike = shorter.within(longer), found.unlike(ahead[0])
    ratio = found.times.min() / found.times.max()
    group = (held > _WHOLLY or ahead[0].alike < CLEAN) and _GROUP[0] < ratio < _GROUP[1]
    few = found.multiplies.sum() < max(3, len(found.fits) / 10)
    # An interrupt shares no code with a square, or else it has come within one.
    foreign = few and (held < _FOREIGN or (held > _ENTIRE and found.times[1] > found.times[0]))
    if (
        group
        or foreign
        or unlike < _UNLIKE
        or found.wanders(ahead[0])
        or not found.keep_time(ahead, _UNEVEN[1])
    ):
        return None
    # The marks of a conversion may have passed for the loop's, so the ends are read anew.
    found = (
        found.checked(ahead)
        .trimmed(3)
        .extended(ahead, _DOUBTFUL, not open_end)
        .extended(behind, _DOUBTFUL, True)
    )
    if _goes_on(found, behind[0], ahead[0], passes) or found.change_midway():
        return None
    # A final subtraction is let in too, but it is none of a square's code.
    akin = not passes.apart and passes.share > 0.5 and held > _SAME
    loop = _loop(found, ahead, unlike, max(passes.share, _AKIN * akin))
    return loop and replace(loop, distant=behind[1].stray(found.edges[np.argmax(loop.routine > 0)]))


def _goes_on(found: Operations, behind: Examples, ahead: Examples, passes: Passes) -> bool:
    """Whether there is more of the loop beyond these ends, which did not keep time."""
    fits = found.fits.max(axis=1)
    first, last = np.flatnonzero(fits > _DOUBTFUL)[[0, -1]]
    outside = np.sum((passes.all_marks < found.edges[0]) | (passes.all_marks > found.edges[-1]))
    stray = max(behind.stray(found.edges[first]), ahead.stray(found.edges[last + 1]))
    return bool(
        stray > _WHOLLY or outside > _OTHERS * passes.density or np.sum(np.abs(fits - _DOUBTFUL) < 0.1) > 2
    )


def _loop(found: Operations, kinds: list[Examples], unlike: float, share: float) -> TimedLoop | None:
    marked, scores = found.multiplies, found.scores
    routine = np.clip(_SHARP * (found.fits[range(len(marked)), marked * 1] - _SAME), -_SURE, _SURE)
    # Of a piece that fits neither routine well, it says little which it fits better.
    sharp = 2 * _SHARP / unlike * np.clip((found.fits.max(axis=1, keepdims=True) - 0.5) / 0.4, 0, 1) ** 2
    classes = (sharp * (scores - scores.max(axis=1, keepdims=True))).clip(-_SHARP) + routine[:, None]
    squares = np.flatnonzero((routine > 0) & ~marked)
    if len(squares) < 2 or not np.any((marked & (routine > 0))[squares[0] :]):
        return None
    if np.ptp(classes[squares[0] + 2 : squares[-1]], axis=1).min(initial=np.inf) < _LEAST:
        return None
    inside = squares[0] + np.flatnonzero(marked[squares[0] : squares[-1]])
    if np.any(np.diff(inside) == 1):  # the conversions between two loops
        return None
    # Where the squares take several times, so do the calls after them.
    steady = np.all(np.abs(np.diff(found.edges)[squares[1:-1]] / found.times[0] - 1) < _STEADY)
    for outer, side in ((squares[0] - 1, 1), (squares[-1] + 1, -1)):
        if 0 <= outer < len(marked) and routine[outer] > 0:
            late = _on_time(found.edges, kinds, outer, side, inside[-CHECKED:])
            classes[outer, 1] = late if steady else max(late, 0)
    # The squares of leading zeros may be quick, and the rest of their loop unlike them.
    if np.sum(marked & (routine > 0)) < 2 and not len(inside):
        if routine[-1] < 0 and not 1 < found.times[1] / found.times[0] < 1.7:
            share = min(share, _ALONE)
        if unlike < 2 * _UNLIKE:  # a conversion by the squares' routine, and the code after it
            share = min(share, 0.5)
    likelihoods = classes[1:, [0, 1, 0]]
    sequences = likeliest_sequences(likelihoods, likelihoods + classes[:-1, [0, 0, 1]])
    likelihoods += (classes - classes.max(axis=1, keepdims=True))[:-1, [0, 0, 1]]
    first, fits = int(np.argmax(routine > 0)), found.fits.max(axis=1)
    lead = min(_lead(found, first) - SLACK, fits[:first][-1:].sum() - 0.12)
    # A trace that stops within an operation moves all edges: then the first lacks a part, or begins earlier.
    miss = max(0, 0.95 - fits[first]) + max(0, lead)
    if open_start := bool(
        lead > 0 and found.edges[first] < (1 if lead > 0.35 else lead + 4 * SLACK) * found.times.max()
    ):
        routine[:first] = routine[:first].clip(0)
    loop = TimedLoop(
        found.source, found.edges, routine, sequences, likelihoods, unlike * _SHARP, share, open_start, miss
    )
    return loop if loop.best.multiplies.any() else None


def _on_time(edges: Floats, kinds: list[Examples], outer: int, side: int, inside: Integers) -> float:
    """The log odds that a multiplication beyond the squares is the loop's. A conversion runs that routine
    too, but is seldom called just as late."""
    square, multiply = kinds
    own, *usual = (
        edges[at] + multiply.fit(edges[at])[1] - edges[at + side] - square.fit(edges[at + side])[1]
        for at in (outer, *inside)
    )
    if not usual:
        return _ON_TIME[1] * (len(multiply.shape) * multiply.step < _BRIEF * len(square.shape) * square.step)
    if all(abs(each - own) > 1.5 * square.step for each in usual):
        return _ON_TIME[0]
    # Where the calls take many times, one is met by chance.
    return _ON_TIME[1] - math.log(np.sum(np.diff(np.sort(usual)) > 1.5 * square.step) + 1)


def _lead(found: Operations, first: int) -> float:
    """What share of an operation comes before this one and in step with it, as a conversion would not be."""
    marked, time = found.multiplies, found.times[int(found.multiplies[first])]
    if not len(others := found.edges[1:][marked == marked[first]][1:]):
        return 0.0
    return Examples.of(found.source, others, 1.5 * time, -1, NEAR).reach(found.edges[first + 1]) / time - 1
