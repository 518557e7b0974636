"""The simulator and its shipped model against recordings of real XMEGAs."""

import runpy

import numpy as np
import pytest
from scipy.signal import resample_poly

from leaklab import cut_at_function, load_firmware
from leaklab.calibration import Slip, compare, fit, overlay, recorded_runs
from leaklab.capture.simulator import FEATURES
from leaklab.capture.simulator._native import use_manual_cycles
from leaklab.capture.subject.function_window import calls_in
from leaklab.settings.models import find_model, read_model
from leaklab.traces import InputError
from tests.calibration.conftest import simulate, with_samples
from tests.calibration.programs import EXPONENT, program

UNSEEN = slice(100, 140)


@pytest.fixture(scope="module")
def oracle(shared):
    return runpy.run_path(shared / "likeness.py")["scores"]


@pytest.fixture(scope="module")
def unseen(plain):
    return plain.samples[UNSEEN, :], plain.metadata["plaintext"][UNSEEN]


@pytest.fixture(scope="module")
def bigint(shared):
    return shared / "recordings/rsa-xmega-bigint/0b04.npy"


@pytest.mark.parametrize(("model", "lag", "least"), [("xmega", 0, (0.95, 0.6)), ("classic", 1, (0.5, 0.25))])
def test_aes_aligns_and_scores_as_the_oracle_says(aes, unseen, oracle, model, lag, least):
    samples, texts = unseen
    found = compare(with_samples(samples, plaintext=texts), aes, model)
    assert (found.doubt, found.slips, any(found.alignment.slips.values())) == (None, 0, False)
    assert (found.alignment.samples_per_cycle, found.alignment.start, found.alignment.sign) == (4, 0, -1)
    quiet = find_model(model).changed(noise=0.0)
    simulated = simulate(aes, quiet, [{"plaintext": each.tobytes()} for each in texts], 1250)
    expected = oracle(samples, simulated, 4, [0])
    assert np.allclose((found.mean_r, found.data_r), expected, atol=0.005)
    assert found.mean_r > least[0] and found.data_r > least[1]


def test_rsa_aligns_at_one_sample_a_cycle(cli, bigint, oracle, tmp_path):
    options = "--firmware", program("rsa"), "--json"
    done = cli("compare", bigint, *options, "--field", f"exponent={EXPONENT}", "--plot", tmp_path / "rsa.svg")
    found = done.json
    assert (done.status, found["slips"], found["data_r"], found["cycles"]) == (0, 0, None, [0, 10_474])
    values = [{"exponent": bytes.fromhex(EXPONENT)}]
    simulated = simulate(
        load_firmware(program("rsa")), find_model("xmega").changed(noise=0.0), values, 11_000
    )
    assert found["mean_r"] == pytest.approx(
        oracle(np.load(bigint)[None], simulated, 1, range(8))[0], abs=0.005
    )
    assert found["mean_r"] > 0.94
    assert "bigint_mul_u" in (tmp_path / "rsa.svg").read_text()

    # One more multiplication, at the very end.
    done = cli("compare", bigint, *options, "--key", EXPONENT[:-1] + "5")
    assert done.status == 3 and "does not follow" in done.json["reason"]


def test_the_old_cycle_table_slips(aes, unseen):
    runs = recorded_runs(traces := with_samples(unseen[0][:4], plaintext=unseen[1][:4]), aes)
    use_manual_cycles(runs.bench.machine)
    slips = compare(traces, runs).alignment.usual_slips
    assert sum(slip.by for slip in slips) == 8 and abs(slips[0].cycle - 37) < 4


@pytest.mark.parametrize("name", ["aes-O2", "rsa"])
def test_a_wrong_program_is_recognised(unseen, name):
    found = compare(with_samples(unseen[0][:4], plaintext=unseen[1][:4]), program(name))
    assert "another program" in found.doubt and found.mean_r < 0.65


def test_wrong_inputs_are_recognised(aes, plain, unseen):
    samples, texts = (each[:16] for each in unseen)
    for columns in ({"plaintext": texts[::-1]}, {"plaintext": texts, "key": texts[::-1]}):
        found = compare(with_samples(samples, **columns), aes)
        assert not found.matches and found.data_r < 0.35

    # One wrong bit in the key's last byte shows in the answers.
    traces = with_samples(
        samples[:1], plaintext=texts[:1], ciphertext=plain.metadata["ciphertext"][UNSEEN][:1]
    )
    assert compare(traces, aes).matches
    key = aes.fixed(0)["key"]
    wrong = recorded_runs(traces, aes, {"key": key[:-1] + bytes([key[-1] ^ 1])})
    assert not compare(traces, wrong).matches


def test_a_bench_scope_with_its_own_clock_polarity_and_trigger(aes, unseen):
    samples, texts = (each[:12] for each in unseen)
    fast = resample_poly(samples.astype(float), 53, 20, axis=1)  # 10.6 samples a cycle
    late = np.random.default_rng(0).integers(0, 90, len(fast))
    moved = [0.3 - row[3000 + shift :][:6000] / 4000 for row, shift in zip(fast, late, strict=True)]
    found = compare(with_samples(np.array(moved), plaintext=texts), aes)
    alignment = found.alignment
    assert (found.doubt, found.slips, alignment.sign) == (None, 0, 1)
    assert alignment.samples_per_cycle == pytest.approx(10.6, abs=0.002)
    assert np.abs(alignment.start + alignment.shifts + 3000 + late).max() < 4
    assert found.mean_r > 0.93 and found.data_r > 0.45


def test_a_recording_is_cut_at_each_traces_own_calls(aes, unseen, monkeypatch):
    monkeypatch.setattr(overlay, "MOST_TRACES", 3)
    samples, texts, late = unseen[0][:5], unseen[1][:5], np.array([0, 36, 8, 0, 20])
    moved = with_samples([row[n:][:4900] for row, n in zip(samples, late, strict=True)], plaintext=texts)
    found = cut_at_function(moved, "gf256mul", firmware=aes).metadata
    simulated = recorded_runs(moved, aes)
    for row, shift in enumerate(late):
        calls = calls_in(simulated.bench, simulated.trial(row), "gf256mul", (4900 + shift) // 4)
        assert found["start"][found["trace"] == row].tolist() == [4 * each.start - shift for each in calls]
    assert len(calls) > 1
    with pytest.raises(InputError, match="another program"):
        cut_at_function(moved, "gf256mul", firmware=program("aes-O2"))


def test_slips_are_found_and_mapped(aes, unseen):
    samples, texts = (each[:4] for each in unseen)
    cycles = np.r_[0:400, 399, 400:700, 702:1250]
    edited = samples.reshape(4, -1, 4)[:, cycles].reshape(4, -1)
    found = compare(with_samples(edited, plaintext=texts), aes)
    alignment = found.alignment
    assert found.matches and found.slips == 2 and found.mean_r > 0.94
    assert np.allclose(alignment.usual_slips, [Slip(400, 1), Slip(700, -2)], atol=[2, 0])
    mapped = alignment.cycles(0, edited.shape[1])[::4]
    assert np.count_nonzero(mapped != cycles) <= 5 and np.count_nonzero(mapped < 0) == 1
    assert np.array_equal(alignment.samples(0, mapped[mapped >= 0]), 4 * np.flatnonzero(mapped >= 0))


def test_a_fit_to_aes_holds_on_rsa(cli, bigint, unseen, tmp_path):
    np.savez(tmp_path / "aes.npz", traces=unseen[0], plaintext=unseen[1])
    out = tmp_path / "board.toml"
    done = cli(
        "fit",
        tmp_path / "aes.npz",
        "--firmware",
        program("aes"),
        "--out",
        out,
        "--base",
        "cautious",
        "--json",
    )
    assert done.json["mean_r"] > 0.95 and done.json["data_r"] > 0.6
    assert {"factor_weight", "multiply"} <= set(done.json["assumed"]) and "bank_distance" in done.json[
        "fitted"
    ]
    assert read_model(out).name == "board"
    other = cli("compare", bigint, "--firmware", program("rsa"), "--key", EXPONENT, "--model", out, "--json")
    assert other.json["mean_r"] > 0.88


def test_one_trace_cannot_show_what_a_bit_costs(aes, unseen):
    found = fit([compare(with_samples(unseen[0][:1], plaintext=unseen[1][:1]), aes)])
    assert not found.noise_measured and {"bank_distance", "data_edges"} <= set(found.model.weights.assumed)
    assert found.mean_r > 0.9 and "cycles, held back" in found.summary()


def test_few_traces_never_drop_a_strong_effect(aes, unseen):
    samples, texts = (each[:6, :2400] for each in unseen)
    noisy = samples + np.random.default_rng(0).normal(0, 12, samples.shape)
    matrix = fit([compare(with_samples(noisy, plaintext=texts), aes)]).model.matrix()
    weights = [
        matrix[FEATURES.index(name)].max() for name in ("bank_distance", "lane_distance", "load_overwrite")
    ]
    assert min(weights) > 0.3 * max(weights) > 0


def test_the_shipped_model_assumes_that_a_multiplication_leaks_as_a_load_does():
    model = find_model("xmega")
    strongest = {name: row.max() for name, row in zip(FEATURES, model.matrix(), strict=True)}
    load = max(strongest[name] for name in ("bank_distance", "lane_distance", "data_edges", "load_overwrite"))
    for name in ("factor_weight", "factor_distance"):
        assert name in model.weights.assumed and strongest[name] >= load
