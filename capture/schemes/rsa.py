"""RSA on the host. The packed layouts are those of firmware/src/rsa."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from random import Random
from typing import Any, NamedTuple

from leaklab.firmware import Firmware, Spec
from leaklab.traces import InputError, NotApplicableError

from ..subject.plans import Variation
from . import rsa_key
from .montgomery import pack_modulus, pack_number, radix
from .primes import random_unit
from .rsa_key import RsaKey
from .scheme import Case, HostScheme

_FACTOR_BITS = 32  # of the multiple of the order that blinds an exponent


class _Part(NamedTuple):
    """One exponentiation."""

    modulus: int
    exponent: int
    order: int


def _exponent(key: RsaKey, spec: Spec) -> int:
    if spec.op == "public":
        return key.e
    if key.d is None:
        raise InputError("this is a public key; give a private one, or use --op public")
    return key.d


def _primes(key: RsaKey) -> tuple[int, int]:
    if key.primes is None:
        raise InputError("this needs a private key with its primes")
    return key.primes


def _parts(key: RsaKey, spec: Spec) -> list[_Part]:
    exponent = _exponent(key, spec)
    if spec.op == "public":
        return [_Part(key.n, exponent - 1, 0)]
    if spec.crt:
        return [_Part(prime, exponent % (prime - 1), prime - 1) for prime in _primes(key)]
    return [_Part(key.n, exponent, key.n - sum(key.primes) + 1 if key.primes else 0)]


class Rsa(HostScheme[RsaKey]):
    name = "rsa"

    def generate_key(self, bits: int, rng: Random) -> RsaKey:
        return rsa_key.generate(bits, rng)

    def key_from_fields(self, fields: Mapping[str, int]) -> RsaKey:
        return rsa_key.from_fields(fields)

    def accept(self, case: Case[RsaKey], spec: Spec) -> Case[RsaKey]:
        room = 8 * spec.program.defines["EXPONENT_BYTES"]
        sizes = [part.modulus.bit_length() for part in _parts(case.key, spec)]
        if spec.crt and max(sizes) > room:
            raise InputError(
                f"the key's primes have {sizes[0]} and {sizes[1]} bits, and the CRT buffers of "
                f"RSA-{spec.bits} hold {room}; run it without --crt"
            )
        if case.nonce is not None:
            raise InputError("RSA takes no nonce; leave out --nonce")
        if not 0 <= case.input < case.key.n:
            raise InputError(f"the input is out of range: it must be below the {case.key.bits}-bit modulus n")
        return case

    def vary(self, case: Case[RsaKey], variation: Variation, spec: Spec, rng: Random) -> Case[RsaKey]:
        key = case.key
        match variation:
            case "key":
                return case._replace(key=self.generate_key(key.bits, rng))
            case "special":
                short = rng.getrandbits(rng.randint(8, key.bits // 4))
                return Case(key, rng.choice([0, 1, 2, key.n - 1, short]))
            case "exponent" if spec.op == "public":
                e = rng.randrange(3, min(key.n, 1 << key.e.bit_length()), 2)
                return case._replace(key=RsaKey(key.n, e))
            case "exponent":  # with an e to match, or a fault check would withhold every result
                order = math.prod(prime - 1 for prime in _primes(key))
                d = random_unit(order, rng)
                return case._replace(key=replace(key, d=d, e=pow(d, -1, order)))
        return Case(key, rng.randrange(key.n))

    def expected(self, case: Case[RsaKey], spec: Spec) -> int:
        return pow(case.input, _exponent(case.key, spec), case.key.n)

    def exponents(self, case: Case[RsaKey], spec: Spec) -> list[int]:
        return [part.exponent for part in _parts(case.key, spec)]

    def attack_keys(self, public: Mapping[str, int], firmware: Firmware) -> dict[str, Any]:
        spec = firmware.spec
        if spec.op != "private":
            return {"loop": "left-to-right"}
        return {
            **{name: f"{public[name]:x}" for name in "ne"},
            "bits": 8 * spec.program.defines["EXPONENT_BYTES"]
            + _FACTOR_BITS * spec.switches.exponent_blinding,
            "blinding": [],  # a key without its primes is blinded with a multiple of zero
            "radix_bits": None if spec.crt else 8 * firmware.kernels.operand_bytes,
            "subtracts_on_carry": spec.switches.subtraction != "branch",
            "fault": "value",
        }

    def guesses(self, key: RsaKey, spec: Spec) -> tuple[range, Callable[[int], RsaKey]]:
        if spec.op != "private":
            raise NotApplicableError("this attack is for the RSA private operation")
        if spec.crt:
            raise NotApplicableError(
                "this attack does not apply with CRT: its second device would need the secret primes"
            )
        n, e = key.n, key.e
        return range(1, 256 ** spec.program.defines["EXPONENT_BYTES"]), lambda d: RsaKey(n, e, d)

    def pack_key(self, key: RsaKey, firmware: Firmware) -> bytes:
        spec, kernels = firmware.spec, firmware.kernels
        defines, parts = spec.program.defines, _parts(key, spec)
        packed = b""
        for modulus, exponent, order in parts:
            packed += pack_modulus(modulus, kernels)
            packed += pack_number(pow(radix(kernels), len(parts) + 1, modulus), kernels)
            packed += exponent.to_bytes(defines["EXPONENT_BYTES"], "little")
            if defines["EXPONENT_BLINDING"]:
                packed += order.to_bytes(defines["EXPONENT_BYTES"], "little")
            if defines["MODULUS_BLINDING"]:
                packed += ((1 << modulus.bit_length() + 31) // modulus).to_bytes(4, "little")
        if spec.crt:
            p, q = _primes(key)
            packed += pack_number(radix(kernels) * pow(q, -1, p) % p, kernels)
        if defines["FAULT_CHECK"]:
            packed += key.e.to_bytes(len(parts) * defines["EXPONENT_BYTES"], "little")
        return packed

    def pack_blinding(self, key: RsaKey, firmware: Firmware, rng: Random) -> bytes:
        if not firmware.spec.program.defines["MESSAGE_BLINDING"]:
            return b""
        kernels, packed = firmware.kernels, b""
        for modulus, exponent, _ in _parts(key, firmware.spec):
            # Kocher starts from the other factor and uses e; this way also serves exponents that have no e.
            factor = random_unit(modulus, rng) if key.primes else 1
            for each in (factor, pow(factor, -exponent, modulus)):
                packed += pack_number(each * radix(kernels) % modulus, kernels)
        return packed

    def pack_input(self, case: Case[RsaKey], firmware: Firmware) -> bytes:
        return case.input.to_bytes(firmware.kernels.operand_bytes * (1 + firmware.spec.crt), "little")
