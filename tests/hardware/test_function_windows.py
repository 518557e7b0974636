"""A board cannot show where its code is, so the simulator places a window by function."""

import numpy as np
import pytest

import leaklab
from leaklab.capture import Span
from leaklab.traces import InputError
from tests.hardware.benches import bench_on, trial_of, truth

SETTLED = 8  # samples; the simulator's filter starts at rest, and a board's remembers the cycles before


def test_a_board_takes_its_windows_from_the_simulator(bus, tmp_path, monkeypatch):
    operation = leaklab.prepare(bits=128, variant="square-multiply")
    _, bench = bench_on(bus, "lite", operation)
    calls = {"plan": "exponent", "traces": 4, "function": "ll_mont_mul", "calls": "4:6", "bench": bench}
    with leaklab.record(operation, tmp_path / "t.h5", **calls) as traces:
        for n in range(4):
            simulated = truth(operation, trial_of(operation, Span.stored(traces.attributes), "exponent", n))
            assert np.array_equal(traces.trace(n)[SETTLED:], simulated[SETTLED:])
        assert len(set(traces.lengths)) > 1
        assert "calls 4:6 of ll_mont_mul" in traces.attributes["coverage"]["part"]
    measure = bench.trigger_cycles
    monkeypatch.setattr(bench, "trigger_cycles", lambda: measure() + 5000)
    with pytest.raises(InputError, match="cannot be placed on this board"):
        leaklab.record(operation, tmp_path / "u.h5", **calls)
