"""Which way the traces run in a table of numbers, and which columns are time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError, damaged
from ...samples import Lazy, cropped, transposed
from ...traceset import Samples, TraceSet
from ..contents import Contents, Opener, imported, left_out, rate_of, time_step
from .header import Header
from .names import MOST_CHANNELS, is_axis_name, is_channel_name, is_time_name, numbered, way_of
from .table import Table, is_blank

# A bare table with more rows than columns has one trace a column up to this many; beyond, it may be either.
_MOST_OBVIOUS_COLUMNS = 128
_PROBE = 20_000
_FEWEST_STEPS = 8  # before an even rise is taken for an axis that has no name


@dataclass(frozen=True)
class Layout:
    path: Path
    table: Table
    header: Header

    def contents(self) -> Contents:
        count, width = self.table.values.shape
        self._check_whole()
        self._check_marks()
        whole: dict[str, Opener] = {"rows": self.rows, "columns": self.columns}
        if self._has_channels:
            return Contents("text table", self._channels(), others=whole)
        if len(self._data_columns) == 1:
            return Contents("text table", {"traces": self.columns}, others=whole)
        stated = self._stated_way()
        if stated:
            way = stated
        elif self._describes_rows:
            way = "rows"
        elif self._axes and self._interval is not None:
            way = "columns"
        elif width >= count:
            way = "rows"
        elif width <= _MOST_OBVIOUS_COLUMNS:
            way = "columns"
        else:
            return Contents("text table", whole)
        return Contents("text table", {way: whole.pop(way)}, others=whole, guessed=not stated)

    def _stated_way(self) -> str | None:
        """The direction, where the file says it and does not contradict itself."""
        ways = {way_of(stem) for stem in numbered(self.header.names)} - {None}
        if self._describes_rows or self._first_row == "times":
            ways.add("rows")
        if self._has_time_column:
            ways.add("columns")
        if ways:
            return ways.pop() if len(ways) == 1 else None
        if self.table.has_gaps:
            return "columns"
        if (np.diff(self.table.row_lengths) > 0).any():
            return "rows"
        return "rows" if self.table.values.shape[0] - bool(self._first_row) == 1 else None

    @property
    def _describes_rows(self) -> bool:
        """Whether a column is a field of each trace. Other text, such as a time of day, fits samples too."""
        return any(
            name == "label" or values.dtype.kind != "U" or not (name.startswith("column ") or _is_clock(name))
            for name, values in self.table.fields.items()
        )

    @property
    def _has_time_column(self) -> bool:
        """Whole numbers under no name, or under `index`, may as well count traces."""
        if self._axes and self.header.interval:
            return True
        for column in self._axes:
            name, values = self.header.names[column] if self.header.names else "", self._top[:, column]
            if is_time_name(name) or (values != np.rint(values)).any():
                return True
        return False

    @cached_property
    def _first_row(self) -> str | None:
        """`numbers` if it only counts the columns, `times` if it is an axis, None if it holds samples."""
        start, width = self._data_columns[0], len(self._data_columns)
        rows = self.table.values[:2, start : start + min(width, _PROBE)]
        if len(rows) < 2 or _step(rows[1]) is not None or self.table.fields:
            return None
        if _step(rows[0]) is not None:
            return "numbers" if rows[0, 0] in (0, 1) and _step(rows[0]) == 1 else "times"
        counts = width > 1 and not self.header.names and np.array_equal(rows[0], np.arange(width))
        return "numbers" if counts and (rows[1] != np.rint(rows[1])).all() else None

    def rows(self) -> TraceSet:
        """One trace a row. A column of row numbers and a row of times are left out."""
        values, wanted = self.table.values, self._data_columns
        kept = range(self._first_row is not None, values.shape[0])
        samples = cropped(transposed(_pick(transposed(values), wanted)), kept, range(len(wanted)))
        known: dict[str, Any] = {"unit": self.header.unit(wanted[0])}
        if self._first_row == "times" and (step := _step(values[:1, wanted[0] :][0, :_PROBE])) and step < 1:
            known["sample_rate"] = rate_of(step)
        notes = (*self._notes, *left_out("columns", map(self._name, self._axes)))
        return replace(trimmed(self.path, samples, "row", **known), metadata=self.table.fields, notes=notes)

    def columns(self, wanted: Sequence[int] | None = None) -> TraceSet:
        wanted = self._data_columns if wanted is None else wanted
        samples = _pick(transposed(self.table.values), wanted)
        if len(wanted) > 1 and self._first_row == "numbers":
            samples = cropped(samples, range(len(wanted)), range(1, samples.shape[1]))
        if len(wanted) == 1:  # a scope leaves a channel empty where it had no data yet
            samples = cropped(samples, range(1), range(_leading_blanks(samples), samples.shape[1]))
        known = {
            "sample_rate": rate_of(self._interval),
            "unit": self.header.unit(wanted[0]),
            "instrument": self.header.settings.get("model number") or self.header.settings.get("model"),
        }
        notes = (*self._notes, *left_out("columns", self.table.fields))
        return replace(trimmed(self.path, samples, "column", clip=bool(self._axes), **known), notes=notes)

    def _name(self, column: int) -> str:
        return (
            self.header.names[column] if self.header.names else ""
        ) or f"column {self.table.columns[column] + 1}"

    @cached_property
    def _notes(self) -> tuple[str, ...]:
        table = self.table
        above = table.header[: len(table.header) - bool(table.heading.names) - bool(table.heading.units)]
        notes = left_out("lines above the numbers", [" ".join(row[:4]) for row in above])
        if table.remarks:
            notes += ("the text beside the numbers is left out",)
        if self._first_row:
            notes += (f"the first row is taken for the {self._first_row} of the columns",)
        if table.marks.doubt and "," in table.marks.doubt:
            notes += (f"the comma of {table.marks.doubt} is taken for a decimal one",)
        return notes

    @cached_property
    def _top(self) -> NDArray[Any]:
        """The table's top left corner, which is wider than anything that a scope writes."""
        return self.table.values[:_PROBE, : 4 * MOST_CHANNELS]

    @cached_property
    def _axes(self) -> list[int]:
        """The columns of times or sample numbers."""
        names, width = self.header.names, self.table.values.shape[1]
        rising = [column for column, values in enumerate(self._top.T) if _step(values) is not None]
        named = [column for column, name in enumerate(names[: self._top.shape[1]]) if is_axis_name(name)]
        signals = [column for column, name in enumerate(names[:MOST_CHANNELS]) if is_channel_name(name)]
        axes = {column for column in named if len(names[column]) > 1 or time_step(self._top[:, column])}
        if names and not names[0] and width > 1:  # the index of pandas or R, in whatever order
            axes.add(0)
        if len(rising) < self._top.shape[1]:  # or it is a table of ramps
            axes |= {column for column in rising if column in (0, width - 1) and column not in signals}
        return sorted(axes)

    @cached_property
    def _data_columns(self) -> Sequence[int]:
        width = self.table.values.shape[1]
        if width > self._top.shape[1]:
            return range(1 if 0 in self._axes else 0, width)
        filled = [not is_blank(values).all() for values in self._top.T]
        columns = [column for column in range(width) if filled[column] and column not in self._axes]
        if not columns:
            raise InputError(f"{self.path} has a time column and no samples; export it with a channel")
        return columns

    @cached_property
    def _interval(self) -> float | None:
        for column in self._axes:
            step, unit = time_step(self._top[:, column]), self.header.seconds(column)
            counts = self._top[0, column] in (0, 1) and step == 1
            if step and unit and not counts:
                return self.header.interval or step * unit
        return self.header.interval

    @property
    def _has_channels(self) -> bool:
        """Whether the columns are different signals, rather than `trace0`, `trace1` and so on."""
        if not self.header.names or len(self._data_columns) > MOST_CHANNELS:
            return False
        if self._describes_rows and not self._has_time_column and len(self._data_columns) > 1:
            return False
        names = [self.header.names[column] for column in self._data_columns]
        series = len(names) > 1 and len({re.sub(r"\d+$", "#", name) for name in names}) == 1
        counted = series and names[0][-1:].isdigit()
        return not counted or (all(map(is_channel_name, names)) and "0" not in names)

    def _channels(self) -> dict[str, Opener]:
        channels: dict[str, Opener] = {}
        for column in self._data_columns:
            name = self.header.names[column]
            unique = name if name and name not in channels else f"column {self.table.columns[column] + 1}"
            channels[unique] = partial(self.columns, [column])
        return channels

    def _check_marks(self) -> None:
        """With decimals, all numbers have three or they vary. With thousands, the small ones have no mark."""
        marks = self.table.marks
        if marks.doubt and (marks.whole_later or (marks.whole_first and 0 not in self._axes)):
            raise InputError(
                f"{self.path}: {marks.doubt} stands beside whole numbers, so its mark may part thousands or "
                "decimals; save it again without thousands separators, or give all numbers decimals"
            )

    def _check_whole(self) -> None:
        lengths = self.table.row_lengths
        if len(lengths) < self.header.declared_rows:
            raise damaged(
                self.path, f"it declares {self.header.declared_rows:,.0f} rows and has {len(lengths):,}"
            )
        regular = len(lengths) > 1 and lengths[-1] < lengths[:-1][-100:].min() == lengths[:-1][-100:].max()
        if regular and not self.table.ends_with_newline:
            raise damaged(self.path, "it ends in the middle of a row")


def _is_clock(name: str) -> bool:
    return is_axis_name(name) or name.lower() in ("date", "datetime", "timestamp")


def _step(values: NDArray[Any]) -> float | None:
    return time_step(values) if len(values) >= _FEWEST_STEPS else None


def _pick(samples: Samples, rows: Sequence[int]) -> Samples:
    def read(some: slice, columns: slice) -> NDArray[Any]:
        wanted = np.asarray(rows[some])
        return samples[wanted[0] : wanted[-1] + 1, columns][wanted - wanted[0]]

    return Lazy((len(rows), samples.shape[1]), samples.dtype, read)


def _leading_blanks(samples: Samples) -> int:
    for start in range(0, samples.shape[1], _PROBE):
        if not (blank := is_blank(samples[:1, start : start + _PROBE])).all():
            return start + int(blank.argmin())
    return samples.shape[1]


def trimmed(path: Path, samples: Samples, way: str, clip: bool = False, **attributes: Any) -> TraceSet:
    """The traces in a table, each up to its last filled cell, in the narrowest type that fits them.

    PicoScope writes a sample beyond its range as infinity. `clip` puts it at the rail, as an ADC does.
    """
    count = samples.shape[0]
    lengths, filled = np.zeros(count, np.int64), np.zeros(count, np.int64)
    low, high, whole, over_range = np.inf, -np.inf, True, 0
    for row, column, block in imported(path, samples).blocks():
        present, rows = ~is_blank(block), slice(row, row + len(block))
        ends = column + block.shape[1] - present[:, ::-1].argmax(axis=1)
        lengths[rows] = np.where(present.any(axis=1), ends, lengths[rows])
        filled[rows] += present.sum(axis=1)
        finite = block[np.isfinite(block)]
        low, high = finite.min(initial=low), finite.max(initial=high)
        whole = whole and len(finite) == present.sum() and bool((finite == np.rint(finite)).all())
        over_range += int(np.isinf(block).sum()) if clip else 0
    if (gaps := np.flatnonzero((filled < lengths) | (lengths == 0))).size or low > high:
        which = gaps[0] if gaps.size else 0
        raise InputError(
            f"trace {which} of {path} (one a {way}) has cells with no number; fill or remove them"
        )
    fits = (kind for kind in (np.int16, np.int32) if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max)
    dtype = np.dtype(next(fits, np.float64) if whole else np.float64)

    def read(rows: slice, columns: slice) -> NDArray[Any]:
        block = samples[rows, columns]
        block = np.where(is_blank(block), 0, block)
        return np.clip(block, low, high) if over_range else block

    numbers = Lazy((count, int(lengths.max())), dtype, read)
    return replace(imported(path, numbers, over_range=over_range or None, **attributes), lengths=lengths)
