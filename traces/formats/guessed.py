"""Sets whose direction was guessed from the shape of a text table, and the files converted from them."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..samples import transposed
from ..traceset import TraceSet
from .contents import GUESSED_LAYOUT, Contents


def guess_notes(traces: TraceSet) -> list[str]:
    if GUESSED_LAYOUT not in traces.attributes:
        return []
    return [
        f"that the traces are the table's {traces.attributes[GUESSED_LAYOUT]} was guessed from its shape; "
        "say which they are with --channel rows or --channel columns"
    ]


def stored_set(path: Path, format: str, traces: TraceSet) -> Contents:
    """A set that leaklab wrote. If it rests on a guess, `rows` and `columns` settle that, as in the table."""
    contents = Contents.single(format, traces)
    if GUESSED_LAYOUT not in traces.attributes:
        return contents
    return replace(
        contents, others={way: partial(_settled, path, traces, way) for way in ("rows", "columns")}
    )


def _settled(path: Path, traces: TraceSet, way: str) -> TraceSet:
    attributes = dict(traces.attributes)
    if attributes.pop(GUESSED_LAYOUT) == way:
        return replace(traces, attributes=attributes)
    if attributes.get("processing") or traces.metadata or (np.diff(traces.lengths) > 0).any():
        raise InputError(
            f"{path} was changed after its table was read the other way; make it again with --channel {way}"
        )
    attributes.pop("sample_rate", None)
    shorter = np.searchsorted(traces.lengths[::-1], np.arange(traces.samples.shape[1]), side="right")
    lengths = (len(traces) - shorter).astype(np.int64)
    return replace(traces, samples=transposed(traces.samples), lengths=lengths, attributes=attributes)
