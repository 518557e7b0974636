"""Leaks that no one sample shows."""

import json

import numpy as np
import pytest

from leaklab.analysis import tvla
from leaklab.analysis.leakage import reading
from tests.analysis.statistics.oracle import noise, preprocessed, welch


@pytest.mark.parametrize(("samples", "count", "shift"), [(2000, 1000, 0.1), (140_000, 30, 0.03)])
def test_a_thin_leak_shows_in_the_sums(samples, count, shift):
    traces, labels = noise(count, samples)
    traces += shift * labels[:, None]
    result = tvla(traces, labels)
    found, each = result.difference, welch(traces, labels).statistic
    assert (result.verdict, result.leaking, found.kind) == ("leak", 0, "sum")
    assert found.stop - found.start >= samples / 4
    sums = traces[:, found.start : found.stop].sum(axis=1)
    earlier = np.concatenate([np.full(16, sums[:16].mean()), sums])
    detrended = [value - earlier[row : row + 16].mean() for row, value in enumerate(sums)]
    assert found.t == pytest.approx(welch(np.array(detrended), labels).statistic, rel=0.02)
    assert (result.max_t, result.at) == (pytest.approx(abs(each).max()), abs(each).argmax())
    assert "sums over samples" in result.summary()
    json.dumps(result.to_json(), allow_nan=False)


@pytest.mark.parametrize("rule", ["corrected", "classic"])
def test_a_thin_leak_in_a_part_is_placed(rule):
    traces, labels = noise(1000, 5000)
    traces[:, 1000:1200] += 0.1 * labels[:, None]
    found = tvla(traces, labels, rule=rule).difference
    assert 900 < found.start < found.stop < 1300


@pytest.mark.parametrize(("row", "size"), [(300, 10), (517, -100)])
def test_a_change_of_offset_does_not_hide_a_thin_leak(row, size, monkeypatch):
    monkeypatch.setattr(reading, "_BATCH_BYTES", 300 * 1000 * 8)
    traces, labels = noise(1000, 1000)
    traces[row:] += size
    assert tvla(traces, labels).verdict == "pass"
    assert tvla(traces + 0.1 * labels[:, None], labels).verdict == "leak"


def test_a_thin_leak_of_both_signs_is_no_pass():
    traces, labels = noise(1000, 2000)
    result = tvla(traces + 0.1 * labels[:, None] * (-1) ** np.arange(2000), labels)
    assert result.verdict == "inconclusive" and "t scatters" in result.reason


@pytest.mark.parametrize(
    ("where", "factor"), [(np.s_[7], 2), (np.s_[7], 10), (np.s_[:], 1.05), (np.s_[:], 4)]
)
def test_variances_alone_pass_with_a_note_and_leak_at_order_2(where, factor):
    traces, labels = noise(1000, 600)
    traces[labels == 1, where] *= factor
    result = tvla(traces, labels)
    assert result.verdict == "pass" and "--order 2" in " ".join(result.notes)
    second = tvla(traces, labels, order=2)
    assert second.verdict == "leak"
    if not second.leaking:
        energy = preprocessed(traces[:, second.difference.start : second.difference.stop], 2).sum(axis=1)
        assert second.difference.t == pytest.approx(welch(energy, labels).statistic, rel=0.1)


def test_samples_and_sums_together_hold_alpha():
    traces, labels = noise(60, 300)
    generator = np.random.default_rng(1)
    verdicts = [tvla(traces, generator.permutation(labels), alpha=0.3).verdict for _ in range(100)]
    assert verdicts.count("leak") <= 30 and verdicts.count("inconclusive") <= 8
