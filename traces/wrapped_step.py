"""Files that were recorded with a larger step between samples than the scope can count."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from .traceset import TraceSet
from .window import Window

# A ChipWhisperer's FPGA uses 13 bits of `decimate` (reg_openadc.v), so a larger step wraps round.
MOST_STEP = 1 << 13

# By scope: the multiples of the target's clock that such a capture could choose for its ADC, in that order.
_MULTIPLES = {
    "ChipWhisperer Lite": (1, 4),
    "ChipWhisperer Pro": (1, 4),
    "ChipWhisperer Husky": range(1, 65),
    "ChipWhisperer Husky Plus": range(1, 65),
}
_CLAIMED = "claimed"  # in `coverage`, which keeps the mark when a corrected set is stored again

_log = logging.getLogger(__name__)


def with_true_coverage(path: Path, traces: TraceSet) -> TraceSet:
    """Warn if the step wrapped round, and give the set the rate, window and coverage of its samples."""
    if steps := _steps(traces.attributes):
        traces = replace(traces, attributes={**traces.attributes, **_corrections(traces, *steps)})
    coverage = traces.attributes.get("coverage")
    if isinstance(coverage, dict) and _CLAIMED in coverage:
        _log.warning(
            "%s was recorded as %s, but the scope's step wraps round above %s: it holds only %s. "
            "Record it again",
            path,
            coverage[_CLAIMED],
            f"{MOST_STEP:,}",
            coverage.get("part"),
        )
    return traces


def _steps(attributes: Mapping[str, Any]) -> tuple[float, float] | None:
    """The cycles between samples as they were asked for and as they were taken, if the two differ."""
    bench, rate = attributes.get("bench"), attributes.get("samples_per_cycle")
    if not isinstance(bench, dict) or not isinstance(rate, float) or not 2**-32 < rate < 1:
        return None
    for multiple in _MULTIPLES.get(str(bench.get("scope")), ()):
        step = round(multiple / rate)
        if math.isclose(rate * step, multiple, rel_tol=1e-6):
            return (step / multiple, ((step - 1) % MOST_STEP + 1) / multiple) if step > MOST_STEP else None
    return None


def _corrections(traces: TraceSet, asked: float, taken: float) -> dict[str, Any]:
    """The offset did not wrap, so the samples start where they should, and end far too soon."""
    attributes, samples = traces.attributes, int(traces.lengths.max(initial=1))
    coverage = attributes.get("coverage") or {}
    start = round(Window.parse(attributes.get("window")).start * asked)
    cycles = round(samples * taken)
    if "tiling" in coverage.get("method", ""):
        part = f"{cycles} cycles, in pieces from cycle {start} on, of"
    else:
        part = f"cycles {start}:{start + cycles} of"
    if attributes.get("iterations", "all") != "all":
        part += f" iterations {attributes['iterations']} of"
    if taken != 1:
        part = f"one cycle in {taken:g} of {part}"
    first = round(start / taken)
    corrections = {
        "warning": f"the scope's step wrapped round from {asked:g} to {taken:g} cycles; record this again",
        "samples_per_cycle": 1 / taken,
        "window": str(Window(first, first + samples)),
        "coverage": {
            "part": f"{part} phase {attributes.get('phase')}",
            "method": coverage.get("method", "decimation"),
            "every_cycle": False,
            _CLAIMED: coverage.get("part", f"one cycle in {asked:g}"),
        },
    }
    if sample_rate := attributes.get("sample_rate"):
        corrections["sample_rate"] = sample_rate * asked / taken
    return corrections
