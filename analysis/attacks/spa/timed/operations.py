"""Operations that each keep one of two times, found by laying examples of both end to end.

That is sharp, and holds up in heavy noise. Where the clock wanders, or the data steer the code, it finds
nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from ....segmentation.trains import LET_IN, Passes
from ....signal.arrays import Flags, Floats
from ..rows import Rows, middle, step_midway
from .examples import CLEAN, MOST, SLACK, Examples

NEAR = 0.15  # of an operation: what lies so near to an edge brings it into step there
CHECKED = 24  # operations

_HELD = 0.97, 1.6  # of a square, that a long piece begins or ends with: if it holds one, and if it is two
_GROUPS, _TWICE = 5, 0.15  # fewer long pieces that take about two squares' time are two operations each
_CHANCE = 3.5  # long passes in a row that chance would have brought
_WHOLE = 0.9  # the fit of an operation that lacks no part
_SAME = 0.95  # and of one that is a square in every part
_NOISIEST = 0.1  # the standard error of a fit
_BRIEF = 128  # frames
_FEWEST_HALVES = 48  # squares
_STEP = 1.4  # of the power midway, over that between quarters
_MODULUS = 2048  # samples at the end of a square, where it reduces


@dataclass(frozen=True)
class Operations:
    source: Rows
    edges: Floats
    fits: Floats  # of each as a square and as a multiplication
    times: Floats  # of the two

    @classmethod
    def of(cls, source: Rows, passes: Passes) -> "Operations | None":
        (edges, long, times), starts = passes[:3], passes.marks[:-1]

        def reaches(near: Floats, way: int) -> list[int]:
            squares = Examples.of(source, near[~long], times[0], way, NEAR)
            return [squares.reach(each) for each in near[long][:MOST]]

        head = float(np.median(heads := reaches(starts, 1)))
        if passes.apart:
            # Of two the longer, as a slip can only shorten one.
            held = np.sort(np.add(heads, reaches(edges[1:], -1)))[len(heads) // 2] / times[0]
            two = len(heads) < _GROUPS and abs(times[1] / times[0] - 2) < _TWICE
            if times[1] < times[0] or (held < _HELD[0] and not two) or long.sum() ** 2 > _CHANCE * len(long):
                return cls(source, edges, np.eye(2)[long * 1], times)
            # The long pieces are passes after all, or have a final subtraction, or lack a mark.
            if times[1] < LET_IN * times[0] or held > _HELD[1]:
                return None
            times = np.array([times[0], times[1] - times[0]])
        firsts = starts[long] + head
        edges = np.sort(np.append(starts + head, firsts + np.diff(edges)[long] - times[0]))
        return cls(source, edges, np.eye(2)[np.isin(edges[:-1], firsts) * 1], times)

    @property
    def scores(self) -> Floats:
        """A short routine may match the beginning of a long one."""
        return (self.fits - 0.5) * self.times / self.times[0]

    @property
    def multiplies(self) -> Flags:
        return self.scores.argmax(axis=1) == 1

    def examples(self, way: int, share: float = 1.0) -> list[Examples]:
        near = self.edges[:-1] if way > 0 else self.edges[1:]
        squares = Examples.of(self.source, near[~self.multiplies], self.times[0], way, share)
        return [
            squares,
            Examples.of(self.source, near[self.multiplies], self.times[1], way, share, squares.alike),
        ]

    def keep_time(self, kinds: list[Examples], tolerance: float) -> bool:
        """Whether each fits its kind as well as noise allows. Only a clean trace may show that by the
        examples."""
        marked, inner = self.multiplies, np.arange(1, len(self.fits) - 1)
        error = 0.0
        if kinds[0].alike < CLEAN:
            error = 1 / (kinds[0].usual * len(kinds[0].shape) ** 0.5)
            for kind in (False, True):
                inner = np.setdiff1d(
                    inner, np.flatnonzero(marked == kind)[middle(np.sum(marked == kind), MOST)]
                )
        checked = inner[:: 1 + len(inner) // CHECKED]
        misses = [abs(kinds[int(marked[at])].fit(self.edges[at])[0] - 1) for at in checked]
        return bool(misses) and error < _NOISIEST and bool(np.quantile(misses, 0.95) < tolerance + 3 * error)

    def wanders(self, squares: Examples) -> bool:
        """Whether the squares are unlike for more than noise: they are alike over a short stretch, or too
        short to show that they are not."""
        brief = Examples.of(self.source, self.edges[:-1][~self.multiplies], _BRIEF * squares.step, 1, 1)
        suspect = len(squares.shape) < 4 * _BRIEF or brief.alike > max(CLEAN, 1.4 * squares.alike)
        return squares.alike < CLEAN and suspect

    def unlike(self, squares: Examples) -> float:
        """By how much less the multiplications fit the squares than those do. Not at all, if they are squares
        with a final subtraction."""
        edges, (square, multiply) = self.edges[:-1][self.multiplies][:MOST], self.times

        def fit(let_in: float) -> float:
            return float(np.median([squares.fit(each, let_in)[0] for each in edges]))

        subtract = 1 < multiply / square < LET_IN and fit(multiply - square) > _SAME
        return 0.0 if subtract else 1 - fit(0)

    def change_midway(self) -> bool:
        """Under CRT a second loop may follow at once, and another modulus draws other power."""
        stops = self.edges[1:][~self.multiplies][2:]
        if len(stops) < _FEWEST_HALVES:
            return False
        squares = Examples.of(self.source, stops, min(self.times[0], _MODULUS), -1, 1)
        return step_midway(squares.laid(stops[:: 1 + len(stops) // 256])[0])[0] > _STEP

    def checked(self, kinds: list[Examples]) -> "Operations":
        """With the true fits of those that keep time worst. A missed mark can pass for a multiplication.
        In noise a false mark can keep time too, so there every multiplication is checked; one that proves
        a square has changed places with the next operation."""
        misses, fits = np.abs(np.diff(self.edges) - self.times[self.multiplies * 1]), self.fits.copy()
        worst = np.argsort(-misses)[: min(CHECKED, np.sum(misses > np.ptp(self.times) / 2))]
        edges, suspects = self.edges.copy(), np.flatnonzero(self.multiplies[:-1] & (kinds[0].alike < CLEAN))
        for at in np.union1d(worst, suspects):
            fits[at] = [each.fit(edges[at])[0] for each in kinds]
            if at in suspects and fits[at, 0] > _WHOLE > fits[at, 1]:
                edges[at + 1] = edges[at] + self.times[0]
                fits[at + 1] = [each.fit(edges[at + 1])[0] for each in kinds]
        return replace(self, edges=edges, fits=fits)

    def extended(self, kinds: list[Examples], least: float, beyond: bool = False) -> "Operations":
        """With those that follow at one end and fit so well; and the piece `beyond` them."""
        way = kinds[0].way
        edges, fits = self.edges[::way].tolist(), list(self.fits[::way])
        margin = SLACK * self.times[0]
        while margin < edges[-1] if way < 0 else edges[-1] < self.source.scales.samples - margin:
            fit, lags = np.array([each.fit(edges[-1]) for each in kinds]).T
            kind = int(((fit - 0.5) * self.times).argmax())
            if fit[kind] > least or beyond:
                fits.append(fit)
                edges.append(edges[-1] + way * (self.times[kind] + lags[kind] * (fit[kind] > least)))
            if fit[kind] <= least:
                break
        return replace(self, edges=np.array(edges[::way]), fits=np.array(fits[::way]))

    def trimmed(self, most: int) -> "Operations":
        """Less so many at each end, if it has them to spare."""
        ends = min(most, (len(self.fits) - 1) // 2)
        return replace(self, edges=self.edges[ends : -ends or None], fits=self.fits[ends : -ends or None])

    def turned(self, kinds: list[Examples]) -> tuple["Operations", bool]:
        """With the edges where the loop stops, as its marks lie anywhere; and whether the trace stops
        there."""
        last, samples = kinds[int(self.multiplies[-1])], self.source.scales.samples
        partial = self.edges[-1] > samples + SLACK * self.times[0] or last.fit(self.edges[-2])[0] < _WHOLE
        edges, fits = (each[: len(each) - partial] for each in (self.edges, self.fits))
        room = samples - edges[-1]
        reaches = np.array([each.reach(edges[-1]) for each in kinds]).clip(0).clip(max=room)
        open_end = room - reaches.max() < 2 * SLACK * self.times[0]
        # Code that both routines begin with is no operation.
        begun = self.times[reaches.argmax()] if np.ptp(reaches) > NEAR * self.times[0] else 0
        return replace(self, edges=edges + (room if open_end else reaches.max()) - begun, fits=fits), bool(
            open_end
        )
