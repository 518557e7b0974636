"""What an operation looks like, and how a segment of the trace departs from it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..signal.arrays import Flags, Floats, Integers
from ..signal.decimation import Level
from ..signal.warp import warp

FRAMES = 96  # in an operation as it is compared, or up to twice that
_EXAMPLES = 32  # operations that a shape is learnt from
_TOLL = 2.0  # for a step of warping, in units of the noise's variance; more where a shape is faint
_CEILING = 40.0  # on one point's squared error, likewise


@dataclass(frozen=True)
class Segments:
    """Parts of a trace, in order. Positions are in frames of the level, and need not be whole."""

    level: Level
    starts: Floats
    stops: Floats

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: Integers | Flags) -> "Segments":
        return Segments(self.level, self.starts[chosen], self.stops[chosen])

    @property
    def lengths(self) -> Floats:
        return self.stops - self.starts

    @property
    def linked(self) -> Flags:
        """Whether each but the last ends where the next begins."""
        return self.starts[1:] == self.stops[:-1]

    def rows(self, points: int) -> Floats:
        """Each one stretched evenly to so many points, about its mean."""
        rows = self.level.at(self.starts[:, None] + self.lengths[:, None] * np.arange(points) / points)
        return np.nan_to_num(rows - np.nanmean(rows, axis=1, keepdims=True))

    def examples(self, members: Flags | None = None) -> "Segments":
        """Enough of the members to learn from, standard deviation evenly."""
        indices = np.arange(len(self)) if members is None else np.flatnonzero(members)
        return self[indices[np.linspace(0, len(indices) - 1, min(len(indices), _EXAMPLES)).astype(np.intp)]]

    def noise(self) -> float:
        """The variance by which a segment differs from the one most like it, whatever their classes."""
        rows = self.rows(round(np.median(self.lengths)))
        distances = ((rows[:, None] - rows) ** 2).mean(axis=2) + np.diag(np.full(len(rows), np.inf))
        return max(float(np.median(distances.min(axis=1))) / 2, 1e-4 * float(rows.var()), 1e-12)


@dataclass(frozen=True)
class Match:
    """Segments of the trace warped onto a shape, one a row."""

    errors: Floats  # at each point, without drift; NaN outside the trace
    positions: Floats  # where in the trace each point lies, and then where the segment stops


@dataclass(frozen=True)
class Shape:
    mean: Floats
    noise: float  # variance about the mean
    lengths: tuple[float, float]  # the least and the most of the segments that it must be able to match

    @classmethod
    def learn(cls, examples: Segments, noise: float, lengths: tuple[float, float]) -> "Shape":
        """The average of the examples, warped onto one another."""
        usual = np.quantile(examples.lengths, 0.6, method="nearest")
        typical = np.argsort(np.abs(examples.lengths - usual), kind="stable")[: max(1, len(examples) // 4)]
        shape = cls(np.median(examples[typical].rows(round(usual)), axis=0), noise, lengths)
        errors = np.nan_to_num(shape.fit(examples).errors)
        return replace(shape, mean=shape.mean + errors.mean(axis=0))

    def __len__(self) -> int:
        return len(self.mean)

    def fit(self, segments: Segments) -> Match:
        return self.match(segments.level, segments.starts, segments.stops)

    def match(self, level: Level, starts: Floats | None, stops: Floats | None) -> Match:
        """Warp the trace onto this shape, from `starts` on, up to `stops`, or between the two."""
        points, slack = len(self), max(3, len(self) // 10)
        less, more = (
            slack + max(0, round(each)) for each in (points - self.lengths[0], self.lengths[1] - points)
        )
        if starts is None:
            assert stops is not None
            room, origins = more, stops - points - more
        else:
            room, origins = less, starts - less
        pieces = level.at(origins[:, None] + np.arange(points + less + more))
        pieces -= _mean_inside(pieces[:, room : room + points] - self.mean, None)
        path = warp(
            pieces,
            self.mean,
            _TOLL * self.noise * np.clip(4 * self.noise / (self.mean.var() + 1e-30), 1, 5),
            first=None if starts is None else room,
            last=None if stops is None else stops - points - origins,
            ceiling=_CEILING * self.noise,
            missing=2 * self.noise,
        )
        errors = np.take_along_axis(pieces, path, axis=1) - self.mean
        positions = origins[:, None] + np.column_stack([path, path[:, -1] + 1])
        for end, given in ((0, starts), (-1, stops)):
            if given is not None:
                positions[:, end] = given
        return Match(errors - _mean_inside(errors, points // 2 | 1), positions)


def _mean_inside(rows: Floats, width: int | None) -> Floats:
    """The mean of each row, or a moving one, leaving out NaN."""
    outside = np.isnan(rows)
    if not outside.any():
        return uniform_filter1d(rows, width, axis=1) if width else rows.mean(axis=1, keepdims=True)
    parts = np.where(outside, 0, rows), 1.0 - outside
    total, count = (
        uniform_filter1d(part, width, axis=1) if width else part.mean(axis=1, keepdims=True) for part in parts
    )
    return total / np.maximum(count, 1e-9)


def spans(match: Match, knots: int) -> tuple[Floats, Integers]:
    """How long each segment takes between any two of so many points of the shape, and those pairs."""
    points = np.unique(np.linspace(0, match.positions.shape[1] - 1, knots).round().astype(np.intp))
    pairs = points[np.column_stack(np.triu_indices(len(points), 1))]
    return match.positions[:, pairs[:, 1]] - match.positions[:, pairs[:, 0]], pairs
