"""Samples at an end of the ADC's range hide leaks, so they are no pass."""

import numpy as np
import pytest

from leaklab.analysis import filter_traces, resample, tvla
from tests.analysis.leakage.sets import recording
from tests.analysis.statistics.oracle import noise


@pytest.mark.parametrize(
    "unit",
    [
        lambda codes: codes.astype(np.uint16),
        lambda codes: codes / 1024 - 0.5,
        lambda codes: (codes * 0.00137 - 0.2).astype(np.float32),
        lambda codes: (77 - codes).astype(np.int16),
    ],
)
@pytest.mark.parametrize("rounded", [False, True])
def test_clipping_is_inconclusive_in_any_unit(unit, rounded):
    values, labels = noise(400, 600, deviation=8)
    values = np.minimum(values + 1023 + 8 * 1.645, 1023)
    result = tvla(unit(np.rint(values) if rounded else values), labels)
    assert result.verdict == "inconclusive" and "clipped" in result.reason
    assert result.clipped == pytest.approx(0.95 * values.size, rel=0.02)
    assert result.to_json()["detectable"] is None


@pytest.mark.parametrize("kind", ["counts", "half a code"])
def test_clipping_is_seen_in_noise_of_less_than_a_code(kind):
    traces, labels = recording(400, leak=0, noise=kind)
    result = tvla(np.minimum(traces, np.quantile(traces, 0.7)), labels)
    assert result.verdict == "inconclusive" and "clipped" in result.reason


def test_a_signal_that_lies_flat_on_a_rail_is_counted_once():
    result = tvla(np.full((100, 50), 1023, np.int16), np.arange(100) % 2)
    assert result.verdict == "inconclusive" and result.clipped == 5000
    assert "5,000 values (100%) are clipped" in " ".join(result.notes)


def test_clipping_of_the_one_sample_that_leaks_is_inconclusive():
    traces, labels = recording()
    traces[:, 300] += 500
    traces = np.minimum(traces, -123.4)
    result = tvla(traces, labels)
    assert result.verdict == "inconclusive" and "1 of 600 samples, from sample 300" in result.reason
    assert tvla(traces, labels, window=":300").verdict == "pass"


@pytest.mark.parametrize(
    "process",
    [lambda traces: filter_traces(traces, lowpass=0.2), lambda traces: resample(resample(traces, 2), "1/4")],
)
def test_a_filter_does_not_hide_clipping(process):
    values, labels = noise(100, 3000, deviation=8)
    assert tvla(process(values), labels).verdict == "pass"
    values[:, 2100:] += 100
    clipped = process(np.minimum(values, 87))
    result = tvla(clipped, labels)
    assert result.verdict == "inconclusive" and "clipped in most traces before" in result.reason
    assert tvla(clipped, labels, window=":1000").verdict == "pass"


def test_the_clipped_tips_of_an_oversampled_real_recording_only_lower_the_share(shared):
    result = tvla(shared / "recordings/aes-ets/AES_xmega_traces_set_NewAE.ets", np.arange(50) % 2)
    assert (result.verdict, result.extent.share) == ("pass", 2995 / 3000)
