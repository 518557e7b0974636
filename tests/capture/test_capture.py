import json

import numpy as np
import pytest

import leaklab
from leaklab.capture import PLANS, Campaign, SimulatorBench
from leaklab.capture.recording import campaign as campaigns
from leaklab.traces import InputError


@pytest.fixture(scope="module")
def operation():
    return leaklab.prepare(variant="constant-time", crt=True, seed=1)


@pytest.fixture
def record(operation, tmp_path):
    names = iter(range(100))
    return lambda subject=operation, **settings: leaklab.record(
        subject, tmp_path / f"{next(names)}.h5", **settings
    )


def numbers(rows):
    return [int.from_bytes(row.tobytes()) for row in rows]


def cases(operation, plan):
    campaign = Campaign(operation, plan=PLANS[plan])
    found = [(campaign.label(index), campaign.trial(index).case) for index in range(60)]
    return [[case for label, case in found if label == wanted] for wanted in (0, 1)]


def distinct(values):
    return len({*values})


@pytest.mark.parametrize(
    ("plan", "inputs", "exponents", "moduli"),
    [
        ("input", (1, 30), (1, 1), (1, 1)),
        ("exponent", (30, 30), (1, 30), (1, 1)),
        ("key", (30, 30), (1, 30), (1, 30)),
    ],
)
def test_what_each_plan_varies(operation, plan, inputs, exponents, moduli):
    classes = cases(operation, plan)
    assert tuple(distinct(case.input for case in each) for each in classes) == inputs
    assert tuple(distinct(case.key.d for case in each) for each in classes) == exponents
    assert tuple(distinct(case.key.n for case in each) for each in classes) == moduli


def test_the_special_plan_has_the_edge_cases(operation):
    special, random = ({case.input for case in each} for each in cases(operation, "special"))
    short = special - {0, 1, 2, operation.key.n - 1}
    assert len(special) == len(short) + 4
    assert 2 < max(short) < 1 << 64 < min(random)


def test_classes_are_balanced_and_in_no_pattern():
    labels = np.array([PLANS["input"].label(5, index) for index in range(2000)])
    assert labels.reshape(-1, 2).sum(axis=1).tolist() == [1] * 1000
    assert 430 < labels[::2].sum() < 570


@pytest.mark.parametrize("plan", PLANS)
def test_every_plan_runs_blinded_firmware_to_a_checked_result(record, plan):
    with record(leaklab.prepare(variant="blinded", crt=True), plan=plan, traces=4, phase="unblind") as traces:
        assert traces.lengths.tolist() == traces.metadata["cycles"].tolist()
        assert ("label" in traces.metadata) == (plan != "repeat")


def test_the_file_says_what_it_holds_and_keeps_no_secret(operation, record):
    with record(plan="input", traces=4, seed=7) as traces:
        key, attributes = operation.key, traces.attributes
        assert numbers(traces.metadata["output"]) == [
            pow(x, key.d, key.n) for x in numbers(traces.metadata["input"])
        ]
        assert (traces.source, attributes["plan"], attributes["phase"], attributes["seed"]) == (
            "simulated",
            "input",
            "core",
            7,
        )
        assert attributes["firmware_hash"] == operation.firmware.digest
        assert attributes["public_key"] == {"n": f"{key.n:x}", "e": "10001"}
        assert f"{key.d:x}" not in json.dumps(dict(attributes))
        assert {*traces.metadata} == {"input", "output", "label", "cycles"}
    with record(store_key=True, window=":10") as traces:
        assert traces.attributes["private_key"]["d"] == f"{key.d:x}"


def test_a_trace_depends_on_the_seed_and_its_number_alone(record):
    blinded = leaklab.prepare(variant="blinded", crt=True)

    def samples(traces, workers, seed=0):
        bench = SimulatorBench(workers=workers)
        with record(blinded, plan="input", window=":20000", traces=traces, bench=bench, seed=seed) as stored:
            return stored.samples[:, :]

    eight = samples(8, workers=3)
    assert np.array_equal(eight[:5], samples(5, workers=1))
    assert not np.array_equal(eight, samples(8, workers=3, seed=1))


def test_phases_and_iterations_tile_the_operation(operation, record):
    def length(**span):
        with record(**span) as traces:
            return int(traces.lengths[0])

    whole = leaklab.execute(operation).cycles
    assert length(phase="all") == whole
    assert sum(length(phase=phase) for phase in ("blind", "core", "unblind")) == pytest.approx(whole, abs=30)
    assert length(iterations="2:6") == pytest.approx(4 * length(iterations="2:3"), rel=0.01)
    assert length(iterations="0:") == length(iterations="0:9999") < length(phase="core")


def test_a_window_is_that_part_of_the_whole_trace(record):
    with record() as whole, record(window="5000:9000") as part, record(window="700000:") as tail:
        assert np.array_equal(part.trace()[:], whole.trace()[5000:9000])
        assert np.array_equal(tail.trace()[:], whole.trace()[700000:])
        assert part.metadata["cycles"][0] == -1


def test_a_very_long_trace_gets_a_lower_rate(record, monkeypatch):
    monkeypatch.setattr(campaigns, "LONGEST_TRACE", 100_000)
    with record() as traces:
        rate = traces.attributes["samples_per_cycle"]
        assert 50_000 < traces.lengths[0] <= 100_000
        assert traces.lengths[0] == pytest.approx(traces.metadata["cycles"][0] * rate, abs=1)


def test_annotations_spell_out_the_exponent(record):
    operation = leaklab.prepare(variant="square-multiply")
    with record(operation, annotate=True) as traces:
        starts = [(at, kind) for kind in ("squares", "multiplications") for at in traces.metadata[kind][0]]
    sequence = "".join(kind[0] for _, kind in sorted(starts))
    assert int("1" + sequence.replace("sm", "1").replace("s", "0"), 2) == operation.key.d


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"window": "0:999999999"}, r"past the end of phase core, which has \d+ samples"),
        ({"window": "999999999:"}, "past the end"),
        ({"window": "9:3"}, "empty"),
        ({"iterations": "500:501"}, "past the end of the loop"),
        ({"iterations": "0:1", "phase": "blind"}, "only the core phase"),
        ({"traces": 0}, "1 to"),
        ({"samples_per_cycle": 1.5}, "whole number"),
    ],
    ids=str,
)
def test_bad_settings_leave_no_file(record, tmp_path, settings, cause):
    with pytest.raises(InputError, match=cause):
        record(**settings)
    assert list(tmp_path.iterdir()) == []


def test_progress_runs_to_its_total(record):
    seen = []
    record(traces=3, progress=lambda done, total: seen.append(done / total)).close()
    assert seen == sorted(seen)
    assert seen[0] < 1 == seen[-1]
