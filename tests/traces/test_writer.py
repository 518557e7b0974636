import h5py
import numpy as np
import pytest

from leaklab.traces import InputError, TraceSet, TraceWriter, open_traces, save_traces
from tests.traces.helpers import append_until, check_stored, noise

ATTRIBUTES = {
    "source": "simulated",
    "seed": 2**80,
    "crt": False,
    "window": None,
    "bench": {"noise": 1.5, "weights": [1, 2], "name": "µ\0"},
    "planned_traces": 5,
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "set.h5"


def write(path, count, attributes=ATTRIBUTES, **options):
    with TraceWriter(path, attributes, **options) as writer:
        append_until(writer, count)


def failing_blocks():
    yield np.ones(50_000, np.int16)
    raise KeyboardInterrupt


def test_traces_and_attributes_come_back(path):
    write(path, 5)
    assert check_stored(path) == 5
    with open_traces(path) as traces:
        assert traces.attributes == {**ATTRIBUTES, "format_version": 1}
        assert (traces.source, traces.unfinished) == ("simulated", False)
    assert list(path.parent.iterdir()) == [path]


def test_plain_h5py_reads_a_finished_file(path):
    write(path, 5)
    with h5py.File(path) as file, open_traces(path) as traces:
        assert np.array_equal(file["traces"], traces.samples[:, :])
        assert file["metadata/label"][:].tolist() == [0, 1, 0, 1, 0]
        assert (file["metadata/input"].shape, file["metadata/input"].dtype) == ((5, 8), np.uint8)
        assert file.attrs["source"] == "simulated"


def test_a_running_capture_can_be_read_and_is_marked_unfinished(path):
    with TraceWriter(path, ATTRIBUTES) as writer:
        append_until(writer, 3)
        assert check_stored(path) == 3
        early = open_traces(path)
    with early, open_traces(path) as late:
        assert early.unfinished and late.unfinished
        assert np.array_equal(early.samples[:, :], late.samples[:, :])


def test_resume_starts_continues_and_updates_the_plan(path):
    write(path, 2, resume=True)
    write(path, 8, {**ATTRIBUTES, "planned_traces": 9}, resume=True)
    assert check_stored(path) == 8
    write(path, 8, {**ATTRIBUTES, "planned_traces": 8}, resume=True)
    with open_traces(path) as traces:
        assert (traces.attributes["planned_traces"], traces.unfinished) == (8, False)


def test_resume_names_the_settings_that_differ(path):
    write(path, 2)
    before = path.read_bytes()
    other = {**ATTRIBUTES, "seed": 1, "bench": {**ATTRIBUTES["bench"], "noise": 2}}
    with pytest.raises(InputError, match=r"bench\.noise \(stored 1.5, now 2\); seed"):
        TraceWriter(path, other, resume=True)
    assert path.read_bytes() == before


def test_other_files_are_neither_resumed_nor_overwritten(path):
    path.write_text("notes")
    with pytest.raises(InputError, match="did not write it"):
        TraceWriter(path, ATTRIBUTES, resume=True)
    with pytest.raises(InputError, match="--force"):
        TraceWriter(path, ATTRIBUTES)
    assert path.read_text() == "notes"


@pytest.mark.parametrize("stored", [0, 2])
def test_a_second_writer_is_refused(path, stored):
    link = path.with_name("link.h5")
    link.symlink_to(path)
    with TraceWriter(path, ATTRIBUTES) as writer:
        append_until(writer, stored)
        for name, options in [(path, {"force": True}), (path, {"resume": True}), (link, {"force": True})]:
            with pytest.raises(InputError, match="another writer"):
                TraceWriter(name, ATTRIBUTES, **options)
        with pytest.raises(InputError, match="another writer"):
            save_traces(TraceSet.from_array(noise(9)), path, force=True)
        append_until(writer, 4)
    assert check_stored(path) == 4


def test_a_failure_before_the_first_trace_changes_nothing(path):
    with pytest.raises(KeyboardInterrupt), TraceWriter(path, ATTRIBUTES) as writer:
        writer.append(failing_blocks(), {})
    assert not list(path.parent.iterdir())
    write(path, 3)
    with pytest.raises(KeyboardInterrupt), TraceWriter(path, ATTRIBUTES, force=True) as writer:
        writer.append(failing_blocks(), {})
    assert check_stored(path) == 3
    write(path, 1, force=True)
    assert check_stored(path) == 1


def test_a_failed_trace_can_be_tried_again(path):
    with TraceWriter(path, ATTRIBUTES) as writer:
        append_until(writer, 2)
        with pytest.raises(KeyboardInterrupt):
            writer.append(failing_blocks(), {})
        for blocks, metadata, cause in [
            ([], {}, "at least one sample"),
            ([np.ones(3)], {}, "int16"),
            ([np.ones(3, np.int16)], {"label": 1}, "every trace needs"),
        ]:
            with pytest.raises(InputError, match=cause):
                writer.append(blocks, metadata)
        append_until(writer, 4)
        assert check_stored(path) == 4


def test_long_traces_of_unequal_length_store_no_padding(path):
    rows = [noise(5_000_000), noise(40_000, seed=1)]
    with TraceWriter(path, {"source": "measured"}) as writer:
        for row in rows:
            writer.append(np.array_split(row, 7), {})
    assert path.stat().st_size < 10_300_000
    with open_traces(path) as traces:
        assert all(np.array_equal(traces.trace(index), row) for index, row in enumerate(rows))


def test_a_newer_format_is_refused(path):
    write(path, 1)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(InputError, match=r"version 2.*upgrade"):
        open_traces(path)


def test_one_flipped_bit_in_the_samples_is_noticed(path):
    write(path, 5)
    data = bytearray(path.read_bytes())
    with h5py.File(path) as file:
        data[file["traces"].id.get_chunk_info(0).byte_offset + 10] ^= 1
    path.write_bytes(data)
    with open_traces(path) as traces, pytest.raises(InputError, match="damaged"):
        traces.samples[:, :]


@pytest.mark.parametrize("journal", [False, True])
@pytest.mark.parametrize("planned", [3, 4, 9, None])
def test_a_resume_that_fails_before_its_first_trace_changes_no_byte(path, journal, planned):
    with TraceWriter(path, ATTRIBUTES) as writer:
        append_until(writer, 3)
        killed = path.read_bytes()
    if journal:
        path.write_bytes(killed)
    before, attributes = path.read_bytes(), {**ATTRIBUTES, "planned_traces": planned}
    for blocks in (failing_blocks(), [np.ones(3)], [np.ones(3, np.int16)]):
        with (
            pytest.raises((KeyboardInterrupt, InputError)),
            TraceWriter(path, attributes, resume=True) as writer,
        ):
            writer.append(blocks, {})
        assert path.read_bytes() == before


def test_a_plan_is_neither_dropped_nor_set_below_what_is_stored(path):
    write(path, 5)
    with TraceWriter(path, {**ATTRIBUTES, "planned_traces": 50}, resume=True) as writer:
        append_until(writer, 6)
        killed = path.read_bytes()
    path.write_bytes(killed)
    with pytest.raises(InputError, match="--traces 50"):
        TraceWriter(path, ATTRIBUTES, resume=True)
    write(path, 7, {**ATTRIBUTES, "planned_traces": None}, resume=True)
    with open_traces(path) as traces:
        assert (traces.attributes["planned_traces"], traces.unfinished) == (50, True)


def extend(writer, rows):
    numbers = np.arange(len(writer), len(writer) + len(rows))
    inputs = numbers.astype(np.uint8)[:, None].repeat(3, axis=1)
    writer.extend([np.concatenate(rows)], [len(row) for row in rows], {"label": numbers % 2, "input": inputs})


def test_batches_and_single_traces_come_back_from_the_journal_and_the_packed_file(path):
    rng = np.random.default_rng(1)
    rows = [rng.integers(1, 1024, size, np.int16) for size in (9, 9, 9, 4, 4, 12, 9, 9, 9, 1)]
    padded = np.array([np.pad(row, (0, 12 - len(row))) for row in rows])

    def check():
        with open_traces(path) as traces:
            assert traces.lengths.tolist() == [len(row) for row in rows]
            for columns in (slice(0, 12), slice(3, 7), slice(5, 12)):
                assert np.array_equal(traces.samples[1:, columns], padded[1:, columns])
            assert traces.metadata["label"].tolist() == [0, 1] * 5
            assert traces.metadata["input"].tolist() == [[n] * 3 for n in range(10)]

    with TraceWriter(path, ATTRIBUTES) as writer:
        extend(writer, rows[:6])
        writer.append([rows[6]], {"label": 0, "input": bytes([6] * 3)})
        extend(writer, rows[7:])
        check()
    check()


def test_a_batch_is_stored_whole_or_not_at_all(path):
    with TraceWriter(path, ATTRIBUTES) as writer:
        writer.extend([np.ones(6, np.int16)], [3, 3], {})
        with pytest.raises(KeyboardInterrupt):
            writer.extend(failing_blocks(), [50_000, 1], {})
        for lengths, metadata in (([3, 2], {}), ([6, 0], {}), ([], {}), ([3, 3], {"label": [1]})):
            with pytest.raises(InputError):
                writer.extend([np.ones(6, np.int16)], lengths, metadata)
        with open_traces(path) as traces:
            assert len(traces) == len(writer) == 2


def test_what_was_let_through_grows_with_the_capture_and_survives_a_resume(path):
    with TraceWriter(path, ATTRIBUTES) as writer:
        append_until(writer, 1)
        writer.unmodelled = [{"address": 5}]
        append_until(writer, 2)
        with open_traces(path) as running:
            assert running.attributes["unmodelled"] == [{"address": 5}]
    write(path, 4, resume=True)
    with open_traces(path) as traces:
        assert (len(traces), traces.attributes["unmodelled"]) == (4, [{"address": 5}])
