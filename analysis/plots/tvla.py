"""Figures for TVLA: t over the samples, t against the number of traces, and the timing."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from ..leakage.envelope import Envelope
from ..leakage.result import TvlaResult
from ..leakage.timing import Timing
from .canvas import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, canvas

_VERDICTS = {"leak": "leak", "pass": "no leak found", "inconclusive": "inconclusive"}
_MOST_MARKS = 2000
_CAPTION_WIDTH = 140  # characters
BESIDE: dict[str, Any] = {
    "loc": "upper left",
    "bbox_to_anchor": (1, 1),
    "frameon": False,
    "fontsize": "small",
}


def plot_tvla(result: TvlaResult) -> Figure:
    """A panel of t for each order; then the curve if there is one, and the timing if it varies."""
    timing = result.timing if result.timing and not result.timing.constant else None
    subject = "".join(f", {value}" for value in result.subject.values())
    figure, panels = canvas(
        f"TVLA{subject}: {_VERDICTS[result.verdict]}",
        f"{result.counts[0]:,} + {result.counts[1]:,} {result.source} traces",
        rows=max(1, len(result.orders)) + bool(result.curve) + bool(timing),
    )
    if result.envelope is None:
        panels[0].text(0.5, 0.5, result.summary(), ha="center", wrap=True, parse_math=False)
        panels[0].set_axis_off()
        return figure
    for row in range(result.order):
        _draw_t(panels[row], result, result.envelope, row)
    _caption(figure, result)
    if result.curve:
        _draw_curve(panels[result.order], result)
    if timing:
        _draw_timing(panels[-1], timing)
    return figure


def _caption(figure: Figure, result: TvlaResult) -> None:
    """What the curve of t cannot show, and the verdict rests on."""
    grounds = result.reason or (result.difference and not result.leaking and result.difference.summary())
    if result.verdict == "pass" and result.extent:
        grounds = f"this tests {result.extent.summary()}"
    if grounds:
        text = textwrap.fill(f"{grounds[0].upper()}{grounds[1:]}.", _CAPTION_WIDTH)
        figure.supxlabel(text, x=0.01, ha="left", fontsize="small", parse_math=False)


def draw_envelope(panel: Axes, envelope: Envelope, row: int, label: str) -> None:
    """A line through each bin's lowest and highest value, which looks like the whole curve."""
    values = np.column_stack([envelope.low[row], envelope.high[row]]).ravel()
    panel.plot(np.repeat(envelope.starts, 2), values, color=BLUE, linewidth=0.6, label=label)
    panel.set_xlabel("sample")
    panel.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    panel.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    panel.margins(x=0.01)


def _draw_t(panel: Axes, result: TvlaResult, envelope: Envelope, row: int) -> None:
    peak, threshold = result.orders[row], envelope.threshold[row]
    draw_envelope(panel, envelope, row, "t")
    label = "4.5, asked of each half" if result.rule == "classic" else "threshold"
    marker = "_" if len(threshold) == 1 else ""
    panel.plot(envelope.starts, threshold, color=ORANGE, linewidth=0.7, marker=marker, label=label)
    panel.plot(envelope.starts, -threshold, color=ORANGE, linewidth=0.7, marker=marker)
    leaks = result.leaks[result.leaks["order"] == peak.order]
    if len(leaks):
        marks = leaks[:: -(-len(leaks) // _MOST_MARKS)]
        panel.plot(marks["sample"], marks["t"], ".", color=RED, markersize=4, label="leaking sample")
    if (thin := result.difference) and thin.order == peak.order and not result.leaking:
        panel.axvspan(thin.start - 0.5, thin.stop - 0.5, color=RED, alpha=0.15, label="leaks together")
    reach = max(peak.max_t, float(np.quantile(threshold, 0.9)))
    if reach > 1000:  # a noise-free leak would flatten all the rest
        panel.set_yscale("symlog", linthresh=10)
    panel.set_ylim(-1.15 * reach, 1.15 * reach)
    panel.set_ylabel(f"t, order {peak.order}")
    panel.set_title(
        f"largest |t| {peak.max_t:.4g} at sample {peak.at:,}; leaking samples: {peak.leaking:,}",
        loc="left",
        fontsize="medium",
    )
    panel.legend(**BESIDE)


def _draw_curve(panel: Axes, result: TvlaResult) -> None:
    traces = [point.traces for point in result.curve]
    for row, colour in zip(range(result.order), (BLUE, GREEN, PURPLE), strict=False):
        peaks = [point.orders[row] for point in result.curve]
        panel.plot(traces, [each.max_t for each in peaks], ".-", color=colour, label=f"order {row + 1}")
        panel.plot(traces, [each.threshold for each in peaks], ":", color=colour, label="its threshold")
    found = result.traces_to_detection
    if found:
        panel.axvline(found, color=GREY, linewidth=0.8)
    title = f"the leak shows from {found:,} traces on" if found else "no leak shows as the traces grow"
    panel.set_title(title, loc="left", fontsize="medium")
    top = 1.5 * max(each.max_t for point in result.curve for each in point.orders)
    panel.set(
        xlabel="traces", ylabel="largest |t|", ylim=(0, max(top, 1.2 * result.curve[-1].orders[0].threshold))
    )
    panel.legend(**BESIDE)


def _draw_timing(panel: Axes, timing: Timing) -> None:
    both = np.concatenate(timing.durations)
    width = -(-(int(np.ptp(both)) + 1) // 60)
    edges = np.arange(both.min(), both.max() + width + 1, width) - 0.5
    for label, (durations, colour) in enumerate(zip(timing.durations, (BLUE, ORANGE), strict=True)):
        panel.hist(durations, edges.tolist(), color=colour, alpha=0.7, label=f"class {label}")
    verdict = "timing leak" if timing.leak else "no timing leak found"
    panel.set_title(f"{verdict}: {timing.summary()}", loc="left", fontsize="medium")
    panel.set(xlabel=f"duration in {timing.unit}", ylabel="traces")
    panel.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    panel.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    panel.legend(**BESIDE)
