"""`info`, `plot` and `convert`: looking at trace files."""

import json
import re
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import leaklab.traces
from leaklab import analysis
from leaklab.traces import InputError

from .command import Outcome, progress_bar, say
from .numbers import parse_numbers
from .options import Channel, Force, NewFile, SampleWindow, TraceFile, TraceIndex


class Unequal(StrEnum):
    PAD = "pad"
    CUT = "cut"


def info(file: TraceFile, channel: Channel = None) -> Outcome:
    """Describe a trace file: its size, source, channels and metadata."""
    facts = leaklab.traces.describe_traces(file, channel)
    rows = _info_rows(facts)
    width = min(24, max(len(name) for name, _ in rows))
    lines = (f"{name:{width}}  {value}" for name, value in rows)
    return Outcome(facts, "\n".join("".join(filter(str.isprintable, line)) for line in lines))


def _info_rows(facts: dict[str, Any]) -> list[tuple[str, object]]:
    attributes = dict(facts["attributes"] or {})
    rows: list[tuple[str, object]] = [(key, facts[key]) for key in ("file", "format", "source")]
    if facts["channel"]:
        shortest = f"{facts['shortest']:,} to " if facts["shortest"] < facts["samples"] else ""
        rows += [("traces", f"{facts['traces']:,}"), ("samples", f"{shortest}{facts['samples']:,} a trace")]
        rows.append(("values", _values(facts)))
    if facts["channel"] in ("rows", "columns") and "guessed_layout" not in attributes:
        other = "columns" if facts["channel"] == "rows" else "rows"
        rows.append(("layout", f"traces are {facts['channel']}; --channel {other} reads it the other way"))
    if facts["unfinished"]:
        planned = f"{attributes['planned_traces']:,} were planned; " if "planned_traces" in attributes else ""
        rows.append(("unfinished", f"{planned}capture --resume continues it"))
    if facts["sample_rate"]:
        rows.append(("sample rate", f"{facts['sample_rate']:,.10g} a second"))
    if facts["metadata"]:
        rows.append(("metadata", ", ".join(f"{name} ({kind})" for name, kind in facts["metadata"].items())))
    for name, value in attributes.items():
        if name not in ("source", "sample_rate", "unit", "guessed_layout"):
            text = value if isinstance(value, str) else json.dumps(value)
            rows.append((name, text if len(text) <= 100 else f"{text[:97]}..."))
    if len(facts["channels"]) > 1:
        rows.append(("channels", f"{facts['channel_count']}; pick one with --channel"))
        rows += [
            (f"  {each['name']}", f"{each['traces']:,} x {each['samples']:,} samples, {_values(each)}")
            for each in facts["channels"]
        ]
    return rows + [("note", note) for note in facts["notes"]]


def _values(facts: dict[str, Any]) -> str:
    span = ", from {:.6g} to {:.6g}".format(*facts["range"]) if facts["range"] else ""
    return f"{facts['dtype']}{span} {facts['unit'] or ''}".rstrip()


def plot(
    file: TraceFile,
    trace: TraceIndex = 0,
    window: SampleWindow = None,
    channel: Channel = None,
    out: Annotated[
        Path | None, Option("--out", help="A .png, .svg or .pdf file; by default a .png beside the traces.")
    ] = None,
    force: Force = False,
    several: Annotated[
        str | None,
        Option("--traces", metavar="LIST", help="Overlay these and draw their mean: 0:10, or all."),
    ] = None,
    mean: Annotated[bool, Option("--mean", help="The same as --traces all.")] = False,
) -> Outcome:
    """Draw one trace, or several and their mean."""
    from leaklab.analysis.plots.canvas import check_figure_path

    several = several or ("all" if mean else None)
    if several and trace:
        raise InputError("give --trace for one trace or --traces for several, not both")
    out = out or _plot_name(file, channel, trace and f"trace{trace}", several and f"traces{several}", window)
    check_figure_path(out, force)
    with leaklab.open_traces(file, channel) as traces, progress_bar("Reading") as progress:
        name = file.resolve().name + (f", channel {channel}" if channel else "")
        if several:
            rows = parse_numbers("--traces", several, len(traces))
            figure = analysis.plot_traces(traces, rows, window, name, progress)
        else:
            figure = analysis.plot_trace(traces, trace, window, name, progress)
        analysis.save_figure(figure, out, force)
    drawn = f"{len(rows):,} traces" if several else f"trace {trace}"
    facts = {"plot": out, "traces": len(traces), "samples": traces.samples.shape[1], "source": traces.source}
    return Outcome({**facts, "trace": trace}, f"Drew {drawn} ({traces.source}) to {out}")


def _plot_name(file: Path, *choices: object) -> Path:
    """Beside the file, and different for each part of it."""
    file = file if file.name not in ("", "..") else file.resolve()
    parts = (re.sub(r"\W+", "-", str(choice)) for choice in choices if choice)
    return file.parent / f"{'-'.join([file.stem, *parts])}.png"


def convert(
    file: TraceFile,
    out: NewFile,
    channel: Channel = None,
    unequal: Annotated[
        Unequal,
        Option(help="Traces of unequal length: `pad` with zeros in .npy and .trs, or `cut` to the shortest."),
    ] = Unequal.PAD,
    force: Force = False,
) -> Outcome:
    """Write traces in another format, chosen by the suffix."""
    with progress_bar("Converting") as progress:
        saved = leaklab.traces.convert_traces(
            file, out, channel=channel, unequal=unequal.value, force=force, progress=progress
        )
    return saved_outcome(saved)


def saved_outcome(saved: "leaklab.traces.Saved", how: str = "", **facts: Any) -> Outcome:
    for note in saved.notes:
        say(f"note: {note}")
    text = f"Wrote {saved.traces:,} x {saved.samples:,} samples ({saved.source}{how}) to {saved.path}"
    return Outcome(asdict(saved) | facts, text)


COMMANDS = {"info": info, "plot": plot, "convert": convert}
