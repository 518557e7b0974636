"""Where each key byte shows, how far its best guess leads, and the true key's rank."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..attacks.cpa.result import CpaResult
from .canvas import BLUE, GREY, RED, canvas
from .rank import draw_rank

_BINS = 2000
_NAMED_UP_TO = 32  # bytes; more labels would cover each other
_LINES = 4  # on which the labels take turns


def plot_cpa(result: CpaResult) -> Figure:
    found = "no key" if result.key is None else f"{result.what} {result.key[:32].hex()}"
    title = f"CPA with {result.power_model} on {result.traces:,} traces: {found}"
    figure, panels = canvas(title, result.source, rows=2 if result.curve else 1, columns=2, height=3.3)
    where, lead = panels[:2]

    starts = np.arange(0, len(result.window), -(-len(result.window) // _BINS))
    turns = np.argsort(np.argsort([each.sample for each in result.key_bytes]))
    for part, (each, peaks) in enumerate(zip(result.key_bytes, result.peaks, strict=True)):
        colour = colormaps["viridis"](0.85 * part / len(result.peaks))
        where.plot(result.window.start + starts, np.maximum.reduceat(peaks, starts), color=colour, lw=0.5)
        if each.leaks and len(result.peaks) <= _NAMED_UP_TO:
            height = 1 + 0.055 * (turns[part] % _LINES)
            where.text(each.sample, height, str(each.byte), ha="center", color=colour, fontsize="x-small")
    where.set(xlabel="sample", ylabel="|r|", ylim=(0, 1.24), yticks=np.linspace(0, 1, 6))
    where.margins(x=0)
    where.set_title("Each byte's largest correlation", loc="left", fontsize="medium")

    numbers = np.array([each.byte for each in result.key_bytes])
    ordered = np.sort(result.scores, axis=1)
    lead.plot(
        np.repeat(numbers, ordered.shape[1] - 1), ordered[:, :-1].ravel(), "_", color=GREY, label="others"
    )
    lead.plot(numbers, ordered[:, -1], "o", color=BLUE, label="best guess")
    if wrong := [part for part, each in enumerate(result.key_bytes) if (each.rank or 1) > 1]:
        lead.plot(numbers[wrong], ordered[wrong, -1], "o", color=RED, label="best, but wrong")
    lead.set(xlabel="key byte", ylabel="log-likelihood over noise", ylim=(0, 1.25 * ordered.max() + 1))
    lead.xaxis.set_major_locator(MaxNLocator(integer=True))
    lead.legend(frameon=False, fontsize="small", ncols=3, loc="upper left")
    lead.set_title("Each guess's score", loc="left", fontsize="medium")

    if result.curve:
        draw_rank(result.curve, *panels[2:])
    return figure
