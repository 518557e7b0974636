"""Our own firmware on other chips, where operations are short and their two routines nearly alike."""

import numpy as np
import pytest

import leaklab
from benchmarks.implementations import jittered, noisy
from leaklab.analysis import spa
from leaklab.capture import Acquisition, Span, trace_of


def ours(seed, target, model="classic", bits=256, variant="square-multiply"):
    victim = leaklab.prepare(target=target, variant=variant, bits=bits, seed=seed)
    bench = leaklab.open_bench(model=model)
    bench.program(victim.image)
    return trace_of(bench, victim.fixed_trial(seed, Span("core")), Acquisition(seed=seed)), victim.key


@pytest.mark.parametrize(
    ("seed", "target"), [(27, "cw308-msp430"), (29, "cw308-stm32f0"), (30, "msp430f5529")]
)
def test_the_square_after_a_multiplication_is_not_taken_for_it(seed, target):
    trace, key = ours(seed, target, bits=128)
    assert spa(trace).exponent == key.d


def test_the_code_before_the_first_square_is_no_operation():
    trace, key = ours(3, "cw308-stm32f3", "cortex-m4")
    assert spa(trace).exponent == key.d


def test_a_junction_that_jitter_spoils_stays_in_its_place():
    trace, key = ours(34, "atmega128", "cautious")
    assert spa(jittered(trace, 34, 10)).exponent == key.d


@pytest.mark.parametrize(
    ("seed", "target", "model"), [(802, "cw308-xmega", "xmega"), (807, "cw308-stm32f0", "cautious")]
)
def test_a_chain_for_each_routine_follows_a_clock_that_wanders(seed, target, model):
    trace, key = ours(seed, target, model)
    assert spa(jittered(trace, seed, 10)).exponent == key.d


def test_a_mark_that_noise_hides_is_no_multiplication():
    trace, key = ours(40, "msp430f5529")
    assert spa(noisy(trace, 40, 2.5)).exponent == key.d


def test_a_loop_is_not_taken_for_two_by_chance():
    trace, key = ours(6, "cw308-stm32f0", "cautious")
    result = spa(trace)
    assert result.exponent == key.d and not result.parts


def test_a_false_mark_that_keeps_time_does_not_swap_two_operations():
    trace, key = ours(603, "atmega128", "cautious")
    assert spa(noisy(trace, 603, 2.5)).exponent == key.d


@pytest.mark.parametrize(("variant", "seed"), [("fixed-window", 2), ("constant-time", 3), ("blinded", 6)])
def test_passes_of_a_window_that_take_turns_are_not_taken_for_a_ladder(variant, seed):
    victim = leaklab.prepare(target="cw308-xmega", variant=variant, bits=256, seed=seed)
    bench = leaklab.open_bench(model="xmega")
    bench.program(victim.image)
    result = spa(trace_of(bench, victim.fixed_trial(seed), Acquisition(seed=seed)))
    assert result.loop == "regular" and "4 squares to each multiplication" in result.reason


def test_many_junctions_that_do_not_suit_their_kinds_put_a_reading_in_doubt():
    trace, key = ours(702, "cw308-stm32f0", "cautious")
    assert spa(jittered(trace, 702, 10)).exponent in (None, key.d)


@pytest.mark.parametrize(("target", "seed"), [("cw308-msp430", 1), ("msp430f1611", 1), ("msp430f1611", 3)])
def test_the_four_passes_of_a_word_are_not_taken_for_a_window(target, seed):
    result = spa(ours(seed, target, "cautious", variant="constant-time")[0])
    assert result.loop == "regular" and "4 squares to each multiplication" in result.reason


def test_a_delay_on_either_side_of_the_multiplication_is_no_slip_of_the_cut():
    trace, _ = ours(2, "cw308-msp430", "cautious", variant="constant-time")
    products = [each for each in spa(trace).operations if each.kind == "multiply"]
    places = np.array([(each.start, each.stop) for each in products])
    rng = np.random.default_rng(1)
    delay = rng.normal(trace.mean(), trace.std(), 300)

    def delayed(sides):
        return np.insert(
            trace.astype(float), places[range(len(places)), sides].repeat(300), np.tile(delay, len(places))
        )

    assert spa(delayed(np.zeros(len(places), int))).loop == "regular"
    assert spa(delayed(rng.integers(2, size=len(places)))).loop != "regular"
