"""What a trace file holds, as JSON values."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .formats import read_contents
from .formats.guessed import guess_notes
from .opening import open_channel, pick_channel
from .selection import Selection
from .traceset import TraceSet

# Up to here all samples are read, which takes a moment and shows damage anywhere in the file.
_CHECKED_SAMPLES = 1 << 26
_DESCRIBED_CHANNELS = 32


def describe_traces(
    path: str | Path, channel: str | None = None, *, delimiter: str | None = None, skip_rows: int = 0
) -> dict[str, Any]:
    """Describe a file and its channels. Where none is picked, the top level has what they all agree on."""
    path, selection = Path(path), Selection(channel, delimiter, skip_rows)
    with ExitStack() as stack:
        contents = read_contents(path, stack, selection)
        picked = pick_channel(path, contents, selection)
        names = dict.fromkeys([*list(contents.channels)[:_DESCRIBED_CHANNELS], *([picked] if picked else [])])
        channels = {name: _describe(open_channel(path, contents, name, bool(selection))) for name in names}
    first, *rest = [channels[picked]] if picked else channels.values()
    shared = {
        key: value if all(each[key] == value for each in rest) else None for key, value in first.items()
    }
    shared["notes"] = list(dict.fromkeys(note for each in (first, *rest) for note in each["notes"]))
    listed = [
        {"name": name, **{key: each[key] for key in ("traces", "samples", "dtype", "unit", "range")}}
        for name, each in channels.items()
    ]
    return {
        "file": str(path),
        "format": contents.format,
        **shared,
        "channel": picked,
        "channel_count": len(contents.channels),
        "channels": listed,
    }


def _describe(traces: TraceSet) -> dict[str, Any]:
    count, width = traces.samples.shape
    return {
        "traces": count,
        "samples": width,
        "shortest": int(traces.lengths.min(initial=width)),
        "dtype": traces.samples.dtype.name,
        "source": traces.source,
        "unfinished": traces.unfinished,
        "sample_rate": traces.attributes.get("sample_rate"),
        "unit": traces.attributes.get("unit"),
        "range": _range(traces),
        "metadata": {name: _kind(field) for name, field in traces.metadata.items()},
        "attributes": dict(traces.attributes),
        "notes": [*guess_notes(traces), *traces.notes],
    }


def _kind(field: NDArray[Any]) -> str:
    if field.dtype == object:
        return "variable"
    return f"{'text' if field.dtype.kind in 'SU' else field.dtype.name}{list(field.shape[1:]) or ''}"


def _range(traces: TraceSet) -> list[float] | None:
    """The lowest and highest finite sample, if the set is small enough to read."""
    count, width = traces.samples.shape
    if count * width > _CHECKED_SAMPLES:
        return None
    extremes = []
    for row, column, block in traces.blocks():
        valid = np.arange(column, column + block.shape[1]) < traces.lengths[row : row + len(block), None]
        if (values := block[valid & np.isfinite(block)]).size:
            extremes += [values.min(), values.max()]
    kind = float if traces.samples.dtype.kind == "f" else int
    return [kind(min(extremes)), kind(max(extremes))] if extremes else None
