"""Files whose step between samples was more than the scope's FPGA counts."""

import pytest

from leaklab.traces import InputError, TraceWriter, convert_traces, open_traces
from tests.traces.helpers import noise

CLOCK_HZ = 7_384_615.0
SAMPLES = 200


def attributes_of(step, scope="Lite", method="decimation", **changes):
    """As a capture wrote them while it took steps up to 65,535."""
    return {
        "source": "measured",
        "phase": "core",
        "iterations": "all",
        "window": "0:",
        "samples_per_cycle": 1 / step,
        "sample_rate": CLOCK_HZ / step,
        "coverage": {"method": method, "part": f"one cycle in {step} of phase core", "every_cycle": False},
        "bench": {"bench": "chipwhisperer", "scope": f"ChipWhisperer {scope}", "clock_hz": CLOCK_HZ},
        **changes,
    }


def store(path, attributes, traces=2):
    with TraceWriter(path, attributes) as writer:
        for n in range(traces):
            writer.append([noise(SAMPLES, seed=n)], {"label": n % 2, "cycles": SAMPLES * 8233})
    return path


@pytest.mark.parametrize(
    ("attributes", "taken", "window", "part"),
    [
        (attributes_of(8233), 41, "0:200", "one cycle in 41 of cycles 0:8200 of phase core"),
        (attributes_of(8193, "Pro"), 1, "0:200", "cycles 0:200 of phase core"),
        (attributes_of(16_384), 8192, "0:200", "one cycle in 8192 of cycles 0:1638400 of phase core"),
        (
            attributes_of(8196 / 3 + 1 / 3, "Husky"),
            5 / 3,
            "0:200",
            "in 1.66667 of cycles 0:333 of phase core",
        ),
        (
            attributes_of(8202, "Husky Plus", window="10:210", iterations="3:9"),
            10,
            "8202:8402",
            "one cycle in 10 of cycles 82020:84020 of iterations 3:9 of phase core",
        ),
        (
            attributes_of(8233, method="decimation, tiling"),
            41,
            "0:200",
            "one cycle in 41 of 8200 cycles, in pieces from cycle 0 on, of phase core",
        ),
        (attributes_of(8192), None, "0:", "one cycle in 8192 of phase core"),
        (attributes_of(8233, "Nano"), None, "0:", "one cycle in 8233 of phase core"),  # the host drops them
        (attributes_of(8233, bench={"bench": "simulator"}), None, "0:", "one cycle in 8233 of phase core"),
    ],
)
def test_the_set_tells_what_its_samples_cover(tmp_path, caplog, attributes, taken, window, part):
    with open_traces(store(tmp_path / "t.h5", attributes)) as traces:
        told = traces.attributes
        assert traces.samples.shape == (2, SAMPLES)
    assert told["coverage"]["part"].endswith(part) and not told["coverage"]["every_cycle"]
    assert told["window"] == window
    assert ("wraps round above 8,192" in caplog.text) == bool(taken)
    if taken:
        assert (told["samples_per_cycle"], told["sample_rate"]) == pytest.approx(
            (1 / taken, CLOCK_HZ / taken)
        )
    else:
        assert attributes.items() <= told.items() and "warning" not in told


def test_every_command_warns(cli, tmp_path):
    path = store(tmp_path / "t.h5", attributes_of(8233), traces=40)
    info, tvla = cli("info", path), cli("tvla", path)
    assert "wrapped round from 8233 to 41 cycles" in info.stdout
    assert "cycles 0:8200 of phase core" in tvla.stdout
    assert all("it holds only one cycle in 41 of" in done.stderr for done in (info, tvla))


def test_a_converted_file_keeps_the_truth_and_the_warning(tmp_path, caplog):
    convert_traces(store(tmp_path / "t.h5", attributes_of(8233)), tmp_path / "t.npz")
    caplog.clear()
    with open_traces(tmp_path / "t.h5") as old, open_traces(tmp_path / "t.npz") as new:
        assert old.attributes == new.attributes
    assert caplog.text.count("Record it again") == 2


def test_such_a_file_is_not_continued_with_a_right_step(tmp_path):
    with pytest.raises(InputError, match="samples_per_cycle"):
        TraceWriter(store(tmp_path / "t.h5", attributes_of(8233)), attributes_of(8191), resume=True)
