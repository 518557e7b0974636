"""From segments to bits: a long set-up before the loop, and one routine for both classes of operation."""

from bisect import bisect
from dataclasses import replace

import numpy as np

from ...segmentation.bits import BitSegments, Samples, segment_bits, similarity
from ...statistics.otsu import otsu_split
from .reading import LoopReading, OperationRun

_PROBE = 512  # samples
_LONGEST = 1 << 25  # samples of a trace in which a long set-up is looked for
_REACH = 256  # samples either side of a segment's edge, in which the routine is called
_SPOT = 16  # samples
_APART = 6.0  # standard deviations
_FEWEST = 12  # multiplications; fewer may avoid one another by chance
_SURE = 12.0  # log odds


def read_triggered(samples: Samples) -> BitSegments | None:
    """The bits of a trace that ends with a left-to-right loop, or else its equal segments."""
    segmented = segment_bits(samples) or _after_set_up(samples)
    if segmented and not segmented.ones.any():
        return _by_calls(segmented, samples) or segmented
    return segmented


def reading_of(bits: BitSegments) -> LoopReading:
    lengths, square = np.diff(bits.edges), bits.square
    both = float(np.median(lengths[bits.ones])) if bits.ones.any() else square
    edges = np.sort(np.append(bits.edges, bits.edges[:-1][bits.ones] + square))
    evidence = np.where(np.isin(edges[:-1], bits.edges), -_SURE, _SURE)
    run = OperationRun(edges[:-1], edges[1:], evidence, "left-to-right", converted=bool(edges[0]))
    std = np.std(lengths - np.where(bits.ones, both, square)) + 1
    strength = bits.similarity / max(1 - bits.similarity, 0.01)
    second = int(np.searchsorted(edges, bits.edges[bits.second_loop]))
    runs = [run[:second], run[second:]] if second else [run]
    return LoopReading(runs, float((both - square) / std), strength, both / square - 1 or 1, 1)


def _after_set_up(samples: Samples) -> BitSegments | None:
    """Skip what never comes back, such as the search for a short scalar's top bit."""
    if not 16 * _PROBE < len(samples) <= _LONGEST:
        return None
    later = samples[max(len(samples) // 2, len(samples) - (1 << 19)) :]

    def recurs(start: int) -> bool:
        return bool(similarity(later, samples[start : start + _PROBE], 8)[1].max() > 0.45)

    if recurs(0):
        return None
    starts = range(0, min(len(samples) // 3, 1 << 18), 32)
    start = starts[bisect(starts, False, lo=1, key=recurs) - 1]
    if not (segmented := segment_bits(samples[start:])):
        return None
    first, width = start + round(segmented.edges[0]), round(segmented.square / 2)
    skipped, opening = samples[: first + width // 2], samples[first : first + width]
    if len(skipped) > width and similarity(skipped, opening, 1)[1].max() > 0.7 * segmented.similarity:
        return None
    return replace(segmented, edges=segmented.edges + start)


def _by_calls(segmented: BitSegments, samples: Samples) -> BitSegments | None:
    """Where each segment is one operation, the last cycles in which they differ name the one that begins."""
    edges = segmented.edges.round().astype(int)
    if len(edges) < 3 * _FEWEST or segmented.square < 4 * _REACH:
        return None
    rows = np.array([samples[edge - _REACH : edge + _REACH] for edge in edges[1:-1]], np.float64)
    rows -= rows.mean(axis=0)
    for stop in range(2 * _REACH, _SPOT, -_SPOT // 4):
        spot = rows[:, stop - _SPOT : stop]
        upper, distance = otsu_split(spot @ np.linalg.eigh(spot.T @ spot)[1][:, -1])
        multiplies = np.append(False, upper if upper.mean() < 0.5 else ~upper)
        if distance > _APART and multiplies.sum() >= _FEWEST and not (multiplies[1:] & multiplies[:-1]).any():
            ones = np.append(multiplies[1:], False)[~multiplies]
            return replace(segmented, edges=segmented.edges[np.append(~multiplies, True)], ones=ones)
    return None
