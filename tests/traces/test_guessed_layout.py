"""A table's direction is either said, by the file or the user, or marked as a guess."""

import numpy as np
import pytest

from leaklab.traces import InputError, convert_traces, open_traces
from tests.traces.helpers import noise

TALL, WIDE = noise((40, 20)), noise((20, 40))


def text(rows, names=()):
    return "".join(",".join(map(str, row)) + "\n" for row in ([names] if names else []) + list(rows))


def named(prefix, count=20):
    return [f"{prefix}{number}" for number in range(count)]


def beside(first, table):
    return [[cell, *row] for cell, row in zip(first, table.tolist(), strict=True)]


def opened(path, channel=None):
    with open_traces(path, channel) as traces:
        rows = [traces.trace(index)[:].tolist() for index in range(len(traces))]
        return rows, traces.attributes.get("guessed_layout")


@pytest.mark.parametrize(
    ("content", "table", "guess"),
    [
        (text(TALL), TALL, "columns"),
        (text(WIDE), WIDE, "rows"),
        (text(TALL[:20]), TALL[:20], "rows"),
        (text(TALL, named("V")), TALL, "columns"),
        (text(TALL, named("")), TALL, "columns"),  # pandas without its index
        (text(beside(range(40), TALL), ["", *named("")]), TALL, "columns"),
        (text(beside(range(500, 540), TALL)), TALL, "columns"),
        (text(beside(range(20), WIDE), ["index", *named("x", 40)]), WIDE, "rows"),
    ],
)
def test_the_shape_alone_is_a_guess_until_the_user_names_the_way(tmp_path, content, table, guess):
    path = tmp_path / "a.csv"
    path.write_text(content)
    ways = {"rows": table.tolist(), "columns": table.T.tolist()}
    assert opened(path) == (ways[guess], guess)
    for way, traces in ways.items():
        assert opened(path, way) == opened(path, way.upper()) == (traces, None)


RAGGED = [[5, 1], [4, 4, 1], [8, 3], [2, 7, 1], [9, 2, 6]]


@pytest.mark.parametrize(
    ("content", "traces"),
    [
        (text(beside(np.arange(20) * 1e-6, WIDE)), WIDE.T),
        (text(beside(range(20), WIDE), ["time", *named("x", 40)]), WIDE.T),
        (text([np.arange(20) * 1e-6, *TALL]), TALL),
        (text(beside([0, 1] * 20, TALL), ["label", *named("x")]), TALL),
        (text(beside([0, 1] * 20, TALL[:, :3]), ["label", *named("s", 3)]), TALL[:, :3]),
        (text(TALL, named("s")), TALL),
        (text(TALL, named("Sample ")), TALL),
        (text(WIDE, named("trace", 40)), WIDE.T),
        (text(TALL[:1]), TALL[:1]),
        (text(TALL[:, :1]), TALL[:, :1].T),
        (text(RAGGED), RAGGED),
        ("5,1,7,3\n4,9,1,8\n8,,1,6\n", [[5, 4, 8], [1, 9], [7, 1, 1], [3, 8, 6]]),
    ],
)
def test_it_is_no_guess_where_the_file_says_the_way(tmp_path, content, traces):
    (tmp_path / "a.csv").write_text(content)
    assert opened(tmp_path / "a.csv") == ([list(row) for row in traces], None)


@pytest.mark.parametrize("suffix", [".csv", ".h5", ".npz"])
def test_unequal_lengths_that_fit_both_ways_are_a_guess(tmp_path, suffix):
    path = tmp_path / "a.csv"
    path.write_text("5,1,7,3\n4,9,1\n8,2\n")
    path = path if suffix == ".csv" else convert_traces(path, path.with_suffix(suffix)).path
    assert opened(path) == ([[5, 1, 7, 3], [4, 9, 1], [8, 2]], "rows")
    assert opened(path, "columns") == ([[5, 4, 8], [1, 9, 2], [7, 1], [3]], None)


@pytest.mark.parametrize("suffix", [".h5", ".npz", ".trs", ".npy", ".csv"])
def test_info_and_convert_name_the_guess_and_the_option(cli, tmp_path, suffix):
    path, out = tmp_path / "a.txt", tmp_path / f"b{suffix}"
    np.savetxt(path, TALL)
    assert cli("info", path, "--json").json["attributes"] == {"guessed_layout": "columns"}
    done = cli("convert", path, out)
    for said in (cli("info", path).stdout, done.stderr):
        assert "guessed" in said and "--channel rows" in said
    if suffix in (".npy", ".csv"):
        assert "cannot hold these attributes: guessed_layout" in done.stderr
    else:
        assert opened(out) == (TALL.T.tolist(), "columns") and "guessed" in cli("info", out).stdout
        assert opened(out, "columns") == (TALL.T.tolist(), None)
        assert opened(out, "rows") == (TALL.tolist(), None)
    assert "guessed" not in cli("info", path, "--channel", "columns").stdout
    assert "guessed" not in cli("convert", path, out, "--channel", "columns", "--force").stderr
    assert opened(out) == (TALL.T.tolist(), None)


def test_a_set_filtered_the_wrong_way_cannot_be_turned(cli, tmp_path):
    np.savetxt(tmp_path / "a.txt", noise((200, 20)))
    assert cli("filter", tmp_path / "a.txt", tmp_path / "b.h5", "--lowpass", 0.2).status == 0
    assert opened(tmp_path / "b.h5")[1] == "columns"
    with pytest.raises(InputError, match="again with --channel rows"):
        open_traces(tmp_path / "b.h5", "rows")
