"""Turning text into a table of numbers on disk, a batch of lines at a time."""

import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...limits import MAX_LINE_CHARACTERS, allowed_expansion, check_count
from ...samples import Region, stacked
from ...traceset import Samples
from ..tree import scratch_file
from .dialect import Dialect, find_dialect, is_comment, number, split

_PROBE_LINES = 300
_BATCH_CHARACTERS = 1 << 20
_BLANK_BITS = np.uint64(0x7FF8_0000_0000_0B1A)  # a NaN that no text parses to
BLANK = _BLANK_BITS.view(np.float64)

Line = tuple[int, str]  # with its number in the file


@dataclass(frozen=True)
class Table:
    header: list[list[str]]  # the rows above the numbers, comments too
    remarks: list[list[str]]  # the first rows of numbers, as text, if they have settings beside them
    columns: list[int] | range  # where in a row each column of `values` stood
    values: Samples  # float64; BLANK where a cell is empty
    row_lengths: NDArray[np.int32]
    ends_with_newline: bool
    has_gaps: bool  # some row has an empty cell before a filled one


def is_blank(values: NDArray[Any]) -> NDArray[np.bool_]:
    return values.view(np.uint64) == _BLANK_BITS


def read_table(path: Path, stack: ExitStack) -> Table:
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        lines = _lines(path, stream)
        probe = _take(lines, 8 * _BATCH_CHARACTERS, _PROBE_LINES)
        dialect = find_dialect(path, [line for _, line in probe])
        separator, data = dialect.separator, probe[dialect.start :]
        header = [
            split(line[:_BATCH_CHARACTERS].lstrip("#% "), separator) for _, line in probe[: dialect.start]
        ]
        remarks = [split(line[:_BATCH_CHARACTERS], separator) for _, line in data if dialect.skipped]
        kept = [
            column for column in range(max(map(len, remarks), default=0)) if column not in dialect.skipped
        ]
        scratch, rest = scratch_file(stack), itertools.chain(data, lines)
        shapes, lengths, filled = [], [], 0
        while batch := _take(rest, _BATCH_CHARACTERS):
            last_line = batch[-1][1]
            for block in _parse(path, [line for line in batch if not is_comment(line[1])], dialect, kept):
                shapes.append((scratch.tell(), block.shape))
                present = ~is_blank(block)
                lengths.append((block.shape[1] - present[:, ::-1].argmax(axis=1)).astype(np.int32))
                filled += int(present.sum())
                scratch.write(block.data)
    scratch.flush()
    region = Region.whole(path, scratch.fileno)
    values = stacked([region.matrix(offset, shape, np.float64) for offset, shape in shapes], BLANK)
    if math.prod(values.shape) > allowed_expansion(path.stat().st_size):
        raise InputError(f"{path} is not a table: a few rows are far longer than the rest; remove them")
    columns = kept or range(values.shape[1])
    row_lengths = np.concatenate(lengths)
    gaps = filled < row_lengths.sum(dtype=np.int64)
    return Table(header, remarks, columns, values, row_lengths, last_line.endswith("\n"), bool(gaps))


def _lines(path: Path, stream: IO[str]) -> Iterator[Line]:
    for index, line in enumerate(iter(lambda: stream.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_LINE_CHARACTERS:
            check_count(f"line {index} of {path}", len(line), MAX_LINE_CHARACTERS, "or more characters")
        if line.lstrip(' \t\n,;"'):
            yield index, line


def _take(lines: Iterator[Line], characters: int, count: int | None = None) -> list[Line]:
    taken = []
    for line in itertools.islice(lines, count):
        taken.append(line)
        characters -= len(line[1])
        if characters <= 0:
            break
    return taken


def _parse(path: Path, lines: list[Line], dialect: Dialect, kept: list[int]) -> Iterator[NDArray[Any]]:
    """Blocks of rows: one if NumPy takes all lines, and otherwise one for each run of similar rows."""
    if not lines:
        return
    if len(lines[-1][1]) < _BATCH_CHARACTERS:
        with suppress(ValueError):
            yield _parse_regular([line for _, line in lines], dialect.separator, kept)
            return
    rows = (_parse_row(path, line, dialect.separator, kept) for line in lines)
    for _, run in itertools.groupby(filter(len, rows), lambda row: len(row) >> 6):
        similar = list(run)
        block = np.full((len(similar), max(map(len, similar))), BLANK)
        for target, row in zip(block, similar, strict=True):
            target[: len(row)] = row
        yield block


def _parse_regular(lines: list[str], separator: str | None, kept: list[int]) -> NDArray[Any]:
    ends = f" \n{separator or ''}"
    cleaned = [(line if separator == "," else line.replace(",", ".")).rstrip(ends) for line in lines]
    if not all(cleaned):
        raise ValueError("an empty row")
    return np.loadtxt(
        cleaned, delimiter=separator, comments=None, quotechar='"', usecols=kept or None, ndmin=2
    )


def _parse_row(path: Path, line: Line, separator: str | None, kept: list[int]) -> NDArray[Any]:
    pieces = [line[1]] if kept else _pieces(line[1], separator or " ")
    parts = []
    for piece in pieces:
        if len(piece) > 1000:
            with suppress(ValueError):
                parts.append(_parse_regular([piece], separator, kept)[0])
                continue
        cells = split(piece, separator)
        if kept:
            cells = [cells[column] if column < len(cells) else "" for column in kept]
        values = [number(cell) if cell else BLANK for cell in cells]
        if None in values:
            raise InputError(
                f"line {line[0]} of {path}: {cells[values.index(None)][:40]!r} is not a number; "
                "correct it or remove the line"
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
