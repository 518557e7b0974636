"""Loops whose calls or arithmetic are unusual, through a probe's filter, in noise, or with interrupts."""

import pytest

import leaklab
from benchmarks.implementations import STYLES, Program, filtered, interrupted, noisy, padded, record
from leaklab.analysis import spa


def run(function, target, options, model, seed, rate=1):
    program = Program(STYLES, function, 64, target, options)
    return record(program, seed, leaklab.open_bench(model=model).model, rate=rate)


def test_squares_with_a_caller_of_their_own_do_not_double_the_exponent():
    trace, key = run("dispatched", "cw308-xmega", "-Os", "xmega", 279622)
    result = spa(filtered(trace, 279622))
    assert result.exponent in (None, key.d) and result.readings[0] == key.d


def test_one_call_whose_time_is_no_whole_number_of_frames_does_not_take_turns():
    result = spa(filtered(run("atomic", "cw308-stm32f3", "-Os", "cortex-m4", 275872)[0], 275872))
    assert (result.loop, result.verdict) == (None, "inconclusive")


def test_a_frame_of_several_samples_does_not_make_like_operations_take_turns():
    assert spa(run("atomic", "cw308-stm32f3", "-O2", "cortex-m4", 273485, rate=3)[0]).loop != "regular"


def test_the_rows_of_square_and_multiply_are_no_regular_loop():
    trace, _ = run("flagged", "cw308-msp430", "-O1", "classic", 279621, rate=3)
    assert spa(padded(trace, 279621)).loop != "regular"


def test_a_window_that_skips_products_is_not_regular_through_a_filter():
    trace, _ = run("thrifty", "atmega128", "-O2", "cautious", 275537, rate=3)
    assert spa(filtered(trace, 275537)).loop != "regular"


def test_interrupts_within_operations_are_no_multiplications():
    trace, key = run("atomic", "atmega128", "-O2", "cautious", 274508)
    assert spa(interrupted(trace, 274508)).exponent in (None, key.d)


def test_the_rows_of_a_loop_that_branches_are_no_regular_window():
    trace, _ = run("copying", "cw308-xmega", "-O2", "xmega", 278264)
    assert "nearly regular" in spa(noisy(trace, 278264, 0.7)).doubt


@pytest.mark.parametrize("function", ["draining", "flagged"])
def test_rows_that_each_multiply_and_reduce_are_read_with_the_public_key(function):
    trace, key = run(function, "cw308-stm32f0", "-O1", "cautious", 1)
    assert spa(trace).exponent in (None, key.d)
    assert spa(trace, public_key=(key.n, key.e)).exponent == key.d


@pytest.mark.parametrize(
    ("target", "model"),
    [("cw308-xmega", "xmega"), ("cw308-msp430", "cautious"), ("cw308-stm32f0", "cautious")],
)
def test_a_branch_that_costs_every_pass_the_same_is_not_regular(target, model):
    assert "its passes differ" in spa(run("scanning", target, "-O1", model, 3)[0]).doubt


@pytest.mark.parametrize(
    ("target", "model", "rate"),
    [("cw308-xmega", "xmega", 3), ("cw308-xmega", "xmega", 5), ("cw308-stm32f3", "cortex-m4", 3)],
)
def test_the_clocks_ripple_does_not_hide_such_a_branch(target, model, rate):
    assert "its passes differ" in spa(run("scanning", target, "-O1", model, 4, rate)[0]).doubt


def test_a_window_without_a_branch_is_regular_under_the_clocks_ripple(shared):
    program = Program(shared / "cases/exponentiations.c", "window", 64, options="-O1")
    assert spa(record(program, 3, leaklab.open_bench(model="xmega").model, rate=5)[0]).loop == "regular"
