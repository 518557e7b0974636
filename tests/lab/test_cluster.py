"""Capture and TVLA on a cluster of separate processes, on this machine's loopback interface."""

import os
import signal
import socket

import numpy as np
import pytest
from distributed import LocalCluster

import leaklab
from leaklab import analysis
from leaklab.api import cluster
from leaklab.traces import InputError

PLAN = {"plan": "input", "traces": 192, "window": ":200000"}
GATE = """
[[check]]
name = "recorded"
file = "there.h5"
window = ":20000"
any_firmware = true
expect = "leak"

[[check]]
name = "fresh"
firmware = { crt = true }
plan = "input"
traces = 100
window = ":20000"
expect = "leak"
"""


@pytest.fixture
def workers():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **loopback) as local:
        yield local


def killing_a_worker(workers, killed):
    """A progress report that, at its first call, kills a worker which has jobs in hand."""

    def progress(done, total):
        if not killed:
            assert done < total
            killed.append(next(nanny.pid for nanny in workers.workers.values() if nanny.pid))
            os.kill(killed[0], signal.SIGKILL)

    return progress


def test_a_cluster_gives_one_machines_results_though_workers_die(workers, cli, tmp_path, monkeypatch):
    operation, address = leaklab.prepare(variant="fixed-window", crt=True), workers.scheduler_address
    here, there, killed = tmp_path / "here.h5", tmp_path / "there.h5", []
    with (
        leaklab.record(operation, here, **PLAN) as one,
        leaklab.record(
            operation, there, **PLAN, cluster=address, progress=killing_a_worker(workers, killed)
        ) as many,
    ):
        assert killed
        assert np.array_equal(one.samples[:, :], many.samples[:, :])
        assert one.attributes == many.attributes
        assert all(np.array_equal(one.metadata[name], many.metadata[name]) for name in one.metadata)

    expected, killed = analysis.tvla(here, order=2), []
    spread = leaklab.tvla_on_cluster(address, there, order=2, progress=killing_a_worker(workers, killed))
    assert killed
    assert np.array_equal(spread.t, expected.t)
    assert spread.to_json() == expected.to_json()

    monkeypatch.chdir(tmp_path)
    small = ["--crt", "--plan", "input", "--traces", 40, "--window", ":20000"]
    assert cli("capture", *small, "--out", "small.h5", "--cluster", address).status == 0
    assert (
        cli("tvla", "small.h5", "--cluster", address, "--json").json == cli("tvla", "small.h5", "--json").json
    )

    (tmp_path / "gate.toml").write_text(GATE)
    assert cli("gate", "gate.toml", "--cluster", address, "--no-plots").status == 0


def test_a_job_that_times_out_is_not_taken_for_a_slow_one(monkeypatch):
    def job(name):
        raise TimeoutError(f"{name} timed out")

    def count_workers():
        counts.append(1)
        assert len(counts) < 50, "the job is polled for ever"
        return {"worker": 1}

    counts = []
    options = {"processes": False, "n_workers": 1, "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(host="127.0.0.1", protocol="tcp", **options) as local, local.get_client() as client:
        monkeypatch.setattr(client, "nthreads", count_workers)
        with pytest.raises(TimeoutError, match="the disk timed out"):
            list(cluster.Cluster(client).map(job, ["the disk"]))


def test_a_worker_refuses_another_file_of_the_same_name(tmp_path):
    path = tmp_path / "t.h5"
    path.write_bytes(b"one")
    seen = {path: cluster._fingerprint(path)}
    version = cluster.metadata.version("leaklab")
    assert cluster._work(abs, -1, version, seen) == 1
    path.write_bytes(b"two")
    with pytest.raises(InputError, match="does not see"):
        cluster._work(abs, -1, version, seen)


def test_a_scheduler_that_is_not_there(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        done = cli("capture", "--out", tmp_path / "t.h5", "--cluster", address)
    assert (done.status, "no Dask scheduler answers" in done.stderr) == (4, True)
    assert cli("capture", "--out", tmp_path / "t.h5", "--cluster", "").status == 2
    assert list(tmp_path.iterdir()) == []
