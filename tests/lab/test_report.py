"""The report, in a real browser that is offline."""

import html
import shutil
import subprocess
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import leaklab
from leaklab.analysis.attacks.cpa.models import WEIGHT
from leaklab.analysis.keys import aes
from leaklab.api import operations
from leaklab.capture import Acquisition, SimulatorBench, Span, trace_of
from leaklab.capture.subject.randomness import stream
from leaklab.firmware import TOOLCHAINS, build
from leaklab.reporting.overview import Moment, overview
from tests.analysis.attacks.test_cpa import KEY, KEY_BYTES, runs

NAME = "<img src=x onerror=alert(1)>"
SYMBOL = "</script><b>bold</b>&amp;"
CONFIG = f"""
description = "<script>alert(2)</script>"
variants = ["constant-time", "blinded"]
firmware = {{ crt = true, multiplier = "compact", key = "{NAME}.json" }}
steps = [
    {{ kind = "fault" }},
    {{ kind = "tvla", name = "<i>t", traces = 100, window = ":30000", locate = true }},
]
"""


def build_with_markup(folder):
    """Our builder, but with the reduction kernel renamed in the ELF file."""

    def renaming(spec):
        firmware, elf = build(spec), folder / "image.elf"
        elf.write_bytes(firmware.elf)
        objcopy = TOOLCHAINS["avr"].compiler().with_name("avr-objcopy")
        subprocess.run([objcopy, f"--redefine-sym=ll_sub={SYMBOL}", elf], check=True)
        return replace(firmware, elf=elf.read_bytes())

    return renaming


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    leaklab.write_key(leaklab.generate_key(), folder / f"{NAME}.json")
    (folder / f"{NAME}.toml").write_text(CONFIG)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(operations, "build", build_with_markup(folder))
        results = leaklab.report(folder / f"{NAME}.toml", folder / "report.html")
    return folder, results


def test_in_a_browser(made):
    folder, results = made
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_context(offline=True).new_page()
        trouble = []
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request.url),
        )
        page.goto((folder / "report.html").as_uri())

        assert NAME in page.inner_text("h1")
        assert page.locator("h2").first.inner_text() == "Findings"
        assert page.inner_text(".overall").startswith("The secret was recovered from constant-time")
        assert "falls to CRT fault" in page.inner_text("#findings") and "fitted" in page.inner_text(
            "#findings"
        )
        assert page.locator("#matrix thead th").all_inner_texts() == ["variant", "CRT fault", "<i>t"]
        headlines = [found.headline for row in results.rows for found in row.findings.values()]
        assert page.locator("#matrix a").all_inner_texts() == headlines
        assert all("simulated" in text for text in page.locator("#matrix td").all_inner_texts())
        assert [cell.get_attribute("class") for cell in page.locator("#matrix td").all()] == [
            *["broken"] * 3,
            "held",
        ]

        page.locator("#matrix a").nth(1).click()
        assert "kernels.S" in page.inner_text("table.lines")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 500)")

        page.locator(".explorer summary").first.click()
        page.wait_for_selector(".y2tick")
        assert SYMBOL in page.locator(".y2tick").all_text_contents()
        page.locator(".updatemenu-header").click()
        page.locator(".updatemenu-dropdown-button", has_text="<i>t, largest |t|: cycles").click()
        page.wait_for_timeout(300)
        shown = page.evaluate("""() => {
            const plot = document.querySelector('.plot'), [from, to] = plot.layout.xaxis.range;
            return plot.data[1].x.filter(cycle => from <= cycle && cycle < to);
        }""")
        assert np.diff(shown).tolist() == [1] * 199
        assert trouble == []


def test_the_report_holds_the_config_that_repeats_it(made):
    folder, results = made
    page = (folder / "report.html").read_text()
    config = html.unescape(page.split('<pre id="config">')[1].split("</pre>")[0])
    assert tomllib.loads(config)["seed"] == 0
    (folder / "repeat.toml").write_text(config)
    assert leaklab.load_experiment(folder / "repeat.toml").settings == results.experiment.settings
    assert results.summary().endswith(
        "blinded (multiplier=compact) on cw308-xmega (simulated) falls to: CRT fault"
    )
    assert all(row.operation.firmware.digest in page for row in results.rows)


def test_a_report_of_recordings(cli, tmp_path):
    operation, page = leaklab.prepare(variant="square-multiply", bits=128), tmp_path / "report.html"
    leaklab.record(operation, tmp_path / "one.h5").close()
    leaklab.record(operation, tmp_path / "set.h5", plan="input", traces=100, window=":5000").close()
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).normal(size=(1, 5000)))
    files = [tmp_path / name for name in ("one.h5", "set.h5", "noise.npy")]
    one, pairs, noise = (row["steps"] for row in cli("report", *files, "--out", page, "--json").json["rows"])
    assert int(one["SPA"]["exponent"], 16) == operation.key.d
    assert (one["TVLA input"]["headline"], pairs["TVLA input"]["result"]) == ("does not apply", "broken")
    assert {step["result"] for step in noise.values()} == {"open"}
    assert f"Nothing can be said of imported {files[2]}" in page.read_text()


@pytest.mark.parametrize(("field", "heading"), [("plaintext", "CPA"), ("ciphertext", "CPA aes-last-round")])
def test_a_report_finds_the_key_in_a_recording_of_aes(cli, tmp_path, field, heading):
    def both(plain, cipher):
        last = np.frombuffer(aes.last_round_key(KEY), np.uint8)
        return WEIGHT[aes.SBOX[plain ^ KEY_BYTES]] + WEIGHT[aes.INVERSE_SBOX[cipher ^ last]]

    traces, page = runs(300, both), tmp_path / "report.html"
    np.savez(tmp_path / "aes.npz", traces=traces.samples, **{field: traces.metadata[field]})
    np.save(tmp_path / "bare.npy", traces.samples)
    rows = cli("report", tmp_path / "aes.npz", tmp_path / "bare.npy", "--out", page, "--json").json["rows"]
    found, bare = (row["steps"][heading] for row in rows)
    assert (found["key"], found["result"], bare["headline"]) == (KEY.hex(), "broken", "does not apply")
    assert f"The secret falls to {heading} (300 traces)" in page.read_text()


def test_a_report_is_not_overwritten(cli, made):
    done = cli("report", "--out", made[0] / "report.html")
    assert (done.status, "--force" in done.stderr) == (2, True)


def test_the_overview_is_the_trace_itself():
    operation, bench = leaklab.prepare(crt=True), SimulatorBench()
    seen = overview(operation, bench, 0, [Moment("here", "core", 500_000)])
    trial = operation.trial_of(operation.fixed_case(0), stream(0, "execute"), Span("all"))
    trace = trace_of(bench, trial, Acquisition(seed=stream(0, "overview").getrandbits(64)))
    bins = np.split(trace, seen.starts[1:])
    assert seen.lows.tolist() == [each.min() for each in bins]
    assert seen.highs.tolist() == [each.max() for each in bins]
    assert len(bins) < 3000


def test_a_report_tries_both_ends_of_aes_and_names_a_spoilt_file(cli, tmp_path):
    last = np.frombuffer(aes.last_round_key(KEY), np.uint8)
    traces = runs(300, lambda _, cipher: WEIGHT[aes.INVERSE_SBOX[cipher ^ last]])
    np.savez(tmp_path / "aes.npz", traces=traces.samples, **traces.metadata)
    (row,) = cli("report", tmp_path / "aes.npz", "--out", tmp_path / "a.html", "--json").json["rows"]
    assert row["steps"]["CPA aes-last-round"]["key"] == KEY.hex()
    spoilt = np.array(traces.samples)
    spoilt[5, 3] = np.nan
    np.savez(tmp_path / "spoilt.npz", traces=spoilt, **traces.metadata)
    refused = cli("report", tmp_path / "spoilt.npz", "--out", tmp_path / "b.html")
    assert refused.status == 2 and "spoilt.npz, CPA: " in refused.stderr
