"""Turning text into a table of numbers on disk, a batch of lines at a time."""

import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...limits import allowed_expansion
from ...samples import Region, stacked
from ...selection import Selection
from ...traceset import Samples
from ..tree import scratch_file
from .columns import Heading, find_fields, find_heading
from .cutter import Cutter
from .dialect import find_dialect, is_comment, is_text, number, split
from .lines import Line, open_lines
from .thousands import Marks

_PROBE_LINES = 300
_JUDGED_ROWS = 50
_BATCH_CHARACTERS = 1 << 20
_HEADER_CHARACTERS = 1 << 24
_BLANK_BITS = np.uint64(0x7FF8_0000_0000_0B1A)  # a NaN that no text parses to
BLANK = _BLANK_BITS.view(np.float64)


@dataclass(frozen=True)
class Table:
    header: list[list[str]]  # the rows above the numbers, comments too
    heading: Heading
    remarks: list[list[str]]  # the first rows of numbers, as text, if they have settings beside them
    columns: list[int] | range  # where in a row each column of `values` stood
    values: Samples  # float64; BLANK where a cell is empty
    fields: dict[str, NDArray[Any]]  # the columns that are not samples
    row_lengths: NDArray[np.int32]
    ends_with_newline: bool
    has_gaps: bool  # some row has an empty cell before a filled one
    marks: Marks


def is_blank(values: NDArray[Any]) -> NDArray[np.bool_]:
    return values.view(np.uint64) == _BLANK_BITS


def read_table(path: Path, stack: ExitStack, options: Selection) -> Table:
    table = _read(path, stack, options, None)
    return _read(path, stack, options, table.marks.thousands) if table.marks.thousands else table


def _read(path: Path, stack: ExitStack, options: Selection, thousands: str | None) -> Table:
    with open_lines(path, options) as lines:
        probe = _take(lines, 8 * _BATCH_CHARACTERS, _PROBE_LINES)
        probe += itertools.islice(lines, max(0, 4 - len(probe)))  # past names and units, however long
        dialect = find_dialect(path, [line for _, line in probe], options.delimiter)
        separator, data = dialect.separator, probe[dialect.start :]
        header = [
            split(line[:_HEADER_CHARACTERS].lstrip("#% "), separator) for _, line in probe[: dialect.start]
        ]
        reach = _HEADER_CHARACTERS if header and len(header[-1]) > 64 else _BATCH_CHARACTERS >> 4
        top = [split(line[:reach], separator) for _, line in data if not is_comment(line)]
        heading = find_heading(header, max(map(len, top)))
        fields = find_fields(heading.names, top[:_JUDGED_ROWS])
        filled_in = {each for each in dialect.sparse if all(any(row[each : each + 1]) for row in top)}
        sparse = dialect.sparse - {*fields} - filled_in  # remarks come and go; anything else is damage
        has_remarks = any(is_text(row[column]) for row in top for column in sparse if column < len(row))
        cutter = Cutter(path, separator, fields, sparse if has_remarks else frozenset(), thousands)
        scratch, rest, marks = scratch_file(stack), itertools.chain(data, lines), Marks(separator)
        shapes, lengths, filled = [], [], 0
        while batch := _take(rest, _BATCH_CHARACTERS):
            last_line = batch[-1][1]
            numbers = cutter.cut([line for line in batch if not is_comment(line[1])])
            for block in _parse(path, numbers, separator):
                shapes.append((scratch.tell(), block.shape))
                present = ~is_blank(block)
                lengths.append((block.shape[1] - present[:, ::-1].argmax(axis=1)).astype(np.int32))
                filled += int(present.sum())
                scratch.write(block.data)
            marks.see(numbers)
    scratch.flush()
    region = Region.whole(path, scratch.fileno)
    values = stacked([region.matrix(offset, shape, np.float64) for offset, shape in shapes], BLANK)
    if math.prod(values.shape) > allowed_expansion(path.stat().st_size):
        raise InputError(f"{path} is not a table: a few rows are far longer than the rest; remove them")
    row_lengths = np.concatenate(lengths)
    return Table(
        header,
        heading,
        top if has_remarks else [],
        cutter.kept(values.shape[1]),
        values,
        cutter.fields(),
        row_lengths,
        last_line.endswith("\n"),
        bool(filled < row_lengths.sum(dtype=np.int64)),
        marks,
    )


def _take(lines: Iterator[Line], characters: int, count: int | None = None) -> list[Line]:
    taken = []
    for line in itertools.islice(lines, count):
        taken.append(line)
        characters -= len(line[1])
        if characters <= 0:
            break
    return taken


def _parse(path: Path, lines: list[Line], separator: str | None) -> Iterator[NDArray[Any]]:
    """Blocks of rows: one if NumPy takes all lines, and otherwise one for each run of similar rows."""
    if not lines:
        return
    if len(lines[-1][1]) < _BATCH_CHARACTERS:
        with suppress(ValueError):
            yield _parse_regular([line for _, line in lines], separator)
            return
    rows = (_parse_row(path, line, separator) for line in lines)
    for _, run in itertools.groupby(filter(len, rows), lambda row: len(row) >> 6):
        similar = list(run)
        block = np.full((len(similar), max(map(len, similar))), BLANK)
        for target, row in zip(block, similar, strict=True):
            target[: len(row)] = row
        yield block


def _parse_regular(lines: list[str], separator: str | None) -> NDArray[Any]:
    ends = f" \n{separator or ''}"
    cleaned = [(line if separator == "," else line.replace(",", ".")).rstrip(ends) for line in lines]
    if not all(cleaned):
        raise ValueError("an empty row")
    return np.loadtxt(cleaned, delimiter=separator, comments=None, quotechar='"', ndmin=2)


def _parse_row(path: Path, line: Line, separator: str | None) -> NDArray[Any]:
    pieces = _pieces(line[1], separator or " ")
    parts = []
    for piece in pieces:
        if len(piece) > 1000:
            with suppress(ValueError):
                parts.append(_parse_regular([piece], separator)[0])
                continue
        cells = split(piece, separator)
        values = [number(cell) if cell else BLANK for cell in cells]
        if None in values:
            raise InputError(
                f"line {line[0]} of {path}: {cells[values.index(None)][:40]!r} is not a number; "
                "correct it or remove the line, or see --delimiter and --skip-rows"
            )
        parts.append(np.array(values, np.float64))
    return np.concatenate(parts)


def _pieces(line: str, separator: str) -> Iterator[str]:
    """A long line in parts, since parsing takes many times the memory of the text."""
    start = 0
    while (cut := line.find(separator, start + _BATCH_CHARACTERS)) >= 0:
        yield line[start:cut]
        start = cut + 1
    yield line[start:]
