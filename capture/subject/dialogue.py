"""One run of a user's firmware as turns on its UART, whatever the protocol."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import Field

from ..bench import Bench
from .fields import Fields, Values, find_part

# Seconds of silence after which a board is taken to have finished. USB adds a few milliseconds to an answer.
QUIET_SECONDS = 0.05
Quiet = Annotated[float, Field(gt=0, le=600)]


def bytes_of(fields: Fields, values: Values, text: str) -> bytes:
    name, part = find_part(fields, text)
    return values[name][part]


class Turn(NamedTuple):
    """The host sends, and then listens."""

    request: bytes
    listen: Callable[[Bench], bytes]  # checks the answer, and returns the data in it
    reply_bytes: int


@dataclass(frozen=True)
class Dialogue:
    """The output is the replies to the turn that triggers, and to those after it."""

    turns: list[Turn]
    trigger: int  # which turn
    input: bytes
    randomised: bool  # it has masks
    reset: bool = False  # a board is reset before the run; on the simulator, every run starts afresh

    @property
    def output_bytes(self) -> int:
        return sum(turn.reply_bytes for turn in self.turns[self.trigger :])

    def prepare(self, bench: Bench) -> None:
        if bench.source == "simulated":
            if self.turns[0].request:
                bench.read()  # a greeting from start-up; a board's is dropped when it is programmed
        elif self.reset:
            bench.restart()
            if self.turns[0].request:
                bench.settle(QUIET_SECONDS)
        for turn in self.turns[: self.trigger]:
            if turn.request:
                bench.write(turn.request)
            turn.listen(bench)

    def start(self, bench: Bench) -> None:
        bench.write(self.turns[self.trigger].request)

    def finish(self, bench: Bench) -> bytes:
        output = self.turns[self.trigger].listen(bench)
        for turn in self.turns[self.trigger + 1 :]:
            bench.write(turn.request)
            output += turn.listen(bench)
        return output
