"""A trace with the operations and bits that SPA found in it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import StrMethodFormatter

from ..attacks.spa.result import Operation, SpaResult
from .canvas import BLUE, GREY, ORANGE, RED, canvas

_COLOURS = {"square": BLUE, "multiply": ORANGE}
_ZOOM = 24  # operations in the close-up
_POINTS = 1500  # in a curve, at least
_DOUBTFUL = 0.99
_SHOWN_DIGITS = 64


def plot_spa(result: SpaResult) -> Figure:
    """The whole trace, and below it a close-up with each operation and bit marked."""
    whole = result.first_sample, result.first_sample + result.signal.samples
    figure, panels = canvas("Simple power analysis", result.source, 2 if result.operations else 1)
    overview = panels[0]
    overview.set_title(_headline(result), loc="left", fontsize=10, wrap=True)
    _draw_trace(overview, result, *whole)
    if not result.operations:
        return figure

    _shade(overview, result.operations, 0.9, 1.0, alpha=1)
    doubtful = [bit.start for bit in result.bits if bit.confidence < _DOUBTFUL]
    overview.plot(doubtful, [0.86] * len(doubtful), "^", color=RED, transform=overview.get_xaxis_transform())
    shown = result.operations[:_ZOOM]
    margin = (shown[0].stop - shown[0].start) // 3
    near = max(whole[0], shown[0].start - margin), min(whole[1], shown[-1].stop + margin)
    overview.axvspan(*near, ymax=0.9, facecolor="none", edgecolor=RED, linewidth=1.2, zorder=3)
    _draw_close_up(panels[1], result, shown, near)
    handles = [Patch(color=colour, label=kind) for kind, colour in _COLOURS.items()]
    handles.append(Patch(facecolor="none", edgecolor=RED, label="close-up"))
    if doubtful:
        handles.append(Patch(color=RED, label=f"bit under {_DOUBTFUL:.0%} sure"))
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
    return figure


def _headline(result: SpaResult) -> str:
    if result.exponent is None:
        return f"No exponent claimed: {result.reason}"
    digits = f"{result.exponent:x}"
    if len(digits) > _SHOWN_DIGITS:
        digits = f"{digits[: _SHOWN_DIGITS // 2]}…{digits[-_SHOWN_DIGITS // 2 :]}"
    return (
        f"Exponent {digits} ({result.exponent.bit_length()} bits{', confirmed' if result.confirmed else ''})"
    )


def _draw_trace(panel: Axes, result: SpaResult, start: int, stop: int) -> None:
    signal = result.signal
    level = signal.level(stop - start, _POINTS)
    first, last = ((each - result.first_sample) // level.step for each in (start, stop))
    values = level.frames[first : last + 1].astype(np.float64) * signal.scale + signal.offset
    positions = result.first_sample + (first + np.arange(len(values)) + 0.5) * level.step
    panel.plot(positions, values, color="#222222", linewidth=0.6)
    if np.ptp(values):
        panel.set_ylim(values.min() - 0.05 * np.ptp(values), values.max() + 0.3 * np.ptp(values))
    panel.set_xlim(start, stop)
    panel.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    panel.set(xlabel="sample", ylabel="power" if level.step == 1 else f"power, mean of {level.step:,}")


def _shade(panel: Axes, operations: list[Operation], low: float, high: float, alpha: float) -> None:
    boxes = [
        [(each.start, low), (each.start, high), (each.stop, high), (each.stop, low)] for each in operations
    ]
    panel.add_collection(
        PolyCollection(
            boxes,
            facecolors=[_COLOURS[each.kind] for each in operations],
            edgecolors="white",
            linewidths=1.2 if len(operations) <= 4 * _ZOOM else 0,
            alpha=alpha,
            transform=panel.get_xaxis_transform(),
        ),
        autolim=False,
    )


def _draw_close_up(panel: Axes, result: SpaResult, shown: list[Operation], near: tuple[int, int]) -> None:
    _draw_trace(panel, result, *near)
    _shade(panel, shown, 0, 0.88, alpha=0.25)
    place: dict[str, Any] = {"ha": "center", "va": "center", "transform": panel.get_xaxis_transform()}
    for each in shown:
        panel.text((each.start + each.stop) / 2, 0.83, each.kind[0].upper(), color=GREY, **place)
    for bit in result.bits:
        if bit.start < bit.stop <= shown[-1].stop:
            colour = RED if bit.confidence < _DOUBTFUL else "black"
            panel.text((bit.start + bit.stop) / 2, 0.95, str(bit.value), color=colour, weight="bold", **place)
            inset = 0.08 * (shown[0].stop - shown[0].start)
            panel.hlines(0.9, bit.start + inset, bit.stop - inset, colour, transform=place["transform"])
    unseen = ", after the leading 1" * any(bit.start == bit.stop for bit in result.bits[:1])
    order = {"left-to-right": f"from the top{unseen}", "right-to-left": "from the bottom"}
    bits = f", and the bits {order[result.direction]}" if result.bits else ""
    panel.set_title(
        f"The first {len(shown)} of {len(result.operations):,} operations{bits}", loc="left", fontsize=10
    )
