"""PicoScope writes a sample beyond its range as infinity."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..samples import Lazy
from ..traceset import TraceSet


def clamped(path: Path, traces: TraceSet) -> TraceSet:
    """Put such samples at the highest or lowest value, as an ADC does, and count them in `over_range`."""
    low, high, count = np.inf, -np.inf, 0
    for row, column, block in traces.blocks():
        valid = np.arange(column, column + block.shape[1]) < traces.lengths[row : row + len(block), None]
        finite = block[valid & np.isfinite(block)].astype(float)
        low, high = finite.min(initial=low), finite.max(initial=high)
        count += int(np.isinf(block).sum())
    if not count:
        return traces
    if low > high:
        raise InputError(f"all samples of {path} are beyond the scope's range; record it with a wider one")
    stored = traces.samples
    samples = Lazy(
        stored.shape,
        stored.dtype,
        lambda rows, columns: np.nan_to_num(stored[rows, columns], nan=np.nan, posinf=high, neginf=low),
    )
    return replace(traces, samples=samples, attributes={**traces.attributes, "over_range": count})
