"""Short exponents with hardly any ones, between idle stretches."""

import numpy as np
import pytest

import leaklab
from benchmarks.implementations import LOOPS, Program, padded, record
from leaklab.analysis import spa


def idle(source, function, bits, target, options, model, seed, exponent):
    program = Program(source, function, bits, target, options)
    return padded(record(program, seed, leaklab.open_bench(model=model).model, exponent)[0], seed, 1)


def test_exact_times_tell_a_few_calls_from_the_masks_of_final_subtractions(shared):
    textbook = shared / "cases/exponentiations.c"
    trace = idle(textbook, "rtl", 32, "cw308-stm32f0", "-O2", "cautious", 101, 0x10801)
    assert spa(trace, direction="right-to-left").exponent == 0x10801


def test_a_few_calls_are_read_among_the_fetches_of_bytes():
    assert spa(idle(LOOPS, "by_bytes", 32, "atmega128", "-O1", "cautious", 304, 0x841)).exponent == 0x841


def test_the_fetches_of_bytes_are_no_multiplications():
    assert spa(idle(LOOPS, "by_bytes", 32, "cw308-xmega", "-Os", "xmega", 404, 0x91)).exponent in (None, 0x91)


def test_a_multiplication_and_its_square_are_not_one_operation():
    trace = idle(LOOPS, "shifting", 64, "cw308-xmega", "-O1 -DSQUARE", "xmega", 607, 0x800009)
    assert spa(trace, direction="right-to-left").exponent == 0x800009


def test_a_last_multiplication_may_come_late_where_squares_take_several_times():
    result = spa(idle(LOOPS, "from_top", 64, "cw308-xmega", "-O1 -DSQUARE", "classic", 603, 0x881))
    assert result.exponent in (None, 0x881) and 0x881 in result.readings


def test_a_conversion_far_before_the_loop_foretells_one_after_it():
    assert (
        spa(idle(LOOPS, "from_top", 128, "cw308-xmega", "-Os -DSQUARE", "xmega", 412, 0x8002)).exponent
        == 0x8002
    )


def test_a_conversion_and_the_code_after_it_are_no_lone_multiplication():
    trace = idle(LOOPS, "from_top", 64, "cw308-stm32f0", "-O2", "cautious", 502, 0x10820)
    assert spa(trace).exponent in (None, 0x10820)


@pytest.mark.parametrize("exponent", [0x8A, 0x101, 0x8001, 0x8100, 0x10001], ids=hex)
def test_the_passes_of_a_real_recording_are_read_in_another_order(shared, exponent):
    trace = np.load(shared / "recordings/rsa-xmega-bigint/0b04.npy").ravel()
    operations = spa(trace).operations
    edges = [each.start for each in operations if each.kind == "square"] + [operations[-1].stop]
    head, *passes, tail = np.split(trace, edges)
    kinds = {
        bit: [each for each, own in zip(passes, f"{0xB04:b}"[1:], strict=True) if own == bit] for bit in "01"
    }
    pieces = [kinds[bit][at % len(kinds[bit])] for at, bit in enumerate(f"{exponent:b}"[1:])]
    spliced = np.concatenate([head, *pieces, tail])
    result = spa(spliced + np.random.default_rng(1).normal(0, 2, len(spliced)))
    assert result.readings[0] == exponent
    assert result.exponent or exponent % 2  # a last one alone may be a branch on data
