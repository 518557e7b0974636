"""The worked example, the CI files and our own gate."""

import re
import shlex
import shutil
import tomllib

import pytest

from leaklab import open_traces, prepare, run_gate
from leaklab.firmware import SCHEMES, TOOLCHAINS, compiler
from leaklab.gate.config import AuditCheck, FreshCheck, RecordedCheck, load_gate
from tests.gate.example import ROOT, example_blocks, follow_example


def test_the_worked_example(tmp_path):
    follow_example(tmp_path)


def test_the_docs_show_the_files_of_the_examples():
    shown = {name: text for _, name, text in example_blocks() if name}
    assert (
        shown == {name: (ROOT / "examples/remask" / name).read_text() for name in shown} and len(shown) == 3
    )
    for path in (ROOT / "examples/ci").iterdir():
        assert f"(../examples/ci/{path.name})" in (ROOT / "docs/gate.md").read_text()


@pytest.mark.parametrize("name", ["github-actions.yml", "gitlab-ci.yml"])
def test_the_ci_files_run_the_example_and_name_its_reports(name):
    text = (ROOT / "examples/ci" / name).read_text()
    commands = next(text for language, _, text in example_blocks() if language == "sh")
    assert all(shlex.join(shlex.split(command)) in text for command in commands.splitlines())
    assert set(re.findall(r"results/[\w/.]*", text)) <= {
        f"results/gate{end}" for end in ("", "/junit.xml", "/summary.md", "/gate.sarif")
    }


def test_the_github_example_uses_actions_that_run_on_node_24():
    first = {
        "checkout": 5,
        "setup-python": 6,
        "upload-artifact": 6,
        "upload-sarif": 4,
    }  # whose action.yml says `node24`
    used = re.findall(r"uses: (\S+)@v(\d+)", (ROOT / "examples/ci/github-actions.yml").read_text())
    assert used and all(int(major) >= first[name.rpartition("/")[2]] for name, major in used)


def test_our_gate_has_every_kind_of_check_and_its_control_on_both_boards():
    def target(check):
        if not isinstance(check, RecordedCheck):
            return check.firmware.get("target", "cw308-xmega")
        with open_traces(gate.folder / check.file) as traces:
            assert traces.source == "simulated" and traces.attributes["firmware_hash"] == check.firmware_hash
            return traces.attributes["target"]

    gate = load_gate("leaklab")
    assert {(type(check), target(check), check.expect) for check in gate.checks} >= {
        (kind, board, expect)
        for kind in (RecordedCheck, FreshCheck, AuditCheck)
        for board in ("cw308-xmega", "cw308-msp430")
        for expect in ("pass", "leak")
    }
    fresh = [check for check in gate.checks if isinstance(check, FreshCheck)]
    assert {(check.firmware.get("scheme", "rsa"), check.expect) for check in fresh} == {
        (scheme, expect) for scheme in SCHEMES for expect in ("pass", "leak")
    }


def test_our_gate_tries_edge_inputs_at_10000_traces_each_with_a_control():
    def settings(check):
        return {**check.firmware, "variant": None}, check.window, check.iterations

    edges = [check for check in load_gate("leaklab").checks if ", edge: " in check.name]
    controls = [settings(check) for check in edges if check.expect == "leak"]
    covered = set()
    for check in (check for check in edges if check.expect == "pass"):
        assert check.traces >= 10_000 and settings(check) in controls
        operation = prepare(**check.firmware, seed=check.seed)
        if "n - 1" in check.name:
            assert operation.input == operation.key.n - 1
        spec = operation.spec
        covered.add(spec.chip.architecture if spec.scheme == "rsa" else f"{spec.scheme} {spec.op}")
    assert covered == {"avr", "msp430", "paillier public", "paillier private", "p256 private"}


def excerpt(folder, wanted):
    """A gate of those of our own checks whose names `wanted` matches, word for word."""
    head, *checks = (ROOT / "configs/gates/leaklab.toml").read_text().split("[[check]]")
    kept = [check for check in checks if re.search(wanted, tomllib.loads(check)["name"])]
    text = "[[check]]".join([head, *kept]).replace('"../../', f'"{ROOT.as_posix()}/')
    (folder / "gate.toml").write_text(text)
    return folder / "gate.toml"


def test_the_recorded_sets_give_their_verdicts(tmp_path):
    result = run_gate(excerpt(tmp_path, "recorded"), tmp_path, plots=False)
    assert [check.found.verdict for check in result.checks] == ["pass", "leak"] * 2 and result.status == 0


def test_taking_the_blinding_out_of_the_source_turns_the_gate_red(tmp_path, monkeypatch):
    config = excerpt(tmp_path, "^xmega: blinded hides")
    assert run_gate(config, tmp_path, plots=False).status == 0

    sources, changes = shutil.copytree(compiler.SOURCES, tmp_path / "src"), 0
    for path in (sources / "rsa").glob("*.c"):
        text, count = re.subn(r"\bif \(LL_MESSAGE_BLINDING\)", "if (0)", path.read_text())
        path.write_text(text)
        changes += count
    assert changes
    monkeypatch.setattr(compiler, "SOURCES", sources)
    monkeypatch.setenv("LEAKLAB_AVR_GCC", str(TOOLCHAINS["avr"].compiler()))
    monkeypatch.setenv("LEAKLAB_CACHE", str(tmp_path / "cache"))
    result = run_gate(config, tmp_path, plots=False)
    assert (result.status, result.verdict) == (1, "leak")
    assert result.checks[0].culprits.lines[0].place.instruction
