"""Damaged and hostile files: always an InputError, in little memory, and nothing in them is run."""

import json
import os
import pickle
import random
import shutil
import struct
import tracemalloc
import zipfile
import zlib

import h5py
import numcodecs
import numpy as np
import pytest
import scipy.io

from leaklab.traces import InputError, TraceWriter, convert_traces, describe_traces, read_labels
from tests.traces.helpers import append_until, noise, read_all
from tests.traces.samples import write_bin, write_project, write_trc, write_trs

TRACES = noise((4, 60))


def refused(path, cause):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            read_all(path)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def write_zarr(folder, chunk, **changes):
    folder.mkdir()
    document = {"shape": [4, 60], "chunks": [4, 60], "dtype": "<i2", "order": "C", "fill_value": 0}
    (folder / ".zarray").write_text(json.dumps({**document, "compressor": None, **changes}))
    (folder / "0.0").write_bytes(chunk)
    return folder


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_pickles_are_never_loaded(tmp_path):
    trap = np.array([Trap(tmp_path / "sprung")] * 4)
    np.save(tmp_path / "object.npy", trap)
    np.savez(tmp_path / "object.npz", traces=trap, other=TRACES)
    (tmp_path / "bare.npy").write_bytes(pickle.dumps(trap))
    project = write_project(tmp_path, "run", [TRACES])
    np.save(next(tmp_path.rglob("*0traces.npy")), trap)
    zarr = write_zarr(tmp_path / "zarr", pickle.dumps(trap), filters=[{"id": "pickle"}])
    for path in (tmp_path / "object.npy", tmp_path / "object.npz", tmp_path / "bare.npy", project, zarr):
        refused(path, "pickle")
    with pytest.raises(InputError, match="pickle"):
        read_labels(tmp_path / "object.npy")
    assert not (tmp_path / "sprung").exists()


def test_headers_that_claim_terabytes(tmp_path):
    for shape in [(10**6, 10**6), (10**12, 0)]:
        with (tmp_path / "a.npy").open("wb") as stream:
            np.lib.format.write_array_header_1_0(
                stream, {"descr": "<f8", "fortran_order": False, "shape": shape}
            )
        refused(tmp_path / "a.npy", "needs|claims")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("traces", (10**6, 10**6), "f8", chunks=(1, 100))[0, :100] = 1
    refused(tmp_path / "a.h5", "claims")
    (tmp_path / "a.trs").write_bytes(b"\x41\x04\xff\xff\xff\x7f\x42\x04\xff\xff\xff\x7f\x43\x01\x14\x5f\x00")
    refused(tmp_path / "a.trs", "do not make")
    refused(write_zarr(tmp_path / "zarr", TRACES.tobytes(), shape=[10**6, 10**6]), "claims")


def test_samples_that_were_never_stored_are_not_made_up(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("traces", (8, 60), "i2", chunks=(1, 60))[:4] = TRACES
    refused(tmp_path / "a.h5", "not written to its end")
    (tmp_path / "a.txt").write_text("1 " * 20_000 + "\n1 2" * 5_000)
    refused(tmp_path / "a.txt", "not a table")


def test_bombs(tmp_path):
    zeros = np.zeros((70, 1 << 20), np.uint8)
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("traces.npy", zeros.data.cast("B"))
    refused(tmp_path / "a.npz", "bomb")
    with zipfile.ZipFile(tmp_path / "b.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("traces.npy", b"")
    refused(tmp_path / "b.npz", "deflate")
    refused(write_zarr(tmp_path / "zarr", zlib.compress(zeros, 1), compressor={"id": "zlib"}), "damaged")


@pytest.mark.parametrize("codec", ["zstd", "blosc", "gzip"])
@pytest.mark.parametrize("size", [10, 100_000])
def test_a_zarr_chunk_of_the_wrong_size(tmp_path, codec, size):
    chunk = numcodecs.get_codec({"id": codec}).encode(noise(size))
    refused(write_zarr(tmp_path / "zarr", chunk, compressor={"id": codec}), "damaged")


def test_matlab_claims_and_crashes(tmp_path):
    path = tmp_path / "a.mat"
    scipy.io.savemat(path, {"a": TRACES})
    good = path.read_bytes()
    path.write_bytes(good.replace(struct.pack("<2i", 4, 60), struct.pack("<2i", 10**6, 10**6)))
    refused(path, "claims")
    path.write_bytes(
        good.replace(struct.pack("<2i", 3, 480), struct.pack("<2i", 60_000, 480))
    )  # no such type
    refused(path, "damaged")


@pytest.mark.parametrize("name", ["../out.npy", "/tmp/out.npy", "a\\..\\..\\out.npy", "C:\\out.npy"])
def test_paths_that_climb_out(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, b"")
    refused(tmp_path / "a.zip", "climbs out")
    (tmp_path / "a.cwp").write_text(f"tracefile0 = {name}")
    refused(tmp_path / "a.cwp", "climbs out")


@pytest.mark.parametrize("kind", ["link", "storage", "virtual"])
def test_hdf5_that_refers_to_other_files(tmp_path, kind):
    other = str(tmp_path / "other.h5")
    with h5py.File(other, "w") as file:
        file["traces"] = TRACES
    with h5py.File(tmp_path / "a.h5", "w") as file:
        if kind == "link":
            file["traces"] = h5py.ExternalLink(other, "traces")
        elif kind == "storage":
            file.create_dataset("traces", (4, 60), "i2", external=[(other, 0, 480)])
        else:
            layout = h5py.VirtualLayout((4, 60), "i2")
            layout[:] = h5py.VirtualSource(other, "traces", (4, 60))
            file.create_virtual_dataset("traces", layout)
    refused(tmp_path / "a.h5", "another file")


def test_what_is_no_trace_file(tmp_path):
    (tmp_path / "empty.npy").touch()
    (tmp_path / "a.png").write_text("a")
    os.mkfifo(tmp_path / "pipe.csv")
    for name, cause in {
        "no.h5": "not exist",
        "empty.npy": "empty",
        "a.png": "format",
        "pipe.csv": "regular",
    }.items():
        refused(tmp_path / name, cause)
    refused(tmp_path, "name one file")


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = tmp_path_factory.mktemp("good")
    np.save(folder / "a.npy", TRACES)
    np.savez_compressed(folder / "deflated.npz", traces=TRACES, label=np.arange(4))
    write_trs(folder / "a.trs", TRACES)
    write_trc(folder / "a.trc", TRACES)
    write_bin(folder / "a.bin", {"1": TRACES})
    scipy.io.savemat(folder / "pico.mat", {"Tinterval": 1e-6, "A": TRACES[:1].T / 7}, format="4")
    named = "".join(f"{row[0]:02x}ff,fixed,{row[1]},{row[2]}\n" for row in TRACES)
    (folder / "fields.csv").write_text(f"key,label,s0,s1\n{named}")
    write_project(folder / "project", "run", [TRACES])
    shutil.make_archive(folder / "a", "zip", folder / "project")
    write_zarr(folder / "zarr", TRACES.tobytes())
    rows = "".join(f"{index},{value / 7:.2e},{value},\n" for index, value in enumerate(TRACES[0]))
    (folder / "scope.csv").write_text(f"X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,0,1e-6\n{rows}")
    with TraceWriter(folder / "a.h5", {"source": "simulated"}) as writer:
        append_until(writer, 2)
        shutil.copy(folder / "a.h5", folder / "journal.h5")
    for name in ("ours.npz", "ours.trs", "ours.csv"):
        convert_traces(folder / "a.h5", folder / name, unequal="cut")
    return folder


WHOLE = ["a.npy", "deflated.npz", "a.trs", "a.trc", "a.zip", "a.h5", "ours.npz", "ours.trs", "ours.csv"]
WHOLE += ["a.bin", "pico.mat"]


@pytest.mark.parametrize("name", WHOLE)
def test_a_truncated_file_is_refused(good, tmp_path, name):
    data = (good / name).read_bytes()
    for size in np.linspace(1, len(data) - 10, 12, dtype=int):
        (tmp_path / name).write_bytes(data[:size])
        with pytest.raises(InputError):
            describe_traces(tmp_path / name)


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        place = chance.randrange(min(len(data), chance.choice([40, 400, len(data)])))
        junk = chance.choice(
            [chance.randbytes(1), b"\xff\xff\xff\x7f", b"\0\0", b"9" * 12, b"-", b'"', b",", b"\n"]
        )
        data[place : place + chance.choice([len(junk), len(junk), 0, 3])] = junk
    return data


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "name", [*WHOLE, "scope.csv", "fields.csv", "journal.h5", "zarr/.zarray", "project/run.cwp"]
)
def test_fuzzed_files_are_read_or_refused(good, tmp_path, name):
    shutil.copytree(good, tmp_path, dirs_exist_ok=True)
    data, chance, refusals = (good / name).read_bytes(), random.Random(name), 0
    for _ in range(int(os.environ.get("LEAKLAB_FUZZ", "60"))):
        (tmp_path / name).write_bytes(mutated(data, chance))
        try:
            facts = describe_traces(tmp_path / name.removesuffix("/.zarray"))
        except InputError:
            refusals += 1
        else:
            json.dumps(facts, allow_nan=False)
    assert refusals
