"""Nothing is lost: the real command, killed, interrupted and out of room at random moments."""

import random
import re
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest

from leaklab import open_traces, prepare
from leaklab.capture import BenchError
from leaklab.capture.recording import recorder
from leaklab.traces import TraceWriter

OPTIONS = ["--bits", "128", "--variant", "blinded", "--plan", "input", "--window", "300000:304000"]
LEAKLAB = [sys.executable, "-c", "from leaklab.cli import main; main()"]


@pytest.fixture(scope="module", autouse=True)
def built():
    """So that no compiler runs into the limit on file sizes."""
    prepare(bits=128, variant="blinded")


@contextmanager
def capturing(out, room=None):
    """A capture that would run for hours, with `room` bytes for any one file."""

    def set_up():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a test run in the background may be ignoring it
        if room:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    command = [*LEAKLAB, "capture", *OPTIONS, "--traces", "1000000", "--out", out, "--resume"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=set_up) as process:
        try:
            yield process
        finally:
            process.kill()


def reported(text):
    counts = re.findall(r"stored ([\d,]+) of|([\d,]+) of [\d,]+ traces are stored|so far \(([\d,]+)\)", text)
    return max((int("".join(each).replace(",", "")) for each in counts), default=0)


def stop(process, rng, *signals):
    """Wait for the first report, send each signal after a random while, and return all that was said."""
    said = process.stderr.readline()
    assert reported(said), said + process.stderr.read()
    for each, most in zip(signals, (0.2, 0.03), strict=False):
        time.sleep(rng.uniform(0, most))
        process.send_signal(each)
    said += process.stderr.read()
    process.wait()
    return said


def content(path):
    with open_traces(path) as traces:
        return {
            "samples": traces.samples[:, :],
            **{name: np.array(rows) for name, rows in traces.metadata.items()},
        }


def test_every_way_of_stopping_then_resume(cli, tmp_path):
    out, rng, states = tmp_path / "t.h5", random.Random(1), []

    def check(said):
        states.append(content(out))
        assert len(states[-1]["samples"]) >= reported(said) > 0
        assert "Traceback" not in said

    with capturing(out, room=rng.randrange(100_000, 300_000)) as process:
        said = process.stderr.read()
        assert process.wait() == 4 and "--resume" in said
    check(said)

    with capturing(out) as process:
        check(stop(process, rng, signal.SIGKILL))

    with capturing(out) as process:
        said = stop(process, rng, signal.SIGINT)
        assert process.returncode == 130 and "interrupted" in said and "--resume" in said
    check(said)
    assert len(states[-1]["samples"]) == reported(said)

    with capturing(out) as process:  # the kill falls while the interrupted capture packs its file
        check(stop(process, rng, signal.SIGINT, signal.SIGKILL))

    total = len(states[-1]["samples"]) + 5
    assert cli("capture", *OPTIONS, "--traces", total, "--out", out, "--resume").status == 0
    assert cli("capture", *OPTIONS, "--traces", total, "--out", tmp_path / "unbroken.h5").status == 0
    unbroken = content(tmp_path / "unbroken.h5")
    assert len(content(out)["samples"]) == total
    for state in (*states, content(out)):
        assert state.keys() == unbroken.keys()
        assert all(np.array_equal(rows, unbroken[name][: len(rows)]) for name, rows in state.items())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["t.h5", "unbroken.h5"]


def test_a_second_writer_is_refused(cli, tmp_path):
    out = tmp_path / "t.h5"
    with capturing(out) as process:
        said = process.stderr.readline()
        process.send_signal(signal.SIGSTOP)
        for flag in ("--resume", "--force"):
            second = cli("capture", *OPTIONS, "--out", out, flag)
            assert second.status == 2 and "another writer" in second.stderr
    assert len(content(out)["samples"]) >= reported(said) > 0


@pytest.mark.parametrize(
    "change", [("--seed", "1"), ("--plan", "key"), ("--window", "0:4000"), ("--bench", "simulator-noisy")]
)
def test_other_settings_are_refused(cli, tmp_path, change):
    out = tmp_path / "t.h5"
    cli("capture", *OPTIONS, "--traces", 2, "--out", out)
    before = out.read_bytes()
    done = cli("capture", *OPTIONS, *change, "--traces", 4, "--out", out, "--resume")
    assert done.status == 2 and "other settings" in done.stderr
    assert out.read_bytes() == before


@pytest.fixture
def unfinished(cli, tmp_path):
    """Makes a file with some of 500 traces, as Ctrl-C leaves it or, with a journal, as a kill does."""

    def make(stored, journal):
        out = tmp_path / "t.h5"
        cli("capture", *OPTIONS, "--traces", stored, "--out", out)
        with (
            open_traces(out) as traces,
            TraceWriter(out, {**traces.attributes, "planned_traces": 500}, force=True) as writer,
        ):
            for index in range(stored):
                fields = {name: rows[index] for name, rows in traces.metadata.items()}
                writer.append([traces.trace(index)[:]], fields)
            killed = out.read_bytes() + bytes(64) + b"half a trace"
        if journal:
            out.write_bytes(killed)
        return out

    return make


@pytest.mark.parametrize("journal", [False, True])
@pytest.mark.parametrize(
    ("stored", "attempts"),
    [
        (1, [(), ("--force",), ("--traces", 1)]),
        (3, [(), ("--force",), ("--traces", 2, "--force"), ("--traces", 3)]),
    ],
)
def test_a_refused_resume_changes_no_byte(cli, unfinished, journal, stored, attempts):
    out = unfinished(stored, journal)
    before = out.read_bytes()
    for options in attempts:
        done = cli("capture", *OPTIONS, "--out", out, "--resume", *options)
        assert done.status == 2 and "--traces 500" in done.stderr
        assert out.read_bytes() == before and list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("journal", [False, True])
def test_a_bench_that_fails_at_once_changes_no_byte(cli, unfinished, monkeypatch, journal):
    def fail(*_, **__):
        raise BenchError("unplugged")

    out = unfinished(3, journal)
    before = out.read_bytes()
    monkeypatch.setattr(recorder, "capture_one", fail)
    for flag in ("--resume", "--force"):
        assert cli("capture", *OPTIONS, "--out", out, "--traces", 4, flag).status == 4
        assert out.read_bytes() == before


@pytest.mark.parametrize("options", [("--traces", 4), ("--traces", 3, "--force")])
def test_a_capture_can_be_ended_early_on_purpose(cli, unfinished, options):
    out = unfinished(3, journal=True)
    done = cli("capture", *OPTIONS, "--out", out, "--resume", *options)
    assert done.status == 0 and "was planned with 500" in done.stderr
    with open_traces(out) as traces:
        assert (len(traces), traces.unfinished) == (options[1], False)
