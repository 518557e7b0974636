"""The Bellcore attack: one fault in one half of RSA-CRT, and a gcd factors the modulus."""

import math
from dataclasses import dataclass

from leaklab.capture import Device, Operation, SimulatorBench, run_trial
from leaklab.capture.protocol.device import Field
from leaklab.capture.protocol.simpleserial import RefusedError
from leaklab.capture.subject.randomness import stream
from leaklab.capture.symbols import find_variable
from leaklab.traces import InputError


@dataclass(frozen=True)
class Fault:
    """One simulated run with one bit flipped."""

    cycle: int
    variable: str
    bit: int
    withheld: bool  # the firmware noticed, and refused
    output: int  # what could be fetched afterwards, refused or not
    factor: int | None  # of n, from the output and public values

    def summary(self) -> str:
        fault = f"Bit {self.bit} of {self.variable} was flipped at cycle {self.cycle:,} (simulated)"
        if self.factor:
            return f"{fault}: the output factors n."
        return f"{fault}: the firmware withheld its result." if self.withheld else f"{fault}, to no use."


def inject_fault(operation: Operation, seed: int = 0, variable: str = "value") -> Fault:
    """Flip one bit of a variable of the image, at a moment in the operation; the seed picks both."""
    spec, image = operation.spec, operation.image
    if spec.scheme != "rsa" or not spec.crt:
        raise InputError("this fault attack needs RSA with CRT")
    struck = find_variable(image, variable)
    rng, case = stream(seed, "fault"), operation.fixed_case(seed)
    trial = operation.trial_of(case, rng)
    bench = SimulatorBench()
    bench.program(image)
    cycle = rng.randrange(run_trial(bench, trial).cycles or 1)
    address, bit = struck.address, rng.randrange(8 * struck.size)

    trial.prepare(bench)
    trial.start(bench)
    bench.advance(cycle)
    bench.poke(address + bit // 8, bytes([bench.peek(address + bit // 8, 1)[0] ^ 1 << bit % 8]))
    device, withheld = Device(bench), False
    try:
        device.wait()
    except RefusedError:
        withheld = True
    output = int.from_bytes(device.fetch(len(trial.fields[Field.VALUE])), "little")

    n, e = operation.key.n, operation.key.e
    common = math.gcd(pow(output, e, n) - case.input, n)  # the half that is still right cancels
    return Fault(cycle, variable, bit, withheld, output, common if 1 < common < n else None)
