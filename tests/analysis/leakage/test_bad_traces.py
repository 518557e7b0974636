"""Traces that a fault has spoilt are left out and named, and never make a leak pass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from leaklab.analysis import tvla
from tests.analysis.leakage.sets import FAULTS, recording, spike
from tests.analysis.statistics.oracle import welch


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("leak", [0, 3])
def test_a_bad_trace_is_left_out_and_named(fault, leak):
    traces, labels = recording(leak=leak)
    fault(traces, [17])
    result = tvla(traces.astype(np.float32), labels)
    assert (result.verdict, result.left_out) == ("leak" if leak else "pass", (17,))
    assert "trace 17:" in " ".join(result.notes)
    rest = np.arange(1000) != 17
    assert_allclose(result.t[0], welch(traces[rest], labels[rest]).statistic, atol=1e-3)
    assert tvla(traces, np.random.default_rng(2).permutation(labels)).left_out == (17,)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("share", [0.04, 0.3, 0.6])
def test_many_bad_traces_are_no_pass(fault, share):
    rows = 1 + np.flatnonzero(np.random.default_rng(3).random(399) < share)
    traces, labels = recording(400)
    fault(traces, rows)
    assert tvla(traces, labels).verdict != "pass"
    if fault is not spike:  # single far values in many traces of both classes are a heavy tail
        traces, labels = recording(400, leak=0)
        fault(traces, rows)
        result = tvla(traces, labels)
        assert result.verdict == "inconclusive", result.summary()


@pytest.mark.parametrize("fault", FAULTS)
def test_bad_traces_of_one_class_are_no_pass(fault):
    traces, labels = recording(leak=0)
    fault(traces, np.flatnonzero(labels == 1)[10:200:50])
    result = tvla(traces, labels)
    assert result.verdict == "inconclusive" and "4 of the 4 bad traces are of class 1" in result.reason


def test_a_small_class_that_is_far_from_the_rest_is_a_leak_and_not_bad():
    traces, _ = recording(leak=0)
    labels = np.arange(1000) % 70 == 0
    traces[labels, 100:200] += 100
    result = tvla(traces, labels)
    assert (result.verdict, result.leaking, result.left_out) == ("leak", 100, ())


def test_one_set_under_two_names_and_a_dead_class_are_inconclusive():
    traces, _ = recording(200)
    for other in (traces.copy(), np.zeros_like(traces)):
        assert tvla(traces, random=other).verdict == "inconclusive"
