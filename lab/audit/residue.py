"""The secrets that runs leave in RAM and registers."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Literal

import numpy as np

from leaklab.capture.simulator.tracing import AuditBench, Channel, TaintedBench, ram_addresses
from leaklab.capture.subject.randomness import stream
from leaklab.firmware.arch.conventions import REGISTER_BYTES

from .flows import Hop, Residue
from .runs import Runs

_MOST_RUNS, _CYCLES = 8, 20_000_000  # for confirmation, after the first


class Leftovers:
    def __init__(self, runs: Runs, secrets: int) -> None:
        self._runs, self._secrets = runs, secrets
        self._tags: dict[Channel, Any] = {}  # of each byte, from the first run that left a secret there
        self._states: dict[Channel, Any] = {}  # at the end of the first run
        self._differs: dict[Channel, Any] = {}
        self._stack = range(0)

    def add(self, bench: TaintedBench) -> None:
        for channel, tags in bench.residue().items():
            tagged = np.flatnonzero(tags["fields"])
            tags["fields"][tagged] &= self._secrets
            known = self._tags.setdefault(channel, tags)
            new = tagged[(known["fields"][tagged] == 0) & (tags["fields"][tagged] != 0)]
            known[new] = tags[new]
        if not self._states:
            self._states = {channel: np.frombuffer(data, np.uint8) for channel, data in bench.state().items()}
            self._differs = {channel: np.zeros(len(data), bool) for channel, data in self._states.items()}
        lowest = bench.image.stack_top - bench.peak_stack()
        self._stack = range(min(lowest, self._stack.start or lowest), bench.machine.sp + 1)

    def confirm(self, values: Any, cycles: int) -> None:
        """By runs on the first one's input, with other secrets."""
        runs, count = self._runs, min(1 + _CYCLES // cycles, _MOST_RUNS)
        for number, others in enumerate(islice(runs.alike(values, stream(runs.seed, "residue")), count)):
            if not any(
                ((self._tags[each]["fields"] != 0) & ~self._differs[each]).any() for each in self._tags
            ):
                return
            bench = AuditBench(runs.bench)
            if bench.attempt(runs.trial(others, "residue", number), cycles, runs.repeats):
                for channel, data in bench.state().items():
                    self._differs[channel] |= np.frombuffer(data, np.uint8) != self._states[channel]

    def listed(
        self, names: Callable[[int], tuple[str, ...]], path: Callable[[int], tuple[Hop, ...]]
    ) -> Iterator[Residue]:
        """Neighbouring bytes of the same fields are one, within a variable."""
        image, tags = self._runs.bench.image, self._tags["ram"]
        addresses = ram_addresses(image)
        stacked = (addresses >= self._stack.start) & (addresses < self._stack.stop)
        variables = (each for each in image.definitions if each.space == "data" and each.size)
        bounds = [at for each in variables for at in (each.address, each.address + each.size)]
        changes = (np.diff(tags["fields"]) != 0) | np.diff(stacked) | np.isin(addresses[1:], bounds)
        edges = np.flatnonzero(changes | (np.diff(addresses) != 1)) + 1
        for first, stop in zip([0, *edges.tolist()], [*edges.tolist(), len(tags)], strict=True):
            if labels := int(tags["fields"][first]):
                space: Literal["ram", "stack"] = "stack" if stacked[first] else "ram"
                trail, differs = path(int(tags["origin"][first])), self._differs["ram"][first:stop].any()
                yield Residue(space, int(addresses[first]), stop - first, names(labels), trail, bool(differs))

        size = self._runs.bench.image.arch.convention.register_bytes
        differs = self._differs["registers"].reshape(-1, REGISTER_BYTES).any(axis=1)
        for number, tags in enumerate(self._tags["registers"].reshape(-1, REGISTER_BYTES)):
            if labels := int(np.bitwise_or.reduce(tags["fields"])):
                trail = path(int(tags["origin"].max()))
                yield Residue("register", number, size, names(labels), trail, bool(differs[number]))
