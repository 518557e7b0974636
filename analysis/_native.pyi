"""Kernels on `counts` [groups], `origins` [groups, samples] and `sums` [groups, powers, samples]."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

def distances(
    rest: NDArray[np.float32], noise: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Each row's sums of log(1 + (rest / noise)^2) over 16 columns, and the column of its largest term."""

def contrasts(
    rest: NDArray[np.float32], lengths: NDArray[np.int64]
) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.float32]]:
    """The values less the mean of their 32 columns, if the row has 8 of those; the sums of `rest` over 8
    columns; and the sums of the former's squares over 32."""

def sums_of_four(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Along each row. The last may be of fewer."""

def accumulate(
    traces: NDArray[Any],
    groups: NDArray[np.int64],
    counts: NDArray[np.int64],
    origins: NDArray[np.float64],
    sums: NDArray[np.float64],
    threads: int,
) -> None:
    """Add each trace to its group, in place; group -1 skips it. A group's first trace is its origin."""

def sum_classes(
    traces: NDArray[Any],
    values: NDArray[np.uint8],
    origin: NDArray[Any],
    sums: NDArray[Any],
    squares: NDArray[np.float64],
    threads: int,
) -> None:
    """Add int16 or float32 traces, less `origin`, to int32 or float32 `sums` [tiles, parts, 256, 32]."""

def welch(
    counts: NDArray[np.float64],
    origins: NDArray[np.float64],
    sums: NDArray[np.float64],
    order: int,
    least_variance: float,
    with_errors: bool,
    threads: int,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """t of group 0 against group 1 and, if asked for, each group's squared standard error.

    Here `counts` is [2, 1], or [2, samples] where traces differ in length.
    """

def align_blocks(
    rows: NDArray[np.float32],
    shape: NDArray[np.float32],
    slip: float,
    jump: float,
    stride: float,
    ceiling: float,
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Viterbi's path: for each row and each 16 frames of the shape, a lag from the middle and its error.

    An error is a mean square, and costs `ceiling` at most. The lag may change by 1 or 2 for `slip` each. From
    the cheapest lag so far it may change by any amount, for `jump` and `stride` each.
    """

def follow_chains(
    frames: NDArray[np.float32],
    background: NDArray[np.float32],
    means: NDArray[np.float32],
    stds: NDArray[np.float32],
    lengths: NDArray[np.int64],
    tolls: NDArray[np.float32],
    ceiling: float,
) -> NDArray[np.int64]:
    """Viterbi's path: each frame's state, or -1 for the background, in which it costs `background`.

    The states are chains of the given `lengths`, end to end, and any chain may follow any. `tolls` are the
    costs of advancing by 0 to 3 states, and then of leaving or entering the background, at any state.
    In a state a frame costs log(std) plus half its squared error in stds, the latter at most `ceiling`.
    """

def similarity(
    signal: NDArray[np.float32], shape: NDArray[np.float32], energy: NDArray[np.float32], own: float
) -> NDArray[np.float32]:
    """At each place, twice the sum of products with the shape, over that place's `energy` plus `own`."""

def peaks(values: NDArray[np.float32], reach: int) -> NDArray[np.int64]:
    """The places of positive values that nothing within `reach` exceeds; the first, where they tie."""

def limit_instruction_set(widest: str) -> str:
    """Use nothing wider than portable, avx2 or avx512. Returns the set now in use."""
