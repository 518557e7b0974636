"""A set of traces, read lazily."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import InputError
from .progress import Progress
from .window import Window

Source = Literal["simulated", "measured", "imported"]

BLOCK_SAMPLES = 1 << 22


class Samples(Protocol):
    """A traces x samples array that need not be in memory. It is indexed as in NumPy."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, index: Any, /) -> NDArray[Any]: ...


@dataclass(frozen=True)
class Trace:
    """Part of one row. It holds no samples: slicing it reads them."""

    samples: Samples
    row: int
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, part: slice) -> NDArray[Any]:
        first, last, step = part.indices(len(self))
        columns = slice(self.start + first, self.start + max(first, last))
        return self.samples[self.row : self.row + 1, columns][0, ::step]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)


@dataclass(frozen=True)
class TraceSet:
    """Traces with their metadata. Row i is valid up to `lengths[i]`; the rest of it is padding."""

    samples: Samples
    lengths: NDArray[np.int64]
    source: Source = "imported"
    metadata: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # one row a trace
    attributes: Mapping[str, Any] = field(default_factory=dict)  # JSON values
    close: Callable[[], None] = lambda: None
    unfinished: bool = False  # its capture stopped early, or is still running
    origin: Path | None = None  # the file or folder that it is read from
    notes: tuple[str, ...] = ()  # what its file holds besides, and what was assumed in reading it

    @classmethod
    def from_array(cls, array: ArrayLike, source: Source = "imported") -> Self:
        """Wrap one trace, or traces x samples, from memory."""
        samples = np.atleast_2d(np.asarray(array))
        return cls(samples, np.full(len(samples), samples.shape[1], np.int64), source)

    def __len__(self) -> int:
        return len(self.lengths)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def trace(self, index: int = 0, window: Window | str | None = None) -> Trace:
        if not 0 <= index < len(self):
            raise InputError(f"there is no trace {index}: the set has {len(self)}, numbered from 0")
        part = Window.parse(window).within(int(self.lengths[index]))
        return Trace(self.samples, index, part.start, part.stop)

    def blocks(
        self, progress: Progress | None = None, size: int = BLOCK_SAMPLES
    ) -> Iterator[tuple[int, int, NDArray[Any]]]:
        """The padded array in reading order: (first row, first column, block of up to `size` samples)."""
        count, width = self.samples.shape
        height = max(1, size // max(1, width))
        for row in range(0, count, height):
            for column in range(0, width, size):
                block = self.samples[row : row + height, column : column + size]
                yield row, column, block
                if progress:
                    progress(row * width + column + block.size, count * width)
