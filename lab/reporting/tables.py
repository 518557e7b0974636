"""Tables: as text for a terminal, a notebook or Markdown, and as CSV."""

import csv
import html
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich import box
from rich.table import Table as RichTable
from rich.text import Text

from leaklab.traces import atomic_output

_NUMBER = re.compile(r"[-+]?[\d,.]+ ?(%|x|M|s)?|-?")


def markdown_text(text: str) -> str:
    """Text that stays text, on one line, in a Markdown table."""
    return re.sub(r"([\\`*_\[\]|~$])", r"\\\1", html.escape(" ".join(text.split()), quote=False))


def aligned(rows: Sequence[Sequence[object]]) -> list[str]:
    """Rows as indented lines of plain text, with their columns lined up."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, map(str, row), widths)).rstrip() for row in rows]


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def _is_numeric(self, column: int) -> bool:
        return all(_NUMBER.fullmatch(row[column]) for row in self.rows)

    def __rich__(self) -> RichTable:
        caption = Text("\n".join(self.notes)) if self.notes else None
        table = RichTable(
            title=Text(self.title, "bold"), caption=caption, box=box.SIMPLE_HEAD, pad_edge=False
        )
        table.title_justify = table.caption_justify = "left"
        for column, header in enumerate(self.headers):
            table.add_column(
                Text(header), justify="right" if self._is_numeric(column) else "left", overflow="fold"
            )
        for row in self.rows:
            table.add_row(*map(Text, row))
        return table

    def markdown(self) -> str:
        rule = ["---:" if self._is_numeric(column) else "---" for column in range(len(self.headers))]
        headers, *rows = ([markdown_text(cell) for cell in row] for row in (self.headers, *self.rows))
        body = "\n".join(f"| {' | '.join(row)} |" for row in (headers, rule, *rows))
        return "\n\n".join([f"**{markdown_text(self.title)}**", body, *map(markdown_text, self.notes)]) + "\n"

    _repr_markdown_ = markdown


def write_csv(rows: Sequence[Mapping[str, object]], path: Path | str, force: bool = False) -> None:
    with atomic_output(Path(path), force) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
