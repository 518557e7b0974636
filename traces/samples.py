"""Lazy traces x samples arrays, from which the readers build their trace sets."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .errors import damaged, reading
from .indexing import take
from .traceset import Samples

# Reading through a gap this small costs less than one more system call.
_SMALL_GAP = 4096
_READ_BYTES = 1 << 23


@dataclass(frozen=True)
class Lazy:
    """Samples that `read(rows, columns)` fetches. It only sees slices that are in range and not empty."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[slice, slice], NDArray[Any]]

    def __getitem__(self, index: Any, /) -> NDArray[Any]:
        """Any index that NumPy takes."""
        return take(self.read, self.shape, self.dtype, index)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("the samples are in a file, so an array of them is always a copy")
        return np.asarray(self[:, :], dtype)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def ndim(self) -> int:
        return 2

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]


def _span(indices: range) -> slice:
    return slice(min(indices[0], indices[-1]), max(indices[0], indices[-1]) + 1)


def guarded(samples: Samples, path: Path) -> Lazy:
    """The same samples in native byte order, with damage that shows late reported as an InputError."""

    def read(rows: slice, columns: slice) -> NDArray[Any]:
        with reading(path):
            return samples[rows, columns]

    return Lazy(samples.shape, samples.dtype.newbyteorder("="), read)


def transposed(samples: Samples) -> Lazy:
    return Lazy(samples.shape[::-1], samples.dtype, lambda rows, columns: samples[columns, rows].T.copy())


def cropped(samples: Samples, rows: range, columns: range) -> Lazy:
    def read(some_rows: slice, some_columns: slice) -> NDArray[Any]:
        return samples[_span(rows[some_rows]), _span(columns[some_columns])]

    return Lazy((len(rows), len(columns)), samples.dtype, read)


def stacked(parts: Sequence[Samples], padding: Any = 0) -> Lazy:
    """The rows of all parts in turn, padded to the widest."""
    starts = np.cumsum([0, *(part.shape[0] for part in parts)]).tolist()
    dtype = np.result_type(*{part.dtype for part in parts})

    def read(rows: slice, columns: slice) -> NDArray[Any]:
        block = np.full((rows.stop - rows.start, columns.stop - columns.start), padding, dtype)
        for index in range(bisect_right(starts, rows.start) - 1, bisect_left(starts, rows.stop)):
            part, start, stop = parts[index], starts[index], starts[index + 1]
            first, last = max(start, rows.start), min(stop, rows.stop)
            if first < last and columns.start < part.shape[1]:
                piece = part[first - start : last - start, columns]
                block[first - rows.start : last - rows.start, : piece.shape[1]] = piece
        return block

    return Lazy((starts[-1], max(part.shape[1] for part in parts)), dtype, read)


@dataclass(frozen=True)
class Region:
    """A run of bytes in an open file. It is read, not mapped: mapped pages would count as our memory."""

    name: str
    fileno: Callable[[], int]  # keeps the file alive, and fails once it is closed
    start: int
    size: int

    @classmethod
    def whole(cls, name: Path | str, fileno: Callable[[], int]) -> "Region":
        return cls(str(name), fileno, 0, os.fstat(fileno()).st_size)

    def require(self, offset: int, size: int) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise damaged(self.name, f"it should have {offset + size:,} bytes and has {self.size:,}")

    def fill(self, offset: int, array: NDArray[Any]) -> None:
        """Read into a contiguous array."""
        rest = array.reshape(-1).view(np.uint8).data
        self.require(offset, len(rest))
        while rest:
            count = os.preadv(self.fileno(), [rest[: 1 << 30]], self.start + offset)
            if not count:
                raise damaged(self.name, "it shrank while it was being read")
            rest, offset = rest[count:], offset + count

    def read(self, offset: int, size: int) -> bytes:
        self.require(offset, size)
        return os.pread(self.fileno(), size, self.start + offset)

    def matrix(self, offset: int, shape: tuple[int, int], kind: DTypeLike, stride: int | None = None) -> Lazy:
        """Rows of numbers that start at `offset` and lie `stride` bytes apart."""
        dtype = np.dtype(kind)
        step = shape[1] * dtype.itemsize if stride is None else stride
        if min(shape) < 0:
            raise damaged(self.name, f"its shape is {shape}")
        self.require(offset, (shape[0] - 1) * step + shape[1] * dtype.itemsize if shape[0] else 0)

        def read(rows: slice, columns: slice) -> NDArray[Any]:
            block = np.empty((rows.stop - rows.start, columns.stop - columns.start), dtype)
            self._gather(offset + rows.start * step + columns.start * dtype.itemsize, step, block)
            return block

        return Lazy(shape, dtype, read)

    def _gather(self, offset: int, stride: int, block: NDArray[Any]) -> None:
        gap = stride - block[0].nbytes
        if gap == 0:
            self.fill(offset, block)
            return
        height = max(1, _READ_BYTES // stride) if gap < _SMALL_GAP else 1
        for row in range(0, len(block), height):
            part = block[row : row + height]
            if len(part) == 1:
                self.fill(offset + row * stride, part)
            else:
                raw = np.empty(len(part) * stride - gap, np.uint8)
                self.fill(offset + row * stride, raw)
                part[:] = np.ndarray(part.shape, part.dtype, raw.data, strides=(stride, part.itemsize))
