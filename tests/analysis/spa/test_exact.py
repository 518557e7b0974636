"""One routine that keeps time, followed to the sample."""

from itertools import pairwise

import numpy as np
import pytest

import leaklab
from benchmarks.implementations import LOOPS, Program, noisy, padded, record
from leaklab.analysis import spa
from leaklab.analysis.attacks.spa.junctions.beginnings import beginnings
from leaklab.analysis.attacks.spa.rows import Rows
from leaklab.analysis.segmentation.operations import Cut
from leaklab.analysis.signal.decimation import Decimation


def run(source, function, bits, target, options, seed, model, rate=1):
    program = Program(source, function, bits, target, options)
    return record(program, seed, leaklab.open_bench(model=model).model, rate=rate)


@pytest.fixture
def textbook(shared):
    return shared / "cases/exponentiations.c"


def followed(gaps):
    """Eight like rows and an end of its own, after each gap, in noise; from a cut that is up to a row off."""
    rng = np.random.default_rng(1)
    routine = np.append(np.tile(rng.normal(size=100), 8), rng.normal(size=150))
    between = rng.normal(size=max(gaps))
    trace = np.concatenate([np.append(between[:gap], routine) for gap in gaps])
    trace += rng.normal(size=len(trace))
    edges = np.cumsum([0, *(gap + len(routine) for gap in gaps)]) + rng.integers(-100, 100, len(gaps) + 1)
    cut = Cut(edges[:-1].clip(0) * 1.0, edges[1:] * 1.0, (False, False))
    return beginnings(Rows(trace, Decimation.read(trace)), cut), len(routine)


def test_the_time_from_one_beginning_to_the_next_is_exact_in_noise():
    gaps = np.random.default_rng(2).choice([20, 24, 33], 80).tolist()
    starts, length = followed(gaps)
    assert np.diff(starts).tolist() == [length + gap for _, gap in pairwise(gaps)]


def test_operations_on_a_free_clock_have_no_exact_times():
    assert followed(np.random.default_rng(2).integers(20, 33, 80).tolist())[0] is None


def test_calls_that_lie_far_from_the_cut_are_found(textbook):
    trace, key = run(textbook, "ltr", 128, "msp430f1611", "-O1", 245862, "cautious")
    assert spa(trace[7:]).exponent == key.d


def test_a_junction_that_alone_stands_out_is_not_taken_for_its_neighbour(textbook):
    trace, key = run(textbook, "rtl", 128, "cw308-msp430", "-O2", 241772, "classic")
    assert spa(trace[5:], direction="right-to-left").exponent == key.d


def test_a_final_subtraction_in_noise_does_not_hide_the_calls():
    trace, key = run(LOOPS, "shifting", 64, "cw308-msp430", "-Os", 243823, "classic")
    assert spa(noisy(trace, 243823, 1), direction="right-to-left").exponent == key.d


def test_the_rows_of_products_in_noise_are_no_regular_window():
    trace, key = run(LOOPS, "by_bytes", 64, "msp430f1611", "-O2", 247913, "cautious")
    result = spa(noisy(trace, 247913, 1))
    assert result.loop == "binary" and result.readings[0] == key.d


def test_four_samples_a_cycle_are_read_as_well_as_one():
    trace, key = run(LOOPS, "shifting", 128, "cw308-xmega", "-Os", 361, "classic", rate=4)
    assert spa(padded(trace, 361), direction="right-to-left").exponent == key.d


def test_the_masks_of_final_subtractions_spell_no_exponent(textbook):
    assert spa(run(textbook, "window", 64, "cw308-stm32f0", "-O1", 251340, "cautious")[0]).loop == "regular"


def test_a_ladder_in_noise_is_not_read_from_chance_groups_of_its_operations(textbook):
    trace, _ = run(textbook, "ctladder", 128, "msp430f1611", "-O1", 393, "cautious")
    assert spa(noisy(trace, 393, 1)).loop == "regular"


def test_double_and_add_is_read_from_the_times_of_its_products(textbook):
    trace, key = run(textbook, "dbladd", 64, "atmega128", "-O1", 246900, "cautious")
    assert spa(trace).exponent == key.d | 1 << 63
