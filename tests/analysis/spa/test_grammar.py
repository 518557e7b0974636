import itertools
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leaklab.analysis.attacks.spa.confirm import confirm, enumerate_edits
from leaklab.analysis.attacks.spa.grammar import (
    ORDERLY,
    exponent_of,
    orderliness,
    smooth,
    spells_window,
    window_width,
)
from leaklab.analysis.attacks.spa.reading import OperationRun
from leaklab.analysis.keys.rsa import PublicKey
from leaklab.capture import generate_key
from tests.analysis.spa.synthetic import left_to_right


def flags(operations):
    return np.array([kind == "M" for kind in operations], bool)


def run_of(operations, doubtful=()):
    evidence = np.where(flags(operations), 12.0, -12.0)
    evidence[list(doubtful)] /= 10
    starts = 100.0 * np.arange(len(operations))
    return OperationRun(starts, starts + 100, evidence, "left-to-right")


@given(st.integers(2, 2**80))
def test_operations_spell_their_exponent(exponent):
    upward = "".join("MS" if bit == "1" else "S" for bit in f"{exponent:b}"[::-1])
    assert exponent_of(flags(left_to_right(exponent)), "left-to-right") == exponent
    assert exponent_of(flags(upward), "right-to-left") == exponent
    assert exponent_of(flags(upward[:-1]), "right-to-left") == exponent


def test_smoothing_equals_a_sum_over_all_lawful_sequences():
    odds = np.random.default_rng(0).normal(0, 3, 8)
    lawful = np.array(
        [flags(each) for each in itertools.product("SM", repeat=8) if "MM" not in "".join(each)]
    )
    weights = np.exp(lawful @ odds)
    np.testing.assert_allclose(smooth(odds), np.log(weights @ lawful / (weights @ ~lawful)))


@pytest.mark.parametrize(
    ("operations", "width"),
    [
        ("SM" * 7 + "SSSSM" * 20, 4),
        (("SM" * 7 + "SSSSM" * 9) * 2, 4),
        ("SM" * 7 + "SSSSMSS", 4),
        ("SSMSSSSMS", 4),
        ("SM" * 40, 1),
        ("S" * 9, None),
        (left_to_right(65537), None),
        (left_to_right(2**255 - 1 - 2**77 - 2**200), None),
        (left_to_right(2**255 + 2**100 + 1), None),
    ],
)
def test_windows_are_told_from_exponents(operations, width):
    assert window_width(flags(operations)) == width


@pytest.mark.parametrize(
    "bits", ["1" * 7 + "0001" * 3 + "00", "0001" * 2, "01" + "0001" * 2 + "0", "01" * 20]
)
def test_pieces_of_a_fixed_window_spell_it(bits):
    assert spells_window(bits)


def test_few_short_exponents_spell_a_window():
    assert [each for each in range(0x80, 0x100) if spells_window(f"{each:b}"[1:])] == [0xFF]


def test_random_exponents_are_neither_windows_nor_patterns():
    for seed in range(200):
        multiplies = flags(left_to_right(Random(seed).getrandbits(64) | 2**63))
        assert window_width(multiplies) is None and orderliness(multiplies) < ORDERLY
    assert orderliness(flags("SSSMSSMSM" * 12)) > ORDERLY


@pytest.mark.parametrize("bits", [256, 1024])
def test_the_public_key_repairs_doubtful_operations_and_a_lost_end(bits):
    key = generate_key(bits, 1)
    public, true = PublicKey(key.n, key.e), left_to_right(key.d)
    lost = [true.index("M", start) for start in (20, 90, 200)]
    misread = "".join("S" if index in lost else kind for index, kind in enumerate(true))[:-1]
    run = run_of(misread, [*lost, *range(100, 106)])
    assert confirm(public, [run]) is None
    found = enumerate_edits(public, run)
    assert (found.exponent, found.corrected) == (key.d, 4)


def test_another_key_confirms_nothing():
    key, other = generate_key(256, 1), generate_key(256, 2)
    run = run_of(left_to_right(key.d))
    assert confirm(PublicKey(key.n, key.e), [run]).proof == "private"
    assert confirm(PublicKey(other.n, other.e), [run]) is None


def test_two_halves_with_no_seam_still_give_a_prime():
    key = generate_key(512, 1)
    run = run_of("".join(left_to_right(key.d % (prime - 1)) for prime in key.primes))
    assert confirm(PublicKey(key.n, key.e), [run]).exponent == key.d
