import numpy as np
import pytest

from leaklab.analysis import plot_spa, spa
from leaklab.analysis.attacks.spa.triggered import read_triggered
from leaklab.capture import write_key
from leaklab.traces import InputError
from tests.analysis.spa import synthetic
from tests.analysis.spa.simulated import simulate


@pytest.mark.parametrize(
    "settings",
    [
        {"seed": 2, "multiplier": "compact"},
        {"seed": 3, "target": "cw308-msp430", "bits": 512},
        {"seed": 5, "multiplier": "hfips"},
        {"seed": 4, "phase": "all"},
        {"seed": 1, "rate": 1 / 16},
        {"seed": 6, "exponent": 2**255 + 2**100 + 1},
    ],
    ids=str,
)
def test_one_bare_trace_gives_the_exponent(settings):
    trace, key = simulate(**settings)
    result = spa(trace)
    assert result.exponent == settings.get("exponent", key.d)
    assert "".join(str(bit.value) for bit in result.bits) == f"{result.exponent:b}"
    assert min(result.confidence) > 0.9 and not result.confirmed and not result.cut_off


def test_a_window_that_ends_within_a_bit_is_not_taken_for_the_whole_loop():
    trace, key = simulate(target="cw308-msp430")
    whole = spa(trace)
    assert whole.exponent == key.d
    multiplication = [each for each in whole.operations if each.kind == "multiply"][5]
    assert read_triggered(trace[: multiplication.start + 500]) is None
    assert f"{key.d:b}".startswith("1" + read_triggered(trace[: multiplication.stop]).bits)


def test_the_public_operation_shows_all_but_the_last_bit_of_e():
    trace, key = simulate(op="public")
    assert spa(trace, public_key=(key.n, key.e)).exponent == key.e - 1
    assert spa(trace).exponent is None  # 16 rounds of a regular variant look the same


def test_crt_gives_two_parts_and_with_the_public_key_the_exponent():
    trace, key = simulate(bits=512, crt=True)
    bare, helped = spa(trace), spa(trace, public_key=(key.n, key.e))
    assert bare.exponent is None and bare.parts == [key.d % (prime - 1) for prime in key.primes]
    assert helped.exponent == key.d and helped.proof == "factor"


@pytest.mark.parametrize(
    "settings",
    [{"variant": "fixed-window", "crt": True}, {"variant": "blinded", "window": "0:400000"}],
    ids=str,
)
def test_a_regular_variant_gives_nothing(settings):
    result = spa(simulate(**settings)[0])
    assert result.exponent is None and not result.parts
    assert "4 squares to each multiplication" in result.summary()
    assert plot_spa(result).axes


def test_a_scalar_is_read_from_operations_with_nothing_in_common():
    scalar = 0xC51E_4753_AFDE_C1E6_B6C6_A5B9
    trace = synthetic.trace_of(synthetic.left_to_right(scalar), square=120, multiply=220, common=1)
    assert spa(trace).exponent == scalar


@pytest.mark.parametrize(
    "trace",
    [np.zeros(5000), np.ones(1), np.arange(9), np.random.default_rng(0).normal(size=8000)],
    ids=["flat", "one", "short", "noise"],
)
def test_nothing_comes_of_nothing(trace):
    result = spa(trace, direction="right-to-left")
    assert result.exponent is None and result.reason in result.summary()


@pytest.mark.parametrize(
    ("trace", "options", "cause"),
    [
        (np.zeros((2, 50)), {}, "one trace"),
        (np.array([]), {}, "no samples"),
        (np.array(["a"]), {}, "real numbers"),
        (np.array([1, np.nan]), {}, "NaN"),
        (np.zeros(50), {"direction": "up"}, "not a direction"),
        (np.zeros(50), {"public_key": (100, 3)}, "public key"),
    ],
)
def test_bad_input_is_refused(trace, options, cause):
    with pytest.raises(InputError, match=cause):
        spa(trace, **options)


def test_the_command_reads_a_bare_array_and_confirms_with_a_key_file(cli, tmp_path):
    trace, key = simulate(seed=7)
    np.save(tmp_path / "trace.npy", np.pad(trace, (1000, 0), mode="edge"))
    write_key(key, tmp_path / "key.json")
    plot = tmp_path / "spa.png"
    options = ["--window", "1000:", "--public-key", tmp_path / "key.json", "--plot", plot, "--json"]
    found = cli("spa", tmp_path / "trace.npy", *options).json
    assert (found["exponent"], found["confirmed"], found["source"]) == (f"{key.d:x}", True, "imported")
    assert "".join(each["kind"][0].upper() for each in found["operations"]) == synthetic.left_to_right(key.d)
    assert 1000 <= found["operations"][0]["start"] < 3000
    assert plot.exists() and cli("spa", tmp_path / "trace.npy", *options).status == 2


def test_the_inner_steps_of_a_few_products_are_no_exponent():
    assert spa(simulate(variant="blinded", bits=1024, window="0:400000")[0]).exponent is None
