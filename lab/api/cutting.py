"""Cutting traces where their firmware calls a function."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.signal.cutting import pieces
from leaklab.capture import Subject
from leaklab.capture.simulator.recording import delay_of
from leaklab.capture.subject.function_window import calls_in
from leaklab.traces import InputError, Progress, TraceSet, Window, reporting

from ..attribution.replay import Replay, has_known_cycles, replay_of

if TYPE_CHECKING:
    from leaklab.calibration import Comparison

Spans = NDArray[np.int64]  # of one trace: calls x (first sample, stop)


def cut_at_function(
    traces: TraceSet,
    function: str,
    *,
    firmware: Subject[Any] | Path | str | None = None,
    key: Path | str | None = None,
    length: int | None = None,
    window: Window | str | None = None,
    progress: Progress | None = None,
    comparison: "Comparison | None" = None,
) -> TraceSet:
    """A piece for each call that lies whole within `window`. The simulator finds the calls, with the secret,
    so this is for evaluating and profiling: an attacker has `analysis.cut`.

    A recording is aligned with `firmware`; for other fields or a known sample rate, give its `comparison`.
    """
    if length is not None and length < 1:
        raise InputError("the length must be 1 or more")
    parts = [Window.parse(window).within(samples) for samples in traces.lengths.tolist()]
    if comparison is None and has_known_cycles(traces):
        found = _replayed(replay_of(traces, firmware, key), function, parts)
    else:
        from leaklab.calibration import compare, recorded_runs

        comparison = comparison or compare(traces, recorded_runs(traces, firmware, key=key))
        found = _aligned(comparison, function, parts)
    spans: list[Spans] = []
    for ends, part in reporting(zip(found, parts, strict=True), progress, len(traces)):
        ends[:, 1] = ends[:, 0] + length if length else np.maximum(ends[:, 1], ends[:, 0] + 1)
        spans.append(ends[(ends[:, 0] >= part.start) & (ends[:, 1] <= part.stop)])
    lengths = np.concatenate([each[:, 1] - each[:, 0] for each in spans])
    if not len(lengths):
        raise InputError(
            f"no whole call of {function} lies in these traces; `leaklab profile` lists what runs"
        )
    return pieces(traces, [each[:, 0] for each in spans], lengths, f"cut at {function}")


def _replayed(replay: Replay, function: str, parts: list[slice]) -> Iterator[Spans]:
    campaign = replay.campaign
    first, rate = campaign.window.start, campaign.samples_per_cycle or 1
    for row, part in enumerate(parts):
        late = delay_of(replay.model, campaign.acquisition(row).seed)
        until = late + math.ceil((first + part.stop) / rate)
        calls = calls_in(replay.bench, campaign.trial(row), function, until)
        yield ((_cycles(calls) - late) * rate).astype(np.int64) - first


def _aligned(comparison: "Comparison", function: str, parts: list[slice]) -> Iterator[Spans]:
    from leaklab.calibration.comparison import of_every_row

    runs = comparison.overlay.runs
    for each in of_every_row(comparison):
        if each.doubt:
            raise InputError(f"the calls of {function} cannot be placed, since {each.doubt}")
        alignment, compared = each.alignment, each.overlay.cycles.stop
        for row in sorted([*each.overlay.rows, *each.left_out]):
            if row in each.left_out:
                yield _cycles([])
                continue
            end = int(alignment.edges(row, compared))
            until = compared + max(0, math.ceil((parts[row].stop - end) / alignment.samples_per_cycle))
            calls = _cycles(calls_in(runs.bench, runs.trial(row), function, until))
            if (calls > compared).any() and not alignment.is_steady:
                raise InputError(
                    f"the calls of {function} go on past sample {end:,}, and the recording is aligned only "
                    f"that far; cut --window :{end}"
                )
            yield alignment.edges(row, calls)


def _cycles(calls: list[range]) -> NDArray[np.int64]:
    return np.array([(call.start, call.stop) for call in calls], np.int64).reshape(-1, 2)
