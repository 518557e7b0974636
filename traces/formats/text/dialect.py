"""How a text file spells its numbers, and where its header ends. Both are told from its first lines."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError
from .names import MOST_CHANNELS, is_axis_name, is_field_name, numbered, way_of

SEPARATORS = (";", "\t", ",", "|", None)  # None is any white space
_TAIL_ROWS = 20
_JUDGED_CHARACTERS = 4096  # of a line
_JUDGED_COLUMNS = 64
_NO_VALUE = r"#?N/A|#[A-Z/0]+[!?]"  # what a spreadsheet puts where a number should be
_COMMENT = re.compile(rf"\s*(?!{_NO_VALUE})(#|%|```)")
_DATA_FOLLOWS = re.compile(r"(waveform )?data:?", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,' \xa0\u202f])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_SPELLINGS = str.maketrans({",": ".", "\N{MINUS SIGN}": "-", "\N{INFINITY}": "inf"})


def number(cell: str) -> float | None:
    try:
        return None if "_" in cell else float(cell.translate(_SPELLINGS))
    except ValueError:
        grouped = _GROUPED.fullmatch(cell)  # `thousands` has those that could also be decimals
        return number(cell.replace(grouped[1], "")) if grouped else None


def is_text(cell: str) -> bool:
    return bool(cell) and number(cell) is None


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def split(line: str, separator: str | None) -> list[str]:
    """The cells of a line, without the empty ones at its end."""
    if '"' in line:
        quoted = csv.reader(
            [line if separator else line.strip()], delimiter=separator or " ", skipinitialspace=True
        )
        cells = next(quoted, [])
    else:
        cells = line.split(separator)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


@dataclass(frozen=True)
class Dialect:
    separator: str | None
    start: int  # the first line of data, among the lines given
    sparse: frozenset[int]  # columns that further down hold no numbers, such as those of settings


def find_dialect(path: Path, lines: list[str], delimiter: str | None) -> Dialect:
    """`lines` are the first ones that are not empty."""
    plain = {index: line[:_JUDGED_CHARACTERS] for index, line in enumerate(lines) if not is_comment(line)}
    tail = list(plain.values())[-min(_TAIL_ROWS, (len(plain) + 1) // 2) :]
    separator = delimiter or max(SEPARATORS, key=lambda each: _fitness(tail, each))
    if not delimiter and separator == "," and _has_decimal_commas(path, list(plain.values()), tail):
        separator = ";"
    separator = None if separator == " " else separator
    tail_rows = [split(line, separator)[:_JUDGED_COLUMNS] for line in tail]
    numeric = [column for column in range(_JUDGED_COLUMNS) if _is_numeric(_column(tail_rows, column))]
    rows = {index: split(line, separator)[:_JUDGED_COLUMNS] for index, line in plain.items()}
    start = _first_data_row(rows, _named_samples(rows, numeric) or numeric) if numeric else None
    if start is not None and _is_numbered_header(lines[start], separator) and _is_topmost(rows, start):
        start = _first_data_row({index: cells for index, cells in rows.items() if index > start}, numeric)
    if start is None:
        raise InputError(
            f"{path} has no rows of numbers at its top; see --delimiter and --skip-rows, "
            "or export the samples again"
        )
    data = [cells for index, cells in rows.items() if index >= start]
    others = [column for column in range(max(map(len, data))) if column not in numeric]
    sparse = (each for each in others if each < numeric[-1] or any(map(is_text, _column(data, each))))
    return Dialect(separator, start, frozenset(sparse))


def _named_samples(rows: dict[int, list[str]], numeric: list[int]) -> list[int]:
    """The numeric columns with names such as `s0`. A row is data if these are, whatever its fields hold."""
    for cells in rows.values():
        for stem, columns in numbered(cells).items():
            if stem and (way_of(stem) or len(columns) > MOST_CHANNELS):
                return [column for column in columns if column in numeric]
    return []


def _is_topmost(rows: dict[int, list[str]], start: int) -> bool:
    """Whether no row of as many names stands above it."""
    return all(len(cells) != len(rows[start]) for index, cells in rows.items() if index < start)


def _is_numbered_header(line: str, separator: str | None) -> bool:
    """Such as `plaintext,0,1,2`: the samples are named by their numbers or times, and the fields in words."""
    ends = (line[:_JUDGED_CHARACTERS], line[-_JUDGED_CHARACTERS:].replace('"', ""))
    if any(is_field_name(cell) for end in ends for cell in split(end, separator)):
        return True
    cells = split(line[:_JUDGED_CHARACTERS], separator)[:_JUDGED_COLUMNS]
    numbers = [cell for cell in cells if number(cell) is not None]
    return 3 <= len(numbers) < len(cells) and numbers == [str(each) for each in range(len(numbers))]


def _column(rows: list[list[str]], column: int) -> list[str]:
    return [cells[column] for cells in rows if column < len(cells) and cells[column]]


def _is_numeric(cells: list[str]) -> bool:
    return 2 * sum(map(is_text, cells)) < len(cells)


def _fitness(lines: list[str], separator: str | None) -> tuple[float, bool]:
    """How much of the text becomes numbers, and whether the separator occurs at all."""
    rows = [split(line, separator) for line in lines]
    sizes = [(len(cell), number(cell) is not None) for cells in rows for cell in cells]
    share = sum(size for size, is_number in sizes if is_number) / max(1, sum(size for size, _ in sizes))
    # "1, 2" splits into numbers at the spaces too, with the commas for decimal points.
    return round(share, 1), any(len(cells) > 1 for cells in rows)


def _has_decimal_commas(path: Path, lines: list[str], tail: list[str]) -> bool:
    """Whether lines such as `3,28` are one number each, rather than two."""
    pattern = re.compile(r"\s*([-+]?\d+),(\d+)([eE][-+]?\d+)?\s*")
    if not all(pattern.fullmatch(line) or line.strip().lstrip("-").isdecimal() for line in tail):
        return False
    pairs = [match for line in lines if (match := pattern.fullmatch(line))]
    header = [line for line in lines if re.search(r"[^-+,.\deE\s]", line)]
    if not pairs or (header and len(split(header[-1], ",")) == 2):
        return False
    if any(pair[3] or pair[1] == "-0" or re.match(r"0\d", pair[2]) for pair in pairs):
        return True
    if len({pair[1] for pair in pairs}) > min(10, len(pairs) - 1) or min(len(pair[1]) for pair in pairs) > 1:
        return False
    raise InputError(
        f"{path}: {pairs[0][0].strip()!r} may be one number or two; "
        "say which with --delimiter ';' or --delimiter ','"
    )


def _first_data_row(rows: dict[int, list[str]], numeric: list[int]) -> int | None:
    """A row with some text in it is a header, unless it looks like a row of numbers that has been damaged."""
    marks = [index for index, cells in rows.items() if cells and _DATA_FOLLOWS.fullmatch(cells[0])]
    judged = [
        (index, [cells[column] if column < len(cells) else "" for column in numeric])
        for index, cells in rows.items()
        if not marks or index > marks[0]
    ]
    for place, (index, cells) in enumerate(judged):
        following = judged[place + 1][1] if place + 1 < len(judged) else []
        if all(number(cell) is not None for cell in cells):
            return index
        if _looks_like_data(cells) and not any(map(is_text, following)):
            return index
    return None


def _looks_like_data(cells: list[str]) -> bool:
    numbers = [value for value in map(number, cells) if value is not None]
    counting = all(value == numbers[0] + place and value.is_integer() for place, value in enumerate(numbers))
    mostly_numbers = 2 * len(numbers) > len(cells) and not counting  # columns may be named 0, 1, 2
    leads = number(cells[0]) is not None or bool(re.fullmatch(_NO_VALUE, cells[0], re.IGNORECASE))
    return (leads or mostly_numbers) and not any(map(is_axis_name, cells))
