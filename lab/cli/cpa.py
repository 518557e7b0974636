"""`cpa`: a key from many traces and their inputs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import leaklab.traces
from leaklab import analysis
from leaklab.traces import InputError

from .command import Outcome, progress_bar, unmodelled_lines
from .numbers import parse_numbers
from .options import Channel, Force, PlotFile, SampleWindow, TraceFile
from .recorded import is_file

if TYPE_CHECKING:
    from leaklab.analysis import CpaResult
    from leaklab.traces import TraceSet

_MODEL_HELP = (
    "aes-sbox, aes-sbox-distance, aes-last-round, aes-last-round-distance, "
    "or FILE.py:FUNCTION, which takes (value, guess)."
)


def cpa(
    file: TraceFile,
    model: Annotated[str, Option(help=_MODEL_HELP)] = "aes-sbox",
    value: Annotated[
        str | None,
        Option(help="The input: a field, or a file with a row a trace. Default: `plaintext` or `input`."),
    ] = None,
    chosen: Annotated[
        str | None, Option("--bytes", metavar="LIST", help="Only these bytes, such as 0:4,7.")
    ] = None,
    truth: Annotated[
        str | None, Option(help="The true key, to rank it: hex, a file of that, or a field such as `key`.")
    ] = None,
    curve: Annotated[bool, Option(help="With --truth, rank the key on fewer traces too.")] = True,
    window: SampleWindow = None,
    channel: Channel = None,
    plot: PlotFile = None,
    force: Force = False,
) -> Outcome:
    """Recover a key by correlation power analysis, a byte at a time."""
    from leaklab.analysis.attacks.cpa.inputs import byte_rows
    from leaklab.analysis.attacks.cpa.models import hypotheses_of

    with leaklab.open_traces(file, channel) as traces, progress_bar("Correlating") as progress:
        predicts = hypotheses_of(model)
        inputs = byte_rows(traces, _values(traces, value), predicts.fields)
        result = analysis.cpa(
            traces,
            predicts,
            values=inputs,
            key_bytes=None if chosen is None else parse_numbers("--bytes", chosen, inputs.shape[1]),
            truth=_truth(traces, truth),
            curve=curve,
            window=window,
            progress=progress,
        )
    if plot:
        analysis.save_figure(analysis.plot_cpa(result), plot, force)
    lines = [*_rows(result), "", *result.account(), *unmodelled_lines(result.unmodelled)]
    return Outcome({**result.to_json(), "plot": plot}, "\n".join(lines))


def _rows(result: "CpaResult") -> list[str]:
    rows = ["byte  guess        r     sample  likely" + ("  rank" if result.rank else "")]
    for each in result.key_bytes:
        row = f"{each.byte:4}     {each.guess:02x}  {each.correlation:7.4f}  {each.sample:9}"
        rows.append(f"{row}  {each.probability:6.1%}  {each.rank or '':4}".rstrip())
    return rows


def _is_file(traces: "TraceSet", text: str | None) -> bool:
    return text is not None and text not in traces.metadata and is_file(text)


def _values(traces: "TraceSet", value: str | None) -> Any:
    if value is None or not _is_file(traces, value):
        return value
    rows = leaklab.traces.read_byte_rows(Path(value))
    return rows[0] if len(rows) == 1 else rows


def _truth(traces: "TraceSet", truth: str | None) -> Any:
    if truth is None or not _is_file(traces, truth):
        return truth
    rows = leaklab.traces.read_byte_rows(Path(truth))
    if rows.shape[1] == 1:
        return rows
    if (rows != rows[0]).any():
        raise InputError(f"{truth} holds different keys, and CPA needs one")
    return rows[0]


COMMANDS = {"cpa": cpa}
