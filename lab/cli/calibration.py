"""`compare`, `fit` and `calibrate`."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import leaklab
from leaklab import analysis
from leaklab.traces import InputError, check_output, guarding_inputs

from .command import Outcome, Status, progress_bar, unmodelled_lines
from .options import Channel, Force, PlotFile, Seed, TraceFile
from .recorded import Recorded

if TYPE_CHECKING:
    from leaklab.calibration import Comparison

_FIRMWARE = "The config of the program that was recorded; a file from `capture` knows its own."

KeyOption = Annotated[
    str | None, Option("--key", help="Hex or a file for the secret fields; for our firmware, its key file.")
]
InputOption = Annotated[
    str | None, Option("--input", help="Hex for the random fields, or a file with a row a trace.")
]
ModelFile = Annotated[Path, Option("--out", help="The model's file, such as board.toml.", show_default=False)]
Base = Annotated[str | None, Option(help="The model for what the data cannot show. Default: the chip's own.")]


def compare(
    file: TraceFile,
    firmware: Annotated[Path | None, Option(help=_FIRMWARE)] = None,
    model: Annotated[str | None, Option(help="A shipped model or a file. Default: the chip's own.")] = None,
    secret: KeyOption = None,
    inputs: InputOption = None,
    *,
    recorded: Recorded,
    channel: Channel = None,
    plot: PlotFile = None,
    force: Force = False,
) -> Outcome:
    """Simulate a recording's own runs and score the model. Exits with 3 for a wrong program or inputs."""
    with leaklab.open_traces(file, channel) as traces:
        runs = recorded.runs(traces, firmware, secret, inputs)
        result = recorded.compare(traces, runs, model)
        plot = None if result.mean_r is None else plot
        if plot:
            from leaklab.calibration.plot import plot_comparison

            analysis.save_figure(plot_comparison(result), plot, force)
        lines = [result.summary(), *unmodelled_lines(runs.bench.unmodelled)]
        status = Status.DONE if result.matches and result.mean_r is not None else Status.INCONCLUSIVE
        return Outcome({**result.to_json(), "plot": plot}, "\n".join(lines), status)


def fit(
    files: Annotated[list[Path], Argument(help="Recordings of one kind of chip.", show_default=False)],
    out: ModelFile,
    firmware: Annotated[list[Path] | None, Option(help=f"{_FIRMWARE} Once, or once for each file.")] = None,
    secret: KeyOption = None,
    inputs: InputOption = None,
    base: Base = None,
    *,
    recorded: Recorded,
    channel: Channel = None,
    force: Force = False,
) -> Outcome:
    """Fit a model to recordings of known programs, and score it on a part that is held back."""
    programs: Sequence[Path | None] = firmware or [None]
    if len(programs) not in (1, len(files)):
        raise InputError(f"give --firmware once, or once for each of the {len(files)} files, in their order")
    with ExitStack() as stack, guarding_inputs(*files, *firmware or ()):
        _check_model(out, base, force)
        comparisons = []
        for file, program in zip(files, [*programs] * len(files), strict=False):
            traces = stack.enter_context(leaklab.open_traces(file, channel))
            comparisons.append(recorded.compare(traces, recorded.runs(traces, program, secret, inputs)))
        return _fitted(comparisons, out, base, force)


def calibrate(
    bench: Annotated[str, Option(help="A shipped bench (see `list`), or a TOML file.", show_default=False)],
    out: ModelFile,
    target: Annotated[str, Option(help="The chip; see `list`.")] = "cw308-xmega",
    traces: Annotated[int, Option(help="How many to record.")] = 200,
    samples_per_cycle: Annotated[int, Option(help="The model's pulse gets as many.")] = 4,
    keep: Annotated[
        Path | None, Option(help="Keep the traces in this .h5 file, for `compare` and `fit`.")
    ] = None,
    base: Base = None,
    seed: Seed = 0,
    force: Force = False,
) -> Outcome:
    """Flash a program that exercises every class of instruction, record it, and fit a model to the chip."""
    from leaklab.calibration.calibrating import exercise_traces

    _check_model(out, base, force)
    with (
        progress_bar("recording") as progress,
        exercise_traces(bench, target, traces, samples_per_cycle, seed, keep, force, progress) as recorded,
    ):
        return _fitted([leaklab.compare(recorded)], out, base, force)


def _check_model(out: Path, base: str | None, force: bool) -> None:
    from leaklab.settings.models import choose_model

    if base is not None:
        choose_model(base)
    check_output(out, force)


def _fitted(comparisons: Sequence["Comparison"], out: Path, base: str | None, force: bool) -> Outcome:
    from leaklab.settings.models import write_model

    for each in comparisons:
        if each.doubt:
            text = f"{each.name}: {each.summary()}\nNo model was written."
            return Outcome({**each.to_json(), "file": each.name, "out": None}, text, Status.INCONCLUSIVE)
    result = leaklab.fit(comparisons, out.stem[:100] if out.stem.isprintable() else "fitted", base)
    write_model(result.model, out, force)
    return Outcome({**result.to_json(), "out": out}, f"{result.summary()}\nWrote {out}; use it with --model.")


COMMANDS = {"compare": compare, "fit": fit, "calibrate": calibrate}
