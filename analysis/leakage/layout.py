"""Tables that do not say which way their traces run. Read the wrong way, they hide any leak."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leaklab.traces import InputError, TraceSet
from leaklab.traces.formats.contents import GUESSED_LAYOUT
from leaklab.traces.samples import transposed


def is_open(sets: Sequence[TraceSet], labels: int | None) -> bool:
    """Whether nothing settles the direction: not the file, the number of `labels`, or the other file."""
    guessed = [each for each in sets if each.attributes.get(GUESSED_LAYOUT)]
    if not guessed:
        return False
    count, width = guessed[0].samples.shape
    if len(sets) == 1:
        return labels is not None and (labels != count or count == width)
    return len(guessed) == 2 or count == width or any(each.samples.shape[1] != width for each in sets)


def other_way(sets: Sequence[TraceSet]) -> list[TraceSet]:
    """Two tables that were read one trace a row, as arrays are, with one a column. Others are refused."""
    if len(sets) == 1 or any(each.attributes.get(GUESSED_LAYOUT) == "columns" for each in sets):
        raise unsettled(sets)
    return [_turned(each) if each.attributes.get(GUESSED_LAYOUT) else each for each in sets]


def _turned(traces: TraceSet) -> TraceSet:
    count, width = traces.samples.shape
    return replace(traces, samples=transposed(traces.samples), lengths=np.full(width, count), attributes={})


def unsettled(sets: Sequence[TraceSet]) -> InputError:
    guessed = next(each for each in sets if each.attributes.get(GUESSED_LAYOUT))
    rows, columns = guessed.samples.shape[:: 1 if guessed.attributes[GUESSED_LAYOUT] == "rows" else -1]
    return InputError(
        f"a table of {rows:,} rows and {columns:,} columns does not say which of them are its traces, and "
        "the verdict depends on that; pass --channel rows or --channel columns (in a gate, set channel)"
    )
