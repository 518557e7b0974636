"""What holds with or without the vendor's package."""

import sys

import pytest

from leaklab import InputError, open_bench
from leaklab.api.benches import bench_settings


@pytest.mark.parametrize("scope", ["lite", "pro", "husky", "nano"])
def test_shipped_configs(scope):
    assert bench_settings(f"chipwhisperer-{scope}").scope == scope


def test_without_the_package(cli, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "chipwhisperer", None)
    done = cli("capture", "--bits", 128, "--bench", "chipwhisperer", "--out", tmp_path / "t.h5")
    assert done.status == 4 and ".[hardware]" in done.stderr
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('kind = "chipwhisperer"\ngain = 3', "did you mean gain_db"),
        ('kind = "chipwhisperer"\nmspdebug_driver = "--help"', "mspdebug_driver"),
        ('kind = "picoscope"', "not 'picoscope'"),
    ],
)
def test_a_bad_config(tmp_path, text, message):
    (tmp_path / "bench.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        open_bench(tmp_path / "bench.toml")


def test_something_that_is_no_bench():
    with pytest.raises(InputError, match="not a bench"):
        open_bench(3)
