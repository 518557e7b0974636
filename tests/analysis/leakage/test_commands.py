import numpy as np
import pytest

from leaklab.analysis import plot_tvla, tvla
from leaklab.traces import TraceSet
from tests.analysis.statistics.oracle import noise, welch


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    traces, labels = noise(200, 50)
    traces[:, 20] += 2 * labels
    arrays = {"all": traces, "labels": labels, "fixed": traces[labels == 0], "random": traces[labels == 1]}
    for name, array in {**arrays, "few": traces[:1], "values": np.column_stack([labels * 4, labels])}.items():
        np.save(f"{name}.npy", array)
    return abs(welch(traces, labels).statistic[20])


@pytest.mark.parametrize(
    "line",
    [
        "all.npy --labels labels.npy",
        "fixed.npy random.npy --order 3 --curve 4 --window 5:30",
        "fixed.npy random.npy --rule classic",
        "all.npy --value values.npy --byte 0 --bit 2",
        "all.npy --value labels.npy --equals 01",
    ],
)
def test_a_leak_exits_with_1(cli, files, line):
    run = cli("tvla", *line.split(), "--json")
    assert (run.status, run.json["verdict"], run.json["at"]) == (1, "leak", 20)
    assert run.json["max_t"] == pytest.approx(files)
    assert 4.5 <= run.json["threshold"] < files


def test_pass_and_inconclusive(cli, files):
    run = cli("tvla", "fixed.npy", "random.npy", "--window", "21:")
    assert run.status == 0
    assert run.stdout.startswith("No leak found in 100 + 100 imported traces")
    run = cli("tvla", "few.npy", "random.npy", "--json", "--plot", "few.svg")
    assert (run.status, run.json["verdict"], run.json["max_t"]) == (3, "inconclusive", None)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("all.npy", "no labels"),
        ("fixed.npy --labels labels.npy", "200 labels for 100"),
        ("fixed.npy missing.npy", "missing.npy"),
        ("fixed.npy fixed.npy", "both classes"),
        ("all.npy --labels labels.npy --bit 1", "--value"),
        ("all.npy --value labels.npy --equals xyz", "hex"),
        ("fixed.npy random.npy --plot t.doc", ".png"),
    ],
)
def test_bad_input_exits_with_2(cli, files, line, message):
    run = cli("tvla", *line.split())
    assert (run.status, message in run.stderr) == (2, True)


def test_snr_draws_and_does_not_overwrite(cli, files, tmp_path):
    line = ["snr", "all.npy", "--value", "labels.npy", "--plot", "snr.png", "--json"]
    run = cli(*line)
    assert (run.status, run.json["at"], run.json["above"]) == (0, 20, 1)
    assert (tmp_path / "snr.png").read_bytes().startswith(b"\x89PNG")
    assert cli(*line).status == 2


def test_figure_has_a_panel_for_each_order_the_curve_and_the_timing():
    traces, labels = noise(100, 60)
    traces[:, 7] += 5 * labels
    figure = plot_tvla(tvla(TraceSet(traces, 50 + 5 * labels, "simulated"), labels, order=2, curve=3))
    assert [panel.get_ylabel() for panel in figure.axes] == [
        "t, order 1",
        "t, order 2",
        "largest |t|",
        "traces",
    ]
    assert "simulated" in figure.get_suptitle()
    assert figure.axes[0].lines[-1].get_xdata().tolist() == [7]


@pytest.fixture
def tables(tmp_path, monkeypatch):
    """Saves 2 x `count` leaky traces as text, and gives what `tvla` should say of them."""
    monkeypatch.chdir(tmp_path)

    def save(count, samples, way="rows", leak=2):
        traces, labels = noise(2 * count, samples)
        traces[:, 20] += leak * labels
        for name, table in ("fixed", traces[labels == 0]), ("random", traces[labels == 1]), ("all", traces):
            np.savetxt(f"{name}.txt", table if way == "rows" else table.T, "%.6f")
        np.savetxt("labels.txt", labels)
        return pytest.approx(abs(welch(traces, labels).statistic).max(), rel=1e-4)

    return save


@pytest.mark.parametrize(
    ("count", "samples", "way"),
    [(1000, 100, "rows"), (300, 40, "columns"), (40, 300, "columns"), (60, 60, "columns")],
)
def test_no_verdict_rests_on_a_guessed_layout(cli, tables, count, samples, way):
    expected = tables(count, samples, way)
    run = cli("tvla", "fixed.txt", "random.txt")
    assert run.status == 2 and "--channel rows or --channel columns" in run.stderr
    run = cli("tvla", "fixed.txt", "random.txt", "--channel", way, "--json")
    assert (run.status, run.json["max_t"]) == (1, expected)


def test_a_converted_guess_is_still_a_guess(cli, tables):
    tables(200, 50)
    for name in ("fixed", "random"):
        assert cli("convert", f"{name}.txt", f"{name}.h5").status == 0
    assert cli("tvla", "fixed.h5", "random.h5").status == 2
    assert cli("tvla", "fixed.h5", "random.h5", "--channel", "rows").status == 1


@pytest.mark.parametrize(("leak", "status"), [(0, 0), (2, 1)])
def test_wide_tables_and_labels_need_no_option(cli, tables, leak, status):
    expected = tables(40, 300, leak=leak)
    for files in (["fixed.txt", "random.txt"], ["all.txt", "--labels", "labels.txt"]):
        run = cli("tvla", *files, "--json")
        assert (run.status, run.json["max_t"]) == (status, expected)


def test_labels_that_fit_the_other_direction_name_the_option(cli, tables):
    tables(200, 50)
    run = cli("tvla", "all.txt", "--labels", "labels.txt")
    assert run.status == 2 and "--channel" in run.stderr
