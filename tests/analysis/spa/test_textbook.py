"""Code as users write it, with one routine for squares and multiplications."""

import re

import pytest

import leaklab
from benchmarks.implementations import LOOPS, STYLES, Program, jittered, noisy, padded, record
from leaklab.analysis import spa


def run(source, function, bits=64, options="-O1"):
    return record(
        Program(source, function, bits, options=options), 1, leaklab.open_bench(model="xmega").model
    )


def elsewhere(seed, function, target, options, model="classic", bits=64):
    return record(
        Program(LOOPS, function, bits, target, options), seed, leaklab.open_bench(model=model).model
    )


@pytest.mark.parametrize("function", ["ltr", "rtl"])
def test_square_and_multiply_is_exact_with_the_public_key_and_never_wrong_without(shared, function):
    trace, key = run(shared / "cases/exponentiations.c", function)
    assert spa(trace).exponent in (None, key.d)
    result = spa(trace, public_key=(key.n, key.e))
    assert (result.exponent, result.confirmed) == (key.d, True) and result.explained > 0.9
    assert result.direction == {"ltr": "left-to-right", "rtl": "right-to-left"}[function]


@pytest.mark.parametrize("function", ["ladder", "always"])
def test_a_loop_of_even_passes_gives_no_exponent(shared, function):
    result = spa(run(shared / "cases/exponentiations.c", function)[0])
    assert result.exponent is None and "two operations take turns" in result.reason


def test_a_ladder_is_regular_only_where_a_branch_would_have_shown(shared):
    steady, branching = (run(shared / "cases/exponentiations.c", name)[0] for name in ("ctladder", "ladder"))
    assert spa(steady).loop == "regular"
    result = spa(jittered(branching, 1, 2))
    assert result.loop is None and "nearly regular" in result.doubt


def test_a_short_exponent_after_leading_zeros_is_not_taken_for_a_regular_loop(shared):
    """The squares of 1 differ only by hum and by their counter, both of which take turns."""
    program = Program(shared / "cases/exponentiations.c", "ltr", 32)
    trace = record(program, 1, leaklab.open_bench(model="xmega").model, 0x1401)[0]
    result = spa(padded(trace, 1, 1), bits=32)
    assert result.loop == "binary" and result.readings[0] == 0x1401


def test_a_doubling_is_found_among_products_that_are_all_alike(shared):
    trace, key = run(shared / "cases/exponentiations.c", "dbladd", 32)
    assert spa(trace, bits=32).exponent == key.d | 1 << 31


def test_a_sliding_window_shows_bits_that_the_public_key_completes():
    trace, key = run(LOOPS, "sliding", 128, "-O2 -DSQUARE -DWIDTH=3")
    bare = spa(trace)
    assert (bare.exponent, bare.loop, bare.verdict) == (
        None,
        "sliding-window",
        "leaks",
    ) and bare.known_bits > 60
    assert all(
        shown in ("x", true) for shown, true in zip(bare.pattern[-110:], f"{key.d:b}"[-110:], strict=True)
    )
    assert spa(trace, public_key=(key.n, key.e)).exponent == key.d


def test_a_branch_that_a_sparse_key_seldom_takes_is_not_regular(shared):
    program = Program(shared / "cases/exponentiations.c", "always", 64)
    trace = record(program, 1, leaklab.open_bench(model="xmega").model, 0x8000_0001_0000_0401)[0]
    assert spa(trace).loop != "regular"


def test_rows_that_are_all_alike_do_not_move_a_junction():
    trace, key = elsewhere(138795, "shifting", "cw308-msp430", "-O1")
    assert spa(trace, direction="right-to-left").exponent == key.d


def test_final_subtractions_that_keep_time_are_no_multiplications():
    trace, key = elsewhere(137430, "by_bytes", "cw308-msp430", "-O1 -DSQUARE")
    assert spa(trace).exponent == key.d


def test_a_loop_whose_first_junctions_are_out_of_step_is_not_read_without_them():
    trace, key = elsewhere(137091, "shifting", "atmega128", "-O1 -DSQUARE", "cautious")
    trace = padded(trace, 137091)
    assert spa(trace, direction="right-to-left").exponent in (None, key.d)
    assert spa(trace, public_key=(key.n, key.e)).exponent == key.d


def test_the_operation_in_which_a_trace_stops_is_not_taken_for_a_conversion():
    trace = elsewhere(136746, "from_top", "msp430f1611", "-O1 -DSQUARE", "cautious")[0]
    assert spa(trace[: len(trace) * 51 // 100]).exponent is None


def test_a_window_whose_last_multiplication_is_missed_says_that_bits_may_follow():
    trace, key = elsewhere(137100, "sliding", "cw308-stm32f0", "-O1 -DWIDTH=3 -DSQUARE", "cautious", 128)
    bare = spa(trace)
    assert bare.cut_off and bare.known_bits > 60
    assert re.search(bare.pattern[10:].replace("x", "."), f"{key.d:b}")
    assert spa(trace, public_key=(key.n, key.e)).exponent == key.d


def test_the_key_picks_the_multiplications_from_labellings_that_subtractions_outweigh():
    trace, key = elsewhere(139134, "by_bytes", "cw308-stm32f3", "-O1", "cortex-m4")
    assert spa(jittered(trace, 139134, 2), public_key=(key.n, key.e)).exponent == key.d


@pytest.mark.parametrize(
    ("seed", "target", "model"),
    [(469, "cw308-xmega", "classic"), (453, "cw308-xmega", "xmega"), (465, "atmega128", "cautious")],
)
def test_a_window_shows_true_bits_though_its_start_stands_out_more_than_its_product(
    shared, seed, target, model
):
    program = Program(shared / "cases/exponentiations.c", "slide", 128, target)
    trace, key = record(program, seed, leaklab.open_bench(model=model).model)
    result = spa(trace)
    assert result.loop == "sliding-window" and result.known_bits > 20
    assert re.search(result.pattern.replace("x", "."), f"{key.d:0132b}")


def test_a_window_whose_start_is_missed_is_not_shown_as_zeros(shared):
    program = Program(shared / "cases/exponentiations.c", "slide", 128, "msp430f1611", "-Os")
    trace, key = record(program, 172222, leaklab.open_bench(model="cautious").model)
    result = spa(trace[1 + 172222 % 8 :])
    assert result.known_bits > 10 and re.search(result.pattern.replace("x", "."), f"{key.d:0132b}")


def test_labels_that_give_out_before_the_operations_do_are_not_claimed():
    trace, key = elsewhere(171879, "from_top", "msp430f1611", "-O1 -DSERIAL", "cautious", 32)
    assert spa(jittered(trace, 171879, 2)).exponent in (None, key.d)
    assert spa(jittered(trace, 171879, 2), public_key=(key.n, key.e)).exponent == key.d


def test_conversions_that_the_cut_misses_count_by_the_time_that_they_take(shared):
    program = Program(shared / "cases/exponentiations.c", "rtl", 128, "msp430f1611", "-O2")
    trace, key = record(program, 172208, leaklab.open_bench(model="cautious").model)
    result = spa(noisy(trace, 172208, 1), direction="right-to-left")
    assert result.exponent in (None, key.d) and key.d in result.readings


def test_a_trace_that_stops_between_operations_is_doubted_if_a_conversion_came_first():
    trace = elsewhere(171528, "from_top", "cw308-xmega", "-O1 -DSQUARE", "xmega")[0]
    result = spa(trace[: len(trace) * 33 // 100])
    assert result.exponent is None and result.cut_off


def test_final_subtractions_are_not_claimed_as_a_sparse_exponent():
    trace, key = elsewhere(205631, "shifting", "cw308-msp430", "-O2")
    assert spa(padded(trace, 205631), direction="right-to-left").exponent in (None, key.d)


def test_a_square_with_a_final_subtraction_is_not_a_second_routine():
    trace, key = elsewhere(239387, "from_top", "msp430f1611", "-O2 -DSQUARE", "cautious")
    assert spa(trace[4:]).exponent == key.d


def test_bits_that_spell_a_window_by_chance_give_no_pattern_but_still_leak():
    trace, key = elsewhere(245525, "from_top", "cw308-xmega", "-O2 -DSQUARE", "xmega")
    result = spa(trace)
    assert (result.pattern, result.verdict) == ("", "leaks") and "name its algorithm" in result.reason
    assert spa(trace, algorithm="binary").readings[0] == key.d


def test_a_pattern_stops_short_of_operations_that_are_in_doubt():
    trace, key = elsewhere(240765, "sliding", "cw308-xmega", "-O1 -DWIDTH=2", "xmega", 128)
    result = spa(trace)
    assert result.known_bits > 20 and re.search(result.pattern[10:].replace("x", "."), f"{key.d:b}")


def test_a_trace_that_has_room_before_its_loop_and_none_after_may_be_cut_off():
    trace = elsewhere(245525, "from_top", "cw308-xmega", "-O2 -DSQUARE", "xmega")[0]
    result = spa(trace[: len(trace) * 30 // 100])
    assert result.exponent is None and result.cut_off


def test_conversions_are_not_taken_for_a_first_pass_from_the_right():
    trace, key = elsewhere(244846, "shifting", "cw308-xmega", "-Os", "xmega")
    assert spa(padded(trace, 244846), direction="right-to-left").exponent in (None, key.d)


@pytest.mark.parametrize(
    ("bits", "target", "options", "model"),
    [
        (64, "cw308-msp430", "-O2", "cautious"),
        (96, "cw308-stm32f0", "-O1", "cautious"),
        (64, "cw308-xmega", "-O1", "xmega"),
    ],
)
def test_rows_that_are_all_alike_but_the_last_are_no_regular_window(bits, target, options, model):
    program = Program(STYLES, "thrifty", bits, target, options)
    assert spa(record(program, 1, leaklab.open_bench(model=model).model)[0]).loop != "regular"


def test_a_window_that_goes_on_after_a_skipped_product_is_not_regular():
    trace, key = elsewhere(25, "thrifty", "cw308-msp430", "-O1", "cautious")
    assert "0" in f"{key.d:x}"[-3:] and spa(trace).loop != "regular"


def test_a_conversion_shows_by_its_power_where_its_code_is_the_loops():
    trace, key = elsewhere(277584, "upward", "cw308-msp430", "-O1")
    assert spa(jittered(trace, 277584, 2), direction="right-to-left").exponent == key.d


def test_a_window_with_one_routine_is_regular_only_where_a_change_of_order_would_have_shown(shared):
    trace, _ = run(shared / "cases/exponentiations.c", "window")
    assert spa(trace).loop == "regular"
    assert "nearly regular" in spa(jittered(trace, 1, 2)).doubt


@pytest.mark.parametrize("options", ["-O1", "-O1 -DSQUARE"])
def test_the_conversion_does_not_stand_in_for_a_last_product_that_is_skipped(options):
    program = Program(LOOPS, "thrifty", 64, options=options)
    trace = record(program, 1, leaklab.open_bench(model="xmega").model, 0x9A37_C5E1_6B2D_48F0)[0]
    assert spa(trace).loop != "regular"


def test_a_part_of_multiply_always_is_no_row_of_ones_from_the_right(shared):
    trace, _ = run(shared / "cases/exponentiations.c", "ctladder")
    result = spa(trace[len(trace) // 3 : len(trace) * 3 // 5], direction="right-to-left")
    assert (result.exponent, result.verdict) == (None, "inconclusive")
    assert all(each.start >= 0 for each in result.operations)
