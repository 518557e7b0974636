"""Tables with fields, units, thousands and options, and labels as people save them."""

import pickle

import numpy as np
import pytest

from leaklab.traces import (
    InputError,
    Selection,
    TraceSet,
    describe_traces,
    open_traces,
    read_labels,
    save_traces,
)
from tests.traces.helpers import noise, read_all

TRACES = noise((40, 100))
INPUTS = np.random.default_rng(1).integers(0, 256, (40, 16), np.uint8)
CELLS = {
    "Plaintext": [row.tobytes().hex() for row in INPUTS],
    "key": ["00010203"] * 40,
    "Label": ["fixed", "RANDOM"] * 20,
    "cycles": [str(900 + index % 3) for index in range(40)],
    "note": ["007", "run, again", "input", ""] * 10,
}


@pytest.fixture
def saved(tmp_path):
    def save(rows, separator=",", encoding="utf-8"):
        if not isinstance(rows, str):
            cells = ([f'"{cell}"' if separator in str(cell) else str(cell) for cell in row] for row in rows)
            rows = "".join(separator.join(row) + "\n" for row in cells)
        (tmp_path / "a.csv").write_text(rows, encoding)
        return tmp_path / "a.csv"

    return save


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("before", [0, 2, 5])
@pytest.mark.parametrize(("name", "width"), [("s{}", 3), ("sample_{}", 100), ("{}", 100), ("{}e-9", 20)])
def test_named_columns_that_are_not_samples_are_fields(saved, separator, before, name, width):
    fields = [list(CELLS), *map(list, zip(*CELLS.values(), strict=True))]
    samples = [[name.format(column) for column in range(width)], *TRACES[:, :width].tolist()]
    rows = [each[:before] + row + each[before:] for each, row in zip(fields, samples, strict=True)]
    with open_traces(saved([["A title"], *rows], separator)) as traces:
        assert np.array_equal(traces.samples, TRACES[:, :width]) and not traces.attributes
        assert np.array_equal(traces.metadata["Plaintext"], INPUTS)
        assert traces.metadata["key"].tolist() == [[0, 1, 2, 3]] * 40
        assert traces.metadata["label"].tolist() == [0, 1] * 20
        assert traces.metadata["cycles"][:2].tolist() == [900, 901]
        assert traces.metadata["note"].tolist() == CELLS["note"]
        assert traces.notes == ("lines above the numbers left out: 'A title'",)


def test_hex_with_no_name_beside_rows_of_unequal_length(saved):
    rows = [[f"0x{cell}", *TRACES[index, : 20 + index]] for index, cell in enumerate(CELLS["Plaintext"])]
    with open_traces(saved(rows, " ")) as traces:
        assert traces.lengths.tolist() == list(range(20, 60)) and not traces.attributes
        assert np.array_equal(traces.metadata["column 1"], INPUTS)


def test_a_second_long_series_is_not_taken_for_fields(saved):
    names = [f"{stem}{column}" for stem in ("s", "em") for column in range(100)]
    assert read_all(saved([names, *np.hstack([TRACES, TRACES])])).shape == (40, 200)


def test_text_beside_a_scopes_channel_is_named(saved):
    rows = [["clock", "time", "CH1"], *([f"12:00:{n:02}", n / 1000, TRACES[0, n]] for n in range(50))]
    with open_traces(saved(rows)) as traces:
        assert np.array_equal(traces.samples, TRACES[:1, :50]) and traces.notes == (
            "columns left out: 'clock'",
        )


def test_a_channel_that_is_mostly_no_numbers_is_not_left_out(saved):
    rows = [[n / 1000, 1.5, "(0.5)" if n % 3 else 0.25] for n in range(30)]
    with pytest.raises(InputError, match=r"line 3.*0\.5.*not a number"):
        open_traces(saved([["Time", "CH1", "CH2"], *rows]))


def test_a_shuffled_pandas_index_is_no_sample(saved):
    rows = [[index * 7 % 40, index % 2, *row] for index, row in enumerate(TRACES)]
    assert np.array_equal(read_all(saved([["", "label", *range(100)], *rows])), TRACES)


@pytest.mark.parametrize("width", [4, 20, 100])
@pytest.mark.parametrize("units", [("", "V"), ("-", "(mV)"), ("class", "ADC steps"), ("0/1", "a.u.")])
def test_a_row_of_units_does_not_turn_the_table(saved, width, units):
    header = [["label", *(f"s{column}" for column in range(width))], [units[0], *[units[1]] * width]]
    with open_traces(saved([*header, *([n % 2, *row[:width]] for n, row in enumerate(TRACES))])) as traces:
        assert np.array_equal(traces.samples, TRACES[:, :width]) and not traces.notes
        assert traces.metadata["label"].tolist() == [0, 1] * 20
        assert traces.attributes == {"unit": units[1].strip("()")}


@pytest.mark.parametrize(
    "text",
    [
        '"1,744",950,"2,013"\n870,"1,002",999\n',
        'power\n950\n"1,744"\n',
        'Time,A\n0.001,950\n0.002,"1,744"\n0.003,980\n'.replace("0.00", ""),
        "950;1,744\n870;1,002\n",
        "1.744;950\n870;1.002\n",
        "950\t" * 300_000 + "9\n" + "1,744\t" * 300_000 + "9\n",
    ],
    ids=range(6),
)
def test_a_mark_that_may_part_thousands_is_not_guessed(saved, text):
    with pytest.raises(InputError, match=r"'1.744' in line \d.*thousands"):
        open_traces(saved(text))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('"1,744",950,"2,013.5"\n', [1744, 950, 2013.5]),
        ('"1,744",950.5,"-2,013"\n', [1744, 950.5, -2013]),
        ('"1,744",950,"2,013,000"\n', [1744, 950, 2_013_000]),
        ("1.744;950;2.013,5\n", [1744, 950, 2013.5]),
        ("1\xa0744;950;2 013,5\n", [1744, 950, 2013.5]),
        ("1,744;950;0,013\n", [1.744, 950, 0.013]),
        ("1.744\n950\n2.013\n", [1.744, 950, 2.013]),
        ("1.744,950,2.013\n", [1.744, 950, 2.013]),
        ("index;A\n0;1,744\n1;2,000\n2;3,280\n", [1.744, 2, 3.28]),
    ],
)
def test_other_numbers_tell_what_a_mark_is(saved, text, values):
    assert read_all(saved(text)).tolist() == [values]


@pytest.mark.parametrize("shape", [(1, 9), (3, 4)])
def test_our_own_csv_cut_anywhere_is_refused(tmp_path, shape):
    path = save_traces(TraceSet.from_array(noise(shape) + 1000), tmp_path / "a.csv").path
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError):
            open_traces(path)


@pytest.mark.parametrize(
    ("text", "options", "traces"),
    [
        ("3,28\n3,2\n3,44\n", {"delimiter": ";"}, [[3.28, 3.2, 3.44]]),
        ("3,28\n3,2\n3,44\n", {"delimiter": "comma"}, [[3, 3, 3], [28, 2, 44]]),
        ("3:1:4\n1:5:9\n", {"delimiter": ":"}, [[3, 1, 4], [1, 5, 9]]),
        ("3  1 4\n1 5  9\n", {"delimiter": "space"}, [[3, 1, 4], [1, 5, 9]]),
        ("2024\t1\n\n7\n3\t1\t4\n", {"skip_rows": 3, "delimiter": "\\t"}, [[3, 1, 4]]),
        ("words\n" * 500 + "time,A\n0,5\n1,2\n", {"skip_rows": 500}, [[5, 2]]),
    ],
    ids=range(6),
)
def test_the_delimiter_and_rows_to_skip(cli, saved, text, options, traces):
    path = saved(text)
    with open_traces(path, **options) as found:
        assert found.samples[:].tolist() == traces
    flags = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    assert cli("info", path, *flags, "--json").json["traces"] == len(traces)
    assert cli("convert", path, path.with_suffix(".npy"), *flags).status == 0
    assert np.load(path.with_suffix(".npy")).tolist() == traces
    assert read_all(path, pickle.loads(pickle.dumps(Selection(**options)))).tolist() == traces


def test_the_options_reach_tvla_and_bad_ones_are_refused(cli, tmp_path):
    paths = [tmp_path / "fixed.csv", tmp_path / "random.csv"]
    for seed, path in enumerate(paths):
        np.savetxt(path, noise((60, 80), seed=seed) + 50 * seed, "%d", ":", header="2024", comments="")
    assert cli("tvla", *paths, "--channel", "rows", "--delimiter", ":", "--skip-rows", 1).status == 1
    np.save(tmp_path / "a.npy", TRACES)
    for arguments in [
        (paths[0], "--delimiter", "ab"),
        (paths[0], "--skip-rows", -1),
        (tmp_path / "a.npy", "--skip-rows", 1),
    ]:
        done = cli("info", *arguments)
        assert done.status == 2 and arguments[1] in done.stderr


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16(saved, encoding):
    facts = describe_traces(
        saved("\ufeffZeit\tA\r\n(µs)\t(V)\r\n0\t1,5\r\n2\t2,5\r\n4\t1\r\n", encoding=encoding)
    )
    assert (facts["range"], facts["sample_rate"]) == ([1, 2.5], 500_000)
    assert read_labels(saved("\ufefffixed\r\nrandom\r\n", encoding=encoding)).tolist() == [0, 1]


@pytest.mark.parametrize(
    "text",
    [
        "fixed\nrandom\nrandom\nfixed\n",
        "class\n Fixed \nRANDOM\n\nRandom\nfixed",
        "FALSE\nTRUE\nTRUE\nFALSE\n",
        "random\nFalse\nTrue\nTrue\nFalse\n",
        "fixed, random, random, fixed\n",
        "label;0;1;1;0\n",
        "Fixed against random, run 2\nlabel\n0\n1\n1\n0\n",
        "# 1 is random\n0.0e+00\n1.0e+00\n1.0e+00\n0.0e+00\n",
        ",0\n0,0\n1,1\n2,1\n3,0\n",
        ",0\n0,False\n1,True\n2,True\n3,False\n",
        ",label\n7,fixed\n2,random\n9,random\n4,fixed\n",
        "0\nfixed\nrandom\nrandom\nfixed\n",
        "0,0\n1,1\n2,1\n3,0\n",
        '"";"x"\n"1";FALSE\n"2";TRUE\n"3";TRUE\n"4";FALSE\n',
        "file\tLabel\tkey\na\t0\t00ff\nb\t1\t1234\nc\t1\t00ff\nd\t0\t00ff\n",
    ],
)
def test_labels_as_people_save_them(saved, text):
    assert read_labels(saved(text)).tolist() == [0, 1, 1, 0]


def test_labels_in_words_in_npy(tmp_path):
    np.save(tmp_path / "a.npy", ["fixed", "Random"])
    assert read_labels(tmp_path / "a.npy").tolist() == [0, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("fixed\nrandom\nfxed\n", "line 3.*'fxed'"),
        ("A\nB\n", "no labels"),
        (",0\n0,0\n1,\n2,1\n", "line 3"),
        (",label\n0,\n1,\n2,\n", "line 2.* no label in column 2"),
        ("5,0\n3,1\n8,1\n", "one column"),
    ],
)
def test_unusable_labels_name_the_cause(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(saved(text))
