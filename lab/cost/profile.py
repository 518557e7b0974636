"""Where an operation's cycles go."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from leaklab.api.benches import unmodelled_on
from leaklab.capture import Acquisition, SimulatorBench, Span, Subject, run_trial
from leaklab.capture.recording.annotations import path_of
from leaklab.firmware.debug.calls import read_flows
from leaklab.firmware.sourcemap import SourceMap
from leaklab.reporting.tables import Table

_NAMELESS = "?"


@dataclass(frozen=True)
class Profile:
    subject: str
    functions: dict[str, int]  # the cycles spent in each function itself, most first
    unmodelled: tuple[str, ...] = ()

    @property
    def cycles(self) -> int:
        return sum(self.functions.values())

    def table(self) -> Table:
        rows = [
            [name, f"{cycles:,}", f"{cycles / self.cycles:.2%}"] for name, cycles in self.functions.items()
        ]
        rows.append(["all", f"{self.cycles:,}", "100.00%"])
        headers = ["function, without its callees", "cycles", "share"]
        notes = [f"Not modelled: {each}." for each in self.unmodelled]
        if _NAMELESS in self.functions:
            notes.append(
                f"{_NAMELESS} is code that the image does not name; give the ELF file, not stripped."
            )
        return Table(f"{self.subject} (simulated)", headers, rows, notes)

    def to_json(self) -> dict[str, Any]:
        return {
            "source": "simulated",
            "cycles": self.cycles,
            "functions": self.functions,
            "unmodelled": list(self.unmodelled),
        }


def profile(operation: Subject[Any], phase: str = "all", seed: int = 0) -> Profile:
    """Count every cycle of one run by the function that it falls in."""
    bench, image = SimulatorBench.running(operation.image), operation.image
    trial = operation.fixed_trial(seed, Span(phase))
    run_trial(bench, trial)  # to its reply, so that a refusal or a crash is not profiled as the operation
    code = read_flows(image)
    counts = np.zeros(len(code), np.int64)
    for block in path_of(bench, trial, Acquisition()):
        counts += np.bincount(code.index(block.instruction), minlength=len(counts))

    source_map, functions = SourceMap(image), Counter[str]()
    used = np.flatnonzero(counts)
    for address, cycles in zip(code.address(used).tolist(), counts[used].tolist(), strict=True):
        functions[source_map.locate(address).function or _NAMELESS] += cycles
    return Profile(str(operation), dict(functions.most_common()), unmodelled_on(bench))
