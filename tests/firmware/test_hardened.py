"""What `hardened` adds. Its results and its cycle count are tested with the other variants'."""

from random import Random

import numpy as np
import pytest
from scipy import stats

import leaklab
from leaklab import analysis
from leaklab.capture import Operation, generate_key
from leaklab.capture.subject.phases import Span
from leaklab.firmware import Spec, SpecError, build
from tests.firmware.running import programmed

BOARDS = ["cw308-xmega", "cw308-msp430"]


@pytest.mark.parametrize("target", BOARDS)
def test_a_fault_factors_n_from_blinded_and_not_from_hardened(target):
    blinded, hardened = (
        leaklab.prepare(target=target, variant=name, crt=True) for name in ("blinded", "hardened")
    )
    factors = [leaklab.inject_fault(blinded, seed).factor for seed in range(12)]
    assert {*factors} - {None} == {*blinded.key.primes}

    variables = ("value", "slots", "pairs", "moduli", "exponents", "ll_key", "ll_work", "input")
    faults = [leaklab.inject_fault(hardened, seed, name) for name in variables for seed in range(6)]
    assert not any(fault.factor for fault in faults)
    assert sum(fault.withheld for fault in faults) > 12
    assert all(fault.output == 0 for fault in faults if fault.withheld)


def blinded_moduli(firmware, key, count):
    bench, operation, found = programmed(firmware), Operation(firmware, key), []
    for seed in range(count):
        run = bench.fork()
        trial = operation.trial_of(operation.fixed_case(0), Random(seed), Span("blind"))
        trial.prepare(run)
        trial.start(run)
        run.advance(400_000)
        content = run.peek(firmware.symbols["moduli"].address, firmware.kernels.operand_bytes)
        found.append(int.from_bytes(content, "little"))
    return found


def test_the_blinded_modulus_is_a_multiple_that_is_uniform_whatever_the_key():
    firmware = build(Spec(variant="hardened", crt=True))
    keys = sorted((generate_key(256, seed) for seed in range(20)), key=lambda key: key.primes[0])
    for key in (keys[0], keys[-1]):
        moduli = blinded_moduli(firmware, key, 300)
        assert all(modulus % (2 * key.primes[0]) == key.primes[0] for modulus in moduli)
        assert stats.kstest(np.array([modulus / 2**159 for modulus in moduli]), "uniform").pvalue > 1e-3


@pytest.mark.parametrize("target", BOARDS)
@pytest.mark.parametrize(
    ("variant", "plan", "verdict"),
    [("hardened", "input", "pass"), ("hardened", "key", "pass"), ("blinded", "key", "leak")],
)
def test_tvla(tmp_path, target, variant, plan, verdict):
    operation = leaklab.prepare(target=target, variant=variant)
    with leaklab.record(operation, tmp_path / "t.h5", plan=plan, traces=200, window=":400000") as traces:
        assert analysis.tvla(traces).verdict == verdict
    (tmp_path / "t.h5").unlink()


def test_switches_that_cannot_apply_are_refused():
    with pytest.raises(SpecError, match="binary method has none"):
        Spec(variant="square-multiply", masked_table=True)
    with pytest.raises(SpecError, match="no switch fault_check"):
        Spec(scheme="p256", fault_check=True)
