"""Where the operations of one exponentiation lie in the trace.

    table:  S M  S M  ...  S M     top digit     loop:  S S S S fetch M  S S S S fetch M  ...

Every operation of one class takes the same time, so one average shape of each class finds them all.
"""

from dataclasses import dataclass

import numpy as np

from ..signal.arrays import Floats, Integers
from ..signal.changes import agreement, best_interval, change_point
from ..signal.samples import Samples, UnreadableError
from .loop_period import LoopPeriod, loop_periods

_SHAPE = 1 << 13  # samples of an operation that serve to find it
_ALIKE = 0.75  # of the usual correlation with a shape
_FEWEST = 12  # iterations


@dataclass(frozen=True)
class WindowLoop:
    """Positions are the samples at which things start."""

    width: int  # bits in a digit
    square: int  # samples in a square
    multiplication: int  # and in a multiplication
    squares: Integers  # iterations x width
    multiplications: Integers
    table_squares: Integers  # the i-th squares entry i + 1; none if the table is not in the trace
    table_multiplications: Integers  # the i-th makes entry 2 i + 3, with entry 1 as its second operand

    @property
    def fetches(self) -> Integers:
        """A digit is fetched between the last square of an iteration and its multiplication."""
        return self.squares[:, -1] + self.square

    @property
    def start(self) -> int:
        return int(self.table_squares[0])

    @property
    def stop(self) -> int:
        return int(self.multiplications[-1]) + self.multiplication


def find_window_loops(samples: Samples) -> list[WindowLoop]:
    """One exponentiation, or the two of CRT."""
    first = _find(samples, 0, len(samples))
    if len(samples) - first.stop < 0.9 * (first.stop - first.start):
        return [first]
    try:
        return [first, _find(samples, first.stop, len(samples))]
    except UnreadableError:
        return [first]


def _find(samples: Samples, start: int, stop: int) -> WindowLoop:
    failures = []
    for timing in loop_periods(samples, start, stop):
        ends = _follow(samples, timing)
        if len(ends) >= _FEWEST:
            try:
                return _segment(samples, timing, ends)
            except UnreadableError as failure:
                failures.append(failure)
    raise next(iter(failures), None) or UnreadableError(
        "it shows no fixed-window loop that keeps time to the sample. If squares and multiplications come "
        "irregularly, try `leaklab spa`; if there is less than one sample a cycle, record at a higher rate"
    )


def _follow(samples: Samples, timing: LoopPeriod) -> Integers:
    """The end of each run of squares, from the anchor outwards until the loop stops."""
    length = min(timing.square, _SHAPE)
    backs = length + timing.square * np.arange(timing.width)
    shape = samples.rows(timing.anchor - backs, length).mean(axis=0)

    def step(near: int) -> tuple[int, float]:
        end = samples.locate(shape, near - length, timing.slack)[0] + length
        return end, min(samples.locate(shape, end - back, 0)[1] for back in backs[[0, -1]].tolist())

    usual = max(step(timing.anchor + sign * timing.period)[1] for sign in (-1, 1))
    if usual < 6 / np.sqrt(length):
        return np.array([], int)
    ends = [timing.anchor]
    for sign in (-1, 1):
        end, match = step(timing.anchor + sign * timing.period)
        while match > _ALIKE * usual:
            ends.append(end)
            end, match = step(end + sign * timing.period)
    return np.sort(ends)


def _segment(samples: Samples, timing: LoopPeriod, ends: Integers) -> WindowLoop:
    square, width = timing.square, timing.width
    ends = ends + _true_end(samples, ends, square)
    squares = ends[:, None] - square * np.arange(width, 0, -1)

    # A multiplication ends where the next squares start. The last has none after it.
    length = min(square, _SHAPE)
    tail = samples.rows(squares[1:33, 0] - length, length).mean(axis=0)
    usual = samples.locate(tail, int(squares[-1, 0]) - length, 0)[1]
    last, match = samples.locate(tail, int(squares[-1, 0]) + timing.period - length, timing.slack)
    if match < _ALIKE * usual:
        raise UnreadableError("it ends before the exponent loop does; record all of the phase `core`")
    stops = np.append(squares[1:, 0], last + length)

    table_stops = _table(samples, tail, usual, int(squares[0, 0]), timing)
    multiplication = _shared_length(samples, stops, table_stops, int((stops - ends).min()))
    shape = samples.rows(squares[:32, 1], length).mean(axis=0)
    table_squares = [
        samples.locate(shape, stop - multiplication - square, square // 8)[0] for stop in table_stops.tolist()
    ]
    return WindowLoop(
        width,
        square,
        multiplication,
        squares,
        stops - multiplication,
        np.array(table_squares),
        table_stops - multiplication,
    )


def _true_end(samples: Samples, ends: Integers, square: int) -> int:
    """How far off the ends are. Averages show it better than the one iteration that gave the period."""
    reach = min(square // 4, 1024)
    last, before = (samples.rows(ends[:64] - reach - back, 2 * reach).mean(axis=0) for back in (0, square))
    return best_interval(agreement(last, before, 16))[1] - reach


def _table(samples: Samples, tail: Floats, usual: float, loop: int, timing: LoopPeriod) -> Integers:
    """The ends of the multiplications that build the table, found backwards from the loop."""
    square, length = timing.square, len(tail)
    rest = timing.period - timing.width * square
    # Squares end as multiplications do, so each search stops short of the square between two of them.
    earliest, latest = loop - max(square // 2, rest - square), loop
    longest = min(rest + timing.slack, square * 15 // 8)  # that a multiplication can be
    stops: list[int] = []
    for _ in range(2 ** (timing.width - 1) - 1):
        reach = (latest - earliest) // 2
        start, match = samples.locate(tail, earliest + reach - length, reach)
        if match < _ALIKE * usual or start + length < 2 * square:
            raise UnreadableError(
                "the building of the table is not in it, just before the loop; record all of the phase `core`"
            )
        stops.append(start + length)
        earliest, latest = stops[-1] - square - longest, stops[-1] - square * 15 // 8
    return np.array(stops[::-1])


def _shared_length(samples: Samples, stops: Integers, table_stops: Integers, longest: int) -> int:
    """The length of a multiplication: what precedes it in the loop is unlike what does in the table."""
    loop, table = (samples.rows(each - longest, longest).mean(axis=0) for each in (stops[:32], table_stops))
    return longest - change_point(agreement(loop, table, 64))
