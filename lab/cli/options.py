"""Options that mean the same in several subcommands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

TraceFile = Annotated[Path, Argument(help="A file of traces.", show_default=False)]
NewFile = Annotated[Path, Argument(help="The new file: .h5, .npz, .npy, .trs or .csv.", show_default=False)]
TraceIndex = Annotated[int, Option("--trace", help="Which trace, counted from 0.")]
SampleWindow = Annotated[str | None, Option("--window", metavar="A:B", help="Only samples A up to B.")]
Channel = Annotated[
    str | None, Option("--channel", help="Which channel or array, where a file has several; see `info`.")
]
PlotFile = Annotated[Path | None, Option("--plot", help="Draw the result to this .png, .svg or .pdf file.")]
Force = Annotated[bool, Option("--force", help="Replace files that exist.")]
Seed = Annotated[int, Option("--seed", min=0, help="Seed of everything random.")]
BenchName = Annotated[str, Option("--bench", help="A shipped bench (see `list`), or a TOML file.")]
ModelName = Annotated[
    str | None,
    Option(
        "--model",
        help="The simulator's leakage model: xmega, cortex-m4, cautious, classic, or a file from `fit`. "
        "Default: the bench's, which is xmega or cortex-m4 on those chips and cautious on others.",
        rich_help_panel="Simulator",
    ),
]
NoiseScale = Annotated[
    float | None,
    Option("--noise-scale", help="Multiply the model's noise by this.", rich_help_panel="Simulator"),
]
Jitter = Annotated[
    int | None,
    Option("--jitter", help="Start each trace up to this many cycles late.", rich_help_panel="Simulator"),
]
ClusterAddress = Annotated[
    str | None,
    Option("--cluster", metavar="ADDRESS", help="Spread the work over this Dask scheduler's workers."),
]
