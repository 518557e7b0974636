"""Comparing two traces of the same computation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...signal.matching import locate

Samples = NDArray[np.float32]


def align(trace: NDArray[Any], reference: NDArray[Any], shift: int, span: int) -> Samples:
    """Move `trace` by up to `shift` samples, so that its first `span` best match the reference's."""
    trace = np.asarray(trace, np.float32)
    span = min(span, len(reference) - shift, len(trace) - 2 * shift)
    if not shift or span <= 0:
        return trace
    lag = locate(trace, reference[shift : shift + span], shift, shift) - shift
    return trace[lag:] if lag >= 0 else np.concatenate([reference[:-lag].astype(np.float32), trace])


def average(traces: Sequence[Samples]) -> Samples:
    common = min(map(len, traces))
    return np.asarray(np.mean([trace[:common] for trace in traces], axis=0), np.float32)


def squared_difference(one: Samples, other: Samples) -> Samples:
    common = min(len(one), len(other))
    return np.square(one[:common] - other[:common])
