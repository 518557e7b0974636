"""One run of a user's firmware as calls of its functions, which only the simulator can make."""

from collections.abc import Callable
from dataclasses import dataclass

from leaklab.traces import InputError

from ..bench import Bench
from ..simulator import SimulatorBench
from ..simulator.calls import Script, joined


@dataclass(frozen=True)
class CallTrial:
    """The output is the output fields or, without any, what the measured function returns."""

    script: Callable[[Bench], Script]  # for a bench on which start-up has ended
    values: bytes  # of the fields, one after the other
    input: bytes
    output_bytes: int
    randomised: bool = False

    def prepare(self, bench: Bench) -> None:
        script, simulator = self.script(bench), simulator_of(bench)
        simulator.load(self.values + script.constants)
        for frame in script.frames[: script.measured]:
            simulator.begin(frame)
            simulator.end()

    def start(self, bench: Bench) -> None:
        script = self.script(bench)
        simulator_of(bench).begin(script.frames[script.measured])

    def finish(self, bench: Bench) -> bytes:
        simulator = simulator_of(bench)
        simulator.end()
        script = self.script(bench)
        for frame in script.frames[script.measured + 1 :]:
            simulator.begin(frame, measured=False)
            simulator.end()
        return joined(simulator.record, script.outputs)


def simulator_of(bench: Bench) -> SimulatorBench:
    if not isinstance(bench, SimulatorBench):
        raise InputError(
            "only the simulator can call a function by name; on a board, describe the firmware's "
            "commands in a [simpleserial] or [uart] table"
        )
    return bench
