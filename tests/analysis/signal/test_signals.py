from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy import signal
from scipy.ndimage import gaussian_filter1d

from leaklab.analysis import Correlation, align, filter_traces, hamming_weight, resample
from leaklab.analysis.signal.warp import BLOCK, warp, warped
from leaklab.traces import InputError, TraceSet, open_traces, save_traces
from tests.analysis.statistics.test_correlation import aes_sbox


def samples_of(traces):
    return traces.samples[:, :]


def tone(frequency, count=6000):
    return np.sin(2 * np.pi * frequency * np.arange(count))


def wiggle(count, seed=0):
    values = gaussian_filter1d(np.random.default_rng(seed).normal(size=count), 1.5)
    return values / values.std()


@pytest.mark.parametrize(
    ("edges", "kept"),
    [
        ({"lowpass": 0.02}, [0, 0.005]),
        ({"highpass": 0.02}, [0.05, 0.3]),
        ({"highpass": 0.02, "lowpass": 0.1}, [0.05]),
        ({"lowpass": 0.02, "highpass": 0.1}, [0, 0.005, 0.3]),
    ],
)
def test_a_filter_keeps_its_band_in_place(edges, kept):
    parts = {0: np.full(6000, 500.0), **{each: tone(each) for each in (0.005, 0.05, 0.3)}}
    filtered = samples_of(filter_traces(sum(parts.values()), **edges))[0]
    np.testing.assert_allclose(filtered[300:-300], sum(parts[each] for each in kept)[300:-300], atol=0.005)


@pytest.mark.parametrize(("up", "down"), [(1, 8), (5, 2), (2, 3), (1, 1)])
def test_resampling_equals_scipy(up, down):
    trace = wiggle(5001)
    trace -= trace[0]
    expected = signal.resample_poly(trace, up, down)
    found = samples_of(resample(trace + 300, f"{up}/{down}"))[0]
    assert len(found) == len(expected)
    np.testing.assert_allclose(found[40:-40] - 300, expected[40:-40], atol=1e-3)


@pytest.mark.parametrize(
    "process",
    [
        lambda traces: filter_traces(traces, lowpass=0.03),
        lambda traces: resample(traces, "3/7"),
        lambda traces: align(traces, max_shift=20).traces,
        lambda traces: align(traces, max_shift=20, elastic=True).traces,
    ],
)
def test_pieces_equal_the_whole_and_padding_is_left_alone(process):
    rows = np.array([wiggle(40_000), np.roll(wiggle(40_000), 7)])
    rows[1, 39_000:] = np.nan
    traces = replace(TraceSet.from_array(rows), lengths=np.array([40_000, 39_000]))
    whole, again = samples_of(process(traces)), process(traces)
    edges = [0, 1, 1000, 16_390, whole.shape[1]]
    pieces = [again.samples[:, start:stop] for start, stop in list(pairwise(edges))[::-1]]
    assert np.isfinite(whole).all()
    np.testing.assert_allclose(np.hstack(pieces[::-1]), whole, atol=1e-5)


def test_static_alignment_finds_known_shifts():
    shifts = np.array([0, 37, -120, 5, 0])
    noise = np.random.default_rng(1).normal(0, 0.5, (5, 2000))
    traces = np.array([wiggle(2400)[200 - shift : 2200 - shift] for shift in shifts]) + noise
    traces[4] = noise[4]
    found = align(traces)
    assert found.shifts[:4].tolist() == shifts[:4].tolist()
    assert found.likeness[:4].min() > 0.7 and found.likeness[4] < 0.3
    np.testing.assert_array_equal(samples_of(found.traces)[1, :-37], traces[1, 37:])


def test_only_elastic_alignment_undoes_random_delays():
    rng = np.random.default_rng(2)
    clean = wiggle(40_000)
    delayed = clean
    for place in range(39_000, 0, -1500):
        delayed = np.insert(delayed, place, rng.normal(size=rng.integers(1, 20)))
    traces = np.array([clean, delayed[:40_000]])
    static, elastic = (
        samples_of(align(traces, max_shift=400, elastic=each).traces)[1] for each in (False, True)
    )
    assert np.mean(static == clean) < 0.2
    assert np.mean(elastic == clean) > 0.97


@pytest.mark.parametrize("added", [1, 23])
def test_warping_follows_a_slip_and_a_branch_and_gives_each_block_its_error(added):
    rng = np.random.default_rng(0)
    shape, spare = rng.normal(size=8 * BLOCK), rng.normal(size=(3, 30))
    row = np.r_[spare[0], shape[: 3 * BLOCK], spare[1, :added], shape[3 * BLOCK :], spare[2, added:]]
    row += rng.normal(0, 0.2, len(row))
    lags, errors = warp(row[None], shape, 0.04)
    assert lags[0].tolist() == [0] * 3 + [added] * 5
    expected = ((warped(row[None], lags)[0] - shape) ** 2).reshape(8, BLOCK).mean(axis=1)
    assert errors[0] == pytest.approx(expected, abs=1e-4) and errors.max() < 0.1


def key_bytes_found(path):
    with open_traces(path) as traces:
        inputs, key, samples = traces.metadata["input"], traces.metadata["key"][0], samples_of(traces)
    weights = hamming_weight(aes_sbox())
    guesses = (weights[inputs[:, [byte]] ^ np.arange(256)] for byte in range(16))
    best = [np.abs(Correlation().update(samples, each).r()).max(axis=1).argmax() for each in guesses]
    return int(np.sum(best == key))


@pytest.mark.parametrize("options", [[], ["--elastic"]])
def test_jittertime_gives_up_its_key_only_after_alignment(shared, cli, tmp_path, options):
    recording = shared / "recordings/aes-cw-projects/jittertime.cwp"
    run = cli("align", recording, tmp_path / "aligned.h5", "--plot", tmp_path / "aligned.png", *options)
    assert run.status == 0 and (tmp_path / "aligned.png").exists()
    assert key_bytes_found(tmp_path / "aligned.h5") == 16
    assert options or key_bytes_found(recording) == 0


def test_the_commands_keep_a_history_and_the_rate(cli, tmp_path):
    raw, low, thin = (tmp_path / f"{name}.h5" for name in ("raw", "low", "thin"))
    save_traces(replace(TraceSet.from_array(tone(0.005) + tone(0.3)), attributes={"sample_rate": 1e8}), raw)
    assert cli("filter", raw, low, "--lowpass", "2 MHz").status == 0
    assert cli("resample", low, thin, "--ratio", "1/4", "--json").json["samples"] == 1500
    with open_traces(thin) as traces:
        assert traces.attributes["processing"] == ["filter lowpass 0.02", "resample 1/4"]
        assert traces.attributes["sample_rate"] == 2.5e7
        np.testing.assert_allclose(samples_of(traces)[0, 100:-100], tone(0.02, 1500)[100:-100], atol=0.01)
    assert "--force" in cli("filter", raw, low, "--lowpass", "0.1").stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["filter"], "cut-off"),
        (["filter", "--lowpass", "0.7"], "under 0.5"),
        (["filter", "--lowpass", "2MHz"], "no sample rate"),
        (["filter", "--highpass", "fast"], "not a frequency"),
        (["resample", "--ratio", "1/0"], "not a ratio"),
        (["resample", "--ratio", "-2"], "must be from"),
        (["align", "--reference", "3"], "no trace 3"),
        (["align", "--window", "0:9999"], "past the end"),
        (["align", "--max-shift", "-1"], "largest shift"),
    ],
)
def test_bad_settings_are_refused(cli, tmp_path, arguments, cause):
    np.save(tmp_path / "in.npy", wiggle(1000).reshape(2, -1))
    run = cli(arguments[0], tmp_path / "in.npy", tmp_path / "out.h5", *arguments[1:])
    assert run.status == 2 and cause in run.stderr
    assert [each.name for each in tmp_path.iterdir()] == ["in.npy"]


def test_flat_and_damaged_traces_are_refused():
    with pytest.raises(InputError, match="flat"):
        align(np.ones((2, 100)))
    with pytest.raises(InputError, match="NaN"):
        samples_of(filter_traces(np.array([1, np.nan, 3]), lowpass=0.1))
