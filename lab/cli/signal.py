"""`filter`, `resample`, `align` and `cut`: new trace files from old."""

import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import leaklab.traces
from leaklab import analysis
from leaklab.traces import InputError, check_output

from .command import Outcome, progress_bar, say
from .files import saved_outcome
from .options import Channel, Force, NewFile, PlotFile, SampleWindow, TraceFile
from .recorded import Recorded

if TYPE_CHECKING:
    from leaklab.traces import TraceSet

_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}
_UNLIKE = 0.5  # the correlation below which a trace may not have found its place


def filter_file(
    file: TraceFile,
    out: NewFile,
    lowpass: Annotated[
        str | None, Option(metavar="F", help="Keep what is below: 0.05 of the sample rate, or 2MHz.")
    ] = None,
    highpass: Annotated[str | None, Option(metavar="F", help="Keep what is above, likewise.")] = None,
    channel: Channel = None,
    force: Force = False,
) -> Outcome:
    """Filter traces, with no delay."""

    with _open(file, channel, out, force) as traces:
        edges = {"lowpass": _cut_off(lowpass, traces), "highpass": _cut_off(highpass, traces)}
        return _save(analysis.filter_traces(traces, **edges), out, force, edges)


def resample(
    file: TraceFile,
    out: NewFile,
    ratio: Annotated[str, Option(help="New samples for each old one, such as 1/8 or 2.5.")],
    channel: Channel = None,
    force: Force = False,
) -> Outcome:
    """Change the sample rate of traces."""
    with _open(file, channel, out, force) as traces:
        return _save(analysis.resample(traces, ratio), out, force, {"ratio": ratio})


def align(
    file: TraceFile,
    out: NewFile,
    elastic: Annotated[bool, Option("--elastic", help="Let the shift change along each trace.")] = False,
    reference: Annotated[int, Option(help="The trace that the others are matched to.")] = 0,
    window: Annotated[
        str | None, Option(metavar="A:B", help="The samples of it to match. Default: its middle half.")
    ] = None,
    max_shift: Annotated[int | None, Option(help="In samples. Default: a quarter of the trace.")] = None,
    channel: Channel = None,
    plot: PlotFile = None,
    force: Force = False,
) -> Outcome:
    """Bring traces into step with one of them."""
    with _open(file, channel, out, force) as traces:
        with progress_bar("Matching") as progress:
            found = analysis.align(
                traces,
                reference=reference,
                window=window,
                max_shift=max_shift,
                elastic=elastic,
                progress=progress,
            )
        if not elastic and (unlike := int((found.likeness < _UNLIKE).sum())):
            say(f"note: {unlike} traces are unlike the reference (r < {_UNLIKE}); try --window or --elastic")
        facts = {"shifts": found.shifts.tolist(), "likeness": found.likeness.round(4).tolist(), "plot": plot}
        outcome = _save(found.traces, out, force, facts)
        if plot:
            analysis.save_figure(analysis.plot_alignment(found), plot, force)
    return outcome


def cut(
    file: TraceFile,
    out: NewFile,
    stride: Annotated[int | None, Option(help="Cut every so many samples.")] = None,
    pattern: Annotated[
        str | None,
        Option(metavar="A:B", help="Cut wherever a trace resembles these samples of the reference."),
    ] = None,
    function: Annotated[str | None, Option(help="Cut out each call of this function.")] = None,
    length: Annotated[
        int | None, Option(help="Samples in a piece. Default: the stride's, the pattern's or the call's.")
    ] = None,
    window: SampleWindow = None,
    reference: Annotated[int, Option(help="The trace that has the pattern.")] = 0,
    likeness: Annotated[float, Option(help="The least correlation with the pattern.")] = 0.7,
    firmware: Annotated[Path | None, Option(help="For --function: the config of what was recorded.")] = None,
    key: Annotated[
        str | None, Option(help="For --function: our firmware's key file, or hex for your secret fields.")
    ] = None,
    *,
    recorded: Recorded,
    channel: Channel = None,
    force: Force = False,
) -> Outcome:
    """Cut long traces into one trace for each operation."""
    if [stride, pattern, function].count(None) != 2:
        raise InputError("cut by one of --stride, --pattern and --function")
    if function is None and (firmware or key or recorded):
        raise InputError("the options that say what was recorded, such as --firmware, go with --function")
    with _open(file, channel, out, force) as traces:
        with progress_bar("Finding") as progress:
            common: dict[str, Any] = {"length": length, "window": window, "progress": progress}
            if function is not None:
                comparison = recorded.aligned(traces, firmware, key)
                found = leaklab.cut_at_function(
                    traces, function, firmware=firmware, key=key, comparison=comparison, **common
                )
            else:
                found = analysis.cut(
                    traces, stride=stride, pattern=pattern, reference=reference, likeness=likeness, **common
                )
        counts = Counter(found.metadata["trace"].tolist())
        fewest, most = min(counts[row] for row in range(len(traces))), max(counts.values())
        if fewest < most:
            say(f"note: the traces gave from {fewest:,} to {most:,} pieces each")
        return _save(found, out, force, {"fewest_pieces": fewest, "most_pieces": most})


def _open(file: Path, channel: str | None, out: Path, force: bool) -> "TraceSet":
    from leaklab.traces.formats import writer_for

    writer_for(out)
    check_output(out, force)
    return leaklab.open_traces(file, channel)


def _save(traces: "TraceSet", out: Path, force: bool, facts: dict[str, Any]) -> Outcome:
    with progress_bar("Writing") as progress:
        saved = leaklab.traces.save_traces(traces, out, unequal="pad", force=force, progress=progress)
    return saved_outcome(saved, f"; {traces.attributes['processing'][-1]}", **facts)


def _cut_off(text: str | None, traces: "TraceSet") -> float | None:
    """A frequency as a fraction of the sample rate."""
    if text is None:
        return None
    match = re.fullmatch(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?)\s*(?:([kmg]?)(hz))?\s*", text.lower())
    if not match:
        raise InputError(
            f"{text!r} is not a frequency; write a fraction of the sample rate, as 0.05, or 2MHz"
        )
    if not match[3]:
        return float(match[1])
    if not (rate := traces.attributes.get("sample_rate")):
        raise InputError(f"the file gives no sample rate, so write {text} as a fraction of it, such as 0.05")
    return float(match[1]) * _PREFIXES[match[2]] / rate


COMMANDS = {"filter": filter_file, "resample": resample, "align": align, "cut": cut}
