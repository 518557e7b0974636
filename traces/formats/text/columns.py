"""Which header rows name a table's columns, and which columns hold something other than samples."""

from dataclasses import dataclass

from .dialect import is_text
from .names import (
    MOST_CHANNELS,
    UNIT,
    is_axis_name,
    is_channel_name,
    is_field_name,
    is_label_name,
    is_time_name,
    numbered,
    way_of,
)

_WIDEST_FIELD = 64  # a series of more columns than this is samples, whatever else the table has


@dataclass(frozen=True)
class Heading:
    names: list[str]  # by their place in a row; none at all if the table has none
    units: list[str]


def find_heading(header: list[list[str]], width: int) -> Heading:
    """`header` is the rows above the numbers, which have up to `width` cells."""
    last, above = [[], [], *header][:-3:-1]
    if len(above) >= width - 1 and not numbered(last[:width]) and _are_units(last, above):
        return Heading(above, last)
    filled = sum(map(bool, last[:width]))
    is_title = 2 * filled <= width - (bool(last) and not last[0])
    return Heading([] if is_title else last, [])


def _are_units(row: list[str], above: list[str]) -> bool:
    if any(way_of(stem) or len(columns) > MOST_CHANNELS for stem, columns in numbered(above).items() if stem):
        return True
    if not any(map(UNIT.fullmatch, row)) or any(map(is_field_name, row)):
        return False
    known = (
        is_axis_name(cell) or is_field_name(cell) or (is_text(cell) and is_channel_name(cell))
        for cell in above
    )
    return any(known) or (
        len(above) > 1 and all(UNIT.fullmatch(cell) for cell in row) and all(map(is_text, above))
    )


def find_fields(names: list[str], rows: list[list[str]]) -> dict[int, str]:
    """The columns that describe the rows, with a name for each. `rows` are some rows of numbers."""
    series = numbered(names)
    stated = {column for stem, columns in series.items() if way_of(stem) for column in columns}
    widest = max(map(len, series.values()), default=0)
    long = {column for each in series.values() if len(each) > _WIDEST_FIELD for column in each}
    largest = {column for each in series.values() if len(each) == widest for column in each}
    samples = long | (stated or largest)
    ways = {way_of(stem) for stem in series}
    row_a_trace = "rows" in ways or (widest > MOST_CHANNELS and "columns" not in ways)
    row_a_trace = row_a_trace and len(names) - len(samples) <= 4 * _WIDEST_FIELD
    timed = any(map(is_time_name, names[:MOST_CHANNELS])) and len(names) <= MOST_CHANNELS + 1

    def is_field(column: int, name: str) -> bool:
        cells = [row[column] if column < len(row) else "" for row in rows]
        if name and column in samples and (row_a_trace or column in stated):
            return False
        # Text among numbers is damage to a channel, unless the numbers are hex that happens to be digits.
        numbers = [cell for cell in cells if cell and not is_text(cell)]
        if all(map(is_text, cells)) or (
            name and 2 * sum(map(is_text, cells)) > len(cells) and all(map(str.isalnum, numbers))
        ):
            return True
        if not name or is_axis_name(name):
            return False
        by_name = is_label_name(name) or (is_field_name(name) and bool(series))
        return row_a_trace or (by_name and not timed and len(names) > 2)

    fields: dict[int, str] = {}
    for column in range(len(names) or min(_WIDEST_FIELD, len(rows[0]))):
        name = names[column] if names else ""
        if is_field(column, name):
            plain = "".join(filter(str.isprintable, name[:100])).replace("/", "_").strip(".")
            plain = "label" if is_label_name(plain) else plain
            fields[column] = plain if plain and plain not in fields.values() else f"column {column + 1}"
    return fields
