"""Trying a trace's motifs until one reading is beyond doubt, or the best of them all is known."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...segmentation.boundaries import segmentations
from ...segmentation.motifs import Motif, find_motifs
from ...segmentation.periodic import periodic_marks
from ...signal.arrays import Floats
from ...signal.decimation import Decimation
from .grammar import Direction, window_width
from .reading import LoopReading, OperationRun, read
from .rejection import long_runs, looks_random, rejection, two_loops, weight

_TRIES = 8  # motifs for each octave of intervals
_TRIES_IF_LONG = 4  # the same, where they occur more than `_LONG` times
_LONG = 150
_MOST_TRIES = 30
_FAINT = 3.0  # strength
_FEWEST = {"left-to-right": 8, "right-to-left": 3}  # intervals in a trace that could be believed
_SOUND = 0.45  # a weight that chance matches do not reach


@dataclass(frozen=True)
class Candidate:
    reading: LoopReading
    rejection: str | None
    weight: float
    coverage: float  # the share of the trace that its longest run takes up

    @property
    def run(self) -> OperationRun:
        return self.reading.run


def search(
    scales: Decimation,
    direction: Direction,
    accept: Callable[[LoopReading], bool],
    progress: Callable[[float], None],
) -> list[Candidate]:
    """All readings made, best first. The search ends at once if `accept` takes one."""
    found: list[Candidate] = []
    for marks in _marks(scales, _FEWEST[direction], found, progress):
        readings = (each for segments in segmentations(scales, marks) for each in read(segments, direction))
        for reading in readings:
            reason, coverage = rejection(reading, scales), reading.run.duration / scales.samples
            candidate = Candidate(reading, reason, weight(reading, scales.samples), coverage)
            if accept(reading):
                return [candidate]
            found.append(candidate)
            if _is_settled(candidate, found):
                return _ranked(found)
    return _ranked(found)


def _marks(
    scales: Decimation, fewest: int, found: list[Candidate], progress: Callable[[float], None]
) -> Iterator[Floats]:
    """Sets of marks that are still worth reading, given what has been `found` so far."""
    frequent = [each for each in find_motifs(scales) if each.interval * fewest <= scales.samples]
    motifs = _shortlist(frequent, scales.samples)[:_MOST_TRIES]
    for done, motif in enumerate(motifs):
        progress(done / (len(motifs) + 3))
        if motif.interval >= max(map(_inner_scale, found), default=0):
            yield motif.marks()
    if not any(_inner_scale(each) or (each.weight > 0.3 and not each.rejection) for each in found):
        yield from periodic_marks(scales)


def _inner_scale(candidate: Candidate) -> float:
    """Intervals under this lie inside a sound reading's operations, or inside the rounds of its window."""
    reading = candidate.reading
    if _windowed(candidate):
        return float(0.8 * reading.interval / reading.run.multiplies.mean())
    sparse = _uniform(candidate) and not candidate.rejection and reading.run.multiplications < 8
    sound = (
        candidate.weight > 0.3
        if looks_random(reading.run)
        else candidate.weight > _SOUND and not candidate.rejection
    )
    return reading.interval / 2.5 if sparse or sound else 0


def _shortlist(motifs: list[Motif], samples: int) -> list[Motif]:
    """The clearest motifs of each time scale, with the longer intervals of equally clear ones first."""
    octaves: dict[int, list[Motif]] = defaultdict(list)
    for motif in motifs:
        octaves[round(np.log2(samples / motif.interval))].append(motif)
    ranked = [
        (motif.clarity * 0.85 ** (max(octave - 6, 0) + place), motif)
        for octave, members in octaves.items()
        for place, motif in enumerate(members[: _TRIES_IF_LONG if 2**octave > _LONG else _TRIES])
    ]
    return [motif for _, motif in sorted(ranked, key=lambda each: -each[0])]


def _is_settled(candidate: Candidate, found: list[Candidate]) -> bool:
    """Whether enough motifs agree on a sound reading that the rest could not outvote them."""
    run, random = candidate.run, looks_random(candidate.run)
    sharp = random and candidate.reading.separation > 15 and len(run) > 150 and candidate.weight > _SOUND
    if candidate.rejection:
        return sharp and two_loops(candidate.reading)
    agreeing = [each.weight for each in found if not each.rejection and each.run.exponent == run.exponent]
    votes = _votes(found)
    enough = sum(each > (0 if random else _SOUND) for each in agreeing) >= (3 if run.exponent % 2 else 5)
    return enough and votes[run.exponent] > 0.6 * sum(votes.values())


def _votes(found: list[Candidate]) -> dict[int, float]:
    votes: dict[int, float] = defaultdict(float)
    believed = [each for each in found if not each.rejection]
    for each in believed:
        votes[each.run.exponent] += each.weight**2
    # A loop's first multiplication is by one, and much easier to miss than to imagine. So a reading also
    # speaks for one that has found it, and a little less for one that has found its square as well.
    for each in believed:
        run = each.run
        if run.direction == "right-to-left" and len(run) > 12:
            fuller, share = (2 * run.exponent + 1, 0.6) if run.exponent % 2 else (run.exponent + 1, 1.0)
            if fuller in votes:
                votes[fuller] += share * each.weight**2
    return votes


def _ranked(found: list[Candidate]) -> list[Candidate]:
    """A rejected reading stands for itself, and outranks weaker ones of the same or a finer scale."""
    finest = min((each.reading.interval for each in found if _uniform(each)), default=np.inf)
    # Where nearly all operations are alike, a reading at a coarser scale is just a grouping of them.
    found = [each for each in found if each.reading.interval < 1.7 * finest]
    votes = _votes(found)
    believed = [each for each in found if not each.rejection]
    believed.sort(key=lambda each: (-votes[each.run.exponent], -each.weight))
    rejected = [each for each in found if each.rejection]
    rejected.sort(key=lambda each: -each.weight - _windowed(each))
    if believed:
        best = believed[0]
        standing = np.sqrt(votes[best.run.exponent])
        for other in rejected:
            scale = other.reading.interval / best.reading.interval
            outweighs = other.weight > 1.5 * standing
            lopsided = best.run.multiplications >= 8 and not looks_random(best.run)
            # The operations of a window, grouped or cut in other places, can pass for an exponent.
            regrouped = scale > 0.1 and _windowed(other) and (outweighs or lopsided)
            comparable = scale > 0.6 and best.reading.separation and other.reading.separation
            if regrouped or (outweighs and comparable and not _pieces_of(best.reading, other.reading)):
                return [other, *believed, *rejected]
        first, second, *_ = *sorted(votes.values(), reverse=True), 0.0
        # Right to left, readings of a clear trace often differ on where the loop begins, and the vote holds.
        strict = best.run.direction == "left-to-right" or best.reading.strength < _FAINT
        if (strict and second > 0.5 * first) or _unseconded(best.run, found):
            believed[0] = replace(best, rejection="its operations can be read in more than one way")
    return believed + rejected


def _unseconded(run: OperationRun, found: list[Candidate]) -> bool:
    """Whether other motifs have read the same left-to-right loop, and none as this one has."""
    others = [each.run for each in found if each.run is not run]
    exponents = {other.exponent for other in others if abs(len(other) - len(run)) < 0.05 * len(run)}
    return run.direction == "left-to-right" and bool(exponents) and run.exponent not in exponents


def _pieces_of(whole: LoopReading, broken: LoopReading) -> bool:
    """Whether a reading in several runs says just what another says in one, and so bears it out."""
    runs, operations = long_runs(broken), whole.run.multiplies.tobytes()
    return len(runs) > 1 and all(
        run.multiplies[1:-1].tobytes() in operations
        and whole.run.starts[0] < run.stops[0]
        and run.starts[-1] < whole.run.stops[-1]
        for run in runs
    )


def _uniform(candidate: Candidate) -> bool:
    """Whether clear operations, nearly all of one class and in no pattern, make up most of the trace."""
    reading = candidate.reading
    sparse = reading.run.multiplies.mean() < 0.1 and not (candidate.rejection and reading.separation)
    return bool(sparse and len(reading.run) >= 14 and reading.strength > 4 and candidate.coverage > 0.75)


def _windowed(candidate: Candidate) -> bool:
    """Whether this is a clean reading of a fixed-window method."""
    least = 0.3 if candidate.run.direction == "left-to-right" else _SOUND
    clean = bool(candidate.rejection) and candidate.weight > least
    return clean and 3 <= (window_width(candidate.run.multiplies) or 0) <= 8
