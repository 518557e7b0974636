"""What all writers share: inputs are never replaced, scratch is swept, and errors name the user's file."""

import errno
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import scipy.io

import leaklab
from leaklab.analysis import filter_traces
from leaklab.traces import InputError, atomic_output, convert_traces, open_traces, save_traces
from tests.traces.helpers import noise
from tests.traces.samples import write_project

TRACES = noise((40, 200))
GATE = """
[defaults]
labels = "labels.txt"
[[check]]
name = "recorded"
expect = "pass"
file = "set.npy"
random = "run_data"
firmware = "own/firmware.toml"
[[check]]
name = "fresh"
expect = "pass"
firmware = { key = "out/gate.json" }
bench = "bench.toml"
"""


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("set.npy", TRACES)
    write_project(Path(), "run", [TRACES])
    Path("scope.csv").write_text("Time,CH1,CH2\n0,1,2\n1,3,4\n2,5,7\n")
    Path("labels.txt").write_text("0\n1\n" * 20)
    Path("bench.toml").write_text("workers = 1")
    leaklab.write_key(leaklab.generate_key(128, 0), "key.json")


def refused(cli, *arguments):
    before = snapshot()
    for force in ([], ["--force"]):
        done = cli(*arguments, *force)
        assert done.status == 2 and "an input" in done.stderr, done.stderr
        assert snapshot() == before


@pytest.mark.parametrize(
    "arguments",
    [
        "convert scope.csv scope.csv --channel CH1",
        "convert scope.csv run_data/../scope.csv --channel CH1",
        "convert run_data run_data/all.npy",
        "convert run.cwp run_data/traces/2024.01.01-10.00.00_0traces.npy",
        "filter set.npy set.npy --lowpass 0.1",
        "resample set.npy set.npy --ratio 1/2",
        "align set.npy set.npy",
        "align run_data new.npy --plot run_data/shifts.png",
        "plot run_data --out run_data/new/a.png",
    ],
)
def test_an_output_that_is_an_input_is_refused(cli, arguments):
    refused(cli, *arguments.split())


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("source", "arguments"),
    [
        ("set.npy", "convert set.npy link.npy"),
        ("set.npy", "convert link.npy set.npy"),
        ("run_data/traces/2024.01.01-10.00.00_0traces.npy", "convert run_data link.npy"),
        ("set.npy", "plot set.npy --out link.png"),
        ("labels.txt", "tvla set.npy --labels labels.txt --plot link.png"),
        ("key.json", "capture --key key.json --window 0:100 --out link.h5"),
        ("key.json", "report --key key.json --out link.html"),
        ("key.json", "build --key key.json --out . rsa128-private-constant-time-cw308-xmega.hex"),
    ],
)
def test_links_do_not_hide_an_input(cli, link, source, arguments):
    words = arguments.split()
    link(source, words.pop() if words[0] == "build" else next(word for word in words if "link" in word))
    refused(cli, *words)


def test_a_file_that_an_input_folder_links_to_is_an_input(cli):
    Path("run_data/more.npy").symlink_to("../set.npy")
    refused(cli, "convert", "run_data", "set.npy")


def test_python_calls_refuse_their_inputs_and_no_more():
    with pytest.raises(InputError, match="an input"):
        convert_traces("scope.csv", "scope.csv", channel="CH1", force=True)
    with open_traces("set.npy") as traces:
        with pytest.raises(InputError, match="an input"):
            save_traces(filter_traces(traces, lowpass=0.1), "set.npy", force=True)
        convert_traces("run.cwp", "set.npy", force=True)
    Path("link.h5").symlink_to("bench.toml")
    with pytest.raises(InputError, match="an input"):
        leaklab.record(leaklab.prepare(bits=128), "link.h5", bench="bench.toml", force=True)


def write_gate(text):
    Path("gate.toml").write_text(text)
    Path("own").mkdir()
    Path("own/firmware.toml").write_text('elf = "main.elf"')
    Path("own/main.elf").write_text("elf")
    Path("out").mkdir()
    Path("key.json").rename("out/gate.json")


@pytest.mark.parametrize(
    "name",
    [
        "gate.toml",
        "set.npy",
        "labels.txt",
        "bench.toml",
        "own/firmware.toml",
        "own/main.elf",
        "run_data/a.xml",
    ],
)
def test_the_gate_replaces_neither_its_config_nor_what_that_names(cli, name):
    write_gate(GATE)
    refused(cli, "gate", "gate.toml", "--junit", name)


def test_the_gates_folder_holds_no_input(cli):
    write_gate(GATE)
    refused(cli, "gate", "gate.toml", "--out", "out")
    refused(cli, "gate", "gate.toml", "--out", "run_data")


def test_a_gate_that_cannot_be_read_replaces_no_file_of_the_users(cli):
    write_gate(GATE + "oops")
    before = snapshot()
    for name, cause in {"gate.toml": "an input", "set.npy": "not valid TOML"}.items():
        done = cli("gate", "gate.toml", "--junit", name, "--force")
        assert done.status == 2 and cause in done.stderr and snapshot() == before


KILLED = """
import os, sys
from leaklab.traces import convert_traces
convert_traces(sys.argv[1], "out/a.h5", progress=lambda done, total: os.kill(os.getpid(), 9))
"""


@pytest.mark.parametrize(("source", "name"), [("set.npy", "a.h5"), ("set.mat", "other.csv")])
def test_a_killed_convert_leaves_nothing_past_the_next_run(monkeypatch, tmp_path, source, name):
    scipy.io.savemat("set.mat", {"traces": TRACES})
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    assert subprocess.run([sys.executable, "-c", KILLED, source], check=False).returncode == -9
    assert list(Path("out").iterdir()) and not Path("out/a.h5").exists()
    convert_traces(source, f"out/{name}")
    assert list(Path("out").iterdir()) == [Path("out", name)] and not list(temporary.iterdir())


def test_the_scratch_of_a_running_writer_and_users_hidden_files_stay():
    for name in (".a.txt.part", ".notes.lock"):
        Path(name).write_text("mine")
    with atomic_output(Path("a.txt")) as scratch:
        scratch.write_text("first")
        convert_traces("set.npy", "b.npy")
    assert Path("a.txt").read_text() == "first" and len(list(Path().glob(".*"))) == 2


@contextmanager
def room(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:  # or Python would leave truncated bytecode behind
        with (
            patch.object(sys, "dont_write_bytecode", True),
            patch.dict(os.environ, PYTHONDONTWRITEBYTECODE="1"),
        ):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


WRITERS = [
    *(f"convert set.npy new{suffix}" for suffix in (".h5", ".npz", ".npy", ".trs", ".csv")),
    "plot set.npy --out new.png",
    "keygen --bits 128 --out new.json",
    "gate bench.toml --out . --junit new.xml",
]


@pytest.mark.parametrize("arguments", WRITERS)
def test_a_full_disk_names_the_users_file(cli, arguments):
    words, before = arguments.split(), snapshot()
    import leaklab.analysis.plots.traces  # noqa: F401 - matplotlib may write its font cache

    with room(100):
        done = cli(*words)
    assert done.status == 4 and f"error: cannot write {words[-1]}: File too large. Make room" in done.stderr
    assert snapshot() == before


@pytest.mark.parametrize("source", ["set.csv", "set.mat"])
def test_a_full_temporary_folder_names_the_users_file(cli, source):
    np.savetxt("set.csv", TRACES)
    scipy.io.savemat("set.mat", {"traces": TRACES})
    with room(1000):
        done = cli("info", source)
    assert done.status == 4 and f"cannot unpack {source}" in done.stderr and "TMPDIR" in done.stderr


@pytest.mark.parametrize("seen_early", [True, False])
@pytest.mark.parametrize("arguments", [*WRITERS[4:], "capture --bits 128 --window 0:100 --out new.h5"])
def test_a_read_only_folder_names_the_users_file(cli, monkeypatch, tmp_path, arguments, seen_early):
    """Root may write anywhere, so the system's answers are stood in for."""
    access, open_path = os.access, Path.open

    def refusing(path, mode="r", *more, **options):
        if "r" not in mode and path.absolute().is_relative_to(tmp_path):
            raise OSError(errno.EROFS, "Read-only file system", str(path))
        return open_path(path, mode, *more, **options)

    monkeypatch.setattr(Path, "open", refusing)
    if seen_early:
        monkeypatch.setattr(os, "access", lambda path, *more: Path(path) != tmp_path and access(path, *more))
    done = cli(*arguments.split())
    assert done.status == 2 and "cannot write " + arguments.split()[-1] in done.stderr
    assert "read-only" in done.stderr.lower() and ".lock" not in done.stderr


def test_what_is_no_place_for_a_file(cli):
    os.mkfifo("pipe.csv")
    for name, cause in {
        "pipe.csv": "regular",
        "set.npy/a.csv": "not a folder",
        "a" * 300 + ".csv": "long",
    }.items():
        done = cli("convert", "run.cwp", name, "--force")
        assert done.status == 2 and cause in done.stderr
