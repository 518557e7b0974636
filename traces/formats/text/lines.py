"""A text file as numbered lines."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ...limits import MAX_LINE_CHARACTERS, check_count
from ...selection import Selection

Line = tuple[int, str]  # with its number in the file


@contextmanager
def open_lines(path: Path, options: Selection) -> Iterator[Iterator[Line]]:
    """The lines that are neither skipped nor empty. The text is UTF-8, unless it starts as UTF-16 does."""
    with path.open("rb") as stream:
        encoding = json.detect_encoding(stream.read(4))
    with path.open(encoding=encoding, errors="replace") as text:
        yield _lines(path, text, options)


def _lines(path: Path, stream: IO[str], options: Selection) -> Iterator[Line]:
    empty = f' \t\n,;"{options.delimiter or ""}'
    for index, line in enumerate(iter(lambda: stream.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_LINE_CHARACTERS:
            check_count(f"line {index} of {path}", len(line), MAX_LINE_CHARACTERS, "or more characters")
        if index > options.skip_rows and line.lstrip(empty):
            yield index, line
