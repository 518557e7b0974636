"""Key files: PEM, DER, or JSON of hex fields."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from leaklab.firmware import SCHEMES
from leaklab.traces import InputError, atomic_output, note_input

from ..subject.hexadecimal import parse_hex
from ..subject.randomness import stream
from . import Key, find_scheme

FILE_LIMIT = 1 << 20
KEY_SUFFIXES = (".pem", ".der", ".json")

_FIELD_NAMES = frozenset("nedpqgxy")


def generate_key(bits: int | None = None, seed: int = 0, scheme: str = "rsa", kind: str | None = None) -> Any:
    """The same arguments always give the same key: it is for experiments, never for real use."""
    host = find_scheme(scheme)
    key = host.generate_key(SCHEMES[host.name].check_bits(bits), stream(seed, "key"))
    return key if kind is None else host.key_of_kind(key, kind)


def read_key(path: Path | str, scheme: str = "rsa") -> Any:
    """Read and check a private or public key. The content tells the format, not the name."""
    host = find_scheme(scheme)
    note_input(Path(path))
    with Path(path).open("rb") as file:
        content = file.read(FILE_LIMIT + 1)
    try:
        if len(content) > FILE_LIMIT:
            raise InputError(f"it is larger than {FILE_LIMIT >> 20} MB")
        if (standard := _load_standard(content)) is None:
            return host.key_from_fields(_load_fields(content))
        if (key := host.key_from_standard(standard)) is None:
            raise InputError("it holds a key of another scheme; see --scheme")
    except InputError as error:
        raise InputError(f"{path} is not a usable {host.name} key: {error}") from None
    return key


def write_key(key: Key, path: Path | str, force: bool = False) -> None:
    """Write the format that the suffix names, readable by its owner alone."""
    path = Path(path)
    match path.suffix.lower():
        case ".json":
            content = (json.dumps(hex_fields(key, secret=True), indent=2) + "\n").encode()
        case ".pem" | ".der" as suffix:
            encoding = serialization.Encoding.PEM if suffix == ".pem" else serialization.Encoding.DER
            plain = serialization.NoEncryption()
            content = key.standard().private_bytes(encoding, serialization.PrivateFormat.PKCS8, plain)
        case _:
            raise InputError(
                f"cannot write a key to {path}: end the name in one of {', '.join(KEY_SUFFIXES)}"
            )
    with atomic_output(path, force) as scratch:
        scratch.touch(mode=0o600)
        scratch.write_bytes(content)


def hex_fields(key: Key, secret: bool) -> dict[str, str]:
    return {name: f"{value:x}" for name, value in key.fields(secret).items()}


def _load_standard(content: bytes) -> Any:
    for load_private in (serialization.load_pem_private_key, serialization.load_der_private_key):
        try:
            return load_private(content, None, unsafe_skip_rsa_key_validation=True)  # the scheme checks it
        except TypeError:
            raise InputError("it is encrypted; make a plain copy with `openssl pkey`") from None
        except (ValueError, UnsupportedAlgorithm):
            continue
    for load_public in (serialization.load_pem_public_key, serialization.load_der_public_key):
        with suppress(ValueError, UnsupportedAlgorithm):
            return load_public(content)
    return None


def _load_fields(content: bytes) -> dict[str, int]:
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        cause = f" ({error})" if b"{" in content[:16] else ""
        raise InputError(f"it is not a key in PEM, DER or JSON{cause}") from None
    if not isinstance(document, dict):
        raise InputError("a JSON key is one object of hex fields")
    fields: dict[str, int] = {}
    for written, value in document.items():
        if (name := written.strip().lower()) not in _FIELD_NAMES or value is None:
            continue
        if not isinstance(value, str):
            raise InputError(f'the field {name} must be hex in quotes, such as "10001"')
        number = parse_hex(value, f"the field {name}")
        if fields.setdefault(name, number) != number:
            raise InputError(f"the field {name} is given twice, with different values")
    return fields
