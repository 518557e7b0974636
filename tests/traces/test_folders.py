"""A folder with one file a trace."""

import os
from pathlib import Path

import numpy as np
import pytest
import scipy.io

from leaklab.traces import InputError, TraceSet, describe_traces, open_traces, save_traces
from tests.traces.helpers import noise, read_all
from tests.traces.samples import write_trc

TRACES = noise((12, 90))
TIMES = np.arange(90) * 1e-6


def save(path, row):
    path.parent.mkdir(exist_ok=True)
    match path.suffix.lower():
        case ".trc":
            write_trc(path, (np.atleast_2d(row) * 2 + 4).astype("i2"))
        case ".csv":
            np.savetxt(path, np.column_stack([TIMES[: len(row)], row]), delimiter=",", header="Time,CH1")
        case ".mat":
            scipy.io.savemat(path, {"A": row[:, None].astype("f4"), "Tinterval": 1e-6}, format="4")
        case _:
            save_traces(TraceSet.from_array(row), path)


@pytest.mark.parametrize(
    "name",
    [
        "C1--{:05}.trc",
        "C2Trace{:05}.TRC",
        "C1{:05}.trc",
        "{}.npy",
        "c{}.npy",
        "run3_trace{}.h5",
        "2024-01-01_10-00-{:02}.npz",
        "20240101-0001_{}.mat",
        "tek{:04}CH1.csv",
        "ALL{0:04}/F{0:04}CH1.CSV",
        "trace_{1}_{0}.npy",
    ],
)
def test_the_files_are_one_set_in_the_order_of_their_numbers(tmp_path, name):
    names = [name.format(index, np.random.default_rng(index).bytes(16).hex()) for index in range(12)]
    for index in np.random.default_rng(0).permutation(12):
        save(tmp_path / names[index], TRACES[index, : 90 - index])
    for other in ("._C1--00000.trc", "notes.md", "labels.txt"):
        (tmp_path / other).write_text("0\n1\n")
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    with open_traces(tmp_path) as traces:
        assert (
            traces.lengths.tolist() == list(range(90, 78, -1)) and traces.metadata["file"].tolist() == names
        )
        assert all(np.array_equal(traces.trace(index), TRACES[index, : 90 - index]) for index in range(12))
        assert traces.notes[0] == "files left out: 'labels.txt', 'notes.md'"
        assert len(os.listdir("/dev/fd")) <= before + 1  # noqa: PTH208


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("{}--Trace--{:05}.trc", ("C1", "C2")),
        ("{}{:05}.trc", ("C1", "C2")),
        ("{}Trace{:05}.csv", ("C1", "F1")),
        ("tek{1:04}{0}.csv", ("CH1", "CH2")),
        ("{}_{}.npy", ("fixed", "random")),
        ("{}/{}.npy", ("set0", "set1")),
    ],
)
def test_channels_and_classes_are_not_mixed(tmp_path, name, kinds):
    for offset, kind in enumerate(kinds):
        for index, row in enumerate(TRACES[:3]):
            save(tmp_path / name.format(kind, index), row + offset)
    with pytest.raises(InputError, match="--channel"):
        open_traces(tmp_path)
    for offset, kind in enumerate(kinds):
        assert np.array_equal(read_all(tmp_path, kind), TRACES[:3] + offset)


def test_channels_inside_the_files_and_options_for_text(tmp_path):
    for index, row in enumerate(TRACES):
        np.savetxt(
            tmp_path / f"scope_{index}.csv", np.c_[TIMES, -row, row], delimiter="~", header="5\nTime~A~B"
        )
    with open_traces(tmp_path, "B", delimiter="~", skip_rows=1) as traces:
        assert np.array_equal(traces.samples, TRACES) and traces.attributes["sample_rate"] == 1e6


def test_sequences_are_joined_and_a_missing_number_is_named(tmp_path):
    for number, rows in zip((0, 1, 3), np.split(TRACES, 3), strict=True):
        save(tmp_path / f"C1--{number:05}.trc", rows)
    facts = describe_traces(tmp_path)
    assert (facts["traces"], facts["samples"], facts["sample_rate"]) == (12, 90, 1e9)
    assert "1 of the numbers" in facts["notes"][0] and "trigger_time" in facts["metadata"]
    assert np.array_equal(read_all(tmp_path, "codes"), TRACES * 2 + 4)


def test_a_guess_in_the_files_is_a_guess_in_the_set(tmp_path):
    for index, rows in enumerate(np.split(TRACES, 2)):
        np.savetxt(tmp_path / f"part{index}.txt", rows)
    assert describe_traces(tmp_path)["attributes"] == {"guessed_layout": "rows"}
    assert describe_traces(tmp_path, "rows")["attributes"] == {}
    assert read_all(tmp_path, "columns").shape == (180, 6)


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"sample_rate": 2e6}, "sample_rate is 2000000"),
        ({"planned_traces": 5}, "unfinished"),
        (None, "damaged"),
    ],
)
def test_a_file_that_does_not_belong_is_named(tmp_path, attributes, cause):
    for index, own in enumerate([{}, attributes or {}]):
        traces = TraceSet(TRACES[:1], np.array([90]), attributes={"sample_rate": 1e6, **own})
        save_traces(traces, tmp_path / f"t{index}.h5")
    if attributes is None:
        os.truncate(tmp_path / "t1.h5", 1000)
    with pytest.raises(InputError, match=rf"t1\.h5.*{cause}"):
        open_traces(tmp_path)


@pytest.mark.parametrize("name", ["folder", "set.npz"])
def test_closing_a_set_closes_what_its_reader_opened_at_the_first_read(tmp_path, name):
    np.savez_compressed(tmp_path / "set.npz", traces=TRACES)
    for index, row in enumerate(TRACES):
        save(tmp_path / "folder" / f"{index}.csv", row)
    before = set(Path("/dev/fd").iterdir())
    with open_traces(tmp_path / name) as traces:
        assert np.array_equal(traces.samples, TRACES)
    assert set(Path("/dev/fd").iterdir()) <= before
