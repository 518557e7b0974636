"""Writing a whole set in any format, and converting between formats."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from .errors import InputError
from .formats import writer_for
from .formats.guessed import guess_notes
from .inputs import guarding_inputs, note_input
from .opening import open_traces
from .output import atomic_output, check_output
from .progress import Progress
from .samples import cropped
from .traceset import Source, TraceSet

Unequal = Literal["pad", "cut"]


@dataclass(frozen=True)
class Saved:
    path: Path
    traces: int
    samples: int
    source: Source
    notes: list[str]  # what the format could not hold as it was


@guarding_inputs()
def save_traces(
    traces: TraceSet,
    path: str | Path,
    *,
    unequal: Unequal | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Saved:
    """Stream a set to a file whose suffix gives the format.

    .npy and .trs have one length for all traces. If the lengths differ, `unequal` must say whether to pad
    them with zeros or to cut them to the shortest.
    """
    path = Path(path)
    if traces.origin:
        note_input(traces.origin)
    writer = writer_for(path)
    check_output(path, force)
    if not len(traces) or not traces.lengths.min():
        raise InputError(f"cannot write {path}: there are no traces, or one has no samples")
    shortest, longest, notes = int(traces.lengths.min()), int(traces.lengths.max()), []
    if shortest < longest and (unequal == "cut" or not writer.keeps_lengths):
        notes.append(_equalising_note(traces, path, unequal))
        longest = shortest if unequal == "cut" else longest
        traces = replace(traces, lengths=np.full(len(traces), longest, np.int64))
    traces = replace(traces, samples=cropped(traces.samples, range(len(traces)), range(longest)))
    with atomic_output(path, force) as scratch:
        notes += writer.write(scratch, traces, progress)
    lost = [name for name in traces.attributes if name not in ("source", "format_version")]
    if lost and not writer.keeps_attributes:
        notes.append(f"{path.suffix} cannot hold these attributes: {', '.join(lost)}")
    notes += [*guess_notes(traces), *traces.notes]
    if traces.unfinished:
        notes.append("the capture of this set is unfinished")
    return Saved(path, len(traces), longest, traces.source, notes)


def _equalising_note(traces: TraceSet, path: Path, unequal: Unequal | None) -> str:
    shortest, longest = traces.lengths.min(), traces.lengths.max()
    problem = f"the traces have {shortest:,} to {longest:,} samples"
    if unequal == "cut":
        return f"{problem}, and were cut to {shortest:,}: their ends and any timing leak are not in the file"
    if unequal == "pad":
        return (
            f"{problem}, and {path.suffix} has one length, so the shorter ones end in zeros that are not "
            "samples; `--unequal cut` cuts them instead, and .h5, .npz and .csv keep each length"
        )
    raise InputError(f"{problem}, and {path.suffix} has one length; set `unequal` to 'pad' or 'cut'")


@guarding_inputs()
def convert_traces(
    source: str | Path,
    target: str | Path,
    *,
    channel: str | None = None,
    delimiter: str | None = None,
    skip_rows: int = 0,
    unequal: Unequal | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Saved:
    """Open any trace file and save it as `save_traces` does."""
    note_input(Path(source))
    writer_for(Path(target))
    check_output(Path(target), force)
    with open_traces(source, channel, delimiter=delimiter, skip_rows=skip_rows) as traces:
        return save_traces(traces, target, unequal=unequal, force=force, progress=progress)
