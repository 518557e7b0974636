"""What scopes write above or beside the numbers: column names, units, the time base, the record length."""

import itertools
import re
from dataclasses import dataclass

from .dialect import is_text, number
from .names import MOST_CHANNELS, UNIT
from .table import Table

_SECONDS = {"s": 1, "second": 1, "seconds": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "ps": 1e-12, "min": 60}
_SECONDS |= {
    f"{micro}s": 1e-6 for micro in "\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}\N{REPLACEMENT CHARACTER}"
}
_UNIT_IN_NAME = re.compile(r"(.+?)[ _]*[(\[](.+)[)\]]|(ch\d)(v)|(time)_(.?s)", re.IGNORECASE)
_INTERVALS = ("sample interval", "xinc", "tinc", "increment", "sampling period")


@dataclass(frozen=True)
class Header:
    names: list[str]  # one for each column of numbers, or none at all
    units: list[str]
    settings: dict[str, str]

    @property
    def interval(self) -> float | None:
        texts = (self.settings.get(key, "").rstrip("sS") for key in _INTERVALS)
        return next(filter(None, map(number, texts)), None)

    @property
    def declared_rows(self) -> float:
        if "gating" in self.settings:  # a Tektronix scope then saves only a part of its record
            return 0
        return number(self.settings.get("record length") or self.settings.get("points", "")) or 0

    def unit(self, column: int) -> str:
        unit = self.units[column] if self.units else ""
        unit = unit or self.settings.get("vertical units") or self.settings.get("yunits", "")
        return "V" if unit.lower() in ("v", "volt", "volts", "voltage") else unit

    def seconds(self, column: int) -> float | None:
        """What one unit of a time column is worth. Scopes that name no unit mean seconds."""
        return _SECONDS.get((self.units[column] if self.units else "").lower() or "s")


def read_header(table: Table) -> Header:
    settings = _settings(table)
    sources = [
        row[index + 1] for row in table.remarks for index, cell in enumerate(row[:-1]) if cell == "Source"
    ]
    if sources and len(table.columns) == 2 * len(sources):  # Tektronix: settings, time, values
        return Header([name for source in sources for name in ("time", _printable(source))], [], settings)
    names, units = (
        [_printable(row[column]) if column < len(row) else "" for column in table.columns] if row else []
        for row in (table.heading.names, table.heading.units)
    )
    if units or not names:
        return Header(names, [unit.strip("()[]") for unit in units], settings)
    pairs = list(map(_name_and_unit, names))
    return Header([name for name, _ in pairs], [unit for _, unit in pairs], settings)


def _name_and_unit(cell: str) -> tuple[str, str]:
    if match := _UNIT_IN_NAME.fullmatch(cell):
        name, unit = filter(None, match.groups())
        return name, unit
    return cell, cell if UNIT.fullmatch(cell) else ""


def _printable(cell: str) -> str:
    return "".join(filter(str.isprintable, cell[:100]))


def _settings(table: Table) -> dict[str, str]:
    """Values that stand beside their name, after `name =`, or, as Rigol's Increment does, below it."""
    settings: dict[str, str] = {}
    rows = [row[: 4 * MOST_CHANNELS] for row in (*table.header, *table.remarks)]
    for row, below in itertools.zip_longest(rows, rows[1:], fillvalue=list[str]()):
        for column, cell in enumerate(row):
            key, _, value = cell.lower().replace("=", ":").partition(":")
            place = below[column:] if key == "increment" else row[column + 1 :]
            if is_text(key):
                settings.setdefault(key.strip(), _printable(value.strip() or "".join(place[:1])))
    return settings
