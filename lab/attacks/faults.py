"""The Bellcore attack: one fault in one half of RSA-CRT, and a gcd factors the modulus."""

import math
from dataclasses import dataclass
from typing import Any

from leaklab.analysis.attacks.result import AttackResult
from leaklab.capture import BenchError, SimulatorBench, Subject, run_trial
from leaklab.capture.subject.randomness import stream
from leaklab.capture.symbols import find_variable
from leaklab.traces import NotApplicableError


@dataclass(frozen=True)
class Fault:
    """One simulated run with one bit flipped."""

    cycle: int
    variable: str
    bit: int
    withheld: bool  # the firmware noticed, and gave zeros
    output: int  # what could be fetched afterwards, refused or not
    factor: int | None  # of n, from the output and public values

    def summary(self) -> str:
        fault = f"Bit {self.bit} of {self.variable} was flipped at cycle {self.cycle:,} (simulated)"
        if self.factor:
            return f"{fault}: the output factors n."
        return f"{fault}: the firmware withheld its result." if self.withheld else f"{fault}, to no use."


@dataclass(frozen=True)
class FaultResult(AttackResult):
    name = "The fault attack"

    exponent: int | None
    faults: tuple[Fault, ...]
    source: str = "simulated"

    @property
    def withheld(self) -> int:
        return sum(each.withheld for each in self.faults)

    def summary(self) -> str:
        if self.exponent:
            return self.faults[-1].summary()
        count = len(self.faults)
        return f"None of {count} simulated faults gave a factor of n; {self.withheld} results were withheld."

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"traces": len(self.faults), "withheld": self.withheld}


def inject_fault(operation: Subject[Any], seed: int = 0, variable: str | None = None) -> Fault:
    """Flip one bit of a variable, by default that of `[attack]`, at a moment in the operation.

    The seed picks both.
    """
    table = operation.attack
    if not (table.crt and table.public_key and (variable := variable or table.fault)):
        raise NotApplicableError(
            "this attack needs RSA with CRT; for your firmware, give n, e, crt and fault under [attack]"
        )
    struck, rng = find_variable(operation.image, variable), stream(seed, "fault")
    trial = operation.faulty_trial(operation.fixed(seed), rng)
    bench = SimulatorBench.running(operation.image)
    cycle = rng.randrange(run_trial(bench, trial).cycles or 1)
    address, bit = struck.address, rng.randrange(8 * struck.size)

    trial.prepare(bench)
    trial.start(bench)
    bench.advance(cycle)
    bench.poke(address + bit // 8, bytes([bench.peek(address + bit // 8, 1)[0] ^ 1 << bit % 8]))
    try:
        output = trial.finish(bench)
    except BenchError:  # it crashed
        return Fault(cycle, variable, bit, False, 0, None)

    (n, e), base = table.public_key, operation.base(trial.input)
    numbers = int.from_bytes(output, "big"), int.from_bytes(output, "little")
    # The half that is still right cancels.
    commons = (math.gcd(pow(each, e, n) - base, n) for each in numbers)
    factor = next((each for each in commons if 1 < each < n), None)
    return Fault(cycle, variable, bit, not any(output), numbers[0], factor)


def fault_attack(subject: Subject[Any], seed: int, faults: int) -> FaultResult:
    """Fault after fault, until one factors n."""
    tried = []
    for number in range(1, faults + 1):
        tried.append(fault := inject_fault(subject, seed + number))
        if (prime := fault.factor) and (key := subject.attack.public_key):
            n, e = key
            return FaultResult(pow(e, -1, (prime - 1) * (n // prime - 1)), tuple(tried))
    struck = any(each.withheld for each in tried)
    return FaultResult(None, tuple(tried), doubt=None if struck else "no fault was seen to strike")
