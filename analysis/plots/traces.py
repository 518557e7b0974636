"""Traces of any length: one alone, or several over their mean."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from leaklab.traces import InputError, Progress, Trace, TraceSet, Window
from leaklab.traces.samples import Lazy
from leaklab.traces.traceset import BLOCK_SAMPLES

from ..leakage.reading import batches, common_part
from .canvas import BLUE, GREEN, ORANGE, PURPLE, RED, canvas

MOST_DRAWN = 50
_BINS = 2000  # about two for each pixel


def envelope(
    trace: Trace, bins: int = _BINS, progress: Progress | None = None
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]:
    """For each run of samples: its centre, lowest value, mean and highest value. No spike is lost."""
    size = -(-len(trace) // bins)
    step = size * max(1, BLOCK_SAMPLES // size)
    parts = []
    for start in range(0, len(trace), step):
        block = trace[start : start + step]
        edges = np.arange(0, len(block), size)
        counts = np.diff(edges, append=len(block))
        with np.errstate(invalid="ignore"):
            means = np.add.reduceat(block, edges, dtype=np.float64) / counts
        centres = trace.start + start + edges + (counts - 1) / 2
        parts.append((centres, np.fmin.reduceat(block, edges), means, np.fmax.reduceat(block, edges)))
        if progress:
            progress(start + len(block), len(trace))
    centres, lows, means, highs = map(np.concatenate, zip(*parts, strict=True))
    return centres, lows, means, highs


def plot_trace(
    traces: TraceSet,
    index: int = 0,
    window: Window | str | None = None,
    name: str | None = None,
    progress: Progress | None = None,
) -> Figure:
    """A short trace sample by sample; a long one as its envelope, with the mean in a panel of its own."""
    trace = traces.trace(index, window)
    long = len(trace) > 4 * _BINS
    title = f"Trace {index}" + (f" of {name}" if name else "")
    figure, panels = canvas(title, traces.source, rows=1 + long, height=2.6 if long else 3.6, sharex=True)
    if long:
        centres, lows, means, highs = envelope(trace, progress=progress)
        run = f"{-(-len(trace) // _BINS):,} samples"
        panels[0].fill_between(centres, lows, highs, color=BLUE, linewidth=0.4)
        panels[0].set_title(f"Lowest to highest of every {run}", loc="left", fontsize="medium")
        panels[1].plot(centres, means, color=BLUE, linewidth=0.7)
        panels[1].set_title(f"Mean of every {run}", loc="left", fontsize="medium")
    else:
        marker = "." if len(trace) < 200 else ""
        panels[0].plot(np.arange(trace.start, trace.stop), trace[:], color=BLUE, linewidth=0.7, marker=marker)
    _label(panels, traces)
    return figure


def plot_traces(
    traces: TraceSet,
    rows: Sequence[int] | None = None,
    window: Window | str | None = None,
    name: str | None = None,
    progress: Progress | None = None,
) -> Figure:
    """Traces over each other, by default all, and below them their mean. Of many, the first are drawn."""
    chosen = np.arange(len(traces)) if rows is None else np.unique(rows)
    if not len(chosen) or chosen[0] < 0 or chosen[-1] >= len(traces):
        raise InputError(f"choose among the set's {len(traces):,} traces, which are numbered from 0")
    shown = [traces.trace(int(row), window) for row in chosen[:MOST_DRAWN]]
    columns = common_part(traces.lengths[chosen], window)
    title = f"{len(chosen):,} traces" + (f" of {name}" if name else "")
    figure, (each, mean) = canvas(title, traces.source, rows=2, sharex=True)
    colours = (BLUE, ORANGE, GREEN, RED, PURPLE)
    few = len(shown) <= len(colours)
    for trace, colour in zip(shown, cycle(colours)):
        each.plot(*_line(trace), color=colour, lw=0.6, alpha=0.8 if few else 0.3, label=f"trace {trace.row}")
    if few:
        each.legend(
            frameon=False, fontsize="small", ncols=len(shown), loc="lower right", bbox_to_anchor=(1, 1)
        )
    mean.plot(*_line(_mean(traces, chosen, columns), progress), color="black", linewidth=0.6)
    smoothed = "; a long trace is drawn as its local mean" if max(map(len, shown)) > 4 * _BINS else ""
    which = "Each trace" if len(shown) == len(chosen) else f"The first {len(shown)}"
    each.set_title(which + smoothed, loc="left", fontsize="medium")
    mean.set_title(f"Mean of all {len(chosen):,}", loc="left", fontsize="medium")
    _label([each, mean], traces)
    return figure


def _line(trace: Trace, progress: Progress | None = None) -> tuple[NDArray[Any], NDArray[Any]]:
    centres, _, means, _ = envelope(trace, 4 * _BINS if len(trace) <= 4 * _BINS else _BINS, progress)
    return centres, means


def _mean(traces: TraceSet, rows: NDArray[np.intp], columns: slice) -> Trace:
    wanted = np.isin(np.arange(len(traces)), rows)

    def read(_: slice, part: slice) -> NDArray[np.float64]:
        sums = (batch.sum(axis=0, dtype=np.float64) for _, batch in batches([traces], wanted, part))
        return np.atleast_2d(sum(sums) / len(rows))

    return Trace(Lazy((1, columns.stop), np.dtype(np.float64), read), 0, columns.start, columns.stop)


def _label(panels: list[Axes], traces: TraceSet) -> None:
    unit = traces.attributes.get("unit") or ("ADC code" if traces.samples.dtype.kind in "iu" else "value")
    for panel in panels:
        panel.set_ylabel(str(unit), parse_math=False)
        panel.margins(x=0)
    rate = traces.attributes.get("sample_rate")
    panels[-1].set_xlabel("sample" + (f", at {EngFormatter('S/s')(rate)}" if rate else ""))
    panels[-1].xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=True))
    panels[-1].xaxis.set_major_formatter("{x:,.0f}")
