"""The RSA figures of docs/results.md: they may not grow, and another simulator must count the same."""

import pytest

from leaklab.cost.published import RECORDS
from leaklab.firmware import Architecture
from tests.simulator import mspdebug
from tests.simulator.programs import bench_for, rsa_trial
from tests.simulator.simavr import Simavr

# With avr-gcc 5.4 and msp430-elf-gcc 12.2.
CYCLES = {
    "RSA-1024 CRT, constant-time on atmega128": 46_828_213,
    "RSA-1024 CRT, blinded on atmega128": 50_049_831,
    "RSA-2048 CRT, constant-time on atmega128": 312_084_149,
    "RSA-2048 CRT, blinded on msp430f1611": 176_520_435,
    "RSA-2048 CRT, blinded on msp430f2618": 158_721_247,
    "RSA-2048 CRT, blinded on msp430f5529": 100_658_186,
    "RSA-2048 public, constant-time on msp430f1611": 3_675_266,
    "RSA-2048 public, constant-time on msp430f2618": 3_311_587,
    "RSA-2048 public, constant-time on msp430f5529": 2_187_837,
}


@pytest.mark.parametrize("spec", [each.spec for each in RECORDS if each.spec.scheme == "rsa"], ids=str)
def test_a_record_stands(spec):
    image, trial = rsa_trial(spec)
    bench, counts = bench_for(image), []
    trial.prepare(bench)
    trial.start(bench)
    if spec.target == "msp430f1611":
        counts.append(mspdebug.pulse_cycles(bench))
    output = trial.finish(bench)  # checks it against Python integers
    if spec.target == "atmega128":
        theirs = Simavr(image)
        trial.prepare(theirs)
        trial.start(theirs)
        assert trial.finish(theirs) == output
        counts.append(theirs.trigger_cycles())

    assert bench.trigger_cycles() <= CYCLES[str(spec)]
    assert all(count == bench.trigger_cycles() for count in counts)
    assert bench.peak_stack() <= Architecture.stack_reserve
    assert bench.risky_writes == 0
