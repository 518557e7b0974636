"""Text: the CSV files of scopes, and bare tables with one trace a row or a column."""

import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from ...errors import damaged
from ...progress import Progress
from ...samples import Lazy, transposed
from ...selection import Selection
from ...traceset import BLOCK_SAMPLES, Source, TraceSet
from ..contents import Contents
from .header import read_header
from .layout import Layout, trimmed
from .table import Table, read_table

_OURS = re.compile(
    r"leaklab: (\d+) (simulated|measured|imported) traces? of ((?:u?int|float)\d+) with (\d+) samples "
    r"in all - one a (row|column)"
)


def read(path: Path, stack: ExitStack, options: Selection) -> Contents:
    table = read_table(path, stack, options)
    for row in table.header:
        if match := _OURS.fullmatch(" ".join(row)):
            ours = Contents.single("leaklab CSV", _ours(path, table, match))
            return replace(ours, others={f"{match[5]}s": ours.channels["traces"]})
    return Layout(path, table, read_header(table)).contents()


def _ours(path: Path, table: Table, match: re.Match[str]) -> TraceSet:
    count, source, dtype, total, way = match.groups()
    if not table.ends_with_newline:
        raise damaged(path, "it ends in the middle of a row")
    traces = trimmed(path, table.values if way == "row" else transposed(table.values), way)
    if (len(traces), traces.lengths.sum()) != (int(count), int(total)):
        raise damaged(path, f"its first line declares {count} traces with {total} samples in all")
    samples = Lazy(traces.samples.shape, np.dtype(dtype), lambda rows, columns: traces.samples[rows, columns])
    return replace(traces, samples=samples, source=cast(Source, source))


def write(path: Path, traces: TraceSet, progress: Progress | None) -> list[str]:
    """One trace a row, each with its own length. A single trace is a column, which spreadsheets can hold."""
    single, dtype, total = len(traces) == 1, traces.samples.dtype, traces.lengths.sum()
    separator, spell = "\n" if single else ",", "{:.9g}".format if dtype == np.float32 else repr
    with path.open("w", encoding="ascii") as stream:
        stream.write(
            f"# leaklab: {len(traces)} {traces.source} trace{'' if single else 's'} of {dtype.name} "
            f"with {total} samples in all - one a {'column' if single else 'row'}\n"
        )
        for first, column, block in traces.blocks(progress, BLOCK_SAMPLES >> 4):
            for length, row in zip(traces.lengths[first:], block, strict=False):
                if length > column:
                    stream.write(separator.join(map(spell, row[: length - column].tolist())))
                    stream.write("\n" if length <= column + len(row) else separator)
    return [f".csv cannot hold this metadata: {', '.join(traces.metadata)}"] if traces.metadata else []
