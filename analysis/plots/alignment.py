"""Traces before and after alignment."""

import numpy as np
from matplotlib.figure import Figure

from ..signal.alignment import Alignment
from .canvas import BLUE, GREEN, GREY, ORANGE, PURPLE, canvas

_COLOURS = (BLUE, ORANGE, GREEN, PURPLE)
_SHOWN = 300  # samples


def plot_alignment(alignment: Alignment) -> Figure:
    """A few traces over one another, before and after, and the shift of each in the set."""
    kind = "Elastic" if alignment.elastic else "Static"
    figure, (before, after, shifts) = canvas(f"{kind} alignment", alignment.traces.source, 3, height=2.3)
    others = [row for row in range(min(len(alignment.traces), len(_COLOURS))) if row != alignment.reference]
    start = max(alignment.window.start, (alignment.window.start + alignment.window.stop - _SHOWN) // 2)
    for panel, traces, title in ((before, alignment.original, "Before"), (after, alignment.traces, "After")):
        for row, colour in zip([alignment.reference, *others], _COLOURS, strict=False):
            samples = traces.trace(row)[start : start + _SHOWN]
            panel.plot(
                start + np.arange(len(samples)), samples, color=colour, linewidth=0.8, label=f"trace {row}"
            )
        panel.set(xlabel="sample", ylabel="power")
        panel.set_title(title, loc="left", fontsize=10)
        panel.margins(x=0)
    figure.legend(*before.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    shifts.axhline(0, color=GREY, linewidth=0.6)
    shifts.plot(alignment.shifts, ".", color=BLUE)
    shifts.set(xlabel="trace", ylabel="samples late")
    window = f"{alignment.window.start:,} to {alignment.window.stop:,}"
    shifts.set_title(f"Shifts at samples {window} of trace {alignment.reference}", loc="left", fontsize=10)
    return figure
