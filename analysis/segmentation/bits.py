"""Reading a left-to-right loop that a trigger frames, sample for sample and however few its bits.

Such a trace opens with a square, so it brings its own template. Under a steady clock that opening comes back
exactly where each bit begins, and nowhere else. The bits must then fill the trace to its last sample, in just
two lengths: a square for a 0, and a square and a multiplication for a 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from leaklab.traces import Trace

from ..signal.arrays import Flags, Floats, Integers
from ..signal.changes import change_point
from ..signal.decimation import Signal
from ..signal.matching import products, window_sums
from .motifs import MOST_MARKS

_WIDTHS = 128, 1 << 19  # of the opening, in samples
_SHARES = 0.45, 1.0  # of a square; less would match the products inside both classes
_FEWEST = 4  # bits after the leading 1
_CRT_BITS = 48  # from which a trace may hold two loops
_RATIOS = 1.8, 3.0  # of a 1's length to a 0's
_SLACK = 0.04  # of a square, by which a bit's length may stray from the usual
_SET_UP = 0.3  # of a square: the longest set-up before the loop
_FAINTEST = 0.3  # similarity
_MISSED = 12  # returns in a row that may be faint
_BLOCKS = 8  # into which the opening's width is divided, to look for peaks
_PIECE = 1 << 21

Samples = NDArray[Any] | Trace


@dataclass(frozen=True)
class BitSegments:
    edges: Floats  # of the bits, in samples
    ones: Flags  # none, if all are of one length
    similarity: float  # of the usual return to the opening

    @property
    def square(self) -> float:
        return float(np.median(np.diff(self.edges)[~self.ones]))

    @property
    def bits(self) -> str:
        return "".join("01"[one] for one in self.ones.tolist())

    @property
    def second_loop(self) -> int:
        return _second_loop(np.diff(self.edges)[:-1], self.ones[:-1], self.edges[0])


def segment_bits(samples: Samples) -> BitSegments | None:
    """The trace as a row of bits; failing that as a row of equal segments, the shortest such."""
    best = None
    width = min(_WIDTHS[1], len(samples) / _FEWEST / 1.5)
    while width >= max(_WIDTHS[0], len(samples) / MOST_MARKS / 2):
        found = _segmented(samples, round(width))
        if found and (not best or len(found.ones) > len(best.ones)):
            best = found
        if best and 1 < best.ones.sum() < len(best.ones) - 1:
            break
        width /= 1.5
    return best


def _segmented(samples: Samples, width: int) -> BitSegments | None:
    """Look at ever more of the trace, for as long as the opening comes back at fitting distances."""
    stop = 12 * width
    while True:
        if whole := 2 * stop >= len(samples):
            stop = len(samples)
        places, heights = _returns(samples, width, stop)
        for chosen in _tiers(heights):
            edges = _filled(np.append(0.0, places[chosen]), places, stop)
            if (ones := _ones(np.diff(edges), width, whole)) is None or stop - edges[-1] > 8 * width:
                continue
            if not whole:
                break
            if closed := _closed(BitSegments(edges, ones, float(np.median(heights[chosen]))), samples):
                return closed
        else:
            return None
        stop *= 8


def _returns(samples: Samples, width: int, stop: int) -> tuple[Integers, Floats]:
    """Where the opening is more alike than anywhere within its width, and how alike, up to 1."""
    opening, block = samples[:width], width // _BLOCKS
    piece = max(_PIECE // block, 4 * _BLOCKS) * block
    places, heights = [], []
    for start in range(0, stop - width - block + 1, piece):
        at, height = similarity(samples[start : min(stop, start + piece + width - 1)], opening, block)
        places.append(start + at)
        heights.append(height)
    best = np.concatenate(heights)
    peaks = np.flatnonzero(best == maximum_filter1d(best, 2 * _BLOCKS - 1))[1:]
    return np.concatenate(places)[peaks], best[peaks]


def similarity(samples: NDArray[Any], shape: NDArray[Any], block: int) -> tuple[Integers, Floats]:
    """In each block of places, where the shape fits best, and how well: 1 if equal, 0 if unrelated."""
    samples, shape = _detail(samples), _detail(shape)
    sums = products(samples, shape)
    blocks = sums[: len(sums) // block * block].reshape(-1, block)
    at = blocks.argmax(axis=1) + block * np.arange(len(blocks))
    return at, 2 * sums[at] / (window_sums(samples**2, len(shape))[at] + shape @ shape + 1e-30)


def _detail(samples: NDArray[Any]) -> Signal:
    """The changes over two samples: they follow the instructions, without drift and most of the data."""
    return np.subtract(samples[2:], samples[:-2], dtype=np.float64).astype(np.float32)


def _tiers(heights: Floats) -> Iterator[Flags]:
    """The sets of peaks that stand clear above all the rest, smallest first."""
    ordered = np.append(np.sort(heights)[::-1], 0)
    for last in np.flatnonzero((ordered[1:] < 0.87 * ordered[:-1]) & (ordered[:-1] > _FAINTEST)):
        yield heights >= ordered[last]


def _filled(edges: Floats, places: Integers, stop: int) -> Floats:
    """With the fainter peaks that divide a long gap into bits.

    At less than one sample a cycle, the opening comes back clearly only where the samples fall as they did.
    """
    gaps = np.diff(edges)
    square, slack = gaps.min(), _SLACK * gaps.min()
    longer = gaps[(gaps > 2 * square + slack) & (gaps < _RATIOS[1] * square - slack)]
    if not len(longer):
        return edges
    both, found = longer.min(), [0.0]
    for end in [*edges[1:], stop]:
        chains, spare = [found[-1:]], _SET_UP * square if end == stop else slack
        for chain in chains:  # which grows, shortest chain first
            if any(-slack < end - chain[-1] - length < spare for length in (square, both)):
                found += chain[1:]
                break
            for length in (square, both) if len(chain) < _MISSED else ():
                low, high = np.searchsorted(places, chain[-1] + length + np.array([-slack, slack]))
                fresh = set(places[low:high].tolist()) - {each[-1] for each in chains}
                chains += [[*chain, place] for place in fresh if place < end]
        else:
            if end < stop and end - found[-1] > both + _SET_UP * square:
                return edges
        found.append(end)
    return np.array(found[:-1])


def _ones(lengths: Floats, width: int, whole: bool) -> Flags | None:
    """Which of the lengths are those of a 1, if they are all those of bits."""
    if len(lengths) < (_FEWEST - 1 if whole else 1):
        return None
    ones = lengths > 1.5 * lengths.min()
    square = np.median(lengths[~ones])
    both = np.median(lengths[ones]) if ones.any() else square
    # Segments of one length may all be ones.
    shortest = _SHARES[0] / (1 if ones.any() else _RATIOS[1])
    strays = np.abs(lengths - np.where(ones, both, square))
    if second_loop := _second_loop(lengths, ones):
        strays[second_loop - 1] *= _SLACK / _SET_UP
    fitting = shortest < width / square < _SHARES[1] and strays.max() < _SLACK * square
    fitting &= abs(both - 2 * square) > 0.005 * square  # just twice the length is a return that was missed
    return ones if fitting and (not ones.any() or _RATIOS[0] < both / square < _RATIOS[1]) else None


def _second_loop(lengths: Floats, ones: Flags, set_up: float = 0) -> int:
    """The first bit of a second loop, as under CRT, where half-way the set-up comes again; or 0."""
    if len(lengths) < _CRT_BITS or not ones.any():
        return 0
    excess = lengths - np.where(ones, lengths[ones].min(), lengths[~ones].min())
    second, first = np.argsort(excess)[-2:]
    longest = excess[first] > max(1.25 * excess[second], 0.7 * set_up)
    return int(first + 1) if longest and abs(first - len(ones) / 2) < 12 else 0


def _closed(segmented: BitSegments, samples: Samples) -> BitSegments | None:
    """With its last bit, if the trace ends as a loop does and not as a window may."""
    ones, square, lengths = segmented.ones, segmented.square, np.diff(segmented.edges)
    edges = segmented.edges + _set_up(segmented, samples)
    rest = len(samples) - edges[-1]
    whole = np.append(edges, len(samples))
    for one in (False, True):
        if np.any(np.abs(lengths[ones == one] - rest) < _SLACK * square / 2):
            return BitSegments(whole, np.append(ones, one), segmented.similarity)
    if ones.any() or not _RATIOS[0] < max(rest / square, square / max(rest, 1)) < _RATIOS[1]:
        return None
    # The last bit is the only one of its value. It has no like, but both classes end with the same reduction.
    width, slack = (round(share * min(rest, square)) for share in (0.35, _SLACK))
    closing = samples[len(samples) - width :]
    ends = (samples[round(edge) - width - slack : round(edge) + slack] for edge in edges[1:9])
    if max(similarity(end, closing, 1)[1].max() for end in ends) < 0.7 * segmented.similarity:
        return None
    return BitSegments(whole, np.append(ones, True) ^ (rest < square), segmented.similarity)


def _set_up(segmented: BitSegments, samples: Samples) -> int:
    """How many samples pass before the opening is like its returns, which all come so much early."""
    width = round(_SET_UP * segmented.square * 1.3)
    opening, *returns = (
        _detail(samples[round(edge) : round(edge) + width]) for edge in segmented.edges[:-1][:8]
    )
    again = np.mean(returns, axis=0)
    return change_point(opening * again - 0.4 * again**2)
