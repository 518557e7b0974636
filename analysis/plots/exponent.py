"""The figures for the attacks on many RSA traces: what each looked at, and how each digit's values scored."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from ..attacks.exponentiation.recovery import Recovery
from ..attacks.semd import SemdResult
from ..attacks.subtraction.attack import SubtractionResult
from ..attacks.zemd.attack import ZemdResult
from ..attacks.zemd.guessing import LEAST_EVIDENCE, best
from ..signal.arrays import Floats
from .canvas import BLUE, GREY, ORANGE, canvas

_TRACES_SHOWN = 60


def recovery_canvas(result: Recovery) -> tuple[Figure, list[Axes]]:
    outcome = "no exponent" if result.exponent is None else "exponent recovered"
    return canvas(f"{result.name}: {outcome}", result.source, rows=2)


def draw_leads(panel: Axes, scores: Floats, unit: str, measure: str = "log likelihood") -> None:
    """Each column's values about their median, so that a value which stands out floats above the rest."""
    usual = np.median(scores, axis=1) if scores.shape[1] > 2 else scores.min(axis=1)
    _draw_best(panel, scores - usual[:, None], unit)
    panel.set(ylabel=f"{measure}, relative")


def _draw_best(panel: Axes, scores: Floats, unit: str) -> None:
    ranked, places = np.sort(scores, axis=1), np.arange(1, len(scores) + 1)
    others = ranked[:, -8:-1]
    panel.plot(
        np.repeat(places, others.shape[1]), others.ravel(), ".", color=GREY, markersize=3, label="next best"
    )
    panel.plot(places, ranked[:, -1], "o", color=BLUE, markersize=4, label="best")
    panel.set(xlabel=unit, title="How far the best guess stands out", xlim=(0, len(scores) + 1))
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.set_ylim(top=1.25 * panel.get_ylim()[1])
    panel.legend(loc="upper right", ncols=3)


def plot_subtraction(result: SubtractionResult) -> Figure:
    figure, (times, leads) = recovery_canvas(result)
    delays = result.delays[:_TRACES_SHOWN]
    image = times.imshow(
        delays, aspect="auto", interpolation="nearest", cmap="Blues", vmin=0, vmax=max(delays.max(), 1)
    )
    times.set(
        xlabel="Montgomery operation",
        ylabel="trace",
        title=f"A subtraction shows in {result.rate:.1%} of the operations",
    )
    figure.colorbar(image, ax=times, label="extra samples", pad=0.01)
    if len(result.scores):
        draw_leads(leads, result.scores, "digit, from the top")
    else:
        leads.set_axis_off()
        leads.text(0.5, 0.5, result.summary(), ha="center", va="center", wrap=True)
    return figure


def plot_zemd(result: ZemdResult) -> Figure:
    figure, (curves, leads) = recovery_canvas(result)
    leader = best(list(result.shown))
    samples = (leader.first + np.arange(len(leader.curve))) * result.bin_samples
    others = np.array([guess.curve for guess in result.shown if guess is not leader])
    curves.fill_between(
        samples, others.max(axis=0), color=ORANGE, alpha=0.6, linewidth=0, label="all other guesses"
    )
    curves.plot(samples, leader.curve, color=BLUE, label="best guess")
    curves.set(
        xlabel="sample",
        ylabel="largest |r|",
        ylim=(0, 1),
        title="One digit: power against the weight of each predicted value",
    )
    curves.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    curves.legend(loc="upper right", ncols=2)
    leads.axhline(LEAST_EVIDENCE, color=GREY, linestyle="--", label="needed to stand out")
    _draw_best(leads, result.scores, "step")
    leads.set(ylabel="evidence, -log10 p")
    return figure


def plot_semd(result: SemdResult) -> Figure:
    figure, (bias, leads) = recovery_canvas(result)
    match, mismatch = result.differences
    bias.plot(mismatch, color=ORANGE, linewidth=0.5, label="the worst match")
    bias.plot(match, color=BLUE, linewidth=0.5, alpha=0.8, label="the best match")
    bias.set(
        xlabel="sample", ylabel="difference", title="One operation of the victim, less the known exponent's"
    )
    bias.margins(x=0, y=0.25)
    bias.legend(loc="upper left", ncols=2)
    draw_leads(leads, result.scores, "digit, from the top", "similarity")
    return figure
