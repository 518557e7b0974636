import hashlib
import json
from dataclasses import replace
from random import Random

import pytest

from leaklab.capture import Acquisition, run_trial
from leaklab.capture.errors import WrongResultError
from leaklab.capture.protocol.device import Field
from leaklab.capture.protocol.simpleserial import RefusedError
from leaklab.capture.recording.annotations import path_of
from leaklab.capture.schemes import Case, P256Key
from leaklab.capture.schemes.p256 import P256
from leaklab.capture.schemes.p256_curve import G, N, P, Point, decode, lift, multiply, public_point
from leaklab.firmware import CHIPS, Architecture, Spec
from leaklab.traces import InputError
from tests.firmware.blinding import enter_core
from tests.firmware.host import on_host
from tests.p256.devices import EDGE_SCALARS, VARIANTS, device, product, run, shared_x, trial

ZERO_X = lift(0)
SCALAR = Random(1).randrange(N)


@pytest.fixture(scope="module")
def wycheproof(shared):
    document = json.loads((shared / "vectors" / "ecdh_secp256r1_ecpoint_test.json").read_text())
    return [case for group in document["testGroups"] for case in group["tests"]]


def test_the_hosts_arithmetic_matches_cryptography():
    for d in (*EDGE_SCALARS, SCALAR):
        assert multiply(d, G) == public_point(d)


@pytest.mark.parametrize("variant", VARIANTS)
def test_edge_scalars_and_a_zero_x(variant):
    for d in EDGE_SCALARS:
        assert product(device(variant), d, G, seed=d) == public_point(d)
    assert product(device(variant), SCALAR, ZERO_X).x == shared_x(SCALAR, ZERO_X)


def test_wycheproof_dealt_out_among_the_variants(wycheproof):
    """Every fifth vector, to keep the suite short."""
    valid = [case for case in wycheproof if case["result"] != "invalid"]
    assert len(valid) == 331
    for index, case in enumerate(valid[::5]):
        point = decode(int(case["public"], 16))
        found = product(device(VARIANTS[index % 4]), int(case["private"], 16), point, index)
        assert found.x == int(case["shared"], 16), case["tcId"]


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_firmware_refuses_bad_points(wycheproof, variant):
    invalid = [case["public"] for case in wycheproof if case["result"] == "invalid" and case["public"]]
    points = [decode(int(text, 16)) for text in invalid] + [Point(P, ZERO_X.y), Point(G.x, G.y ^ 1)]
    assert len(points) == 25
    for point in points:
        with pytest.raises(InputError, match="the firmware refused"):
            run(device(variant), SCALAR, point)


def test_it_is_the_firmware_that_refuses(monkeypatch):
    bench, firmware = device("constant-time")
    good = trial(firmware, SCALAR, G)
    for field, content, status in [
        (Field.VALUE, bytes(64), 0x20),
        (Field.KEY, bytes(32), 0x21),
        (Field.KEY, N.to_bytes(32, "little"), 0x21),
        (Field.KEY, P.to_bytes(32, "little"), 0x21),
    ]:
        with pytest.raises(RefusedError) as refused:
            run_trial(bench, replace(good, fields={**good.fields, field: content}))
        assert refused.value.status == status

    monkeypatch.setattr(P256, "pack_input", lambda *_: good.fields[Field.VALUE])
    with pytest.raises(WrongResultError, match="must refuse"):
        run((bench, firmware), SCALAR, Point(1, 1))


@pytest.mark.parametrize("target", ["msp430f149", "cw308-msp430", "atmega128"])
def test_the_largest_variant_fits_the_smallest_chips(target):
    done = run(device("blinded", target), SCALAR, G)
    assert int.from_bytes(done.output) == public_point(SCALAR).encoded
    assert done.peak_stack <= Architecture.stack_reserve
    assert device("blinded", target)[1].static_bytes + done.peak_stack <= len(CHIPS[target].ram)


@pytest.mark.parametrize("target", ["cw308-xmega", "cw308-msp430"])
def test_core_gets_the_least_residues_of_the_scaled_point(target):
    """Elements may be any 256-bit number of their class, so their size could tell of the input's."""
    rng, shift = Random(0), 1 << 128
    for point in [G, lift(5), lift(P - 3), lift(pow(2, -1, P))] * 4:
        case = Case(P256Key(SCALAR), point.encoded)
        *found, z = enter_core(*device("blinded", target), case, seed=rng.randbytes(32)).numbers(
            "ll_curve", 32
        )
        z *= pow(shift, -1, P)
        assert found == [each * shift % P for each in (point.x * z**2, point.y * z**3, -3 * z**4)]


def test_cycles_on_the_atmega128():
    assert run(device("constant-time", "atmega128"), SCALAR, G).cycles <= 15_500_000
    assert run(device("co-z-ladder", "atmega128"), SCALAR, G).cycles <= 20_980_000


def paths(variant, target):
    bench, firmware = device(variant, target)
    found = set()
    for d, point in [(1, G), (30, ZERO_X), (N - 2, public_point(SCALAR))]:
        digest = hashlib.sha1()
        for block in path_of(bench, trial(firmware, d, point, seed=d), Acquisition()):
            digest.update(block.instruction)
        found.add(digest.digest())
    return found


@pytest.mark.parametrize(
    ("variant", "target"),
    [*((variant, "cw308-xmega") for variant in VARIANTS), ("blinded", "cw308-msp430")],
)
def test_only_double_add_has_more_than_one_path(variant, target):
    """A path has an address for every cycle, so one path is one cycle count too."""
    assert len(paths(variant, target)) == (3 if variant == "double-add" else 1)


@pytest.mark.parametrize(
    ("limb_bytes", "choices"),
    [
        (1, {"variant": "double-add"}),
        (2, {"variant": "co-z-ladder", "message_blinding": True}),
        (2, {"variant": "blinded", "window_bits": 2}),
    ],
    ids=str,
)
def test_under_sanitizers(tmp_path, limb_bytes, choices):
    """With 2-bit windows, small scalars often meet the cases that the blinding factor must avoid."""
    with on_host(Spec(scheme="p256", **choices), limb_bytes, tmp_path) as host:
        for seed, d in enumerate([1, 2, N - 1, N - 2] * 3 + [SCALAR]):
            assert product(host, d, G, seed) == public_point(d)
