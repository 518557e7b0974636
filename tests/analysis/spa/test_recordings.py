import json

import numpy as np
from scipy.signal import resample_poly

from leaklab.analysis import spa


def recordings(folder):
    for name, truth in json.loads((folder / "truth.json").read_text()).items():
        exponent = truth["exponent"]
        yield name, np.load(folder / name), int(exponent, 16) if isinstance(exponent, str) else exponent


def outcomes(cases, **hints):
    """How many are claimed, and how many come first among the candidates. No claim may be wrong."""
    results = [(spa(trace, direction="right-to-left", **hints), true) for _, trace, true in cases]
    assert all(result.exponent in (None, true) for result, true in results)
    exact = sum(result.exponent == true for result, true in results)
    return exact, sum(result.readings[:1] == [true] for result, true in results)


def test_the_arduino_exponents_with_no_window_and_no_wrong_claim_wherever_the_trace_starts(shared):
    cases = list(recordings(shared / "recordings/rsa-arduino"))
    found = [outcomes((name, trace[shift:], true) for name, trace, true in cases) for shift in (0, 4, 7)]
    assert np.mean(found, axis=0).min() >= 13


def test_a_tight_window_may_have_cut_the_loop_until_its_bits_are_given(shared):
    folder = shared / "recordings/rsa-arduino"
    truth = json.loads((folder / "truth.json").read_text())
    for name, trace, true in list(recordings(folder))[1:6:2]:
        case = [(name, trace[slice(*truth[name]["window"])], true)]
        assert outcomes(case)[1] and outcomes(case, bits=true.bit_length())[0]


def test_the_few_operations_on_the_xmega_are_read_if_two_are_multiplications(shared):
    cases = list(recordings(shared / "recordings/rsa-xmega"))
    assert len(cases) == 9 and outcomes(cases)[0] >= sum(true.bit_count() > 1 for *_, true in cases) == 7


def test_a_multiplication_much_shorter_than_a_square_between_idle_stretches(shared):
    """Three passes are longer than the rest, two of them in a row, and the first works on 1."""
    trace = np.load(shared / "recordings/rsa-xmega-bigint/0b04.npy").ravel()
    assert spa(trace).exponent == spa(trace[7:]).exponent == 0xB04


def test_another_rig_gives_the_same(shared):
    name, trace, true = list(recordings(shared / "recordings/rsa-arduino"))[5]
    changed = np.pad(resample_poly(trace - trace.mean(), 2, 1), 3000) * -800 + 500
    changed += np.random.default_rng(0).normal(0, 5, len(changed)) + 40 * np.sin(
        np.arange(len(changed)) / 5000
    )
    assert outcomes([(name, changed, true)])[0]
