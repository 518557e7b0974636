"""Aligning rows with one shape, where a branch may add or skip any number of frames."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from leaklab.analysis import _native

from .arrays import Floats, Integers

BLOCK = 16  # frames that move as one

# In units of a well aligned block's error, which is 8 nats.
_SLIP = 0.25  # for each frame by which the clock has drifted
_JUMP = 1.5  # for a branch
_STRIDE = 1 / 32  # and for each frame of it, so that a row does not hop between the turns of a loop
_CEILING = 3.0  # for a block of other code


def warp(rows: Floats, shape: Floats, variance: float) -> tuple[Integers, Floats]:
    """For each row and each block of the shape: by how many frames it comes late, and its mean squared error.

    The rows have as many spare frames before the shape as after it. `variance` is the error of a good match.
    """
    rows, shape = (np.asarray(each, np.float32) for each in (rows, shape))
    return _native.align_blocks(rows, shape, *(variance * each for each in (_SLIP, _JUMP, _STRIDE, _CEILING)))


def costs(lags: Integers, errors: Floats, variance: float) -> Floats:
    """What `warp` paid for each row, in errors and in moves."""
    moves = np.abs(np.diff(lags))
    tolls = np.minimum(_SLIP * moves, _JUMP + _STRIDE * moves)
    return np.minimum(errors, _CEILING * variance).sum(axis=1) + variance * tolls.sum(axis=1)


def warped(rows: Floats, lags: Integers) -> Floats:
    """The frames that those lags lay over the shape."""
    blocks = lags.shape[1]
    starts = lags + BLOCK * np.arange(blocks) + (rows.shape[1] - BLOCK * blocks) // 2
    return sliding_window_view(rows, BLOCK, axis=1)[np.arange(len(rows))[:, None], starts].reshape(
        len(rows), -1
    )
