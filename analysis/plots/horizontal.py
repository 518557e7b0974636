"""The horizontal attack: which multiplications look alike, and the digits that follow from that."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..attacks.horizontal.reading import DigitReading
from ..attacks.horizontal.result import HorizontalResult
from .canvas import BLUE, GREY, RED, canvas


def plot_horizontal(result: HorizontalResult) -> Figure:
    reading = result.reading
    figure, panels = canvas(
        "Horizontal attack", result.source, 1, 3 if reading else 1, 3.9 if reading else 0.6
    )
    figure.supxlabel(textwrap.fill(result.summary(), 140), fontsize=9, parse_math=False)
    if reading is None:
        panels[0].set_axis_off()
        return figure
    in_time = np.arange(len(reading.clusters.similarity))
    _similarity(panels[0], reading, in_time, "Multiplications, in order of time")
    by_digit = np.argsort(reading.digits[1:][in_time], kind="stable")
    _similarity(
        panels[1], reading, by_digit, f"The same, sorted by {'digit' if reading.sound else 'cluster'}"
    )
    figure.colorbar(panels[1].images[0], ax=panels[1], shrink=0.75, label="log odds of a shared operand")
    _digits(panels[2], reading)
    return figure


def _similarity(panel: Axes, reading: DigitReading, order: np.ndarray, title: str) -> None:
    similarity = np.ma.masked_array(
        reading.clusters.similarity[np.ix_(order, order)], np.eye(len(order), dtype=bool)
    )
    limit = max(10.0, float(np.quantile(similarity.compressed(), 0.98)))
    panel.imshow(similarity, cmap="RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest")
    panel.set_title(title, fontsize=10)
    panel.set_xlabel("multiplication")


def _digits(panel: Axes, reading: DigitReading) -> None:
    places, sure = np.arange(len(reading.digits)), reading.confidences >= 0.99
    groups = [
        (sure, BLUE, "99% sure or more"),
        (~sure, *((RED, "in doubt") if reading.sound else (GREY, "a guess"))),
    ]
    for chosen, colour, label in groups:
        if chosen.any():
            panel.scatter(places[chosen], reading.digits[chosen], s=12, color=colour, label=label)
    entries = 1 << reading.loop.width
    panel.set_title("Digits as read" if reading.sound else "Clusters, with no names", fontsize=10)
    panel.set(xlabel="place, from the top", ylabel="digit", ylim=(-0.05 * entries, 1.15 * entries))
    panel.set_yticks(range(0, entries, max(1, entries // 8)))
    panel.legend(loc="upper center", ncols=2, fontsize=8, frameon=False)
