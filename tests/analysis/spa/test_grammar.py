"""From operations to bits, and the kernels under them, each against a plain oracle."""

import re
from itertools import product
from random import Random

import numpy as np
import pytest
from scipy.special import betaln

from leaklab.analysis import _native
from leaklab.analysis.attacks.spa.grammar import number_of, style_of, window_bits
from leaklab.analysis.attacks.spa.sequences import kinds_of, likeliest_sequences, smooth
from leaklab.analysis.attacks.spa.vote import pooled
from leaklab.analysis.attacks.spa.windows import spaced_bits
from leaklab.analysis.keys.completion import complete, complete_ends
from leaklab.analysis.keys.rsa import PublicKey
from leaklab.capture import generate_key
from tests.analysis.spa.synthetic import left_to_right, right_to_left, sliding

EXPONENT = Random(1).getrandbits(256) | 1 << 255 | 1


def flags(operations):
    return np.array([each == "M" for each in operations])


def test_operations_spell_the_exponent_in_each_direction():
    assert number_of(flags(left_to_right(EXPONENT)), "left-to-right") == (EXPONENT - (1 << 255), 255)
    assert number_of(flags(right_to_left(EXPONENT)), "right-to-left") == (EXPONENT, 256)
    assert number_of(flags(right_to_left(EXPONENT)[:-1]), "right-to-left") == (EXPONENT, 256)


@pytest.mark.parametrize(
    ("operations", "name", "width"),
    [
        (left_to_right(EXPONENT), "binary", 0),
        (left_to_right(2**255 + 2**200 + 2**130 + 2**40 + 2**9 + 1), "sparse", 0),
        *((sliding(EXPONENT, width), "sliding-window", width) for width in (2, 3, 4, 5)),
        ("SM" * 128, "regular", 1),
        ("SM" * 7 + "SSSSM" * 63, "regular", 4),
        (("SM" * 7 + "SSSSM" * 31) * 2, "regular", 4),
        ("SSSSM" * 12 + "SSSS" + "SSSSM" * 50, "uneven", 4),
        ("SSSSM" * 60 + "SSSS" + "SSSSM", "uneven", 4),
        ("SSSSM" * 60 + "SSSS" * 2, "uneven", 4),
        ("SMS" + "SM" * 60, "uneven", 1),
        ("".join(Random(2).choices(["S" * 7 + "M", "S" * 10 + "M"], k=60)), "unknown", 0),
    ],
    ids=lambda value: str(value)[:14],
)
def test_the_order_of_operations_names_the_algorithm(operations, name, width):
    style = style_of(flags(operations), None, None)
    assert (style.name, style.width) == (name, width) and style.probability > 0.9


@pytest.mark.parametrize("width", [2, 3, 4, 5])
def test_every_bit_that_a_sliding_window_shows_is_right(width):
    pattern = window_bits(flags(sliding(EXPONENT, width)), width)
    assert len(pattern) == 256 and pattern.count("x") < 256 * (1 - 1.5 / (width + 1))
    assert all(shown in ("x", true) for shown, true in zip(pattern, f"{EXPONENT:b}", strict=True))


def test_the_public_key_completes_scattered_bits_and_refuses_wrong_ones():
    key = generate_key(128, 1)
    public, pattern = PublicKey(key.n, key.e), window_bits(flags(sliding(key.d, 3)), 3)
    assert pattern.count("x") > 36 and complete(public, pattern) == key.d
    assert complete(public, pattern[:-1] + "0") is None


def test_the_public_key_completes_both_ends_and_refuses_a_wrong_middle():
    key = generate_key(256, 1)
    public, middle = PublicKey(key.n, key.e), f"{key.d:b}"[9:-5]
    assert complete_ends(public, middle) == key.d
    assert complete_ends(public, f"{key.d:b}"[2:-14]) == key.d
    assert complete_ends(public, middle[:99] + middle[100:]) is None


def test_cuts_that_share_a_doubt_keep_it():
    assert pooled(np.array([[0.86, 0.1]] * 3), np.array([0.5, 0.3, 0.2])) == pytest.approx([0.86, 0.1])
    assert pooled(np.array([[1.0, 0], [0, 1]]), np.ones(2)) == pytest.approx([0.5, 0.5])


def test_forward_backward_sums_over_every_sequence():
    junctions, weights = np.random.default_rng(0).normal(size=(5, 3)), {}
    for labels in map(np.array, product((0, 1), repeat=6)):
        if not np.any(labels[1:] & labels[:-1]):
            kinds = kinds_of(labels.astype(bool))
            fit = junctions[range(5), kinds].sum()
            weights[tuple(labels)] = np.exp(fit) * np.prod(np.array([0.7, 0.3, 1])[kinds]) / 2
    odds, likelihood = smooth(junctions, 0.3)
    total = sum(weights.values())
    chances = sum(np.array(labels) * weight for labels, weight in weights.items()) / total
    assert likelihood == pytest.approx(np.log(total))
    assert odds == pytest.approx(np.log(chances / (1 - chances)))


def test_sure_junctions_are_skipped_with_the_score_that_each_would_have_added():
    marked = np.array([each == "M" for each in left_to_right(Random(1).getrandbits(200))])
    likelihoods = np.where(kinds_of(marked)[:, None] == np.arange(3), 3.0, -9.0)
    best = likeliest_sequences(likelihoods, likelihoods)[0]
    zeros, ones, _ = np.bincount(kinds_of(marked))
    assert best.multiplies.tolist() == marked.tolist()
    assert best.score == pytest.approx(3 * len(likelihoods) + betaln(zeros + 1.5, ones + 1) - betaln(1.5, 1))


def test_the_likeliest_sequence_leaves_out_the_other_work_about_it():
    loop = flags("SMSSSMSMS")
    inside = np.where(kinds_of(loop)[:, None] == np.arange(3), 4.0, -9)
    junctions = np.pad(inside, [(3, 2), (0, 0)], constant_values=-5)
    best = likeliest_sequences(junctions, junctions)[0]
    assert (best.start, best.multiplies.tolist()) == (3, loop.tolist())


def test_the_path_follows_chains_and_leaves_them_for_the_background():
    means = np.arange(10, dtype=np.float32)
    states = [-1] * 3 + [2, 3, 0, 1, 1, 2, 3, 4, 6, 7, 8, 9, 0, 1] + [-1] * 4
    frames = np.where(np.array(states) < 0, 50, states).astype(np.float32)
    tolls, lengths = np.array([1, 0, 1, 2, 3], np.float32), np.array([4, 6])
    path = _native.follow_chains(
        frames, np.ones_like(frames), means, np.full_like(means, 0.1), lengths, tolls, 20
    )
    assert path.tolist() == states
    with pytest.raises(ValueError, match="do not match"):
        _native.follow_chains(frames, frames, means, means, np.array([4, 7]), tolls, 20)


def test_similarity_and_peaks_equal_their_definitions():
    signal = np.random.default_rng(0).normal(size=700).astype(np.float32)
    shape, energy = signal[100:116].copy(), np.full(685, 9, np.float32)
    values = _native.similarity(signal, shape, energy, 7)
    assert values == pytest.approx(np.correlate(signal, shape) / 8, abs=1e-5)
    tops = [at for at, value in enumerate(values) if 0 < value == values[max(0, at - 5) : at + 6].max()]
    assert _native.peaks(values, 5).tolist() == tops


@pytest.mark.parametrize("width", [3, 5])
def test_windows_of_full_width_show_no_one_at_their_ends(width):
    bits = f"{Random(width).getrandbits(512):b}"
    windows = re.findall(f"0|1.{{{width - 1}}}", bits)
    marked = flags("".join("S" if each == "0" else "S" * width + "M" for each in windows))
    style = style_of(marked, None, None)
    assert (style.name, style.width, style.spaced) == ("sliding-window", width, True)
    shown = spaced_bits(marked, width)
    assert len(shown) > 480 and re.search(shown.replace("x", "."), bits)
