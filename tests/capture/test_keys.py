import json
import stat

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from leaklab.capture import generate_key, read_key, write_key
from leaklab.capture.schemes.keys import hex_fields
from leaklab.capture.schemes.primes import is_prime
from leaklab.traces import InputError

KEY = generate_key(256, seed=1)
FIELDS = hex_fields(KEY, secret=True)
PEM, DER, PLAIN = serialization.Encoding.PEM, serialization.Encoding.DER, serialization.NoEncryption()


def read(tmp_path, content):
    path = tmp_path / "key"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return read_key(path)


@pytest.mark.parametrize("bits", [128, 255, 256, 777])
def test_generated_keys_are_valid_and_repeatable(bits):
    key = generate_key(bits, seed=2)
    assert key.bits == bits
    assert key == generate_key(bits, seed=2) != generate_key(bits, seed=3)
    key.standard().private_numbers().private_key()  # OpenSSL's own check, primes included


def test_primality_against_a_sieve_and_strong_pseudoprimes():
    composite = {multiple for k in range(2, 70) for multiple in range(2 * k, 4900, k)}
    assert [n for n in range(4900) if is_prime(n)] == [n for n in range(2, 4900) if n not in composite]
    assert is_prime(2**127 - 1)
    assert not is_prime(3825123056546413051)


@pytest.mark.parametrize("name", ["k.pem", "k.DER", "k.json"])
def test_files_come_back_equal_and_are_private(tmp_path, name):
    write_key(KEY, tmp_path / name)
    assert read_key(tmp_path / name) == KEY
    assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600
    with pytest.raises(InputError, match="--force"):
        write_key(KEY, tmp_path / name)


@pytest.mark.parametrize(
    "layout", [serialization.PrivateFormat.PKCS8, serialization.PrivateFormat.TraditionalOpenSSL]
)
def test_keys_as_openssl_writes_them(tmp_path, layout):
    theirs = rsa.generate_private_key(65537, 1024)
    pem = theirs.private_bytes(PEM, layout, PLAIN)
    for content in (
        pem,
        b"Bag Attributes\r\n" + pem.replace(b"\n", b"\r\n"),
        theirs.private_bytes(DER, layout, PLAIN),
    ):
        assert read(tmp_path, content).d == theirs.private_numbers().d
    public = theirs.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    assert read(tmp_path, public).fields(secret=True) == {
        "n": theirs.public_key().public_numbers().n,
        "e": 65537,
    }


def test_json_as_people_type_it(tmp_path):
    typed = {f"{name.upper()} ": f"0x{value.upper()}" for name, value in FIELDS.items()} | {"comment": 5}
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert read(tmp_path, json.dumps(typed).encode(encoding)) == KEY
    for given in ("ned", "nedp", "nedq"):
        assert {*read(tmp_path, {name: FIELDS[name] for name in given}).primes} == {*KEY.primes}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a key"),
        (b"hello", "not a key"),
        (b"-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n", "not a key"),
        (b"[" * 100_000, "not a key"),
        (b" " * (2 << 20), "larger than"),
        ([1], "one object"),
        ({"d": "5"}, "lacks n and e"),
        (FIELDS | {"e": 65537}, "hex in quotes"),
        (FIELDS | {"e": "65537"}, "read as hex"),
        (FIELDS | {"n": "xyz"}, "field n is not a hex number"),
        (FIELDS | {"N": "5"}, "given twice"),
        (FIELDS | {"p": "b"}, "p times q"),
        (FIELDS | {"p": "1", "q": FIELDS["n"]}, "two different primes"),
        (FIELDS | {"n": "f" * 100_000}, "up to 8192"),
        (
            ec.generate_private_key(ec.SECP256R1()).private_bytes(
                PEM, serialization.PrivateFormat.PKCS8, PLAIN
            ),
            "another scheme",
        ),
        (
            KEY.standard().private_bytes(
                PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"x")
            ),
            "encrypted",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_key(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


def test_a_key_does_not_print_its_secrets():
    assert str(KEY.d) not in repr(KEY)
    assert str(KEY.primes[0]) not in repr(KEY)
