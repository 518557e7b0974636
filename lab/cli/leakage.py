"""`tvla` and `snr`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import leaklab.traces
from leaklab import analysis
from leaklab.traces import InputError

from .command import VERDICT_STATUS, Outcome, progress_bar, unmodelled_lines
from .options import Channel, ClusterAddress, Force, PlotFile, SampleWindow, TraceFile
from .recorded import Recorded, hex_or_rows

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from leaklab.traces import TraceSet

_VALUE_HELP = (
    "An intermediate value: a field of the traces, such as input; a file with a row a trace; or aes-sbox, "
    "aes-sbox-distance or aes-last-round."
)

Byte = Annotated[int | None, Option("--byte", help="Which byte of the value, from 0; -1 is the last.")]


def tvla(
    file: Annotated[Path, Argument(help="Labelled traces, or the fixed class alone.", show_default=False)],
    random: Annotated[Path | None, Argument(help="The random class, if it has a file of its own.")] = None,
    labels: Annotated[Path | None, Option(help="A file with 0 (fixed) or 1 (random) for each trace.")] = None,
    order: Annotated[int, Option(help="Test every order up to this one, at most 3.")] = 1,
    alpha: Annotated[float, Option(help="The chance that noise alone fails the whole test.")] = 1e-5,
    rule: Annotated[
        str, Option(help="corrected, for the traces' length; or classic, 4.5 in two halves.")
    ] = "corrected",
    window: SampleWindow = None,
    curve: Annotated[int, Option(help="Follow t against the number of traces, at this many points.")] = 0,
    step: Annotated[float | None, Option(help="The distance between ADC codes, if not the one seen.")] = None,
    value: Annotated[str | None, Option(help=f"{_VALUE_HELP} Makes the test a specific one.")] = None,
    byte: Byte = None,
    bit: Annotated[int | None, Option(help="Split by this bit of the value, not by its weight.")] = None,
    equals: Annotated[str | None, Option(metavar="HEX", help="Split into this value and all others.")] = None,
    locate: Annotated[
        bool, Option("--locate", help="Rank the code that leaks, and give the causes.")
    ] = False,
    key: Annotated[
        str | None, Option(help="The key, if the traces cannot give it: its file, or hex for your firmware.")
    ] = None,
    firmware: Annotated[
        Path | None, Option(help="Your firmware's config: for imported traces, or if it has moved.")
    ] = None,
    model: Annotated[
        str | None, Option(help="For --locate on a recording: the model to align by. Default: the chip's.")
    ] = None,
    *,
    recorded: Recorded,
    channel: Channel = None,
    cluster: ClusterAddress = None,
    plot: PlotFile = None,
    force: Force = False,
) -> Outcome:
    """Test whether two classes of traces differ. Exits with 0 for a pass, 1 for a leak, 3 if inconclusive."""
    if value is None and (byte, bit, equals) != (None, None, None):
        raise InputError("--byte, --bit and --equals split by an intermediate value; name it with --value")
    if value is not None and (labels or random):
        raise InputError("--value makes the classes itself; give it one file and no --labels")
    if random and random.exists() and file.samefile(random):
        raise InputError(f"{file} is given as both classes, so no test could tell them apart")
    if (locate or firmware) and random:
        raise InputError("--locate and --firmware take one file, with --labels if it has none")
    aligning = model or replace(recorded, field=None)
    if not locate and (aligning or ((key or recorded.field) and not _is_keyed(value))):
        raise InputError(
            "--key, --field, --call, --target, --model, --samples-per-cycle and --cycle go with --locate"
        )
    classes = leaklab.traces.read_labels(labels) if labels else None
    with leaklab.open_traces(file, channel) as traces, progress_bar("testing") as progress:
        if value is not None:
            values = _values(traces, value, byte, key, firmware, recorded)
            classes = analysis.partition(values, bit=bit, equals=_hex(equals))
        comparison = recorded.aligned(traces, firmware, key, model) if locate else None
        test = (
            partial(analysis.tvla, traces)
            if cluster is None
            else partial(leaklab.tvla_on_cluster, cluster, file)
        )
        result = test(
            classes,
            random=random,
            order=order,
            alpha=alpha,
            rule=rule.lower(),
            window=window,
            curve=curve,
            step=step,
            channel=channel,
            progress=progress,
        )
        if traces.source == "simulated" and not random:
            result = leaklab.check_in_step(traces, result, classes, firmware=firmware)
        culprits = None
        if locate:
            how: dict[str, Any] = {"firmware": firmware, "key": key, "comparison": comparison}
            culprits = leaklab.locate_leaks(traces, result, classes, progress=progress, **how)
    lines = [result.summary(), *(f"Note: {note}." for note in result.notes)]
    lines += unmodelled_lines(result.unmodelled)
    lines += [culprits.text()] if culprits and (culprits.found or culprits.notes) else []
    for point in result.curve:
        peaks = (f"order {each.order}: {each.max_t:7.2f} ({each.threshold:.2f})" for each in point.orders)
        lines.append(f"{point.traces:>9,} traces, largest |t| (threshold) at {', '.join(peaks)}")
    if plot:
        analysis.save_figure(analysis.plot_tvla(result), plot, force)
    data = {**result.to_json(), "plot": plot, **({"culprits": culprits.to_json()} if culprits else {})}
    return Outcome(data, "\n".join(lines), VERDICT_STATUS[result.verdict])


def snr(
    file: TraceFile,
    value: Annotated[str, Option(help=_VALUE_HELP, show_default=False)],
    byte: Byte = None,
    key: Annotated[
        str | None, Option(help="For a value of AES: the key in hex, if the file lacks it.")
    ] = None,
    weight: Annotated[bool, Option("--weight", help="Group by Hamming weight; needs fewer traces.")] = False,
    window: SampleWindow = None,
    channel: Channel = None,
    plot: PlotFile = None,
    force: Force = False,
) -> Outcome:
    """Find where an intermediate value shows, by each sample's signal-to-noise ratio."""
    with leaklab.open_traces(file, channel) as traces, progress_bar("measuring") as progress:
        values = _values(traces, value, byte, key, None, Recorded())
        result = analysis.snr(
            traces, analysis.hamming_weight(values) if weight else values, window=window, progress=progress
        )
    if plot:
        analysis.save_figure(analysis.plot_snr(result), plot, force)
    return Outcome({**result.to_json(), "plot": plot}, result.summary())


def _is_keyed(value: str | None) -> bool:
    from leaklab.analysis.leakage.keyed import KEYED

    return value is not None and value.lower() in KEYED


def _keys(traces: "TraceSet", key: str | None, firmware: Path | None, recorded: Recorded) -> Any:
    """From the command line; or else each run's own, where the runs can be made again."""
    if key is not None:
        return hex_or_rows(key)
    if not (firmware or recorded.field or "firmware_config" in traces.attributes):
        return None
    runs = recorded.runs(traces, firmware)
    secrets = [runs.subject.secrets(runs.values(row)) for row in range(len(traces))]
    if unknown := set(runs.unknown).intersection(*secrets[:1]):
        raise InputError(f"nothing gives {' or '.join(sorted(unknown))}; give the key in hex with --key")
    return [list(b"".join(each.values())) for each in secrets]


def _values(
    traces: "TraceSet",
    value: str,
    byte: int | None,
    key: str | None,
    firmware: Path | None,
    recorded: Recorded,
) -> "NDArray[Any]":
    if value not in traces.metadata and _is_keyed(value):
        keys = _keys(traces, key, firmware, recorded)
        return analysis.intermediate(traces, analysis.keyed_values(traces, value, keys), byte)
    if value in traces.metadata or not Path(value).is_file():
        return analysis.intermediate(traces, value, byte)
    with leaklab.open_traces(Path(value)) as file:
        table = file.samples[:, :]
    return analysis.intermediate(traces, table[0] if len(table) == 1 else table, byte)


def _hex(text: str | None) -> int | None:
    try:
        return None if text is None else int(text, 16)
    except ValueError:
        raise InputError(f"--equals takes a hex number, such as 3f, not {text!r}") from None


COMMANDS = {"tvla": tvla, "snr": snr}
