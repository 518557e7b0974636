"""What a trial asks of the bench, written down so that the native runner can do it for many."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from .bench import SimulatorBench
from .calls import Frame, Moves

Action = Literal["load", "begin", "begin_unmeasured", "end", "write", "settle", "record", "give_up"]


class Step(NamedTuple):
    action: Action
    frame: Frame | None = None
    loads: Moves = ()
    offset: int = 0  # where a trial's row has the bytes that go over the UART
    size: int = 0


class Scribe(SimulatorBench):
    """A fork that notes its steps. A row is the run's record, and then all that goes over the UART."""

    def __init__(self, bench: SimulatorBench, cycle_limit: int) -> None:
        vars(self).update(vars(bench.fork()))
        self.cycle_limit = min(cycle_limit, bench.cycle_limit)
        self.restart_limit()
        self.steps: list[Step] = []
        self.row = bytearray()

    def load(self, record: bytes, loads: Moves = ()) -> None:
        assert not self.steps
        self.row += record
        self.steps.append(Step("load", loads=loads))
        super().load(record, loads)

    def begin(self, frame: Frame, measured: bool = True) -> None:
        self.steps.append(Step("begin" if measured else "begin_unmeasured", frame))
        super().begin(frame, measured)

    def end(self) -> None:
        self.steps.append(Step("end", next(self.frames(reversed(self.steps)))))
        super().end()

    def write(self, data: bytes) -> None:
        self._note("write", data)
        super().write(data)

    def settle(self, seconds: float = 0) -> bytes:
        data = super().settle(seconds)
        self._note("settle", data)
        return data

    @staticmethod
    def frames(steps: Iterable[Step]) -> Iterator[Frame]:
        return (step.frame for step in steps if step.frame)

    def _note(self, action: Action, data: bytes) -> None:
        self.steps.append(Step(action, offset=len(self.row), size=len(data)))
        self.row += data
