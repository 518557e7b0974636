"""Trying a trace's landmarks until one reading is beyond doubt, or the best of them all is known."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .beats import find_beats
from .cutting import cut
from .doubts import doubt, looks_random, odd_lengths, regularity, rivals, two_loops, weight
from .grammar import Direction, window_width
from .landmarks import Landmark, find_landmarks
from .pyramid import Pyramid
from .reading import Reading, Run, read
from .shapes import Floats

_TRIES = 8  # landmarks for each octave of intervals
_TRIES_IF_LONG = 4  # the same, where they occur more than `_LONG` times
_LONG = 150
_MOST_TRIES = 30
_FAINT = 3.0  # strength
_FEWEST = {"left-to-right": 8, "right-to-left": 3}  # intervals in a trace that could be believed
_SOUND = 0.45  # a weight that chance likenesses do not reach


@dataclass(frozen=True)
class Candidate:
    reading: Reading
    doubt: str | None
    weight: float
    coverage: float  # the share of the trace that its longest run takes up


def search(
    pyramid: Pyramid,
    direction: Direction,
    accept: Callable[[Reading], bool],
    progress: Callable[[float], None],
) -> list[Candidate]:
    """All readings made, best first. The search ends at once if `accept` takes one."""
    found: list[Candidate] = []
    for marks in _marks(pyramid, _FEWEST[direction], found, progress):
        for reading in (each for stretches in cut(pyramid, marks) for each in read(stretches, direction)):
            coverage = float(reading.run.stops[-1] - reading.run.starts[0]) / pyramid.samples
            candidate = Candidate(
                reading, doubt(reading, pyramid), weight(reading, pyramid.samples), coverage
            )
            if accept(reading):
                return [candidate]
            found.append(candidate)
            if _beyond_doubt(candidate, found):
                return _ranked(found)
    return _ranked(found)


def _marks(
    pyramid: Pyramid, fewest: int, found: list[Candidate], progress: Callable[[float], None]
) -> Iterator[Floats]:
    """Sets of marks that are still worth reading, given what has been `found` so far."""
    frequent = [each for each in find_landmarks(pyramid) if each.interval * fewest <= pyramid.samples]
    landmarks = _shortlist(frequent, pyramid.samples)[:_MOST_TRIES]
    for done, landmark in enumerate(landmarks):
        progress(done / (len(landmarks) + 3))
        if landmark.interval >= max(map(_inner_scale, found), default=0):
            yield landmark.marks()
    if not any(_inner_scale(each) or (each.weight > 0.3 and not each.doubt) for each in found):
        yield from find_beats(pyramid)


def _inner_scale(candidate: Candidate) -> float:
    """Intervals under this lie inside a sound reading's operations, or inside the rounds of its window."""
    reading = candidate.reading
    if _windowed(candidate):
        return float(0.8 * reading.interval / reading.run.multiplies.mean())
    sparse = _uniform(candidate) and not candidate.doubt and reading.run.multiplies.sum() < 8
    sound = (
        candidate.weight > 0.3
        if looks_random(reading.run)
        else candidate.weight > _SOUND and not candidate.doubt
    )
    return reading.interval / 2.5 if sparse or sound else 0


def _shortlist(landmarks: list[Landmark], samples: int) -> list[Landmark]:
    """The clearest landmarks of each time scale, with the longer intervals of equally clear ones first."""
    octaves: dict[int, list[Landmark]] = defaultdict(list)
    for landmark in landmarks:
        octaves[round(np.log2(samples / landmark.interval))].append(landmark)
    ranked = [
        (landmark.clarity * 0.85 ** (max(octave - 6, 0) + place), landmark)
        for octave, members in octaves.items()
        for place, landmark in enumerate(members[: _TRIES_IF_LONG if 2**octave > _LONG else _TRIES])
    ]
    return [landmark for _, landmark in sorted(ranked, key=lambda each: -each[0])]


def _beyond_doubt(candidate: Candidate, found: list[Candidate]) -> bool:
    """Whether enough landmarks agree on a sound reading that the rest could not outvote them."""
    run, random = candidate.reading.run, looks_random(candidate.reading.run)
    sharp = random and candidate.reading.separation > 15 and len(run) > 150 and candidate.weight > _SOUND
    if candidate.doubt:
        return sharp and two_loops(candidate.reading)
    agreeing = [each.weight for each in found if not each.doubt and each.reading.run.exponent == run.exponent]
    votes = _votes(found)
    enough = sum(each > (0 if random else _SOUND) for each in agreeing) >= (3 if run.exponent % 2 else 5)
    return enough and votes[run.exponent] > 0.6 * sum(votes.values())


def _votes(found: list[Candidate]) -> dict[int, float]:
    votes: dict[int, float] = defaultdict(float)
    believed = [each for each in found if not each.doubt]
    for each in believed:
        votes[each.reading.run.exponent] += each.weight**2
    # A loop's first multiplication is by one, and much easier to miss than to imagine. So a reading also
    # speaks for one that has found it, and a little less for one that has found its square as well.
    for each in believed:
        run = each.reading.run
        if run.direction == "right-to-left" and len(run) > 12:
            fuller, share = (2 * run.exponent + 1, 0.6) if run.exponent % 2 else (run.exponent + 1, 1.0)
            if fuller in votes:
                votes[fuller] += share * each.weight**2
    return votes


def _ranked(found: list[Candidate]) -> list[Candidate]:
    """A reading that is doubted stands for itself, and outranks weaker ones of the same or a finer scale."""
    finest = min((each.reading.interval for each in found if _uniform(each)), default=np.inf)
    # Where nearly all operations are alike, a reading at a coarser scale is just a grouping of them.
    found = [each for each in found if each.reading.interval < 1.7 * finest]
    votes = _votes(found)
    believed = sorted(
        (each for each in found if not each.doubt),
        key=lambda each: (-votes[each.reading.run.exponent], -each.weight),
    )
    doubted = sorted((each for each in found if each.doubt), key=lambda each: -each.weight - _windowed(each))
    if believed:
        best = believed[0]
        standing = np.sqrt(votes[best.reading.run.exponent])
        for other in doubted:
            scale = other.reading.interval / best.reading.interval
            # Groups of a window's operations can pass for an exponent of nearly all ones, or all zeros.
            lopsided = best.reading.run.multiplies.sum() >= 8 and not looks_random(best.reading.run)
            # Cut where some rounds have a chance mark, they pass for any exponent, but in odd lengths.
            uneven = odd_lengths(best.reading) and other.weight > 1.5 * standing and regularity(other.reading)
            grouped = scale > 0.1 and ((lopsided and _windowed(other)) or uneven)
            if grouped or (
                scale > 0.6
                and other.weight > 1.5 * standing
                and best.reading.separation * other.reading.separation
                and not _pieces_of(best.reading, other.reading)
            ):
                return [other, *believed, *doubted]
        first, second, *_ = *sorted(votes.values(), reverse=True), 0.0
        # Right to left, readings of a clear trace often differ on where the loop begins, and the vote holds.
        strict = best.reading.run.direction == "left-to-right" or best.reading.strength < _FAINT
        if (strict and second > 0.5 * first) or _unseconded(best.reading.run, found):
            believed[0] = replace(best, doubt="its operations can be read in more than one way")
    return believed + doubted


def _unseconded(run: Run, found: list[Candidate]) -> bool:
    """Whether other landmarks have read the same left-to-right loop, and none as this one has."""
    others = [each.reading.run for each in found if each.reading.run is not run]
    exponents = {other.exponent for other in others if abs(len(other) - len(run)) < 0.05 * len(run)}
    return run.direction == "left-to-right" and bool(exponents) and run.exponent not in exponents


def _pieces_of(whole: Reading, broken: Reading) -> bool:
    """Whether a reading in several runs says just what another says in one, and so bears it out."""
    runs, kinds = rivals(broken), whole.run.multiplies.tobytes()
    return len(runs) > 1 and all(
        run.multiplies[1:-1].tobytes() in kinds
        and whole.run.starts[0] < run.stops[0]
        and run.starts[-1] < whole.run.stops[-1]
        for run in runs
    )


def _uniform(candidate: Candidate) -> bool:
    """Whether clear operations, nearly all of one kind and in no pattern, make up most of the trace."""
    reading = candidate.reading
    sparse = reading.run.multiplies.mean() < 0.1 and not (candidate.doubt and reading.separation)
    return bool(sparse and len(reading.run) >= 14 and reading.strength > 4 and candidate.coverage > 0.75)


def _windowed(candidate: Candidate) -> bool:
    """Whether this is a clean reading of a fixed-window method."""
    run = candidate.reading.run
    least = 0.3 if run.direction == "left-to-right" else _SOUND
    return (
        bool(candidate.doubt) and candidate.weight > least and 3 <= (window_width(run.multiplies) or 0) <= 8
    )
