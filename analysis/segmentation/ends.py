"""The ends of operations, to the sample. Squares and multiplications end alike, so one shape finds all."""

import numpy as np

from ..signal.arrays import Floats, Integers
from ..signal.changes import best_interval
from ..signal.matching import correlations
from ..signal.samples import LEAST_VARIANCE, Samples, standardised
from .operations import Cut

_LONGEST = 1 << 16  # samples of the shape
_TAUGHT = 14  # operations that teach the shape: two iterations of the widest window
_GAPS = (1, 4, 20)  # operations' times that are searched for the next end. A masked table can take 15
_ALIKE, _EXACT = 0.75, 0.97  # of the usual correlation with the shape: an end, and one that needs no search
_NEXT = 4  # samples; nearer than that, a shape is still like itself


def in_step(rows: Floats) -> bool:
    """Whether nearly all follow one pattern, to the sample."""
    rows = np.diff(rows)
    alike = (rows * (rows.sum(axis=0) - rows)).sum(axis=1) / (len(rows) - 1) / ((rows**2).sum(axis=1) + 1e-9)
    return bool(np.quantile(alike, 0.1) > max(0.02, 0.7 * np.quantile(alike, 0.9)))


class Ends:
    """Follows the ends from one to the next. Operations take a few times only, which are tried first."""

    def __init__(self, samples: Samples, cut: Cut, one_routine: bool = False) -> None:
        self.samples, self.period, self.times = samples, round(cut.period), list[int]()
        # Any row of one routine is much like its whole, so the first match may come long before the best.
        self._doubt = self.period * (3 if one_routine else 2) // 4
        stops, reach = cut.stops[len(cut) // 3 :][:_TAUGHT].astype(int), self.period // 4
        # The cut is rough, so the probe is wide: without the operation's own end, it would fit a row off too.
        firsts = stops - self.period - reach // 2
        typical = np.abs(np.diff(stops) - self.period)
        probe = samples.piece(firsts[2 + np.argmin(typical[:-1] + typical[1:])], self.period + reach)
        found = [samples.locate(probe, first, reach) for first in firsts.tolist()]
        # It may have cut other code too, such as a masked table's.
        least = np.quantile([match for _, match in found], 0.8) * 0.3
        starts = [start + reach // 2 for start, match in found if match >= least]
        rows = samples.rows(starts, self.period + reach)
        # Where they are in step only data and noise vary; elsewhere the code's own pattern does too.
        spread, total = rows.var(axis=0), rows.var()
        steady = np.quantile(spread[: len(spread) // 64 * 64].reshape(-1, 64).mean(axis=1), 0.2)
        start, stop = best_interval(
            (steady + max((total - steady) / 4, steady / 2) - spread).clip(-3 * total)
        )
        stop = max(stop, start + 2)
        if not one_routine or stop - start > _LONGEST:
            start = stop - self._telling(rows[:, :stop], min(stop - start, _LONGEST))
        rows = rows[:, start:stop]
        shape = rows.mean(axis=0) - rows.mean()
        self.shape, self.ends = shape / (np.linalg.norm(shape) + 1e-9), [starts[len(starts) // 2] + stop]
        # What a row that took no part in the shape would score.
        explained = max(0, (len(rows) * shape.var() - rows.var()) / (len(rows) - 1))
        self.usual = float(explained / np.sqrt(shape.var() * rows.var() + 1e-18))

    @staticmethod
    def _telling(rows: Floats, most: int) -> int:
        """How much of its end tells an operation from any other place in it. More averages noise away, but
        a product's rows are all alike, so much more would fit a row earlier as well; and squares differ
        from multiplications."""
        usual = rows.mean(axis=0)

        def risk(length: int) -> float:
            elsewhere = correlations(np.pad(usual, (length, 0))[:-_NEXT], usual[-length:], LEAST_VARIANCE)
            own = standardised(usual[-length:]) @ standardised(rows[:, -length:].T) / length
            return max(float(elsewhere.max()), _ALIKE - 0.05) + np.median(own) - own.min() + 2 / length**0.5

        return min({min(most, _LONGEST >> halved) for halved in range(8)}, key=risk)

    def around(self, count: int) -> Integers:
        """The ends so far, and up to `count` more on each side."""
        if self.usual * np.sqrt(len(self.shape)) > 8:
            self.ends = (
                self._run(self.ends[0], -1, count)[::-1] + self.ends + self._run(self.ends[-1], 1, count)
            )
        return np.array(self.ends)

    def _run(self, end: int, way: int, count: int) -> list[int]:
        ends: list[int] = []
        while len(ends) < count and (time := self._known(end, way) or self._searched(end, way)):
            ends.append(end := end + way * time)
        return ends

    def _known(self, end: int, way: int) -> int:
        if not self.times:
            return 0
        starts, length = end + way * np.array(self.times), len(self.shape)
        piece = self.samples.piece(int(starts.min()) - length, length + int(np.ptp(starts)))
        matches = [piece[at : at + length] @ self.shape for at in (starts - starts.min()).tolist()]
        part = piece[starts[(best := int(np.argmax(matches)))] - starts.min() :][:length]
        return self.times[best] if matches[best] > _EXACT * self.usual * np.sqrt(length) * part.std() else 0

    def _searched(self, end: int, way: int) -> int:
        least, length = self.period // 2, len(self.shape)
        for reach in (gap * self.period for gap in _GAPS):
            piece = self.samples.piece(
                (end + least if way > 0 else end - least - reach) - length, length + reach
            )
            match = correlations(piece, self.shape, LEAST_VARIANCE)[::way]
            at = int(np.argmax(match > _ALIKE * self.usual))
            at += int(match[at : at + self._doubt].argmax())
            if match[at] > _ALIKE * self.usual and at < 0.85 * reach:
                # A longer time could span two operations.
                if least + at < 1.9 * min(self.times, default=self.period) and least + at not in self.times:
                    self.times = [least + at, *self.times[:23]]
                return least + at
        return 0
