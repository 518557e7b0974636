"""`overhead` and `profile`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import leaklab
from leaklab import analysis
from leaklab.firmware.chips import BUILD_TARGETS, find_chip
from leaklab.firmware.names import look_up
from leaklab.traces import InputError, check_output

from .choices import Choices
from .command import Outcome, progress_bar
from .options import Force, PlotFile, Seed
from .subject import choose_subject, takes_subject

_COMPARED = "What to compare: repeat an option, or use commas"

Targets = Annotated[
    list[str] | None,
    Option(help="Chips, or all. Default: the scheme's usual ones.", rich_help_panel=_COMPARED),
]
Variants = Annotated[list[str] | None, Option(help="Default: all.", rich_help_panel=_COMPARED)]
Sizes = Annotated[
    list[str] | None, Option(help="Key sizes. Default: the scheme's usual ones.", rich_help_panel=_COMPARED)
]
Multipliers = Annotated[
    list[str] | None, Option(help="Default: the fastest that fits.", rich_help_panel=_COMPARED)
]
Subtractions = Annotated[
    list[str] | None, Option(help="branch, liu or gulen. Default: the variant's.", rich_help_panel=_COMPARED)
]
Widths = Annotated[
    list[str] | None,
    Option(help="Widths of the exponent window. Default: the variant's.", rich_help_panel=_COMPARED),
]


def _names(values: list[str] | None) -> list[str] | None:
    return [name for value in values or () for name in value.replace(",", " ").split()] or None


def _numbers(values: list[str] | None, option: str) -> list[int] | None:
    try:
        return [int(name) for name in _names(values) or ()] or None
    except ValueError:
        raise InputError(f"{option} takes whole numbers, not {' '.join(values or ())!r}") from None


def overhead(
    target: Targets = None,
    variant: Variants = None,
    bits: Sizes = None,
    multiplier: Multipliers = None,
    subtraction: Subtractions = None,
    window_bits: Widths = None,
    scheme: Annotated[str | None, Option(help="The cryptographic scheme; see `list`. Default: rsa.")] = None,
    op: Annotated[
        str | None, Option(help="private or public. Default: private, but Paillier's is public.")
    ] = None,
    crt: Annotated[bool, Option("--crt", help="Use the Chinese remainder theorem.")] = False,
    published: Annotated[
        bool, Option("--published", help="Instead, every operation with a published figure.")
    ] = False,
    kernels: Annotated[
        bool, Option("--kernels", help="Instead, the kernels beside the published ones.")
    ] = False,
    csv: Annotated[Path | None, Option(help="Write the rows to this CSV file.")] = None,
    plot: PlotFile = None,
    seed: Seed = 0,
    force: Force = False,
) -> Outcome:
    """Compare cycles, time, flash and RAM over variants, key sizes and chips."""
    from leaklab.cost.overhead import measure
    from leaklab.cost.published import published_specs
    from leaklab.firmware import SCHEMES, Spec
    from leaklab.reporting.tables import write_csv

    names = _names(target) or []
    targets = (
        list(BUILD_TARGETS) if "all" in map(str.lower, names) else [find_chip(name).target for name in names]
    )
    chosen = look_up("scheme", scheme or Spec.scheme, SCHEMES)
    only = scheme and chosen.name
    axes = {
        "variant": _names(variant),
        "bits": _numbers(bits, "--bits"),
        "multiplier": _names(multiplier),
        "subtraction": _names(subtraction),
        "window_bits": _numbers(window_bits, "--window-bits"),
    }
    if (kernels or published) and (any(axes.values()) or crt or op):
        raise InputError(
            "--kernels and --published choose their own rows; only --target and --scheme narrow them"
        )
    if kernels and (published or plot):
        raise InputError("--kernels gives a table of its own; leave out --published and --plot")
    if csv:
        check_output(csv, force)

    result: leaklab.KernelCosts | leaklab.Overhead
    with progress_bar("overhead") as progress:
        if kernels:
            result = leaklab.kernel_costs(targets, progress, only)
        elif published:
            result = measure(published_specs(targets, only), seed, progress)
        else:
            result = leaklab.overhead(
                target=targets or chosen.usual_targets,
                scheme=chosen.name,
                op=op or ("private" if crt else chosen.usual_op),
                crt=crt,
                seed=seed,
                progress=progress,
                **axes,
            )
    if csv:
        write_csv(result.to_json()["rows"], csv, force)
    if plot and isinstance(result, leaklab.Overhead):
        analysis.save_figure(leaklab.plot_overhead(result), plot, force)
    return Outcome({**result.to_json(), "csv": csv, "plot": plot}, result.table())


@takes_subject(values=True)
def profile(
    choices: Choices,
    phase: Annotated[str, Option(help="blind, core, unblind or all.")] = "all",
    seed: Seed = 0,
) -> Outcome:
    """Count one operation's cycles by function."""
    subject = choose_subject(choices, seed)
    result = leaklab.profile(subject, phase, seed)
    return Outcome({**subject.describe(), **result.to_json()}, result.table())


COMMANDS = {"overhead": overhead, "profile": profile}
