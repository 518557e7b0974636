import itertools
from dataclasses import replace

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from leaklab import analysis
from leaklab.analysis.attacks.cpa.models import WEIGHT
from leaklab.analysis.keys import aes
from leaklab.traces import InputError, TraceSet, open_traces
from leaklab.traces.byte_rows import read_byte_rows

KEY = bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c")
KEY_BYTES = np.frombuffer(KEY, np.uint8)


def runs(count, leak=lambda plain, _: WEIGHT[aes.SBOX[plain ^ KEY_BYTES]], noise=1.0, seed=0):
    """Sample 2i + 1 leaks of byte i."""
    rng = np.random.default_rng(seed)
    plain = rng.integers(0, 256, (count, 16), np.uint8)
    encrypted = Cipher(algorithms.AES(KEY), modes.ECB()).encryptor().update(plain.tobytes())
    cipher = np.frombuffer(encrypted, np.uint8).reshape(count, 16)
    samples = rng.normal(0, noise, (count, 33))
    samples[:, 1::2] += leak(plain, cipher)
    return replace(TraceSet.from_array(samples), metadata={"plaintext": plain, "ciphertext": cipher})


def unproved(traces):
    return replace(traces, metadata={"plaintext": traces.metadata["plaintext"]})


def test_aes_is_as_in_fips_197():
    assert aes.SBOX[[0x00, 0x01, 0x53, 0xFF]].tolist() == [0x63, 0x7C, 0xED, 0x16]
    assert aes.last_round_key(KEY).hex() == "d014f9a8c9ee2589e13f0cc8b6630ca6"
    assert aes.key_from_last_round(aes.last_round_key(KEY)) == KEY


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("aes-cw-projects/Tutorial_B5.cwp", (0.8989, 1021)),
        ("aes-ets/AES_xmega_traces_set_NewAE.ets", (0.7975, 148)),
        ("aes-xmega/plain.npz", None),
        ("aes-sam4s/aes.npz", None),
    ],
)
def test_it_finds_the_key_in_real_traces(shared, cli, name, first):
    found = cli("cpa", shared / "recordings" / name, "--json").json
    assert (found["key"], found["verdict"], found["rank"]) == (KEY.hex(), "recovered", None)
    if first:
        assert (round(abs(found["bytes"][0]["correlation"]), 4), found["bytes"][0]["sample"]) == first


def test_real_traces_out_of_step_give_no_key_until_aligned(shared):
    with open_traces(shared / "recordings/aes-cw-projects/jittertime.cwp") as traces:
        raw = analysis.cpa(replace(traces, metadata={"input": traces.metadata["input"]}))
        assert (raw.key, raw.verdict) == (None, "inconclusive")
        assert analysis.cpa(analysis.align(traces).traces).key == KEY


def _last_state(cipher):
    return aes.INVERSE_SBOX[cipher ^ np.frombuffer(aes.last_round_key(KEY), np.uint8)]


def _overwritten(_, cipher):
    """ShiftRows moves row r of the state, whose bytes stand column by column, r places to the left."""
    moved = _last_state(cipher).reshape(-1, 4, 4)
    state = np.stack([np.roll(moved[:, :, row], row, axis=1) for row in range(4)], axis=2)
    return WEIGHT[state.reshape(-1, 16) ^ cipher]


@pytest.mark.parametrize(
    ("model", "leak"),
    [
        ("aes-sbox-distance", lambda plain, _: WEIGHT[aes.SBOX[plain ^ KEY_BYTES] ^ plain ^ KEY_BYTES]),
        ("aes-last-round", lambda _, cipher: WEIGHT[_last_state(cipher)]),
        ("AES-last-round-distance", _overwritten),
    ],
)
def test_the_other_models(model, leak):
    found = analysis.cpa(runs(150, leak), model, truth=KEY, curve=False)
    assert (found.key, found.confirmed, found.rank.place) == (KEY, True, 1)


def test_the_inputs_own_leak_never_passes_for_a_key():
    traces = unproved(runs(20_000, lambda plain, _: WEIGHT[plain], noise=0.3))
    for model in ("aes-sbox", lambda value, guess: ((value + guess) % 256).bit_count()):
        found = analysis.cpa(traces, model)
        assert abs(found.key_bytes[0].correlation) > 0.01
        assert (found.key, found.leak, found.verdict) == (None, None, "inconclusive")


@pytest.mark.parametrize("values", [2, 4, 7, 12])
def test_nor_does_it_where_the_input_takes_few_values(values):
    rng = np.random.default_rng(values)
    plain = np.take_along_axis(rng.integers(0, 256, (values, 16)), rng.integers(values, size=(300, 16)), 0)
    found = analysis.cpa(WEIGHT[plain] + rng.normal(0, 0.5, plain.shape), values=plain)
    assert found.leak is None and max(each.probability for each in found.key_bytes) < 0.5


def test_a_weak_leak_is_found_beside_strong_ghosts():
    def leak(plain, _):
        return np.hstack([0.1 * WEIGHT[aes.SBOX[plain[:, :8] ^ KEY_BYTES[:8]]], 20 * WEIGHT[plain[:, :8]]])

    found = analysis.cpa(unproved(runs(8000, leak)))
    assert found.best_guess[:8] == KEY[:8]
    assert (found.key, found.verdict, found.leak) == (None, "leaks", "8 of 16 key bytes show beyond chance")


def test_a_ciphertext_settles_a_doubt_and_refutes_another_cipher():
    traces = runs(60, noise=1.8, seed=1)
    found = analysis.cpa(traces)
    assert found.best_guess != KEY and (found.key, found.confirmed) == (KEY, True)
    traces = runs(100, noise=0.5)
    other = analysis.cpa(
        replace(traces, metadata={**traces.metadata, "ciphertext": ~traces.metadata["ciphertext"]})
    )
    assert (other.key, other.best_guess, other.verdict) == (None, KEY, "leaks")


def test_the_truth_changes_no_guess_and_its_rank_is_the_exhaustive_one():
    traces = unproved(runs(40, noise=3))
    blind, graded = (analysis.cpa(traces, key_bytes=[3, 9], truth=truth) for truth in (None, KEY))
    np.testing.assert_array_equal(blind.scores, graded.scores)
    first, second = graded.scores
    place = sum(a + b >= first[KEY[3]] + second[KEY[9]] for a, b in itertools.product(first, second))
    assert place > 1 and 2**graded.rank.least_bits - 0.01 <= place <= 2**graded.rank.most_bits + 0.01
    assert (graded.curve.traces, graded.curve.runs) == ([10, 20, 30, 40], [4, 2, 1, 1])
    halves = [
        replace(
            TraceSet.from_array(traces.samples[at : at + 20]),
            metadata={"input": traces.metadata["plaintext"][at : at + 20]},
        )
        for at in (0, 20)
    ]
    alone = [analysis.cpa(half, key_bytes=[3, 9], truth=KEY, curve=False).rank.bits for half in halves]
    assert graded.curve.bits[1] == pytest.approx(np.mean(alone))


def test_the_result_names_the_model_of_simulated_traces():
    bench = {"bench": "simulator", "model_label": "mine, not fitted"}
    found = analysis.cpa(replace(runs(20), source="simulated", attributes={"bench": bench}))
    assert found.to_json()["model"] == "mine, not fitted" and "mine, not fitted" in found.conclusion()
    assert analysis.cpa(runs(20)).model is None


def test_a_t_tests_fixed_class_is_left_out():
    traces, fixed = runs(200, noise=0.5), np.arange(200) % 2 == 0
    plain = np.where(fixed[:, None], traces.metadata["plaintext"][0], traces.metadata["plaintext"])
    found = analysis.cpa(replace(traces, metadata={"input": plain, "label": ~fixed}))
    assert (found.key, found.traces) == (KEY, 100)


def test_the_command_with_a_users_model_inputs_and_key(cli, tmp_path):
    traces = runs(100, lambda plain, _: WEIGHT[aes.SBOX[plain + KEY_BYTES]], noise=0.5)
    np.save(tmp_path / "t.npy", traces.samples)
    (tmp_path / "in.txt").write_text("\n".join(row.tobytes().hex() for row in traces.metadata["plaintext"]))
    (tmp_path / "key.txt").write_text(KEY.hex(" "))
    (tmp_path / "m.py").write_text(
        f"import numpy\nS = {aes.SBOX.tolist()}\nW = numpy.array([bin(s).count('1') for s in S])\n"
        "def one(value, guess): return bin(S[(value + guess) % 256]).count('1')\n"
        "def rows(values, guess, byte): return W[(values[:, byte] + guess) % 256]\n"
        "def broken(value, guess): return 1 / value\n"
    )
    common = ("cpa", tmp_path / "t.npy", "--value", tmp_path / "in.txt", "--json", "--model")
    found = cli(
        *common, f"{tmp_path}/m.py:one", "--truth", tmp_path / "key.txt", "--plot", tmp_path / "p.png"
    ).json
    assert (found["key"], found["rank"], found["curve"]["success"][-1]) == (KEY.hex(), 1, 1)
    assert found["curve"]["bits"][0] > 20 and (tmp_path / "p.png").stat().st_size
    some = cli(*common, f"{tmp_path}/m.py:rows", "--bytes", "0:2,5").json
    assert (some["key"], some["verdict"], found["verdict"]) == ("2b7eae", "leaks", "recovered")
    for model, cause in (("broken", "ZeroDivisionError"), ("absent", "has no function")):
        refused = cli(*common, f"{tmp_path}/m.py:{model}")
        assert refused.status == 2 and cause in refused.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "des"}, "no model 'des'"),
        ({"values": "nonce"}, "no field 'nonce'"),
        ({"values": np.zeros((20, 16))}, "same input"),
        ({"values": np.full((20, 16), 256)}, "from 0 to 255"),
        ({"values": np.zeros((19, 16))}, "each of 20 traces"),
        ({"key_bytes": [16]}, "16 bytes of input"),
        ({"truth": "2b7e"}, "must be 16 bytes"),
        ({"truth": "plaintext"}, "differs from trace to trace"),
        ({"model": lambda value, guess: value}, "depend on both"),
    ],
)
def test_bad_input_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        analysis.cpa(runs(20), **options)


@pytest.mark.parametrize(
    "text",
    [
        "00ff10\n0a0b0c\n",
        "\ufeffPlaintexts\r\n\r\n00 FF 10\r\n0A 0B 0C",
        "0x00,0xff,0x10\n0x0a,0x0b,0x0c\n",
        'a;b;c\n"0";255;16\n;;\n10;11;12\n',
        "0.0e+00 2.55e+02 1.6e+01\n1.0e+01 1.1e+01 1.2e+01\n",
    ],
)
def test_inputs_as_people_save_them(tmp_path, text):
    (tmp_path / "in.csv").write_text(text, encoding="utf-8")
    assert read_byte_rows(tmp_path / "in.csv").tolist() == [[0, 255, 16], [10, 11, 12]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("00ff\nzz\n00ff", "line 2"),
        ("00ff\n00", "has 1 bytes"),
        ("10 11\n" * 8, "hex or decimal"),
        ("x", "no line"),
        ("a,b,c\n1,N/A,3\n4,5,6", "line 2"),
    ],
)
def test_doubtful_inputs_are_refused(tmp_path, text, cause):
    (tmp_path / "in.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_byte_rows(tmp_path / "in.txt")


def test_a_ciphertext_confirms_a_users_model_or_warns_of_it():
    right, slipped = (
        analysis.cpa(runs(150), lambda value, guess, slip=slip: WEIGHT[aes.SBOX[value ^ guess ^ slip]])
        for slip in (0, 1)
    )
    assert right.confirmed and right.key == KEY and "does not give" not in right.summary()
    assert not slipped.confirmed and "does not give the stored ciphertext" in slipped.summary()
    assert (right.verdict, slipped.verdict, slipped.to_json()["not_aes"]) == ("recovered", "leaks", True)


def test_a_ciphertext_confirms_a_users_model_of_the_last_round():
    last = aes.last_round_key(KEY)
    traces = runs(150, lambda _, cipher: WEIGHT[aes.INVERSE_SBOX[cipher ^ np.frombuffer(last, np.uint8)]])
    found = analysis.cpa(
        traces, lambda value, guess: WEIGHT[aes.INVERSE_SBOX[value ^ guess]], values="ciphertext"
    )
    assert found.confirmed and f"the last round key {last.hex()}" in found.summary()


def test_a_model_of_whole_inputs_reads_no_key_from_code_that_only_loads_them():
    def added(values, guess, byte):
        return WEIGHT[values[:, byte] + guess & 255]

    assert analysis.cpa(runs(1000, lambda plain, _: WEIGHT[plain]), added).verdict == "inconclusive"
    assert analysis.cpa(unproved(runs(1000, lambda plain, _: WEIGHT[plain + KEY_BYTES])), added).leak


def test_a_reason_is_given_once():
    nothing = analysis.cpa(runs(50, lambda plain, _: 0))
    doubted = replace(nothing, doubt=nothing.reason)
    assert " ".join(doubted.account()).count(nothing.reason) == 1 and nothing.reason in doubted.conclusion()
    assert nothing.account() == (nothing.summary(), nothing.conclusion())
