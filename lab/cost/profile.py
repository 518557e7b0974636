"""Where an operation's cycles go."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from leaklab.capture import Acquisition, Operation, SimulatorBench, Span
from leaklab.capture.recording.annotations import path_of
from leaklab.capture.subject.randomness import stream
from leaklab.firmware.sourcemap import SourceMap
from leaklab.reporting.tables import Table


@dataclass(frozen=True)
class Profile:
    subject: str
    functions: dict[str, int]  # the cycles spent in each function itself, most first

    @property
    def cycles(self) -> int:
        return sum(self.functions.values())

    def table(self) -> Table:
        rows = [
            [name, f"{cycles:,}", f"{cycles / self.cycles:.2%}"] for name, cycles in self.functions.items()
        ]
        rows.append(["all", f"{self.cycles:,}", "100.00%"])
        return Table(
            f"{self.subject} (simulated)", ["function, without its callees", "cycles", "share"], rows
        )

    def to_json(self) -> dict[str, Any]:
        return {"source": "simulated", "cycles": self.cycles, "functions": self.functions}


def profile(operation: Operation, phase: str = "all", seed: int = 0) -> Profile:
    """Count every cycle of one run by the function that it falls in."""
    bench, image = SimulatorBench(), operation.image
    bench.program(image)
    trial = operation.trial_of(operation.fixed_case(seed), stream(seed, "execute"), Span(phase))
    counts = np.zeros(image.chip.flash.stop, np.int64)
    for block in path_of(bench, trial, Acquisition()):
        counts += np.bincount(block.instruction, minlength=len(counts))

    source_map, functions = SourceMap(image), Counter[str]()
    for address in np.flatnonzero(counts).tolist():
        functions[source_map.locate(address).function or "?"] += int(counts[address])
    return Profile(str(operation.spec), dict(functions.most_common()))
