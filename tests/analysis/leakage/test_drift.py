"""Classes that were recorded in turn differ by their drift."""

import numpy as np
import pytest

from leaklab.analysis import tvla
from leaklab.traces import TraceSet
from tests.analysis.leakage.sets import recording
from tests.analysis.statistics.oracle import noise

DRIFTS = {
    "steady": lambda generator, time: time,
    "slight": lambda generator, time: 0.1 * time,
    "warming up": lambda generator, time: 5 * np.exp(-3 * time),
    "wave": lambda generator, time: 2 * np.sin(2 * np.pi * time),
    "random walk": lambda generator, time: 0.2 * generator.normal(size=time.shape).cumsum(axis=0),
    "a walk a sample": lambda generator, time: 0.05 * generator.normal(size=(len(time), 600)).cumsum(axis=0),
    "gain": lambda generator, time: 0.4 * time * generator.normal(size=600),
}


@pytest.mark.parametrize("kind", DRIFTS)
def test_drift_between_classes_recorded_in_turn_is_inconclusive(kind):
    traces, shuffled = noise(800, 600)
    traces += DRIFTS[kind](np.random.default_rng(1), np.linspace(0, 1, 800)[:, None])
    for result in (tvla(traces[:400], random=traces[400:]), tvla(traces, np.arange(800) >= 400, order=2)):
        assert (result.verdict, result.interleaved) == ("inconclusive", False)
        assert "not interleaved" in result.reason
    assert tvla(traces, shuffled).verdict == "pass"

    traces[400:, 300] += 8
    assert tvla(traces[:400], random=traces[400:]).verdict == "leak"


def test_classes_in_turn_without_drift_are_judged_as_they_are():
    traces, _ = noise(400, 600)
    result = tvla(traces[:200], random=traces[200:])
    assert result.verdict == "pass" and "not interleaved" in " ".join(result.notes)
    assert tvla(traces[:200], random=traces[200:] + 0.1).verdict == "leak"
    assert tvla(traces[:200], random=traces[200:] + 0.8 * (np.arange(600) == 9)).verdict == "leak"


def test_real_drift_is_inconclusive(shared):
    result = tvla(shared / "recordings/aes-xmega-zip/iv_full.zip", np.arange(500) >= 250)
    assert result.leaking and result.verdict == "inconclusive"


def test_two_sets_with_classes_of_their_own_are_no_pass():
    traces, labels = recording()
    first, second = (
        TraceSet(traces[p], np.full(500, 600), metadata={"label": labels[p]}) for p in np.s_[:500, 500:]
    )
    assert "test it alone" in tvla(first, random=second).reason
