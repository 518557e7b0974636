"""Labels as text: one column or one row, of whole numbers or of words, perhaps beside other columns."""

import itertools
from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...fields import CLASS_WORDS
from ...limits import MAX_TRACES, check_count
from ...selection import Selection
from .dialect import SEPARATORS, is_comment, number, split
from .lines import open_lines
from .names import is_label_name

_PROBE_LINES = 300
_Row = tuple[int, list[str]]


def read_text_labels(path: Path, options: Selection) -> NDArray[np.int64]:
    with open_lines(path, options) as all_lines:
        lines = (line for line in all_lines if not is_comment(line[1]))
        probe = list(itertools.islice(lines, _PROBE_LINES))
        separator = options.delimiter or max(SEPARATORS, key=lambda each: _fitness(probe[-5:], each))
        separator = None if separator == " " else separator
        top = [(index, split(line, separator)) for index, line in probe]
        start = _first_row(path, [cells for _, cells in top])
        rows = itertools.chain(top[start:], ((index, split(line, separator)) for index, line in lines))
        labels = array("q")
        for index, cell in _cells(path, top[start - 1][1] if start else [], top[start:], rows):
            value = _value(cell)
            if value is None or not value.is_integer() or abs(value) >= 2**53:
                raise InputError(
                    f"line {index} of {path}: {cell[:40]!r} is not a label; labels are whole numbers such "
                    "as 0 and 1, fixed and random, or TRUE and FALSE"
                )
            labels.append(int(value))
            check_count(path, len(labels), MAX_TRACES, "or more labels")
    return np.array(labels, np.int64)


def _value(cell: str) -> float | None:
    word = CLASS_WORDS.get(cell.lower())
    return number(cell) if word is None else float(word)


def _kind(cell: str) -> str:
    if cell.lower() in CLASS_WORDS:
        return "truth" if cell.lower() in ("true", "false") else "class"
    return "text" if number(cell) is None else "number"


def _fitness(lines: list[tuple[int, str]], separator: str | None) -> tuple[int, bool]:
    """How many cells are labels, and whether the separator occurs at all."""
    found = sum(_value(cell) is not None for _, line in lines for cell in split(line[:4096], separator))
    return found, any((separator or " ") in line.strip() for _, line in lines)


def _first_row(path: Path, rows: list[list[str]]) -> int:
    """Below a column named `label`, or else the first row with cells of the kinds that most rows have."""
    kinds = [[_kind(cell) if cell else "" for cell in cells[:8]] for cells in rows]
    usable = [each for each in kinds if {*each} - {"text", ""}]
    if not usable:
        raise InputError(f"{path} has no labels: whole numbers, fixed and random, or TRUE and FALSE")
    usual = max(reversed(usable), key=usable.count)
    first = kinds.index(usual)
    named = [place for place in range(first) if any(map(is_label_name, rows[place]))]
    if named and len(rows[named[-1]]) == len(rows[first]):
        return named[-1] + 1
    # One row that differs may be a name, such as `fixed` or pandas' `,0`. More are labels, and are told of.
    return min(first, kinds.index(usable[0]) + 1) if usable[0] != usual else first


def _cells(path: Path, names: list[str], top: list[_Row], rows: Iterator[_Row]) -> Iterator[tuple[int, str]]:
    index, first = top[0]
    named = [column for column, name in enumerate(names) if is_label_name(name)]
    if len(top) == 1 and not (named and len(names) == len(first)):
        yield from ((index, cell) for cell in first[is_label_name(first[0]) :])
        return
    if named and len(names) >= len(first):
        column = named[0]
    elif len(first) == 1 or (len(first) == 2 and _is_index(names, [cells[0] for _, cells in top])):
        column = len(first) - 1
    else:
        raise InputError(f"{path} has {len(first)} columns; save one column, or name one of them `label`")
    for index, cells in rows:
        if len(cells) <= column and named:
            raise InputError(f"line {index} of {path} has no label in column {column + 1}; fill it in")
        if len(cells) <= column or (len(cells) > len(first) and not named):
            raise InputError(
                f"line {index} of {path} has {len(cells)} cells, and the first row has {len(first)}"
            )
        yield index, cells[column]


def _is_index(names: list[str], cells: list[str]) -> bool:
    """pandas and R leave the name of their index empty. Without such a header it has to count."""
    if len(names) == 2 and not names[0]:
        return True
    start = number(cells[0])
    return (
        len(cells) > 2
        and start is not None
        and all(number(cell) == start + n for n, cell in enumerate(cells))
    )
