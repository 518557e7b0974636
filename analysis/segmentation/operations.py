"""Cutting a trace into operations, with no knowledge of the algorithm.

A motif suggests where operations recur. Their mean shape, or two if they come in two lengths, becomes the
chains of a hidden Markov model, which is trained on the trace and then finds them all.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..signal.arrays import Flags, Floats, Integers
from ..signal.changes import change_point
from ..signal.decimation import Decimation
from .chains import Chains, Frames
from .motifs import Motif, find_motifs

INNER = (
    8.5  # what recurs more often in an operation is its inner loop; a window's pass has up to 8 operations
)
_FAINT = 0.4  # of the clearest motif of a like period; a fainter one is not tried
_STATES = 96  # in an operation
_MOST_FRAMES = 1 << 19  # where operations are many they get fewer states, to bound time and memory
_MOTIFS = 12  # that are tried, at most two or four for each period
_PAUSE = 2.3  # operations; a shorter stretch of background is an interrupt, or work on unusual data
_SHORT = 1 << 17  # samples; so short a trace is cheap to cut, and its few operations need more tries
_STRETCH = 1.3  # one chain serves operations whose lengths are within this factor
_NEAR = 0.1  # of an operation: about what a junction takes, and by what a run's end may miss it
_MOST = 0.2  # of the trace: a cut with less may have missed most of its loop
_PART = 0.5  # of an operation: with less, it is not counted


@dataclass(frozen=True)
class Cut:
    """Operations, in samples. Each starts where the one before stops, if it follows directly."""

    starts: Floats
    stops: Floats
    open_ends: tuple[bool, bool]  # whether the trace starts, and ends, with operations under way
    clarity: float = 1.0  # of its motif, over the best of any with a period near its own
    marks: Floats | None = None  # of that motif

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, part: slice) -> "Cut":
        return replace(self, starts=self.starts[part], stops=self.stops[part])

    @property
    def period(self) -> float:
        return float(np.median(self.stops - self.starts))

    @property
    def samples(self) -> float:
        return float(np.sum(self.stops - self.starts))

    @property
    def runs(self) -> list[slice]:
        """Of operations with nothing between them."""
        edges = [0, *(np.flatnonzero(self.starts[1:] > self.stops[:-1]) + 1).tolist(), len(self)]
        return [slice(*pair) for pair in pairwise(edges)]

    def turned(self, share: float) -> "Cut":
        """With every boundary later by a share of an operation; earlier, if that is negative."""
        lengths, linked = self.stops - self.starts, self.starts[1:] == self.stops[:-1]
        starts, stops = self.starts + share * lengths, self.stops + share * lengths
        starts[1:][linked] = stops[:-1][linked] = (starts[1:] if share > 0 else stops[:-1])[linked]
        return replace(self, starts=starts, stops=stops)


def find_operations(
    scales: Decimation,
    shortest: Callable[[], float] = float,
    motifs: list[Motif] | None = None,
    enough: float = 0.0,
) -> Iterator[Cut]:
    """Ways to cut the trace: those that are clear `enough`, the coarsest first, and then the clearest. The
    passes of a loop recur too, and so do the rows of a product: the caller takes the cut that makes sense to
    it, and `shortest` tells at any time below what period it wants no more."""
    chosen: list[Motif] = []
    motifs = find_motifs(scales) if motifs is None else motifs
    for motif in motifs:
        alike = sum(_alike(each, motif) for each in chosen)
        if (
            len(chosen) < _MOTIFS
            and alike < 2 + 2 * (scales.samples < _SHORT)
            and motif.clarity
            > _FAINT * max(_plain(scales.samples / motif.interval), _clearest(chosen, motif.interval, INNER))
        ):
            chosen.append(motif)

    def clarity(motif: Motif, period: float, count: float) -> float:
        own = max(motif.clarity, _clearest(chosen, period, _STRETCH))
        return own / max(own, _clearest(chosen, period, INNER), _plain(count))

    def turn(motif: Motif) -> tuple[float, float]:
        return -min(enough, clarity(motif, motif.interval, scales.samples / motif.interval)), -motif.interval

    spare = [each for each in motifs if all(each is not other for other in chosen)]
    for first in sorted(chosen, key=turn):
        # A clear motif may yet mark only a few operations. Then its like stands in.
        for motif in (first, *[each for each in spare if _alike(each, first)][:1]):
            if motif.interval < shortest():
                break
            spare = [each for each in spare if each is not motif]
            if len(motif.marks) >= 3 and (cut := cut_at(scales, motif.marks)):
                yield replace(cut, marks=motif.marks, clarity=clarity(motif, cut.period, len(cut)))
                if cut.samples > _MOST * scales.samples:
                    break


def _alike(one: Motif, other: Motif) -> bool:
    return 1 / _STRETCH < one.interval / other.interval < _STRETCH


def _plain(count: float) -> float:
    """A clarity that chance groupings of so many operations do not reach."""
    return min(0.4, 2.4 / count**0.5)


def _clearest(motifs: list[Motif], period: float, factor: float) -> float:
    return max((each.clarity for each in motifs if 1 / factor < each.interval / period < factor), default=0)


def cut_at(scales: Decimation, marks: Floats) -> Cut | None:
    """From a guess at one place in each operation, or in each square. Some may be missing or false."""
    gaps = np.diff(marks)
    groups = _lengths(gaps)
    period = float(np.median(gaps[groups[0]]))
    step = max(period / _STATES, scales.samples / _MOST_FRAMES, 1)
    if period < 12 * step:
        return None
    frames = Frames.of(scales.frames(step), round(period / step))
    marks = marks / step - 0.5
    shapes, spreads = zip(
        *(frames.shape_of(marks[:-1][each], marks[1:][each]) for each in groups), strict=True
    )
    chains = Chains.of(_split(*shapes) if len(shapes) == 2 else list(shapes), max(spreads))
    chains, frames = chains.trained(frames, marks[len(marks) // 2], period / step)
    path = chains.follow(frames)
    if not (path >= 0).any():
        return None
    starts, stops = _operations(chains, path)
    return Cut(starts * step, stops * step, (path[0] >= 0, path[-1] >= 0)) if len(starts) >= 3 else None


def _lengths(gaps: Floats) -> list[Flags]:
    """Which gaps are of the commonest length, and which of a second, if any; the shorter first."""
    logs = np.log(gaps)
    groups, rest = [], np.ones(len(gaps), bool)
    for _ in range(2):
        if rest.any():
            ordered = np.sort(logs[rest])
            counts = np.searchsorted(ordered, ordered + 0.2) - np.arange(len(ordered))
            centre = ordered[counts.argmax() + counts.max() // 2]
            groups.append(np.abs(logs - centre) < 0.12)
            rest &= (np.abs(logs - centre) > np.log(_STRETCH)) & (np.abs(logs - centre) < np.log(3.3))
    if len(groups) == 2 and groups[1].sum() < 0.1 * groups[0].sum():
        groups.pop()
    return sorted(groups, key=lambda group: gaps[group].mean())


def _split(short: Floats, long: Floats) -> list[Floats]:
    """If the long shape is the short one with another operation let in, then those two."""
    extra = len(long) - len(short)
    head, tail = (short - long[: len(short)]) ** 2, (short - long[extra:]) ** 2
    errors = np.cumsum(np.append(0, head - tail)) + tail.sum()
    at = int(errors.argmin())
    if extra > 0.6 * len(short) and errors[at] < 0.6 * len(short) * short.var():
        return [np.roll(short, -at), long[at : at + extra]]
    return [short, long]


def _operations(chains: Chains, path: Integers) -> tuple[Floats, Floats]:
    """Starts and stops in frames."""
    times = np.flatnonzero(path >= 0)
    chain = np.searchsorted(chains.firsts, path[times], "right") - 1
    state, lengths = path[times] - chains.firsts[chain], chains.lengths[chain]
    pauses = np.diff(times) / lengths[1:]
    runs = np.split(np.arange(len(times)), np.flatnonzero(pauses > _PAUSE) + 1)
    ends = max(runs, key=len)[[0, -1]]
    phase = (state - _junctions(chains, chain[ends], state[ends])[chain]) / lengths
    turns = np.where(np.diff(times) > 1, np.floor(pauses - np.diff(phase) + 0.4), np.diff(state) < -3)
    laps = np.maximum.accumulate(phase + np.append(0, np.cumsum(turns))) + 1e-9 * times
    starts, stops = [], []
    for run in runs:
        first, last = laps[run[[0, -1]]]
        whole = np.arange(np.ceil(first - _PART), np.floor(last + _PART) + 1)
        beyond = (whole - whole.clip(first, last)) * chains.lengths[0]
        edges = np.interp(whole, laps[run], times[run] + 0.5) + beyond
        starts.append(edges[:-1])
        stops.append(edges[1:])
    return np.concatenate(starts), np.concatenate(stops)


def _junctions(chains: Chains, end_chains: Integers, end_states: Integers) -> Integers:
    """In each chain, the state at which one operation gives way to the next.

    Calls and returns make it a lively place, and a loop tends to begin and end there. Two chains share the
    mark from which they were cut, and so the states for some way on each side of it.
    """
    shapes, length = np.split(chains.means, chains.firsts[1:]), int(chains.lengths.min())
    errors = (shapes[0][:length] - shapes[-1][:length]) ** 2 - (
        shapes[0][-length:] - shapes[-1][-length:]
    ) ** 2
    from_end = np.arange(length) >= change_point(errors)
    states = np.arange(length) + from_end * (chains.lengths[:, None] - length)
    reach = max(3, round(_NEAR * length))
    shapes = [shape[own] for shape, own in zip(shapes, states, strict=True)]
    lively = np.min(
        [uniform_filter1d(np.diff(each, append=each[0]) ** 2, reach, mode="wrap") for each in shapes], axis=0
    )
    lively += (
        np.min(
            [uniform_filter1d((each - np.median(each)) ** 2, reach, mode="wrap") for each in shapes], axis=0
        )
        / 4
    )
    lively += uniform_filter1d(chains.stds[states[0]] ** 2, reach, mode="wrap") / 2
    apart = np.abs(states[end_chains] - end_states[:, None]) / chains.lengths[end_chains, None]
    start, stop = np.exp(-((np.minimum(apart, 1 - apart) / _NEAR) ** 2))
    return states[:, np.argmax(np.log(lively + lively.max() / 10) + 0.7 * (start + stop) + 2 * start * stop)]
