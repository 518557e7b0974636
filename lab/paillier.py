"""Computing on Paillier ciphertexts, on the host. All that it takes is the public key."""

from collections.abc import Iterable
from pathlib import Path

from leaklab.capture import read_key
from leaklab.capture.schemes import PaillierKey
from leaklab.capture.subject.hexadecimal import parse_hex
from leaklab.traces import InputError

__all__ = ["PaillierKey", "add", "multiply"]


def _key(key: PaillierKey | Path | str) -> PaillierKey:
    loaded = read_key(key, "paillier") if isinstance(key, Path | str) else key
    if not isinstance(loaded, PaillierKey):
        raise InputError(f"this takes a paillier key, not one for {loaded.scheme}")
    return loaded


def _number(value: int | str, name: str) -> int:
    return parse_hex(value, name) if isinstance(value, str) else value


def _ciphertext(key: PaillierKey, value: int | str, name: str) -> int:
    key.check_ciphertext(ciphertext := _number(value, name), name)
    return ciphertext


def add(key: PaillierKey | Path | str, ciphertexts: Iterable[int | str]) -> int:
    """A ciphertext of the sum of the messages, modulo n. Numbers given as text are hex."""
    key = _key(key)
    if isinstance(ciphertexts, str):
        raise InputError("give the ciphertexts as a list, not as one string")
    square, total, count = key.n**2, 1, 0
    for count, each in enumerate(ciphertexts, 1):
        total = total * _ciphertext(key, each, f"ciphertext {count}") % square
    if not count:
        raise InputError("there are no ciphertexts to add")
    return total


def multiply(key: PaillierKey | Path | str, ciphertext: int | str, constant: int | str) -> int:
    """A ciphertext of the message times `constant`, modulo n. In Python the constant may be negative."""
    key = _key(key)
    factor = _number(constant, "the constant")
    if abs(factor) >= key.n:
        raise InputError(f"the constant is out of range: it must be below the {key.bits}-bit modulus n")
    return pow(_ciphertext(key, ciphertext, "the ciphertext"), factor, key.n**2)
