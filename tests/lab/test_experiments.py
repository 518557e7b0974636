import json

import pytest

import leaklab
from leaklab.capture import LeakageModel, SimulatorBench, generate_key, write_key
from leaklab.reporting.tables import Table
from leaklab.settings.toml import shipped

SMALL = """
variants = ["constant-time", { variant = "blinded", subtraction = "gulen" }]
bench = "bench.toml"
keep_traces = true
[firmware]
key = "key.json"
crt = true
[[steps]]
kind = "tvla"
traces = 100
window = ":20000"
[[steps]]
kind = "mesd"
"""


def check_demo(folder):
    """The outcomes that the README promises."""
    rows = json.loads((folder / "results.json").read_text())["rows"]
    table = {row["variant"]: [step["result"] for step in row["steps"].values()] for row in rows}
    assert table == {
        "square-multiply": ["broken", "broken", "broken"],
        "fixed-window": ["held", "broken", "broken"],
        "constant-time": ["held", "broken", "broken"],
        "blinded": ["held", "held", "held"],
    }
    plots = {step["plot"] for row in rows for step in row["steps"].values()}
    assert {path.name for path in folder.iterdir()} == {*plots, "cost.png", "results.json", "results.md"}
    assert len(plots) == 12


def test_the_demo_on_the_msp430(cli, tmp_path):
    """The XMEGA's runs from an installed wheel, in test_installed.py."""
    done = cli("demo", "--target", "cw308-msp430", "--out", tmp_path)
    assert done.status == 0
    assert "RSA-256 on cw308-msp430 (simulated)" in done.stdout
    check_demo(tmp_path)
    assert "--force" in cli("demo", "--target", "cw308-msp430", "--out", tmp_path).stderr


def test_a_config_finds_its_files_beside_it(cli, tmp_path):
    write_key(generate_key(256, seed=2), tmp_path / "key.json")
    (tmp_path / "bench.toml").write_text("[model]\nnoise = 1.0")
    (tmp_path / "mine.toml").write_text(SMALL.replace("\n", "\r\n"), encoding="utf-8-sig")
    plain, blinded = cli("run", tmp_path / "mine.toml", "--out", tmp_path / "out", "--json").json["rows"]
    assert [row["steps"]["TVLA input"]["verdict"] for row in (plain, blinded)] == ["leak", "pass"]
    assert blinded["steps"]["MESD"]["headline"] == "does not apply"
    with leaklab.open_traces(tmp_path / "out/constant-time-tvla-input.h5") as kept:
        assert kept.attributes["bench"]["model"]["noise"] == 1.0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('variants = ["blinded"]\nsead = 1', "unknown field sead (did you mean seed?)"),
        ('variants = ["blinded"]\n[firmware]\nbit = 1', "unknown field firmware.bit"),
        ('variants = ["blinded"]\n[[steps]]\nkind = "tvla"\ntrace = 5', "did you mean traces"),
        ('variants = ["blinded"]\n[[steps]]\nkind = "dpa"', "'dpa'"),
        ('variants = ["blinded"]\n[[steps]]\nkind = "tvla"\nplan = "x"', "unknown plan"),
        ('variants = ["blind"]', "unknown variant 'blind'"),
        ('variants = ["blinded", "Blinded"]\n[[steps]]\nkind = "spa"', "comes twice"),
        ("variants = []", "variants"),
        ("variants = [", "not valid TOML"),
        ("a = " + "[" * 50_000, "nest"),
    ],
    ids=lambda text: text[-20:],
)
def test_bad_configs(cli, tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(text)
    done = cli("run", tmp_path / "bad.toml", "--out", tmp_path / "out")
    assert (done.status, (tmp_path / "out").exists()) == (2, False)
    assert cause in done.stderr


@pytest.mark.parametrize("name", shipped("experiments"))
def test_shipped_experiments_name_real_firmware(name):
    experiment = leaklab.load_experiment(name)
    assert experiment.settings.description
    specs = [
        leaklab.Spec(
            **{k: v for k, v in each.arguments(experiment.folder).items() if k not in ("input", "nonce")}
        )
        for each in experiment.variants()
    ]
    assert len({*specs}) == len(specs) > 1


def test_mesd_averages_and_aligns_on_a_poor_bench():
    operation = leaklab.prepare(variant="constant-time", bits=128, seed=3)
    found = leaklab.mesd(operation, SimulatorBench(LeakageModel(noise=4.0, jitter=5)))
    assert found.exponent == operation.key.d
    assert found.repeats > 1


def test_mesd_needs_no_noise_and_fails_on_hardened():
    silent = SimulatorBench(LeakageModel(noise=0))
    plain, hardened = (leaklab.prepare(variant=name, bits=128) for name in ("constant-time", "hardened"))
    assert leaklab.mesd(plain, silent).exponent == plain.key.d
    assert leaklab.mesd(hardened, silent).verdict == "resists"


def test_text_in_a_table_stays_text():
    markdown = Table("<b>", ["a|b"], [["[x](y)\n*z*"]]).markdown()
    assert markdown.splitlines() == ["**&lt;b&gt;**", "", r"| a\|b |", "| --- |", r"| \[x\](y) \*z\* |"]


def test_an_unknown_kind_of_step_is_named_with_those_that_exist(cli, tmp_path):
    (tmp_path / "e.toml").write_text('variants = ["blinded"]\n[[steps]]\nkind = "dpa"')
    refused = cli("run", tmp_path / "e.toml", "--out", tmp_path / "out")
    assert refused.status == 2 and "there is no kind 'dpa'" in refused.stderr and "'cpa'" in refused.stderr
    (tmp_path / "e.toml").write_text('variants = ["blinded"]\n[[steps]]\ntraces = 5')
    assert "steps.1: give its kind" in cli("run", tmp_path / "e.toml", "--out", tmp_path / "out").stderr
