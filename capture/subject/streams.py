"""The streams of `randomness`, drawn for many indices at once and natively. The values are the same."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..simulator import _native

Indices = NDArray[np.int64]
Rows = NDArray[np.uint8]  # the bytes of one value for each index


def random_words(seed: int, purpose: str, indices: Indices, bits: int) -> NDArray[np.uint64]:
    """`stream(seed, purpose, index).getrandbits(bits)`, for up to 64 bits."""
    rows = _native.draw(f"{seed}/{purpose}/", indices, [(bits, b"\xff" * 8, bytes(8))])
    return rows.view("<u8")[:, 0]


def random_numbers(seed: int, purpose: str, indices: Indices, ranges: Sequence[range]) -> list[Rows]:
    """From each index's stream, `randrange` over each of the ranges in turn, as little-endian bytes."""
    sizes = [max(1, -(-(each.stop - 1).bit_length() // 8)) for each in ranges]
    draws = [
        (
            (each.stop - each.start).bit_length(),
            (each.stop - each.start - 1).to_bytes(size, "little"),
            each.start.to_bytes(size, "little"),
        )
        for each, size in zip(ranges, sizes, strict=True)
    ]
    rows = _native.draw(f"{seed}/{purpose}/", indices, draws)
    return np.hsplit(rows, np.cumsum(sizes))[:-1]
