"""Samples parked in the temporary folder, so that they read at random without their source or memory."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import IO

from ..samples import Region
from ..traceset import Samples, TraceSet
from .tree import scratch_file


class Spool:
    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path, self._stack = path, stack

    @cached_property
    def _file(self) -> IO[bytes]:
        return scratch_file(self._stack)

    def keep(self, traces: TraceSet) -> Samples:
        start, (count, width) = self._file.tell(), traces.samples.shape
        for _, _, block in traces.blocks():
            self._file.write(block.tobytes())
        self._file.flush()
        return Region.whole(self._path, self._file.fileno).matrix(start, (count, width), traces.samples.dtype)
