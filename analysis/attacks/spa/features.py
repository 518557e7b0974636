"""What can be measured of each operation, and of the junction between two.

Squares and multiplications are often one routine. Then only the few instructions between two calls tell them
apart, so junctions are measured at every scale down to single samples.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...segmentation.operations import Cut
from ...signal.arrays import Flags, Floats
from ...signal.warp import warp
from .rows import Rows

_POINTS = 96  # to which an operation is stretched
_EDGE = 16  # points at each end that may belong to the junction, and by which the rest may be warped
_JUNCTION = 0.05  # of an operation: a difference in length that the junction alone may make
_NARROW = 0.75  # the mean resultant of a difference spread evenly over 40% of an operation
_DATA = 0.1  # of a shape: by so much the data alone may change it, which a few operations cannot reveal
_FAINT = 0.015  # and by so much a counter may, whose lowest bit takes turns as a ladder does
_SIDE = 256  # frames on each side of a junction
_REACH = 6  # frames by which a junction may lie off the place that the scale before gave it
_ZOOM = 4  # from one scale to the next
_COMPONENTS = 4
_SAMPLE = 128  # rows from which components are taken


@dataclass(frozen=True)
class View:
    """Of each operation, or each junction."""

    shapes: list[Floats]  # rows of aligned samples, at one scale after another
    times: Floats  # columns of durations, in units of their least error
    values: Floats  # the durations and the shapes' components, in units of their least error

    @classmethod
    def of(cls, shapes: list[Floats], times: list[Floats]) -> "View":
        columns = np.column_stack(times)
        return cls(shapes, columns, np.column_stack([columns, *map(_components, shapes)]))


@dataclass(frozen=True)
class Features:
    bodies: View
    junctions: View  # one after each operation but the last
    wholes: Floats  # rows of whole operations, warped onto their mean
    ends: Floats  # of each operation but the last, to a fraction of a sample

    @classmethod
    def of(cls, rows: Rows, cut: Cut) -> "Features":
        period = cut.period
        step = 1 << max(0, int(np.log2(period / _POINTS)))
        before, after = cut.stops[:-1], cut.starts[1:]
        bodies, wholes, across = _bodies(rows, cut)
        shapes, times = [], [across]
        while True:
            side = max(4, min(_SIDE, int(period / 3 / step)))
            before, left = _align(rows, before, step, -side, 0)
            after, right = _align(rows, after, step, 0, side)
            shapes.append(np.hstack([left, right]))
            times.append((after - before) / step * 4)
            if step == 1:
                return cls(bodies, View.of(shapes, times), wholes, before)
            step = max(1, step // _ZOOM)

    def with_junctions(self, more: Floats) -> "Features":
        values = np.hstack([self.junctions.values, more])
        return replace(self, junctions=replace(self.junctions, values=values))

    @property
    def noise(self) -> float:
        """The share of the variance at the junctions, sample by sample, that they do not have in common."""
        rows = self.junctions.shapes[-1]
        return float(rows.var(axis=0).mean() / (rows.var() + 1e-12))

    def likeness(self, multiplies: Flags) -> float:
        """Of the two classes' mean shapes: 1 if equal, 0 if unrelated."""
        square, multiply = (self.bodies.shapes[0][each].mean(axis=0) for each in (~multiplies, multiplies))
        return float(2 * square @ multiply / (square @ square + multiply @ multiply + 1e-12))

    def spot(self, multiplies: Flags) -> float | None:
        """If the classes differ in one spot only: how far past the boundary it lies, in operations."""
        square, multiply = (self.wholes[each].mean(axis=0) for each in (~multiplies, multiplies))
        chance = self.wholes[~multiplies].var(axis=0) * (1 / multiplies.sum() + 1 / np.sum(~multiplies))
        energy = np.maximum((square - multiply) ** 2 - 2 * chance, 0) + 1e-12
        centre = energy @ np.exp(2j * np.pi * (np.arange(_POINTS) + 0.5) / _POINTS) / energy.sum()
        return float(np.angle(centre) / 2 / np.pi) if abs(centre) > _NARROW else None


def _bodies(source: Rows, cut: Cut) -> tuple[View, Floats, Floats]:
    step = max(1, cut.period / _POINTS)
    frames, shares = source.frames(step), np.arange(-_EDGE, _POINTS + _EDGE) / _POINTS
    places = (cut.starts[:, None] + shares * (cut.stops - cut.starts)[:, None]) / step - 0.5
    rows = np.interp(places, np.arange(len(frames)), frames)
    rows -= rows[:, 2 * _EDGE : -2 * _EDGE].mean(axis=1, keepdims=True)
    template = np.median(rows, axis=0)[_EDGE:-_EDGE]
    path = warp(rows, template, 6 * np.median(rows.var(axis=0)), first=_EDGE, last=_EDGE)
    marks = np.take_along_axis(places, path[:, [_EDGE, _POINTS // 2, -_EDGE]], axis=1)
    spans = np.diff(marks, axis=1)
    wholes, lengths = np.take_along_axis(rows, path, axis=1), np.log(cut.stops - cut.starts) / _JUNCTION
    return (
        View.of([wholes[:, _EDGE:-_EDGE]], [*spans.T, spans.sum(axis=1), lengths]),
        wholes,
        (marks[1:, 0] - marks[:-1, -1]) * 2,
    )


def _align(source: Rows, anchors: Floats, step: int, first: int, last: int) -> tuple[Floats, Floats]:
    """Move each anchor until the frames from `first` to `last` about it best match the others'."""
    width, starts = last - first, np.round(anchors / step).astype(int)
    wide = source.read(starts + first - _REACH - 1, width + 2 * _REACH + 2, step)
    windows = sliding_window_view(wide - wide.mean(axis=1, keepdims=True), width, axis=1)
    each, best = np.arange(len(wide)), np.full(len(wide), _REACH + 1)
    for _ in range(2):
        mean = windows[each, best].mean(axis=0)
        match = np.einsum("ijk,k->ij", windows, mean - mean.mean())
        best = 1 + match[:, 1:-1].argmax(axis=1)
    low, top, high = (match[each, best + side] for side in (-1, 0, 1))
    part = np.clip((high - low) / (2 * np.maximum(2 * top - low - high, 1e-9)), -0.5, 0.5)
    share = np.abs(part)[:, None]
    rows = (1 - share) * windows[each, best] + share * windows[each, best + np.where(part > 0, 1, -1)]
    return (starts + best - _REACH - 1 + part) * step, rows


def _components(rows: Floats) -> Floats:
    """The strongest ways in which rows differ, and that in which they differ most from their neighbours."""
    rows, size = rows - rows.mean(axis=0), rows.mean(axis=0).std() * np.sqrt(rows.shape[1])
    sample = rows[max(0, len(rows) - _SAMPLE) // 2 :][:_SAMPLE].astype(np.float64)
    norms = np.linalg.norm(sample, axis=1)
    sample *= np.minimum(1, 1.5 * np.median(norms) / (norms + 1e-12))[:, None]  # so that no stray takes over
    powers, axes = np.linalg.eigh(sample @ sample.T)
    axes = (
        sample.T @ axes[:, ::-1][:, : 2 * _COMPONENTS] / np.sqrt(powers[::-1][: 2 * _COMPONENTS].clip(1e-12))
    )
    noise = np.sqrt(np.median(powers).clip(1e-12) / max(sample.shape))
    noise = max(noise, _FAINT * size)
    values = rows @ axes / noise
    if len(rows) < 8 * _COMPONENTS:
        return values[:, : max(1, min(_COMPONENTS, len(rows) // 3))] * noise / max(noise, _DATA * size)
    # Noise and drift make neighbours alike, if anything. Only the algorithm makes them differ.
    spread = np.quantile(np.abs(values), 0.8, axis=0) + 1e-12
    tamed = np.clip(values / spread, -2, 2)
    lagged = tamed[1:].T @ tamed[:-1]
    weights = np.linalg.eigh(lagged + lagged.T)[1][:, 0] / spread
    return np.column_stack([values[:, :_COMPONENTS], values @ weights / (np.linalg.norm(weights) + 1e-12)])
