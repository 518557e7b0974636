"""`mesd`."""

from .choices import Choices, takes_choices
from .command import Outcome, progress_bar
from .options import BenchName, Force, PlotFile, Seed


@takes_choices("op", "nonce")
def mesd(
    choices: Choices,
    bench: BenchName = "simulator",
    seed: Seed = 0,
    plot: PlotFile = None,
    force: Force = False,
) -> Outcome:
    """Recover a victim's exponent by comparing it with a second device that runs guesses."""
    import leaklab
    from leaklab import analysis
    from leaklab.analysis.plots.canvas import check_figure_path, save_figure
    from leaklab.api.operations import prepare

    if plot:
        check_figure_path(plot, force)
    operation = prepare(**choices, seed=seed)
    with progress_bar("MESD") as progress:
        result = leaklab.mesd(operation, bench, seed, progress)
    if plot:
        save_figure(analysis.plot_mesd(result), plot, force)
    lines = [
        str(operation.spec),
        result.summary(),
        *[f"exponent {result.exponent or 0:x}"] * bool(result.exponent),
    ]
    return Outcome({**operation.firmware.describe(), **result.to_json(), "plot": plot}, "\n".join(lines))


COMMANDS = {"mesd": mesd}
