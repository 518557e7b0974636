"""HDF5 as ASCAD, lascar, eShard, pyecsca, Keysight and Tektronix write it."""

import pickle
import uuid

import h5py
import numpy as np
import pytest

from leaklab.traces import InputError, convert_traces, describe_traces, open_traces
from tests.traces.helpers import noise, read_all

TRACES = noise((12, 90))
RECORDS = np.zeros(
    12, [("plaintext", "u1", 16), ("key", "u1", 16), ("masks", "u1", 128), ("desync", ">u4", (1,))]
)
for seed, member in enumerate(RECORDS.dtype.names):
    RECORDS[member] = noise(RECORDS[member].shape, np.uint8, seed)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5"


def write(path, datasets):
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file[name] = values


def check_records(path, channel=None):
    with open_traces(path, channel) as traces:
        assert np.array_equal(traces.samples, TRACES)
        for name in RECORDS.dtype.names:
            assert np.array_equal(traces.metadata[name], RECORDS[name].squeeze())


@pytest.mark.parametrize(
    ("traces", "records"),
    [
        ("traces", "metadata"),
        ("leakages", "values"),
        ("run/power", "run/info"),
        ("traces", "more/inputs"),
        ("data/traces", "metadata"),
    ],
)
def test_each_member_of_a_compound_dataset_is_a_field(path, traces, records):
    write(path, {traces: TRACES, records: RECORDS})
    check_records(path)
    check_records(convert_traces(path, path.with_name("b.h5")).path)


def test_ascads_groups(path):
    groups = {"Attack_traces": slice(None), "Profiling_traces": slice(None, None, -1)}
    arrays = {"traces": TRACES, "metadata": RECORDS, "labels": np.arange(12)}
    write(path, {f"{group}/{name}": arrays[name][rows] for group, rows in groups.items() for name in arrays})
    assert describe_traces(path)["channel_count"] == 2
    for channel in ("Attack_traces/traces", "attack_traces", "/Attack_traces"):
        check_records(path, channel)
    saved = convert_traces(path, path.with_name("b.h5"), channel="Attack_traces")
    assert saved.notes == ["channels left out: 'Profiling_traces/traces'"]


@pytest.mark.parametrize("suffix", [".h5", ".npy", ".npz"])
def test_records_that_hold_the_trace_too(tmp_path, suffix):
    records = np.zeros(12, [("trace", "i2", 90), ("inner", RECORDS.dtype)])
    records["trace"], records["inner"] = TRACES, RECORDS
    save = {".h5": lambda path, array: write(path, {"all": array}), ".npy": np.save, ".npz": np.savez}
    save[suffix](tmp_path / f"a{suffix}", records)
    check_records(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("suffix", [".h5", ".npz"])
def test_text_stays_text(path, suffix):
    names = [f"00{index} µ" for index in range(12)]
    records = np.array([(name, 1) for name in names], [("note", h5py.string_dtype()), ("gain", "f4")])
    fields = {
        "name": names,
        "code": np.array([b"007"] * 12),
        "label": ["Fixed", "random"] * 6,
        "more": records,
    }
    write(path, {"traces": TRACES, **{f"metadata/{name}": values for name, values in fields.items()}})
    for each in (path, convert_traces(path, path.with_name(f"b{suffix}")).path):
        with open_traces(each) as traces:
            assert traces.metadata["name"].tolist() == traces.metadata["note"].tolist() == names
            assert traces.metadata["code"].tolist() == ["007"] * 12
            assert traces.metadata["label"].tolist() == [0, 1] * 6


def test_info_and_convert_name_what_is_left_out(cli, path):
    write(
        path,
        {"traces": TRACES, "key": np.arange(5, dtype="u1"), "comment": "hello", "metadata/short": [1, 2]},
    )
    with h5py.File(path, "r+") as file:
        file.attrs["operator"], file["traces"].attrs["mean"] = "Ada", TRACES.mean(axis=0)
        file.create_dataset("metadata/ragged", (12,), h5py.vlen_dtype("u1"))
    for said in (cli("info", path).stdout, cli("convert", path, path.with_name("b.h5")).stderr):
        assert all(repr(name) in said for name in ("key", "comment", "metadata/short", "metadata/ragged"))
        assert "'operator'" in said and "'mean'" in said


def write_keysight(path, channels):
    with h5py.File(path, "w") as file:
        file["FileType/KeysightH5FileType"] = np.bytes_("Keysight Waveform")
        file["Frame/TheFrame"] = np.array((b"DSOS", b"MY1"), [("Model", "S12"), ("Serial", "S12")])
        for name, rows in channels.items():
            group = file.create_group(f"Waveforms/{name}")
            group.attrs.update(XInc=5e-10, YInc=0.25, YOrg=1.5, YUnits=np.bytes_("Volt"))
            for number, row in enumerate(rows, 1):
                leaf = f"{name} Seg{number}Data" if len(rows) > 1 else f"{name}Data"
                group.create_dataset(leaf, data=row).attrs.update(SegmentedTimeTag=number / 2, PktSize=1)


@pytest.mark.parametrize("count", [1, 12])
def test_keysights_channels_and_segments(path, count):
    write_keysight(path, {"Channel 1": TRACES[:count], "Channel 2": TRACES[:count] / 2})
    assert describe_traces(path)["channel_count"] == 2
    with open_traces(path, "1") as codes, open_traces(path, "Channel 2") as volts:
        assert np.array_equal(codes.samples, TRACES[:count]) and np.array_equal(
            volts.samples, TRACES[:count] / 2
        )
        assert codes.attributes == {"sample_rate": 2e9, "gain": 0.25, "offset": 1.5}
        assert volts.attributes == {"sample_rate": 2e9, "unit": "V"}
        assert count == 1 or codes.metadata["SegmentedTimeTag"].tolist() == [n / 2 for n in range(1, 13)]


@pytest.mark.parametrize("order", ["tracked", "listed", "unknown"])
def test_pyecscas_traces_in_recording_order(path, order):
    names = [str(uuid.UUID(bytes=np.random.default_rng(seed).bytes(16))) for seed in range(12)]
    with h5py.File(path, "w") as file:
        group = file.create_group("traces", track_order=order == "tracked")
        if order == "listed":
            group.attrs["_ordering"] = names
        for index, name in enumerate(names):
            dataset = group.create_dataset(name, data=TRACES[index, : 90 - index])
            dataset.attrs["scalar"] = np.void(pickle.dumps(index))
    with open_traces(path) as traces:
        indices = np.argsort(names) if order == "unknown" else np.arange(12)
        assert np.array_equal(traces.lengths, 90 - indices)
        assert np.array_equal(traces.samples[:, 5:70], TRACES[indices, 5:70]) and not traces.metadata
        assert "'scalar'" in str(traces.notes) and ("which order" in str(traces.notes)) == (
            order == "unknown"
        )


@pytest.mark.parametrize("name", ["{}", "trace_{}", "run/ch1/t{}", "trace{}/samples", "trace_{}_ch1"])
@pytest.mark.parametrize("shape", [(90,), (1, 90), (90, 1)])
def test_numbered_datasets_are_one_set(path, name, shape):
    with h5py.File(path, "w") as file:
        for index, row in enumerate(TRACES):
            dataset = file.create_dataset(name.format(index), data=row.reshape(shape), compression="gzip")
            dataset.attrs.update(Label=index % 2, text=f"0{index}")
        file["plaintext"] = RECORDS["plaintext"]
    with open_traces(path) as traces:
        assert np.array_equal(traces.samples, TRACES) and np.array_equal(
            traces.samples[3, 7:9], TRACES[3, 7:9]
        )
        assert traces.metadata["label"].tolist() == [0, 1] * 6 and traces.metadata["text"][11] == "011"
        assert np.array_equal(traces.metadata["plaintext"], RECORDS["plaintext"])
    assert np.array_equal(read_all(path, name.format(10)), TRACES[10:11])


def test_a_group_a_trace(path):
    arrays = {"wave": TRACES, "key": RECORDS["key"], "label": np.arange(12) % 2}
    write(path, {f"{index}/{name}": rows[index] for name, rows in arrays.items() for index in range(12)})
    with open_traces(path) as traces:
        assert np.array_equal(traces.samples, TRACES) and np.array_equal(
            traces.metadata["key"], RECORDS["key"]
        )
        assert traces.metadata["label"].tolist() == [0, 1] * 6


def test_numbered_channels_and_fields_are_no_set(path):
    write(path, {"ch1": TRACES[0], "ch2": TRACES[1]})
    assert np.array_equal(read_all(path, "2"), TRACES[1:2])
    write(path, {"traces": TRACES, "mask1": np.arange(12), "mask2": np.arange(12)})
    assert describe_traces(path)["metadata"].keys() == {"mask1", "mask2"}


def test_more_datasets_than_a_file_may_have_arrays(path, monkeypatch):
    monkeypatch.setattr("leaklab.traces.formats.hdf5.MAX_ARRAYS", 5)
    write(path, {f"t{index}": row for index, row in enumerate(TRACES) if index != 4})
    with open_traces(path) as traces:
        assert len(traces) == 11 and "1 of the numbers" in traces.notes[0]
        assert len(h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_DATASET)) < 5
    write(path, dict(zip("abcdefghijkl", TRACES, strict=True)))
    with pytest.raises(InputError, match="limit is 5"):
        open_traces(path)


def test_a_dataset_that_was_never_written_is_not_made_up(path):
    write(path, {"t0": TRACES[0]})
    with h5py.File(path, "r+") as file:
        file.create_dataset("t1", (90,), "i2")
    with pytest.raises(InputError, match="not written"):
        open_traces(path)
