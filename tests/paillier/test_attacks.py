import pytest

import leaklab
from leaklab import analysis
from leaklab.capture import Span, find_plan
from leaklab.capture.subject.plans import PLANS
from tests.paillier.cases import key_of


def meter(variant, **choices):
    choices = {"op": "public", "key": key_of(128), **choices}
    return leaklab.prepare(scheme="paillier", target="msp430f5529", variant=variant, **choices)


def read(operation, folder):
    with leaklab.record(operation, folder / "trace.h5") as traces:
        return analysis.spa(traces.trace()).exponent


@pytest.mark.parametrize(
    "reading", [0xD5, 0xEA, 0x81, 0xFE, 0xF2A4D2, 0x9C3A51E7, key_of(128).n - 12345], ids=hex
)
def test_spa_reads_the_message(tmp_path, reading):
    assert read(meter("square-multiply", input=reading), tmp_path) == reading


@pytest.mark.parametrize("reading", [0x80, 0xFF], ids=hex)
def test_spa_does_not_guess_where_all_bits_are_alike(tmp_path, reading):
    assert read(meter("square-multiply", input=reading), tmp_path) is None


def test_spa_reads_nothing_from_a_regular_variant(tmp_path):
    assert read(meter("fixed-window", input=0x9C3A51E7), tmp_path) is None


@pytest.mark.parametrize(("variant", "verdict"), [("constant-time", "leak"), ("blinded", "pass")])
@pytest.mark.parametrize(("op", "plan"), [("public", "exponent"), ("private", "input")])
def test_blinding_hides_what_constant_time_shows(tmp_path, op, plan, variant, verdict):
    settings = {"plan": plan, "traces": 100, "iterations": "0:4"}
    with leaklab.record(meter(variant, op=op), tmp_path / "set.h5", **settings) as traces:
        assert analysis.tvla(traces).verdict == verdict


def cases(operation, plan, label):
    plan = find_plan(plan)
    indices = [index for index in range(8) if plan.label(0, index) == label]
    return [operation.trial(plan, Span(), 0, index).case for index in indices]


def test_the_exponent_plan_fixes_the_message_alone():
    fixed, free = (cases(meter("constant-time"), "exponent", label) for label in (0, 1))
    assert [len({case.input for case in each}) for each in (fixed, free)] == [1, 4]
    assert len({case.nonce for case in fixed + free}) == 8


def test_the_key_plan_keeps_to_one_kind_of_g():
    operation = meter("constant-time", key=key_of(128).with_short_cut())
    keys = {case.key for case in cases(operation, "key", 1)}
    assert len(keys) == 4
    assert all(key.g == key.n + 1 for key in keys)


@pytest.mark.parametrize("op", ["public", "private"])
@pytest.mark.parametrize("plan", PLANS)
def test_every_plan_runs_to_a_checked_result(tmp_path, op, plan):
    settings = {"plan": plan, "traces": 6, "phase": "unblind", "samples_per_cycle": 1 / 16}
    with leaklab.record(meter("blinded", op=op), tmp_path / "set.h5", **settings) as traces:
        assert len(traces) == 6
