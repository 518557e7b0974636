"""NumPy, HDF5 and MATLAB files."""

import tracemalloc

import h5py
import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st

from leaklab.traces import InputError, open_traces, read_labels
from tests.traces.helpers import noise, read_all

TRACES = noise((6, 3000))


@pytest.fixture(scope="module")
def stored_in_many_ways(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arrays")
    np.save(folder / "c.npy", TRACES)
    np.save(folder / "fortran.npy", np.asfortranarray(TRACES))
    np.save(folder / "big-endian.npy", TRACES.astype(">i2"))
    np.save(folder / "three-axes.npy", TRACES[:, :, None])
    np.savez(folder / "stored.npz", TRACES)
    np.savez_compressed(folder / "deflated.npz", traces=TRACES)
    sets = [open_traces(path) for path in folder.iterdir()]
    yield sets
    for traces in sets:
        traces.close()


@given(rows=st.slices(6), columns=st.slices(3000))
def test_any_slice_equals_numpys(stored_in_many_ways, rows, columns):
    for traces in stored_in_many_ways:
        block = traces.samples[rows, columns]
        assert block.dtype == np.int16
        assert np.array_equal(block, TRACES[rows, columns])


def test_a_huge_file_is_read_in_little_memory(tmp_path):
    path = tmp_path / "huge.npy"
    np.lib.format.open_memmap(path, "w+", np.int16, (5, 1_000_000_000))[3, -1] = 7  # sparse on disk
    tracemalloc.start()
    with open_traces(path) as traces:
        assert traces.samples[:, -1000:].sum(axis=1).tolist() == [0, 0, 0, 7, 0]
        assert traces.samples[[3, 0], :: 10**8 - 1].shape == (2, 11) and traces.samples[3, [0, -1]].sum() == 7
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    path.unlink()
    assert peak < 1 << 20


@pytest.mark.parametrize("shape", [(50,), (50, 1), (1, 50)])
def test_a_vector_is_one_trace(tmp_path, shape):
    np.save(tmp_path / "one.npy", noise(shape))
    assert np.array_equal(read_all(tmp_path / "one.npy"), noise((1, 50)))


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((2, 3, 4)), "shape"),
        (np.float64(3), "shape"),
        (np.zeros(4, complex), "real numbers"),
        (np.array(["a"]), "real numbers"),
        (np.zeros((0, 5)), "no traces"),
    ],
)
def test_other_arrays_are_refused(tmp_path, array, cause):
    np.save(tmp_path / "odd.npy", array)
    with pytest.raises(InputError, match=cause):
        open_traces(tmp_path / "odd.npy")


def test_per_trace_arrays_become_metadata(tmp_path):
    text = noise((6, 16), np.uint8)
    np.savez(tmp_path / "a.npz", wiggles=TRACES, labels=np.arange(6) % 2, text=text, fs=1e6, odd=[{}])
    with open_traces(tmp_path / "a.npz") as traces:
        assert traces.metadata.keys() == {"label", "text"}
        assert np.array_equal(traces.metadata["text"], text)
        assert traces.attributes == {"sample_rate": 1e6}
    assert np.array_equal(read_all(tmp_path / "a.npz", "text"), text)
    assert np.array_equal(read_all(tmp_path / "a.npz", "wiggles.T"), TRACES.T)


def test_several_arrays_need_a_channel(tmp_path):
    np.savez(tmp_path / "a.npz", fixed=TRACES, random=TRACES + 1)
    for channel in (None, "other"):
        with pytest.raises(InputError, match=r"(?=.*--channel).*'fixed', 'random'"):
            open_traces(tmp_path / "a.npz", channel)
    assert np.array_equal(read_all(tmp_path / "a.npz", "RANDOM"), TRACES + 1)


def test_ets_and_other_hdf5(tmp_path):
    with h5py.File(tmp_path / "a.ETS", "w") as file:
        file.create_dataset("traces", data=TRACES, compression="gzip")
        file["metadata/label"] = np.arange(6)[:, None]
        file["metadata/names"] = list("abcdef")
    with open_traces(tmp_path / "a.ETS") as traces:
        assert np.array_equal(traces.samples[:, :], TRACES)
        assert (traces.source, traces.metadata["label"].shape) == ("imported", (6,))
    with h5py.File(tmp_path / "groups.h5", "w") as file:
        file["attack/traces"], file["attack/labels"] = TRACES, np.ones(6)
        file["profile/traces"], file["profile/labels"] = TRACES, np.zeros(6)
    with open_traces(tmp_path / "groups.h5", "attack/traces") as traces:
        assert traces.metadata["label"].all()


def test_matlab_5_with_a_struct(tmp_path):
    run = {"traces": TRACES, "label": np.arange(6) % 2, "note": "text"}
    scipy.io.savemat(tmp_path / "a.mat", {"run": run}, do_compression=True)
    with open_traces(tmp_path / "a.mat") as traces:
        assert np.array_equal(traces.samples[:, :], TRACES)
        assert traces.metadata["label"].tolist() == [0, 1] * 3


def test_matlab_4_as_picoscope_writes_it(tmp_path):
    values = noise((500, 1), np.float32)
    scipy.io.savemat(tmp_path / "a.mat", {"A": values, "Tinterval": 1e-6, "Length": 500}, format="4")
    with open_traces(tmp_path / "a.mat") as traces:
        assert np.array_equal(traces.samples[:, :], values.T)
        assert traces.attributes["sample_rate"] == 1e6


def test_matlab_7_3(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["power_w"] = TRACES.T
        file["scope"] = np.stack([np.arange(3000) * 1e-6, TRACES[0]])
        file["title"] = np.frombuffer("a title".encode("utf-16-le"), np.uint16)[:, None]
        file["title"].attrs.update(MATLAB_class=np.bytes_("char"), MATLAB_int_decode=2)
    with pytest.raises(InputError, match="channels: 'power_w', 'scope';"):
        open_traces(tmp_path / "a.mat")
    assert np.array_equal(read_all(tmp_path / "a.mat", "power_w"), TRACES)
    assert np.array_equal(read_all(tmp_path / "a.mat", "scope"), TRACES[:1])


@pytest.mark.parametrize("text", ["0\n1\n1\n", "\ufefflabel\r\n0\r\n\r\n1.0\r\n1", "0,1,1\n", "0,\n1,\n1,\n"])
def test_labels_from_text(tmp_path, text):
    (tmp_path / "labels.txt").write_text(text, "utf-8")
    assert read_labels(tmp_path / "labels.txt").tolist() == [0, 1, 1]


def test_labels_from_npy_and_bad_labels(tmp_path):
    np.save(tmp_path / "labels.npy", np.array([[True], [False]]))
    assert read_labels(tmp_path / "labels.npy").tolist() == [True, False]
    for text, cause in [("0\n0.5\n", "whole"), ("0 1\n1 0\n", "one column"), ("0\n1\nx\n0\n1\n", "line 3")]:
        (tmp_path / "labels.txt").write_text(text)
        with pytest.raises(InputError, match=cause):
            read_labels(tmp_path / "labels.txt")


def indices(size):
    places = st.integers(-size, size - 1)
    masks = st.randoms().map(lambda chance: np.random.default_rng(chance.getrandbits(8)).random(size) < 0.5)
    return places | places.map(np.int64) | st.slices(size) | st.lists(places, max_size=4) | masks


@settings(max_examples=200)
@given(index=indices(6) | st.tuples(indices(6) | st.just(...), indices(3000)))
def test_any_index_equals_numpys(stored_in_many_ways, index):
    samples = stored_in_many_ways[0].samples
    try:
        expected = TRACES[index]
    except IndexError:
        with pytest.raises(IndexError):
            samples[index]
    else:
        assert type(samples[index]) is type(expected) and np.array_equal(samples[index], expected)


def test_samples_behave_as_an_array(stored_in_many_ways):
    at = np.s_
    usual = [
        0,
        at[0, :100],
        at[:5],
        at[[0, 2], :],
        at[-1, -1],
        at[None, 1],
        at[..., None],
        (),
        ...,
        TRACES > 90,
    ]
    for samples in (traces.samples for traces in stored_in_many_ways):
        for index in [*usual, np.ix_([3, 1], [9, 9, 2]), at[1, ..., 2]]:
            assert np.array_equal(samples[index], TRACES[index])
        assert np.array_equal(np.asarray(samples), TRACES) and np.asarray(samples, float).dtype == float
        assert np.array_equal(list(samples), TRACES) and np.mean(samples) == TRACES.mean()
        assert (len(samples), samples.ndim, samples.size) == (6, 2, 18_000)
        for index in (6, at[0, 3000], at[0, 0, 0], 0.5, [True], "a"):
            with pytest.raises(IndexError):
                samples[index]
