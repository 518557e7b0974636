"""Inputs on which a t-test easily gives the wrong verdict."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from leaklab.analysis import TTest, tvla
from leaklab.traces import InputError, TraceSet
from tests.analysis.statistics.oracle import noise, welch


@pytest.mark.parametrize(
    ("kind", "offset"),
    [("i2", 30_000), ("u2", 60_000), ("i4", 10**7), ("f4", 10**6), ("i1", -100), ("f8", 0)],
)
def test_a_leak_is_found_on_any_offset_beside_a_constant_sample(kind, offset):
    values, labels = noise(200, 50, deviation=3)
    values[:, 8] = 0
    assert tvla((values + offset).astype(kind), labels).verdict == "pass"

    values[:, 9] += 6 * labels
    traces = (values + offset).astype(kind)
    result = tvla(traces, labels.astype(bool))
    assert (result.verdict, result.at, result.leaking, result.t[0, 8]) == ("leak", 9, 1, 0)
    expected = welch(np.delete(traces, 8, axis=1), labels).statistic
    assert_allclose(np.delete(result.t[0], 8), expected, atol=1e-8)
    assert_allclose(np.delete(TTest().update(traces, labels.astype(bool)).t(), 8), expected, atol=1e-8)


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize("rule", ["corrected", "classic"])
@pytest.mark.parametrize(("kind", "leak"), [("i2", 1), ("f4", 0.001), ("f8", 1e-9)])
def test_a_small_leak_without_any_noise_is_found(kind, leak, rule, order):
    labels = np.arange(20) % 2
    traces = np.tile(np.arange(5000) % 7, (20, 1)).astype(kind)
    traces[labels == 1, 1234] += leak
    result = tvla(traces, labels, rule=rule, order=order)
    assert (result.verdict, result.leaking_samples.tolist()) == ("leak", [1234])
    json.dumps(result.to_json(), allow_nan=False)


def test_a_noise_free_leak_is_found_beside_coarse_data():
    labels = np.arange(100) % 2
    traces = 1000.0 * np.random.default_rng(0).integers(0, 9, (100, 5000))
    traces[:, 1233] = 0.01 * labels
    assert tvla(traces, labels).leaking_samples.tolist() == [1233]


@pytest.mark.parametrize(("scale", "kind"), [(1 / 1024, "f8"), (0.0137, "f4"), (256, "i2")])
def test_scaled_codes_are_judged_like_the_codes(scale, kind):
    values, labels = noise(24, 3000, deviation=0.4)
    codes = np.rint(values + 0.5).astype(np.int16)
    codes[:, 7] = labels  # one code apart by luck: SciPy's t is infinite
    plain, scaled = tvla(codes, labels), tvla((codes * scale).astype(kind), labels)
    assert plain.verdict == scaled.verdict == "pass"
    assert scaled.step == pytest.approx(scale, rel=1e-5)
    assert_allclose(scaled.t, plain.t, atol=1e-4)
    assert tvla(codes, labels, step=0).verdict == "leak"


@pytest.mark.parametrize("row", [0, 17])
@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
def test_nan_is_refused_by_sample(bad, row):
    traces, labels = noise(40, 30)
    traces[row, 21] = bad
    with pytest.raises(InputError, match="sample 21 is NaN"):
        tvla(traces, labels, window="10:")
    assert tvla(traces, labels, window=":21").verdict == "pass"


@pytest.mark.parametrize("rule", ["corrected", "classic"])
@pytest.mark.parametrize("fixed", [0, 1, 2, 5, 9])
def test_under_ten_traces_in_a_class_is_inconclusive_even_with_a_leak(fixed, rule):
    traces, _ = noise(50, 30)
    labels = np.arange(50) >= fixed
    result = tvla(traces + 50 * labels[:, None], labels, rule=rule, curve=4)
    assert (result.verdict, result.counts) == ("inconclusive", (fixed, 50 - fixed))
    assert "at least 10" in result.summary()
    json.dumps(result.to_json(), allow_nan=False)


def dead_probes():
    traces, _ = noise(60, 100, deviation=5)
    flicker = np.full((60, 100), 512)
    flicker[::7, ::9] += np.eye(9, 12, dtype=int)
    yield from (np.zeros((60, 100)), np.full((60, 100), 1023), flicker)
    yield np.tile(traces[0], (60, 1))  # the scope sent one buffer again and again
    yield np.tile(traces[:, :1], 100)  # a drifting level
    yield np.where(np.arange(60)[:, None] < 16, traces, 0)  # it fell off


@pytest.mark.parametrize("traces", list(dead_probes()))
def test_a_dead_probe_is_inconclusive(traces):
    result = tvla(traces, np.arange(60) % 2, order=2)
    assert (result.verdict, "flat" in result.reason) == ("inconclusive", True)


def test_clipping_is_counted():
    values, labels = noise(40, 500, deviation=150)
    codes = np.clip(values + 700, 0, 1023).astype(np.uint16)
    at_ends = np.isin(codes, [0, 1023]).sum()
    known = TraceSet(codes, np.full(40, 500), attributes={"bench": {"adc_bits": 10}})
    for traces in (known, codes, codes / 1024 - 0.5):
        result = tvla(traces, labels)
        assert result.clipped == at_ends > 0
        assert "clipped" in result.notes[0]
    assert tvla(codes // 2 + 100, labels).clipped == 0


def test_clipping_of_a_real_recording_is_counted(shared):
    assert (
        tvla(shared / "recordings/aes-ets/AES_xmega_traces_set_NewAE.ets", np.arange(50) % 2).clipped == 256
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": np.arange(39) % 2}, "39 labels for 40 traces"),
        ({"labels": []}, "0 labels for 40 traces"),
        ({"labels": np.arange(40) % 2 + 1}, "label 1 is 2"),
        ({"labels": None}, "no labels"),
        ({"random": np.eye(30)}, "not both"),
        ({"window": "10:31"}, "past the end"),
        ({"alpha": 0}, "alpha"),
        ({"alpha": np.nan}, "alpha"),
        ({"order": 0}, "order"),
        ({"rule": "lax"}, "corrected or classic"),
        ({"curve": -1}, "points"),
        ({"step": -1}, "step"),
    ],
)
def test_bad_settings_are_refused(arguments, message):
    traces, labels = noise(40, 30)
    with pytest.raises(InputError, match=message):
        tvla(traces, **{"labels": labels, **arguments})


def test_a_capture_of_some_calls_gives_its_share_and_what_was_not_modelled():
    traces, labels = noise(60, 100)
    attributes = {"samples_per_cycle": 1, "interface": {}, "function": "round", "operation_cycles": 1000}
    attributes["unmodelled"] = ["a write to the timer"]
    stored = TraceSet(traces, np.full(60, 100), "simulated", {"cycles": np.full(60, 100)}, attributes)
    found = tvla(stored, labels).to_json()
    assert (found["share_tested"], found["unmodelled"]) == (0.1, ["a write to the timer"])
