"""The benchmarks' tables, as plain text."""

from collections.abc import Iterable, Sequence


def print_columns(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [headers, *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
