import json
import math
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from random import Random

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm
from sklearn.metrics import adjusted_rand_score

import leaklab
from leaklab import analysis
from leaklab.analysis.attacks.horizontal.attack import LEAK
from leaklab.analysis.attacks.horizontal.clusters import chance_of, cluster
from leaklab.analysis.attacks.horizontal.entries import read_words, same
from leaklab.analysis.attacks.horizontal.operands import Features
from leaklab.analysis.attacks.horizontal.reading import prove
from leaklab.analysis.attacks.horizontal.solving import Solver
from leaklab.analysis.keys.lattice import upper_halves
from leaklab.analysis.keys.rsa import PublicKey
from leaklab.analysis.segmentation.novelty import novelty
from leaklab.analysis.segmentation.operations import find_operations
from leaklab.analysis.segmentation.window_loop import window_loops
from leaklab.analysis.signal.samples import Samples, standardised
from leaklab.capture import Acquisition, Span, generate_key, trace_of
from leaklab.capture.recording.annotations import operation_starts
from leaklab.traces import InputError

sys.path.insert(0, str(Path(__file__).parents[3]))
from benchmarks.horizontal_success import ARM, MSP430, Ours, trace, window
from benchmarks.implementations import LOOPS, Program, key_of, padded


@cache
def blinded():
    """A trace, its key, where its operations start, and what the attack makes of the bare samples."""
    operation = leaklab.prepare(bits=256, seed=1, variant="blinded", target=MSP430)
    bench = leaklab.open_bench(model="cautious")
    bench.program(operation.image)
    run = bench, operation.trial_of(operation.fixed_case(1), Random(1), Span("core")), Acquisition()
    samples = trace_of(*run)
    return samples, operation.key, operation_starts(*run), analysis.horizontal(samples * -0.25 + 3)


def decrypts(exponent, n, e):
    return exponent is not None and pow(0xC0FFEE, e * exponent, n) == 0xC0FFEE


def test_the_command_reads_a_blinded_exponent_from_bare_samples(cli, tmp_path):
    """Some traces leave a digit in doubt. They must say so, and fall with the public key."""
    key = generate_key(256, 7)
    fields = zip("nedpq", (key.n, key.e, key.d, *key.primes), strict=True)
    (tmp_path / "key.json").write_text(json.dumps({name: f"{value:x}" for name, value in fields}))
    captured, bare, plot = tmp_path / "one.h5", tmp_path / "one.npy", tmp_path / "one.png"
    choices = ["--target", "cw308-xmega", "--variant", "blinded", "--key", tmp_path / "key.json"]
    assert cli("capture", *choices, "--traces", 3, "--out", captured).status == 0
    assert cli("convert", captured, bare).status == 0

    runs = [cli("horizontal", bare, "--json", "--trace", row).json for row in (0, 1)]
    runs.append(cli("horizontal", bare, "--json", "--trace", 2, "--plot", plot).json)
    read = [found for found in runs if found["exponent"]]
    assert len(read) >= 2
    for found in read:
        exponent = int(found["exponent"], 16)
        assert decrypts(exponent, key.n, key.e) and exponent > key.n and not found["confirmed"]
        assert len(found["digits"]) == len(found["digit_confidence"]) == 72 and found["p_value"] < LEAK
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert cli("horizontal", bare, "--plot", plot).status == 2
    assert cli("horizontal", bare, "--trace", 3).status == 2

    row = next((row for row, found in enumerate(runs) if not found["exponent"]), 0)
    assert runs[row]["exponent"] or "digits are in doubt" in runs[row]["reason"]
    helped = cli("horizontal", captured, "--json", "--trace", row).json
    assert helped["confirmed"] and decrypts(int(helped["exponent"], 16), key.n, key.e)


def test_operations_are_found_where_the_simulator_ran_them():
    _, key, starts, found = blinded()
    assert decrypts(found.exponent, key.n, key.e) and found.confidence > 0.9
    loop = found.reading.loop
    assert loop.width == 4 and loop.whole and not loop.one_routine
    early = loop.ends[:, :-1].ravel() - loop.square - starts["squares"][7:]
    assert np.ptp(early) == 0 and abs(early[0]) < 64
    assert np.ptp([*loop.table[1::2], *loop.ends[:, -1]] - starts["multiplications"]) == 0


def test_a_trace_that_lacks_an_end_of_the_loop_leaks_but_gives_no_bare_exponent():
    samples, key, starts, _ = blinded()
    for part, missing in (
        (samples[starts["squares"][7] - 500 :], "table"),
        (samples[:-45_000], "ends before"),
    ):
        found = analysis.horizontal(part)
        assert found.verdict == "leaks" and missing in found.reason and found.reason in found.summary()
    late = samples[starts["squares"][7] - 500 :]
    assert decrypts(analysis.horizontal(late, public_key=(key.n, key.e)).exponent, key.n, key.e)


def test_digits_read_as_nibbles_fall_and_half_of_crt_is_enough():
    samples, n, e = trace(Ours(MSP430, 512, {"crt": True}, nibbles=True), 1, "cautious")
    found = analysis.horizontal(samples, public_key=(n, e))
    assert found.by_factor and decrypts(found.exponent, n, e)
    assert found.parts[0].bit_length() < 300


@pytest.mark.parametrize("nibbles", [False, True])
def test_the_classic_model_of_an_avr_is_read_bare_however_digits_are_fetched(nibbles):
    samples, n, e = trace(Ours(nibbles=nibbles), 2, "classic")
    assert decrypts(analysis.horizontal(samples).exponent, n, e)


def test_a_window_of_two_bits_is_read_by_its_fetches():
    samples, n, e = trace(Ours(choices={"window_bits": 2}), 1, "classic")
    assert decrypts(analysis.horizontal(samples).exponent, n, e)


def test_masks_make_no_leak_of_a_multiplication_that_is_long():
    """Among so many samples some bear out any clusters, if a row may help to choose them."""
    found = analysis.horizontal(trace(Ours(choices={"variant": "hardened"}), 1, "classic")[0])
    assert len(found.reading.loop.ends) == 71 and found.p_value > 1e-3 and not (found.leak or found.doubt)


def test_loops_are_folded_and_the_code_between_products_shows_however_loud_their_data():
    rng = np.random.default_rng(0)
    row, between = np.append(np.tile(rng.normal(size=20), 24), rng.normal(size=13)), rng.normal(size=200)
    usual = np.append(np.tile(row, 40), between)
    held = np.tile(np.arange(20) == 7, len(usual) // 20 + 1)[: len(usual)] * (np.arange(len(usual)) < 480)
    words = rng.normal(size=(30, 1))
    faint = Samples((usual + words * held / 3 + rng.normal(size=(30, len(usual))) / 2).ravel())
    ends = len(usual) * np.arange(1, 31)
    rows = Features(faint, ends, len(usual), 2048).of(ends)
    links = np.abs(standardised(rows).T @ standardised(words) / 30)
    assert links[:2048].max() < 0.8 < 0.88 < links[2048:].max()

    samples = np.tile(usual, 40) + rng.normal(size=40 * len(usual)) / 3
    samples += np.resize(np.repeat(rng.normal(size=1000), len(row)), len(samples)) / 5
    cuts = find_operations(novelty(Samples(samples)))
    assert any(abs(len(cut) - 40) <= 1 and cut.period == pytest.approx(len(usual), 0.02) for cut in cuts)


def test_a_users_window_falls_with_one_routine_and_a_scanned_table():
    samples, n, e = trace(window("-O2 -DSCANNED"), 2, "xmega")
    found = analysis.horizontal(padded(samples, 1), public_key=(n, e))
    assert found.reading.loop.one_routine and decrypts(found.exponent, n, e)


def test_a_table_that_is_one_operation_off_gives_no_wrong_exponent():
    samples, key, _, found = blinded()
    loop = found.reading.loop
    late = replace(loop, table=np.append(loop.table[1:], loop.ends[0, 0]))
    reading = Solver(Samples(samples), late).by_table(np.zeros(0, int))
    assert reading.confidence < 0.5 or decrypts(reading.exponent, key.n, key.e)


def test_our_firmware_on_a_cortex_m4_is_read_bare():
    samples, n, e = trace(Ours(ARM, 1024), 1, "auto")
    assert decrypts(analysis.horizontal(samples).exponent, n, e)


def test_few_multiplications_never_rule_groups_out():
    found = analysis.horizontal(trace(window("-O2 -DFRESH", 128), 1, "xmega")[0])
    assert found.leak is None and "too few" in found.doubt


def test_fresh_operands_show_no_groups_and_the_loop_is_seen():
    found = analysis.horizontal(trace(window("-O2 -DFRESH -DWIDTH=3", 128), 1, "xmega")[0])
    assert found.reading.loop.width == 3 and found.p_value > 1e-3
    assert found.leak is None and found.doubt is None and not found.readings
    assert analysis.plot_horizontal(found).axes


def test_nothing_is_claimed_where_there_is_no_window_loop():
    noise = np.random.default_rng(0).normal(size=200_000)
    tone = np.sin(np.arange(200_000) / 300) + noise / 10
    binary = trace(Ours(MSP430, 128, {"variant": "square-multiply"}), 1, "cautious")[0]
    always = trace(Program(LOOPS, "dummy", 96, MSP430, "-O1"), 3, "cautious")[0]  # its pairs are no squares
    for samples in (noise, tone, np.zeros(1000), noise[:5], binary, padded(always, 3)):
        found = analysis.horizontal(samples)
        assert found.reading is None and found.doubt and found.reason in found.summary()
    assert analysis.plot_horizontal(found).axes


@pytest.mark.parametrize("samples", [[], np.zeros((2, 9)), ["a"], [1.0, np.nan, 2.0]], ids=repr)
def test_bad_traces_are_refused(samples):
    with pytest.raises(InputError):
        analysis.horizontal(samples)


def test_the_public_key_repairs_digits_and_another_key_confirms_nothing():
    _, key, _, found = blinded()
    right = found.reading.digits
    wrong = np.where(np.isin(np.arange(72), [0, 30]), right ^ 2, right)
    candidates = np.array([np.where(np.arange(72) == at, wrong ^ 2, wrong) for at in range(72)])
    spoilt = replace(found.reading, digits=wrong, candidates=candidates, odds=-np.ones(72))
    assert prove(PublicKey(key.n, key.e), spoilt, 3000).tolist() == right.tolist()
    assert prove(PublicKey(generate_key(256, 2).n, key.e), spoilt, 3000) is None


@pytest.mark.parametrize(
    ("bits", "width", "blinding", "misread"),
    [(256, 4, 0, 0), (512, 4, 32, 3), (512, 2, 64, 3), (1024, 6, 32, 0)],
)
@pytest.mark.parametrize("seed", [0, 1])  # d modulo lambda, and modulo phi
def test_the_lattice_gives_the_upper_half_from_which_digits_are_equal(bits, width, blinding, misread, seed):
    key, rng = key_of(bits, seed), np.random.default_rng(seed)
    exponent = key.d + Random(seed).getrandbits(blinding) * (key.p - 1) * (key.q - 1)
    count = -(-(bits + blinding) // width)
    digits = np.array([exponent >> width * place & (1 << width) - 1 for place in range(count)][::-1])
    classes = rng.permutation(1 << width)[digits]
    classes[rng.choice(count, misread)] = rng.integers(1 << width, size=misread)
    right = digits[: bits // 2 // width - 3].tolist()

    def solved(classes):
        halves = upper_halves(PublicKey(key.n, key.e), classes, np.zeros(count), width)
        return any(each[: len(right)].tolist() == right for each in halves)

    assert solved(classes) and not solved(rng.permutation(classes))


def test_clusters_are_real_only_where_an_operand_repeats():
    """The control has what any multiplication has: words that show many times, and signs that fill a
    stretch."""
    rng = np.random.default_rng(0)
    truth, rows = rng.integers(16, size=72), rng.normal(size=(72, 3000)).astype(np.float32)
    rows[:, 1000:2920:4] += np.tile(rng.normal(size=(72, 32)), 15)
    rows[:, :240] += 2 * np.repeat(rng.random((72, 6)) < [0.5, 0.5, 0.5, 0.3, 0.2, 0.1], 40, axis=1)
    assert chance_of(cluster(rows[1:], rows[0], 16).similarity, 16) > 1e-3
    rows[:, 300:900:3] += rng.normal(size=(16, 200))[truth]
    found = cluster(rows[1:], rows[0], 16)
    assert adjusted_rand_score(truth[1:], found.labels) == 1 and chance_of(found.similarity, 16) < LEAK
    assert chance_of(found.elsewhere, 16) < LEAK
    assert set(truth[1:][found.labels == found.witnessed.argmax()]) == {truth[0]}


def test_a_mask_that_comes_again_makes_groups_in_its_own_stretch_only():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(72, 3000)).astype(np.float32)
    rows[:, 1000:1200] += rng.normal(size=(20, 200))[rng.integers(20, size=72)]
    found = cluster(rows[1:], rows[0], 16)
    assert chance_of(found.similarity, 16) < LEAK and chance_of(found.elsewhere, 16) > 1e-2


def test_the_loops_counter_makes_no_groups():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(72, 3000)).astype(np.float32)
    rows[:, ::10] += rng.normal(size=(12, 300))[np.arange(72) % 12]
    assert chance_of(cluster(rows, rows[0], 16).similarity, 16) > 1e-3


def test_neighbouring_words_are_not_blurred_into_each_other():
    """Under the fitted model a sample shows two words. Blurred ones count the same evidence many times."""
    samples = trace(Ours(nibbles=True), 2, "xmega")[0]
    words = read_words(Samples(samples), window_loops(samples)[0][0]).entries[2:, 0]
    assert words.shape[1] == 32 and np.corrcoef(words[:, 2:].ravel(), words[:, :-2].ravel())[0, 1] < 0.2


def test_views_of_one_number_have_the_odds_of_a_bivariate_normal():
    (x, y), (p, q) = (0.7, -1.2), (0.5, 0.8)
    link = np.sqrt(p * q)
    odds = multivariate_normal([0, 0], [[1, link], [link, 1]]).logpdf([x, y]) - norm.logpdf([x, y]).sum()
    assert same(np.array([[x * np.sqrt(p)], [p]]), np.array([[y * np.sqrt(q)], [q]])) == pytest.approx(odds)


def test_halves_of_crt_that_follow_each_other_in_step_are_two_loops():
    """Here the work between them has as many operations as three iterations."""
    samples, n, e = trace(Ours(bits=512, choices={"crt": True}), 1001, "xmega")
    found = analysis.horizontal(padded(samples, 1001))
    assert found.verdict == "leaks" and len(found.reading.loop.ends) == 71
    assert len(found.parts) == 2 and all(math.gcd(pow(2, e * each, n) - 2, n) > 1 for each in found.parts)


def test_every_place_in_a_loop_of_one_routine_is_tried_as_its_multiplication():
    samples, _, _ = trace(window("-O1 -DWIDTH=2 -DENTRY_FIRST", 128, MSP430), 1002, "cautious")
    assert analysis.horizontal(samples[3:]).p_value < 1e-20


def test_iterations_that_look_odd_midway_but_keep_time_do_not_split_a_loop():
    samples, _, _ = trace(window("-Os -DSHIFTED -DFROM_TOP -DWIDTH=3", 192), 1001, "xmega")
    (ways,) = window_loops(padded(samples, 1001))
    assert max(len(each.ends) for each in ways) == 63
