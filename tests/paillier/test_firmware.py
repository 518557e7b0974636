import hashlib
from random import Random

import pytest
from phe import paillier as phe

import leaklab
from leaklab.capture import Acquisition, run_trial
from leaklab.capture.protocol.device import Device, Field
from leaklab.capture.recording.annotations import path_of
from leaklab.capture.schemes import PaillierKey
from leaklab.firmware import Architecture, DoesNotFitError, build
from tests.firmware.host import on_host
from tests.paillier.cases import check, edge_cases, expected, extreme_keys, key_of, simulator, spec, trial


@pytest.mark.parametrize(
    ("limb_bytes", "choices"),
    [
        (1, {"variant": "square-multiply", "bits": 131}),
        (2, {"variant": "blinded", "bits": 256, "window_bits": 5}),
        (1, {"variant": "blinded", "op": "private", "bits": 256, "subtraction": "gulen"}),
        (2, {"variant": "square-multiply", "op": "private", "bits": 333}),
    ],
    ids=str,
)
def test_edge_cases_under_sanitizers(tmp_path, limb_bytes, choices):
    chosen = spec(**choices)
    key = key_of(chosen.bits)
    keys = [key, key.with_short_cut(), *(extreme_keys(256) if chosen.bits == 256 else ())]
    with on_host(chosen, limb_bytes, tmp_path) as (bench, firmware):
        for each in keys:
            check(bench, firmware, edge_cases(each, chosen.op))


def paths(chosen, keys):
    """The distinct pairs of cycle count and instruction path, over cases whose results are right."""
    firmware = build(chosen)
    bench, found = simulator(firmware), set()
    for number, key in enumerate(keys):
        cases = edge_cases(key, chosen.op)[number :: len(keys)]
        check(bench, firmware, cases)
        for seed, case in enumerate(cases):
            digest, each = hashlib.sha1(), trial(firmware, case, seed)
            for block in path_of(bench, each, Acquisition()):
                digest.update(block.instruction)
            found.add((run_trial(bench, each).cycles, digest.digest()))
    return found


@pytest.mark.parametrize(
    ("target", "variant", "op"),
    [
        ("msp430f149", "constant-time", "public"),
        ("msp430f5529", "blinded", "public"),
        ("msp430f5529", "blinded", "private"),
        ("cw308-xmega", "blinded", "public"),
        ("cw308-xmega", "constant-time", "private"),
    ],
)
def test_regular_variants_take_one_path(target, variant, op):
    assert len(paths(spec(target=target, variant=variant, op=op), [key_of(128), *extreme_keys(128)])) == 1


def test_the_short_cut_takes_one_shorter_path():
    chosen, keys = spec(target="msp430f149"), [key_of(128, seed) for seed in range(2)]
    ((cycles, _),) = paths(chosen, [key.with_short_cut() for key in keys])
    firmware = build(chosen)
    usual = run_trial(simulator(firmware), trial(firmware, edge_cases(keys[0], "public")[0])).cycles
    assert cycles < 0.85 * usual


def test_the_path_check_fires_on_a_branching_variant():
    assert len(paths(spec(target="msp430f5529", variant="fixed-window"), [key_of(128)])) > 3


@pytest.mark.parametrize("op", ["public", "private"])
def test_the_chip_renews_its_own_blinding(op):
    firmware = build(spec(target="msp430f5529", variant="blinded", op=op))
    bench, cases = simulator(firmware), edge_cases(key_of(128), op)[-3:]
    trial(firmware, cases[0]).prepare(bench)
    for case in cases:
        each = trial(firmware, case)
        Device(bench).load(Field.VALUE, each.fields[Field.VALUE])
        each.start(bench)
        assert int.from_bytes(each.finish(bench)) == expected(case)


@pytest.fixture(scope="module")
def phe_keys():
    key = key_of(1024)
    public = phe.PaillierPublicKey(key.n)
    return key, public, phe.PaillierPrivateKey(public, *key.primes)


@pytest.mark.parametrize(("target", "goal"), [("msp430f149", 490e6), ("msp430f5529", 240e6)])
def test_full_size_encryption_meets_its_goal(phe_keys, target, goal):
    key = phe_keys[0]
    operation = leaklab.prepare(scheme="paillier", op="public", target=target, key=key.public(), input=1234)
    done = leaklab.execute(operation)
    assert key.decrypt(done.value) == 1234
    assert done.cycles < goal
    assert done.ram_bytes - operation.image.static_bytes < Architecture.stack_reserve


def test_results_equal_phe(phe_keys):
    _, public, private = phe_keys
    key = PaillierKey(public.n, public.g, (private.p, private.q))
    message, nonce = Random(1).randrange(key.n), Random(2).randrange(key.n)
    ciphertext = public.raw_encrypt(message, nonce)

    def run(**choices):
        return leaklab.execute(leaklab.prepare(scheme="paillier", target="msp430f5529", key=key, **choices))

    assert run(op="public", input=message, nonce=nonce).value == ciphertext
    assert run(input=ciphertext).value == private.raw_decrypt(ciphertext) == message


def test_what_cannot_fit_is_refused_with_the_sizes():
    with pytest.raises(DoesNotFitError, match="bytes of RAM"):
        build(spec(target="msp430f149", op="private", bits=1024, multiplier="compact"))
