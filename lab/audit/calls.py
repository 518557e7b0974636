"""Following calls and returns along a path, so that every cycle has its call stack."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab.capture.simulator import PathBlock
from leaklab.firmware import Image
from leaklab.firmware.arch import Flow


class Steps(NamedTuple):
    """One value for each cycle."""

    instruction: NDArray[Any]
    data: NDArray[Any]
    frame: NDArray[Any]  # see `CallTree.callers`
    depth: NDArray[Any]  # calls less returns since the path began


class CallTree:
    """Numbers the call stacks of an image's paths. Frame 0 is the one in which a path begins."""

    def __init__(self, image: Image) -> None:
        self.kinds = _classify(image)  # by byte address
        self.resumes: set[tuple[int, int]] = set()  # a call, and where it has come back to
        self._frames = [(0, -1)]  # the parent, and the address of the call
        self._numbers: dict[tuple[int, int], int] = {}

    def callers(self, frame: int) -> tuple[int, ...]:
        """The addresses of the open calls, innermost first."""
        calls = []
        while frame:
            frame, call = self._frames[frame]
            calls.append(call)
        return tuple(calls)

    def walk(self, path: Iterable[PathBlock]) -> Iterator[Steps]:
        frame = depth = 0
        last: int | None = None
        for now, data in path:
            before = np.concatenate([now[:1] if last is None else np.array([last], now.dtype), now[:-1]])
            turns = np.flatnonzero((self.kinds.take(before, mode="clip") != 0) & (before != now))
            frames, depths = [frame], [depth]
            for source, target in zip(before[turns].tolist(), now[turns].tolist(), strict=True):
                if self.kinds[source] == Flow.CALL:
                    frame, depth = self._enter(frame, source), depth + 1
                else:
                    self.resumes.add((self._frames[frame][1], target))
                    frame, depth = self._frames[frame][0], depth - 1
                frames.append(frame)
                depths.append(depth)
            lengths = np.diff([0, *turns.tolist(), len(now)])
            yield Steps(now, data, *(np.array(each, np.int32).repeat(lengths) for each in (frames, depths)))
            last = int(now[-1])

    def _enter(self, frame: int, call: int) -> int:
        if (frame, call) not in self._numbers:
            self._numbers[frame, call] = len(self._frames)
            self._frames.append((frame, call))
        return self._numbers[frame, call]


def _classify(image: Image) -> NDArray[np.int8]:
    """Every word is taken for an opcode: those that are not never appear in a path."""
    memory = np.zeros(max(address + len(data) for address, data in image.segments) // 2 * 2 + 4, np.uint8)
    for address, data in image.segments:
        memory[address : address + len(data)] = np.frombuffer(data, np.uint8)
    kinds = np.zeros(len(memory), np.int8)
    for mask, opcode, kind in image.arch.flows:
        kinds[::2][memory.view("<u2") & mask == opcode] = kind
    return kinds
