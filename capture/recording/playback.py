"""The host's half of a dialogue that ran in a batch: its replies go through the usual checks afterwards."""

from collections.abc import Sequence
from typing import cast

from ..bench import Bench
from ..errors import BenchError
from ..simulator.steps import Step
from ..subject.dialogue import Dialogue


class _Playback:
    """As much of a bench as a dialogue uses."""

    source = "simulated"

    def __init__(self, steps: Sequence[Step], row: bytes) -> None:
        self._steps, self._row = iter(steps), row

    def write(self, data: bytes) -> None:
        if self._next("write") != data:
            raise BenchError("the batch sent something else")

    def settle(self, seconds: float = 0) -> bytes:
        return self._next("settle")

    read = settle

    def _next(self, action: str) -> bytes:
        step = next(self._steps, None)
        if step is None or step.action != action:
            raise BenchError("the batch took other steps")
        return self._row[step.offset : step.offset + step.size]


def played_back(dialogue: Dialogue, steps: Sequence[Step], row: bytes, finished: bool) -> bytes | None:
    """The output, from the steps on the UART and their bytes in the row. None if an answer is faulty."""
    bench = cast(Bench, _Playback(steps, row))
    try:
        dialogue.prepare(bench)
        dialogue.start(bench)
        return dialogue.finish(bench) if finished else bytes(dialogue.output_bytes)
    except BenchError:
        return None
