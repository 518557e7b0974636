"""Loops whose squares and multiplications keep times of their own."""

import re
from random import Random

import numpy as np
import pytest

from leaklab.analysis import spa
from leaklab.analysis.segmentation.trains import find_passes
from tests.analysis.spa.synthetic import left_to_right, sliding, trace_of

EXPONENT = 0xC51E_4753_AFDE_C1E7
BITS = [bit == "1" for bit in f"{EXPONENT:b}"[1:]]


def motif(intervals):
    return np.cumsum([500.0, *intervals]), 0.5


def of_operations(square, multiply, exponent=EXPONENT):
    return motif(square if each == "S" else multiply for each in left_to_right(exponent))


def of_passes(square, multiply):
    return motif(square + multiply * bit for bit in BITS)


@pytest.mark.parametrize("make", [of_operations, of_passes])
@pytest.mark.parametrize("times", [(1000, 1150), (1000, 1400)], ids=str)
def test_marks_of_either_kind_give_the_times_of_both_operations(make, times):
    best = find_passes([make(*times)])[0]
    assert best.times.tolist() == list(times) and best.share > 0.95
    assert best.long.sum() == sum(BITS) and best.apart == (make is of_operations)


def test_a_short_multiplication_may_be_a_branch_on_data_until_both_kinds_of_mark_agree():
    assert find_passes([of_passes(1000, 300)])[0].share < 0.8
    best = find_passes([of_passes(1000, 300), of_operations(1000, 300)])[0]
    assert best.times.tolist() == [1000, 300] and best.share == 1


@pytest.mark.parametrize(
    "intervals",
    [
        [1000] * 60,
        Random(0).choices([1000, 1120], k=60),
        [Random(seed).uniform(800, 2500) for seed in range(60)],
    ],
    ids=["even", "a final subtraction", "any"],
)
def test_other_marks_mean_no_loop(intervals):
    assert find_passes([motif(intervals)] * 3) == []


def test_a_doubling_shows_in_the_intervals_between_its_products():
    doubling, addition = (
        [100, 200, 100, 200, 100, 100, 100],
        [100, 100, 100, 200, 200, 100, 100, 100, 100, 100],
    )
    found = find_passes([motif(each for bit in BITS for each in doubling + addition * bit)])
    assert [sum(doubling), sum(addition)] in [each.times.tolist() for each in found[:2]]


def between_idling(operations, seed=0):
    trace = np.pad(trace_of(operations, 300, 380, 300, noise=0, seed=seed), 2500)
    return trace + np.random.default_rng(seed).normal(0, 0.2, len(trace))


@pytest.mark.parametrize("exponent", [0x8140, 0x2008, 0x4011, 0xA3, EXPONENT], ids=hex)
def test_every_operation_is_placed_and_none_is_imagined(exponent):
    operations = left_to_right(exponent)
    result = spa(between_idling(operations))
    assert result.exponent == exponent
    assert "".join(each.kind[0].upper() for each in result.operations) == operations
    edges = 2500 + np.cumsum([0, *(600 if each == "S" else 680 for each in operations)])
    middles = [(each.start + each.stop) / 2 for each in result.operations]
    assert np.searchsorted(edges, middles).tolist() == list(range(1, len(edges)))


@pytest.mark.parametrize("share", [0.25, 0.5, 0.75])
def test_a_trace_that_stops_within_an_operation_is_not_claimed(share):
    operations = left_to_right(EXPONENT)[:40]
    stop = 2500 + sum(600 if each == "S" else 680 for each in operations) + int(600 * share)
    result = spa(between_idling(left_to_right(EXPONENT))[:stop])
    assert result.exponent is None and result.cut_off


def test_a_loop_that_an_interrupt_breaks_is_not_read_as_its_longer_part():
    trace = between_idling(left_to_right(EXPONENT))
    at = len(trace) * 4 // 5
    broken = np.concatenate([trace[:at], np.random.default_rng(1).normal(size=900), trace[at:]])
    assert spa(broken).exponent in (None, EXPONENT)


@pytest.mark.parametrize("share", [0.3, 0.5, 0.8])
def test_a_trace_that_starts_within_an_operation_is_not_claimed(share):
    operations = left_to_right(EXPONENT)[:12]
    start = 2500 + sum(600 if each == "S" else 680 for each in operations) + int(600 * share)
    result = spa(between_idling(left_to_right(EXPONENT))[start:])
    assert result.exponent is None and result.cut_off


def test_an_interrupt_among_squares_is_no_multiplication():
    trace = between_idling("S" * 30)
    broken = np.insert(trace, 2500 + 12 * 600, np.random.default_rng(1).normal(size=700))
    assert spa(broken).exponent is None


def test_the_rows_of_a_few_products_are_no_exponent_wherever_the_trace_starts():
    result = spa(trace_of("SSSM" + "SSSSM" * 2 + "SS", 300, 380, 300))
    assert result.exponent is None and result.readings[0] == 0x2444


def test_a_window_cut_into_passes_shows_no_false_bits():
    exponent = Random(1).getrandbits(256)
    result = spa(trace_of(sliding(exponent, 5), 200, 200, 300, seed=920))
    assert result.exponent is None and re.search(result.pattern.replace("x", "."), f"{exponent:0264b}")


def test_a_last_multiplication_that_noise_hides_makes_no_wrong_claim():
    assert spa(trace_of(left_to_right(0xFD6A17AD), 20, 40, 60, 0.7, 1068)).exponent in (None, 0xFD6A17AD)


def test_the_parts_of_short_operations_are_no_regular_loop():
    assert spa(trace_of(left_to_right(0xDD9), 8, 16, 60, 0.3, 1082)).loop != "regular"
