"""Traces of unequal length, and durations that are too rare for a t-test."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from leaklab.analysis import tvla
from leaklab.analysis.leakage import reading
from tests.analysis.leakage.sets import cut, recording
from tests.analysis.statistics.oracle import noise, welch


@pytest.mark.parametrize("rule", ["corrected", "classic"])
@pytest.mark.parametrize("row", [0, 201])
def test_one_short_row_hides_nothing(row, rule):
    lengths = np.where(np.arange(400) == row, 20, 600)
    traces, labels = recording(400)
    result = tvla(cut(traces, lengths), labels, rule=rule)
    assert (result.verdict, result.at, result.samples) == ("leak", 300, 600)
    traces, labels = recording(400, leak=0)
    assert tvla(cut(traces, lengths), labels, rule=rule).verdict == "pass"


@pytest.mark.parametrize("two_sets", [False, True])
def test_each_sample_is_tested_on_the_traces_that_reach_it(two_sets, monkeypatch):
    monkeypatch.setattr(reading, "_BATCH_BYTES", 1 << 13)
    traces, labels = noise(300, 90)
    traces += 1e6 + np.linspace(0, 2, 90) * labels[:, None]
    lengths = np.random.default_rng(1).integers(1, 91, 300)
    if two_sets:
        fixed, random = (cut(traces[labels == c], lengths[labels == c]) for c in (0, 1))
        result = tvla(fixed, random=random, order=3, curve=3)
    else:
        result = tvla(cut(traces, lengths), labels, order=3, curve=3)
    assert 80 < result.stop < 90 and not result.left_out
    for sample in range(result.stop):
        there = lengths > sample
        oracle = [welch(traces[there, sample], labels[there], order) for order in (1, 2, 3)]
        assert_allclose(result.t[:, sample], [each.statistic for each in oracle], atol=1e-6)
        assert (
            result.envelope.threshold[0, sample] >= stats.t.isf(1e-5 / 6 / result.stop, oracle[0].df) - 1e-6
        )


def test_samples_that_too_few_traces_reach_are_no_pass():
    traces, labels = recording(400)
    lengths = np.where(np.arange(400) < 12, 600, 100)
    result = tvla(cut(traces, lengths), labels)
    assert result.verdict == "inconclusive" and "samples 100:600 are not tested" in result.reason
    assert "that reach sample 200" in tvla(cut(traces, lengths), labels, window="200:").reason
    assert tvla(cut(traces, lengths), labels, window=":100").verdict == "pass"


def test_samples_that_a_small_share_of_the_traces_reach_are_no_pass():
    traces, labels = recording(leak=1)
    assert tvla(traces, labels).verdict == "leak"
    most_cut = cut(traces, np.where(np.arange(1000) % 20, 100, 600))
    assert "samples 100:600 are hardly tested" in tvla(most_cut, labels).reason
    assert [tvla(most_cut, labels, window=part).verdict for part in (":100", "400:")] == ["pass", "pass"]


def timed(cycles):
    traces, _ = noise(len(cycles), 50)
    return tvla(cut(traces, [50] * len(cycles), cycles=cycles), np.arange(len(cycles)) % 2)


@pytest.mark.parametrize("longer", [1, 8])
def test_a_duration_that_the_fixed_class_never_takes_is_no_pass(longer):
    cycles = np.full(500, 300)
    assert timed(cycles).verdict == "pass"
    cycles[1 : 2 * longer : 2] = 900
    assert f"class 0 takes 300 cycles, and {longer} of class 1 take 900" in timed(cycles).reason


@pytest.mark.parametrize("usual", [[300, 340], range(300, 330)])
def test_a_rare_duration_among_others_is_no_pass(usual):
    cycles = np.random.default_rng(0).choice(usual, 500)
    assert timed(cycles).verdict == "pass"
    cycles[1:16:2] = 900
    assert "8 of the 8 traces that take 900 cycles are of class 1" in timed(cycles).reason
    cycles[0:16:2] = 900
    assert timed(cycles).verdict == "pass"


def test_one_far_duration_does_not_hide_a_timing_leak():
    cycles = np.random.default_rng(0).integers(300, 304, 500) + 2 * (np.arange(500) % 2)
    cycles[7] = 10**6
    timing = timed(cycles).timing
    assert timing.leak and timing.ranked
    assert timing.t == pytest.approx(welch(stats.rankdata(cycles), np.arange(500) % 2).statistic)
