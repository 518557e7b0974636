"""MATLAB's version 4, which PicoScope writes: matrices behind headers of five integers. It reads lazily."""

import struct
from collections.abc import Callable

import numpy as np

from ..errors import damaged
from ..limits import MAX_ARRAYS
from ..samples import Region, transposed
from ..traceset import Samples
from .arrays import Array

_TYPES = ("f8", "f4", "i4", "i2", "u2", "u1")
_LONGEST_NAME = 4096


def is_version_4(region: Region) -> bool:
    """Later versions start with text."""
    return 0 in region.read(0, min(4, region.size))


def read_version_4(region: Region) -> dict[str, Array]:
    arrays, position = {}, 0
    for _ in range(MAX_ARRAYS):
        header = region.read(position, 20)
        order = "<" if int.from_bytes(header[:4], "little") < 1000 else ">"
        code, rows, columns, is_complex, name_size = struct.unpack(f"{order}5I", header)
        if code >= 2000 or code % 1000 >= 10 * len(_TYPES) or is_complex > 1 or name_size > _LONGEST_NAME:
            raise damaged(region.name, f"there is no matrix at byte {position:,}")
        name = region.read(position + 20, name_size).partition(b"\0")[0].decode("latin-1")
        dtype = np.dtype(order + _TYPES[code % 100 // 10])
        position += 20 + name_size
        size = rows * columns * dtype.itemsize * (1 + is_complex)
        region.require(position, size)
        is_plain = not is_complex and code % 10 == 0  # and not text, or sparse
        stored = transposed(region.matrix(position, (columns, rows), dtype))
        arrays[name] = Array((rows, columns), dtype if is_plain else np.dtype("V1"), _giving(stored))
        position += size
        if position == region.size:
            return arrays
    raise damaged(region.name, f"it has more than {MAX_ARRAYS:,} arrays")


def _giving(samples: Samples) -> Callable[[], Samples]:
    return lambda: samples
