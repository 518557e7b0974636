"""What an attacker gets of a victim: the public facts, and traces with their inputs."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import NDArray

from leaklab.analysis import PublicFacts
from leaklab.api.benches import open_bench
from leaklab.capture import Acquisition, Bench, Operation, Span, trace_of
from leaklab.capture.recording.parallel import ordered_map
from leaklab.capture.schemes import Case, RsaKey
from leaklab.capture.schemes.operation import OperationTrial
from leaklab.capture.subject.randomness import stream
from leaklab.firmware import Spec
from leaklab.traces import InputError

Observation = tuple[int, NDArray[Any]]  # an input and its trace

T = TypeVar("T")

_BLINDING_BITS = 32


def obstacle(spec: Spec) -> str | None:
    """Why these attacks cannot be set up for this firmware, if so."""
    if spec.scheme != "rsa" or spec.op != "private":
        return "this attack is for the RSA private operation"
    if spec.crt:
        return "this attack is for RSA without CRT: it takes the trace for one exponentiation modulo n"
    return None


def public_facts(
    spec: Spec, n: int, e: int, operand_bytes: int, bench: dict[str, Any], samples_per_cycle: float = 1.0
) -> PublicFacts:
    if reason := obstacle(spec):
        raise InputError(reason)
    switches = spec.switches
    return PublicFacts(
        n,
        e,
        radix_bits=8 * operand_bytes,
        exponent_bits=8 * spec.program.defines["EXPONENT_BYTES"]
        + _BLINDING_BITS * switches.exponent_blinding,
        window_bits=switches.window_bits if switches.exponentiation == "window" else None,
        subtracts_on_carry=switches.subtraction != "branch",
        samples_per_cycle=samples_per_cycle,
        jitter=round(bench.get("model", {}).get("jitter", 0) * samples_per_cycle),
    )


def facts_of_operation(operation: Operation, bench: Bench) -> PublicFacts:
    key, size = operation.key, operation.firmware.kernels.operand_bytes
    return public_facts(operation.spec, key.n, key.e, size, bench.settings())


@dataclass(frozen=True)
class Rig:
    """A programmed bench. It plays the victim, and any device on which the attacker loads keys."""

    operation: Operation
    bench: Bench
    seed: int
    facts: PublicFacts

    @classmethod
    def set_up(cls, operation: Operation, bench: Bench | str | Path, seed: int) -> "Rig":
        if reason := obstacle(operation.spec):
            raise InputError(reason)
        bench = open_bench(bench)
        bench.program(operation.image)
        return cls(operation, bench, seed, facts_of_operation(operation, bench))

    def trial(self, key: RsaKey, role: str, index: int) -> OperationTrial:
        """The core phase on a random input. Roles share their inputs, and differ in blinding and noise."""
        case = Case(key, stream(self.seed, "attack input", index).randrange(self.facts.n) % key.n)
        return self.operation.trial_of(case, stream(self.seed, role, index), Span("core"))

    def observe(self, key: RsaKey, role: str, index: int) -> Observation:
        trial, noise = self.trial(key, role, index), stream(self.seed, f"{role} noise", index).getrandbits(64)
        return trial.case.input, trace_of(self.bench, trial, Acquisition(seed=noise))

    def victim(self, index: int) -> Observation:
        return self.observe(self.operation.key, "victim", index)

    def endlessly(self, run: Callable[[int], T]) -> closing[Generator[T, None, None]]:
        """The results of run 0, 1, 2 and so on, on all the bench's workers."""
        return closing(ordered_map(run, count(), self.bench.workers))
