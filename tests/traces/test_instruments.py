"""ChipWhisperer projects, Zarr, and the binary files of scopes."""

import shutil
import struct
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.io
import trsfile
import zarr
from trsfile.parametermap import TraceParameterMap, TraceSetParameterMap

from leaklab.traces import InputError, describe_traces, open_traces
from tests.traces.helpers import noise, read_all
from tests.traces.samples import write_bin, write_project, write_trc, write_trs

TRACES = noise((12, 90))


def test_a_project_opens_by_its_file_folder_or_zip(tmp_path):
    project = write_project(tmp_path / "in", "run", np.split(TRACES, 12))
    archive = shutil.make_archive(tmp_path / "run", "zip", tmp_path, "in")
    data = project.with_name("run_data")
    for path in (project, data, data / "traces", project.parent, archive):
        with open_traces(path) as traces:
            assert np.array_equal(traces.samples[:, :], TRACES)
            assert np.array_equal(traces.samples[3:7, 5:9], TRACES[3:7, 5:9])
            assert list(traces.metadata) == ["input"]
            assert traces.metadata["input"][:, 0].tolist() == list(range(12))


def test_disabled_and_missing_segments(tmp_path):
    project = write_project(tmp_path, "run", np.split(TRACES, 2), disabled=[0])
    assert np.array_equal(read_all(project), TRACES[6:])
    arrays, segments = describe_traces(project)["notes"]
    assert "keylist" in arrays and "disabled" in segments
    shutil.rmtree(tmp_path / "run_data")
    with pytest.raises(InputError, match="data folder beside it"):
        open_traces(project)


def test_a_chipwhisperer_7_project(tmp_path):
    group = zarr.create_group(tmp_path / "run", attributes={"len": 12, "size": 20})
    for name, values in {"traces": TRACES, "keys": np.zeros((12, 16), np.uint8)}.items():
        shape = (10, values.shape[1])
        array = group.create_array(name, shape=shape, chunks=shape, dtype=values.dtype, compressors=None)
        array.resize((20, shape[1]))
        array[:12] = values
    for path in (tmp_path / "run", shutil.make_archive(tmp_path / "run", "zip", tmp_path / "run")):
        with open_traces(path) as traces:
            assert np.array_equal(traces.samples[:, :], TRACES)
            assert np.array_equal(traces.metadata["key"], np.zeros((12, 16)))
    (tmp_path / "run/traces/c/1/0").unlink()
    with pytest.raises(InputError, match="missing"):
        read_all(tmp_path / "run")


@pytest.mark.parametrize(
    ("version", "compressor"),
    [(3, "auto"), (3, zarr.codecs.GzipCodec()), (2, {"id": "blosc"}), (2, {"id": "zlib"}), (2, None)],
)
def test_other_zarr_arrays(tmp_path, version, compressor):
    path = tmp_path / "a.zarr"
    zarr.create_array(path, data=TRACES, chunks=(5, 40), zarr_format=version, compressors=compressor)
    with open_traces(path) as traces:
        assert np.array_equal(traces.samples[:, :], TRACES)
        assert np.array_equal(traces.samples[4:11, 39:81], TRACES[4:11, 39:81])


@pytest.mark.parametrize("with_data", [True, False])
def test_trs_also_with_unknown_tags(tmp_path, with_data):
    path = write_trs(tmp_path / "a.trs", TRACES, with_data)
    path.write_bytes(b"\x7e\x03abc\x07\x82\x00\x01" + bytes(256) + path.read_bytes())
    with open_traces(path) as traces:
        assert np.array_equal(traces.samples[:, :], TRACES)
        assert traces.attributes["sample_rate"] == 1e6
        fields = {name: field[5].tolist() for name, field in traces.metadata.items()}
        assert fields == ({"input": [5, 200]} if with_data else {})


def test_trs_with_no_traces(tmp_path):
    path = write_trs(tmp_path / "a.trs", [])
    assert describe_traces(path)["traces"] == 0
    with pytest.raises(InputError, match="no traces"):
        open_traces(path)


@pytest.mark.parametrize(
    ("dtype", "order", "prefix"), [("i2", "<", b"#9000000000"), ("i2", ">", b""), ("i1", "<", b"")]
)
def test_lecroy(tmp_path, dtype, order, prefix):
    path = write_trc(tmp_path / "C1.TRC", TRACES.astype(dtype), order, prefix)
    with open_traces(path) as traces:
        assert np.array_equal(traces.samples[:, :], TRACES * 0.5 - 2)
        assert traces.attributes == {"sample_rate": 1e9, "unit": "V"}
    assert np.array_equal(read_all(path, "codes"), TRACES)


@pytest.mark.parametrize("order", "<>")
def test_lecroys_first_template(tmp_path, order):
    descriptor = bytearray(b"WAVEDESC".ljust(16, b"\0") + b"LECROY_1_0".ljust(304, b"\0"))
    struct.pack_into(f"{order}2H5I", descriptor, 32, 1, order == "<", 320, 0, 16 * 12, TRACES.nbytes, 0)
    struct.pack_into(f"{order}I12xI8x2f6xf16xc", descriptor, 92, TRACES.size, 12, 0.5, 2, 1e-9, b"V")
    times = np.arange(24).astype(f"{order}f8").tobytes()
    (tmp_path / "a.trc").write_bytes(descriptor + times + TRACES.astype(f"{order}i2").tobytes())
    with open_traces(tmp_path / "a.trc") as traces:
        assert np.array_equal(traces.samples, TRACES * 0.5 - 2)
        assert traces.attributes == {"sample_rate": 1e9, "unit": "V"}
        assert traces.metadata["trigger_time"].tolist() == list(range(0, 24, 2))


@pytest.mark.parametrize("version", ["01", "03", "10"])
def test_keysights_bin_with_segments_and_channels(tmp_path, version):
    path = write_bin(tmp_path / "a.BIN", {"1": TRACES, "3": TRACES[:, :50] + 1}, version)
    assert np.array_equal(read_all(path, "CH3"), TRACES[:, :50] + 1)
    with open_traces(path, "1") as traces:
        assert np.array_equal(traces.samples, TRACES) and traces.metadata["trigger_time"][-1] == 6
        assert traces.attributes == {"sample_rate": 1e6, "unit": "V", "instrument": "DSO-X:CN1"}


def test_keysights_peak_detection_and_other_bin_files(tmp_path):
    path = write_bin(tmp_path / "a.bin", {"1": TRACES[:1]}, kinds=(2, 3))
    assert np.array_equal(read_all(path, "1 max"), TRACES[:1])
    assert np.array_equal(read_all(path, "1 min"), -TRACES[:1])
    TRACES.tofile(path)
    with pytest.raises(InputError, match="not a Keysight"):
        open_traces(path)


@pytest.mark.parametrize("version", "45")
def test_picoscopes_mat_is_clamped_and_counted(tmp_path, version):
    values = np.array([[1.5, np.inf, 2.5, -np.inf, 2, np.inf]], "f4").T
    variables = {"A": values, "B": np.ones((6, 1)), "Tinterval": 1e-6, "Tstart": 0.0, "Note": "text"}
    scipy.io.savemat(tmp_path / "a.mat", variables, format=version)
    with open_traces(tmp_path / "a.mat", "A") as traces, open_traces(tmp_path / "a.mat", "B") as other:
        assert traces.samples[0].tolist() == [1.5, 2.5, 2.5, 1.5, 2, 2.5] and "'Note'" in traces.notes[0]
        assert traces.attributes == {**other.attributes, "over_range": 3}


def test_matlab_4_matrices(tmp_path):
    scipy.io.savemat(
        tmp_path / "a.mat", {"traces": TRACES, "label": np.arange(12.0), "z": [1j, 2]}, format="4"
    )
    with open_traces(tmp_path / "a.mat") as traces:
        assert np.array_equal(traces.samples, TRACES) and traces.metadata["label"].tolist() == list(range(12))


@pytest.mark.parametrize("name", ["TVLA:SET_INDEX", "TVLA_SET_INDEX"])
def test_inspectors_classes_titles_and_text(tmp_path, name):
    about = TraceSetParameterMap()
    about.add_parameter("TVLA:SET0", "RANDOM")
    about.add_parameter("SETUP", "bench 2")
    with trsfile.trs_open(
        str(tmp_path / "a.trs"), "w", headers={trsfile.Header.TRACE_SET_PARAMETERS: about}
    ) as file:
        for index, samples in enumerate(TRACES):
            parameters = TraceParameterMap()
            parameters.add_parameter(name, index % 2)
            parameters.add_parameter("NOTE", f"{index:03}")
            file.append(trsfile.Trace(trsfile.SampleCoding.SHORT, samples, parameters, f"run {index}"))
    with open_traces(tmp_path / "a.trs") as traces:
        assert {field: rows[5] for field, rows in traces.metadata.items()} == {
            "title": "run 5",
            "label": 1,
            "NOTE": "005",
        }
        assert traces.notes == ("label 0 is 'RANDOM'", "parameters left out: 'SETUP'")


def check_wfm(path, codes):
    with open_traces(path) as traces:
        assert np.array_equal(traces.samples, codes * 0.5 + 2)
        assert traces.attributes == {"sample_rate": 1e6, "unit": "V"}
    assert np.array_equal(read_all(path, "codes"), codes)
    path.write_bytes(path.read_bytes()[:-150])
    with pytest.raises(InputError, match="cut short"):
        open_traces(path)


@pytest.mark.parametrize("count", [1, 12])
def test_tektronixs_wfm_through_its_library(tmp_path, count):
    tek = pytest.importorskip("tm_data_types", reason="the extra `tektronix` is not installed")
    if count == 1:
        waveform = tek.AnalogWaveform()
        waveform.y_axis_values = TRACES[0]
    else:
        waveform = tek.FastFrameAnalogWaveform.create_fastframe(*TRACES.shape)
        for index, row in enumerate(TRACES):
            waveform.fill_frame(index, row)
    waveform.x_axis_spacing, waveform.y_axis_spacing, waveform.y_axis_offset = 1e-6, 0.5, 2
    tek.write_file(str(tmp_path / "a.wfm"), waveform)
    check_wfm((tmp_path / "a.wfm").rename(tmp_path / "a.WFM"), TRACES[:count])


def test_tektronixs_wfm_with_a_stand_in_or_no_library(tmp_path, monkeypatch):
    path = tmp_path / "a.wfm"
    path.write_bytes(b"\x0f\x0f:WFM#003\x34" + struct.pack("<I", 200) + bytes(200))
    monkeypatch.setitem(sys.modules, "tm_data_types", None)
    with pytest.raises(InputError, match=r"\[tektronix\]"):
        open_traces(path)
    scales = {"x_axis_spacing": 1e-6, "y_axis_spacing": 0.5, "y_axis_offset": 2, "y_axis_units": b"V\0\0"}
    waveform = SimpleNamespace(is_fastframe=True, all_frames=TRACES, summary_frame_index=11, **scales)
    library = SimpleNamespace(read_file=lambda path: waveform, AnalogWaveform=SimpleNamespace)
    monkeypatch.setitem(sys.modules, "tm_data_types", library)
    check_wfm(path, TRACES[:11])
    with pytest.raises(InputError, match="save it as CSV"):
        open_traces(path.rename(tmp_path / "a.isf"))
