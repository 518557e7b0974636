"""Taking out of a table's lines what is not a sample: fields, remarks, and marks between thousands."""

import csv
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ...errors import InputError
from ...fields import parse_field
from ...limits import MAX_METADATA_BYTES, check_count
from .lines import Line

_CELL_BYTES = 64  # that Python takes for a string, besides its text


class Cutter:
    def __init__(
        self,
        path: Path,
        separator: str | None,
        fields: dict[int, str],
        remarks: frozenset[int],
        thousands: str | None,
    ) -> None:
        self._path, self._separator, self._names, self._thousands = path, separator, fields, thousands
        self._cut = sorted({*fields, *remarks}, reverse=True)
        self._cells: dict[int, list[str]] = {column: [] for column in fields}
        self._bytes = 0

    def cut(self, lines: list[Line]) -> list[Line]:
        if not self._cut and not self._thousands:
            return lines
        rest = [(number, self._rest(number, line)) for number, line in lines]
        check_count(
            self._path, self._bytes, 2 * MAX_METADATA_BYTES, "or more bytes of text beside its numbers"
        )
        return rest

    def kept(self, count: int) -> list[int] | range:
        """Where in a row the `count` remaining columns stood."""
        if not self._cut:
            return range(count)
        cut = set(self._cut)
        return [column for column in range(count + len(cut)) if column not in cut][:count]

    def fields(self) -> dict[str, NDArray[Any]]:
        return {name: parse_field(name, self._cells[column]) for column, name in self._names.items()}

    def _rest(self, number: int, line: str) -> str:
        joint, quoted = self._separator or " ", '"' in line
        if quoted:
            cells = next(csv.reader([line.strip("\n ")], delimiter=joint, skipinitialspace=True))
        else:  # the last cell is then all the rest of the line
            cells = line.split(self._separator, self._cut[0] + 1 if self._cut and not self._thousands else -1)
        for column in self._cut:
            if column in self._cells:
                self._keep(number, column, cells)
            del cells[column : column + 1]
        if self._thousands:
            cells = [cell.replace(self._thousands, "") for cell in cells]
        rest = joint.join([f'"{cell}"' if joint in cell else cell for cell in cells] if quoted else cells)
        if self._names and not rest.strip(f"{joint} \t\n"):
            raise InputError(f"line {number} of {self._path} has no samples; remove it")
        return rest.rstrip("\n") + "\n"

    def _keep(self, number: int, column: int, cells: list[str]) -> None:
        if column >= len(cells):
            raise InputError(
                f"line {number} of {self._path} ends before its {self._names[column]!r}: "
                "it is cut short, or lacks empty cells"
            )
        self._cells[column].append(cells[column].strip())
        self._bytes += _CELL_BYTES + len(cells[column])
