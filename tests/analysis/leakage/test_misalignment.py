"""Traces that are out of step are no pass until they are aligned."""

import numpy as np
import pytest
from scipy import ndimage, signal

from leaklab.analysis import align, tvla
from leaklab.traces import TraceSet, open_traces
from tests.analysis.leakage.sets import NOISES, recording, shifted
from tests.analysis.statistics.oracle import noise


@pytest.mark.parametrize("most", [2, 20, 150])
@pytest.mark.parametrize("pattern", [1.0, 20])
def test_shifted_traces_are_inconclusive_until_aligned(most, pattern):
    traces, labels = noise(200, 1200)
    traces += np.random.default_rng(1).normal(0, pattern, 1200)
    assert tvla(traces, labels).verdict == "pass"
    result = tvla(shifted(traces, most), labels)
    assert result.verdict == "inconclusive" and "leaklab align" in result.reason
    assert tvla(align(shifted(traces, most)).traces, labels, window="300:900").verdict == "pass"


def test_a_clock_out_of_phase_and_random_delays_are_misalignment():
    traces, labels = noise(200, 3000)
    clock = 10 * np.sin(np.arange(3000) * 2 * np.pi / 15)
    assert "misaligned" in tvla(traces + shifted(np.tile(clock, (200, 1)), 50), labels).reason

    generator = np.random.default_rng(1)
    places = np.cumsum(generator.random((200, 3000)) > 0.02, axis=1)
    assert "misaligned" in tvla(traces + generator.normal(0, 5, 3001)[places], labels).reason


def test_jitter_within_a_pulse_is_inconclusive_and_jitter_within_a_sample_is_not():
    traces, labels = noise(200, 1200)
    pattern = 100 * ndimage.gaussian_filter1d(np.random.default_rng(1).normal(size=1202), 0.8)

    def delayed(delays):
        return traces + [np.interp(np.arange(1200) + delay, np.arange(1202), pattern) for delay in delays]

    delays = np.random.default_rng(2).random(200)
    assert tvla(delayed(delays), labels).verdict == "pass"
    assert "misaligned" in tvla(delayed(delays > 0.5), labels).reason


@pytest.mark.parametrize("kind", ["Gaussian", "hum", "smooth", "Student, 3"])
@pytest.mark.parametrize(("pattern", "most"), [(3, 10), (20, 4), (20, 400)])
def test_oversampled_traces_out_of_step_are_inconclusive(kind, pattern, most):
    generator, labels = np.random.default_rng(1), np.arange(60) % 2
    pulses = ndimage.gaussian_filter1d(generator.normal(size=3000), 20, mode="wrap")
    traces = NOISES[kind](generator, (60, 3000)) + pattern * pulses / pulses.std()
    assert tvla(traces, labels).verdict == "pass"
    assert "misaligned" in tvla(shifted(traces, most), labels).reason


def test_oversampled_pulses_of_varying_height_are_in_step():
    generator, traces = np.random.default_rng(1), np.zeros((60, 1000))
    traces[:, ::100] = 20 * generator.binomial(8, 0.5, (60, 10))
    traces = ndimage.gaussian_filter1d(signal.lfilter([1], [1, -0.99], traces), 6)
    assert tvla(traces + generator.normal(size=traces.shape), np.arange(60) % 2).verdict == "pass"


def test_the_slight_jitter_of_a_real_scope_passes(shared):
    with open_traces(shared / "recordings/kmac-opentitan/ci_opentitan_simple_kmac_data") as traces:
        for rows in np.s_[:, :32, 18:]:
            samples = traces.samples[rows]
            assert tvla(samples, np.arange(len(samples)) % 2).verdict == "pass"


def test_the_simulators_jitter_is_inconclusive_even_where_noise_hides_it():
    traces, labels = noise(100, 300)

    def verdict(jitter, **more):
        attributes = {"firmware_hash": "0", "bench": {"model": {"jitter": jitter}}, **more}
        return tvla(TraceSet(traces, np.full(100, 300), "simulated", {}, attributes), labels)

    assert "up to 12 samples late" in verdict(3, samples_per_cycle=4).reason
    for steady in (verdict(0), verdict(3, samples_per_cycle=0.1), verdict(3, processing=["align static"])):
        assert steady.verdict == "pass"


def test_a_narrow_window_does_not_hide_misalignment():
    traces, labels = recording(400)
    assert tvla(traces, labels, window="290:310").verdict == "leak"
    assert "misaligned" in tvla(shifted(traces, 8), labels, window="290:310").reason
    traces[:, 280] = np.nan
    assert tvla(traces, labels, window="310:330").verdict == "pass"


def test_real_jitter_is_inconclusive_until_aligned(shared):
    labels = np.arange(50) % 2
    with open_traces(shared / "recordings/aes-cw-projects/jittertime.cwp") as traces:
        assert "misaligned" in tvla(traces, labels).reason
        assert tvla(align(traces).traces, labels).verdict == "pass"
    assert tvla(shared / "recordings/aes-cw-projects/Tutorial_B5.cwp", labels).verdict == "pass"
