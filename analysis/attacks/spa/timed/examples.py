"""Examples of one routine, against which other pieces of the trace are held sample for sample.

Squares and multiplications are made of the same inner loops, so an alignment that may skip would match either
with the other. What tells them apart is when each loop runs.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from ....signal.arrays import Floats, Integers
from ....signal.changes import change_point
from ....signal.matching import correlations, products, row_products
from ..rows import Rows, middle

MOST = 12  # pieces that serve as examples
SLACK = 0.05  # of a piece: by so much it may lie off its place
CLEAN = 0.6  # the correlation of two pieces, from which each is an example by itself

_FRAMES = 16384  # in a piece, at most
_FARTHEST = 1 << 20  # frames in which a stray is sought
_SAME = 0.7  # of the usual correlation: the same code has more
_ALONE = 0.9  # their correlation, where too few are at hand to show it


@dataclass(frozen=True)
class Examples:
    source: Rows
    way: int  # pieces are read from their start on if it is 1, and from their stop back if it is -1
    step: int  # samples in a frame
    slack: int  # in frames
    part: int  # the first so many frames bring a piece into step
    shape: Floats  # their mean
    alike: float = 1.0  # the correlation of two pieces
    usual: float = 1.0  # and of one with the mean
    pieces: tuple[Floats, ...] = ()

    @classmethod
    def of(
        cls, source: Rows, edges: Floats, length: float, way: int, share: float, alike: float = _ALONE
    ) -> "Examples":
        """Of the pieces at these edges, brought into step by this share of them. If they are too few
        to show it, two of them are taken to be so `alike`."""
        step, edges = 1 << int(length // _FRAMES).bit_length(), edges[middle(len(edges), MOST)]
        slack = round(SLACK * (frames := int(length / step))) + 8
        found = cls(source, way, step, slack, max(48, int(share * frames)), np.zeros(frames))
        rows = found._read(edges)
        shapes, lags = rows[len(rows) // 2, slack:-slack], np.zeros(0, int)
        for _ in range(3 if len(rows) > 2 else 1):
            before, lags = lags, found._lags(rows, shapes[..., : found.part])
            if np.array_equal(before, lags):
                break
            pieces = np.array([row[lag : lag + frames] for row, lag in zip(rows, lags, strict=True)])
            # The mean of the others, since in noise a piece would cling to its own share.
            shapes = (pieces.sum(axis=0) - pieces) / len(rows)
        found = replace(found, shape=pieces.mean(axis=0))
        if len(rows) > 2:
            # Each against the mean of the others, and from that what two of them have in common.
            usual = np.median(np.mean(pieces * shapes, axis=1) / (shapes.std(axis=1) + 1e-9)).clip(0.02, 0.98)
            alike = min(0.98, usual * np.median(shapes.std(axis=1)) * len(rows) / (len(rows) - 1))
        usual = alike / (alike + (1 - alike) / len(rows)) ** 0.5
        shape = found.shape / (found.shape.std() + 1e-9)
        return replace(
            found, shape=shape, alike=alike, usual=usual, pieces=tuple(pieces) if alike > CLEAN else ()
        )

    def reach(self, edge: float) -> int:
        """How many samples from near this edge match."""
        (row,), (lag,) = self.laid(edge)
        misfits = (
            _SAME * self.usual * (row**2 + each**2) / 2 - row * each for each in (self.shape, *self.pieces)
        )
        return int(lag) + self.step * max(map(change_point, misfits))

    def fit(self, edge: float, let_in: float = 0) -> tuple[float, int]:
        """The correlation of the piece near this edge, over the usual one; and by how many samples it is
        late. It may slip once: where the exponent's next byte is fetched, or so many samples are let in."""
        rows, size = self._read(np.unique([edge, edge + let_in]))[[0, -1]], len(self.shape)
        thirds = (
            np.array([head[: len(head) - size + size // 3], tail[size - size // 3 :]])
            for head, tail in (rows, [self.shape] * 2)
        )
        lags = self._lags(*thirds).tolist()
        near, far = (row[lag : lag + size] * self.shape for row, lag in zip(rows, lags, strict=True))
        at = change_point(far - near)
        fit = float(near[:at].sum() + far[at:].sum()) / size / self.usual
        return fit, (lags[at < 0.7 * size] - self.slack) * self.step

    def stray(self, edge: float) -> float:
        """The best fit of any piece beyond this edge."""
        room = edge if self.way < 0 else self.source.scales.samples - edge
        frames = int(np.clip(room / self.step, len(self.shape), _FARTHEST))
        (row,) = replace(self, shape=np.zeros(frames, np.float32))._read(edge)
        return float(products(row, self.shape).max()) / len(self.shape) / self.usual

    def within(self, longer: "Examples") -> float:
        """The best fit of these anywhere in those."""
        ratio = longer.step // self.step
        shape = self.shape[: len(self.shape) // ratio * ratio].reshape(-1, ratio).mean(axis=1)
        return float(correlations(np.tile(longer.shape, 2), shape, 0.1).max()) / self.usual

    def _read(self, edges: Floats | float) -> Floats:
        """With the slack on each side. Data move the mean power and its swing, so both are taken out."""
        starts = np.round(np.atleast_1d(edges) / self.step).astype(int) - len(self.shape) * (self.way < 0)
        rows = self.source.read(starts - self.slack, len(self.shape) + 2 * self.slack, self.step)[
            :, :: self.way
        ]
        rows = rows - uniform_filter1d(rows, 17)
        power = uniform_filter1d(rows**2, 129)
        return rows / np.sqrt(np.maximum(power, 0.02 * power.max(axis=1, keepdims=True) + 1e-9))

    def _lags(self, rows: Floats, shapes: Floats) -> Integers:
        return row_products(rows[:, : shapes.shape[-1] + 2 * self.slack], shapes).argmax(axis=1)

    def laid(self, edges: Floats | float) -> tuple[Floats, Integers]:
        """The pieces near these edges, in step; and by how many samples each is late."""
        lags = self._lags(rows := self._read(edges), self.shape[: self.part])
        return sliding_window_view(rows, len(self.shape), 1)[range(len(rows)), lags], (
            lags - self.slack
        ) * self.step
