import json
from functools import cache

import numpy as np
import pytest

import leaklab
from benchmarks.implementations import noisy
from leaklab.analysis import plot_spa, spa
from leaklab.capture import generate_key, write_key
from leaklab.traces import InputError
from tests.analysis.spa import simulated, synthetic

simulate = cache(simulated.simulate)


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


@pytest.mark.parametrize("share", [0.01, 0.07, 0.4])
def test_a_part_of_a_private_operation_is_neither_claimed_nor_confirmed(share):
    trace, key = simulate(seed=1, rate=1 / 16)
    part = trace[: int(share * len(trace))]
    assert json.loads(json.dumps(spa(part).to_json()))["exponent"] is None
    assert not spa(part, public_key=(key.n, key.e)).confirmed


def test_an_operation_lost_beside_a_deep_step_from_idling_makes_no_wrong_claim():
    trace, key = simulate(seed=1, rate=1 / 16)
    idle = np.random.default_rng(0).normal(trace.mean() - 40 * trace.std(), 4, 20_000)
    result = spa(np.concatenate([idle, trace, idle]))
    assert result.exponent in (None, key.d) and key.d in result.readings


@pytest.mark.parametrize("seed", [11, 14, 20, 22])
def test_operations_that_heavy_noise_could_put_out_of_order_make_no_wrong_claim(seed):
    trace, key = simulate(seed=seed)
    result = spa(noisy(trace, seed, 3.2))
    assert result.exponent in (None, key.d) and result.verdict != "resists"


def test_heavy_noise_does_not_hide_routines_that_keep_time():
    trace, key = simulate(seed=11)
    assert spa(noisy(trace, 1, 2.5)).exponent == key.d


def test_doubt_about_the_order_does_not_hand_the_vote_to_a_wrong_cut():
    exponent = 0x859A_0204_329B_6DA7
    trace = synthetic.trace_of(synthetic.left_to_right(exponent), 200, 300, 300, noise=1.5, seed=267)
    assert spa(trace).exponent in (None, exponent)


def test_the_public_exponent_is_no_secret_and_so_is_not_confirmed():
    key = generate_key(256, 1)
    trace = synthetic.trace_of(synthetic.left_to_right(key.e))
    assert spa(trace, bits=17).exponent == key.e
    result = spa(trace, public_key=(key.n, key.e))
    assert (result.exponent, result.verdict) == (None, "inconclusive") and "no secret" in result.reason


def test_a_reading_that_the_public_key_refutes_is_a_leak_but_no_claim():
    trace, other = simulate(seed=1, rate=1 / 16)[0], generate_key(256, 2)
    result = spa(trace, public_key=(other.n, other.e))
    assert (result.exponent, result.candidates, result.verdict) == (None, [], "leaks")


@pytest.mark.parametrize("exponent", [0x81, 0x8001, 0x80000401], ids=hex)
def test_a_short_exponent_with_hardly_any_ones_between_idle_stretches(exponent):
    trace = np.pad(
        synthetic.trace_of(synthetic.left_to_right(exponent), 150, 200, 100, noise=0), (3000, 2000)
    )
    result = spa(trace + np.random.default_rng(0).normal(0, 0.15, len(trace)))
    assert result.exponent == exponent and result.explained == pytest.approx(1 - 5000 / len(trace), abs=0.03)


def test_a_conversion_that_nothing_tells_from_the_loop_is_settled_by_the_key():
    key = generate_key(128, 1)
    trace = synthetic.trace_of("MS" + synthetic.left_to_right(key.d))
    assert spa(trace, public_key=(key.n, key.e)).exponent == key.d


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
    assert result.loop == "regular" and "4 squares to each multiplication" in result.summary()
    assert plot_spa(result).axes


def test_the_passes_that_make_a_table_are_no_multiplications():
    trace = synthetic.trace_of("SM" * 7 + "SSSSM" * 64, square=40, multiply=48, noise=0.8)
    assert spa(trace).loop == "regular"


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
        (np.zeros(50), {"algorithm": "comb"}, "not an algorithm"),
        (np.zeros(50), {"bits": 0}, "2 to 32,768 bits"),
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
    assert spa(simulate(variant="blinded", bits=1024, window="0:400000")[0]).verdict == "inconclusive"


def test_the_passes_of_a_masked_table_are_no_sliding_window():
    found = leaklab.attack("spa", leaklab.prepare(variant="hardened", bits=256, seed=1), seed=1)
    assert found.verdict in ("resists", "inconclusive"), found.summary()
