"""P-256 on the host. An input or output is a point, held as the number 04 || x || y."""

from collections.abc import Mapping
from itertools import count
from random import Random
from typing import Any

from cryptography.hazmat.primitives.asymmetric import ec

from leaklab.firmware import Firmware, Spec
from leaklab.traces import InputError

from .p256_curve import G, N, P, P256Key, Point, decode, lift, multiply, public_point
from .scheme import Case, ExponentLoop, HostScheme, Refusal

BAD_POINT = 0x20  # the status of firmware/src/p256/operate.c

_PUBLIC_ONLY = "it is a public key, and every P-256 operation needs the scalar d"


def _first_point(start: int, step: int, odd: int) -> Point:
    """The first point of the curve whose x is `start` or some steps from it."""
    return next(point for x in count(start, step) if not (point := lift(x, odd)).flaw)


def _scalar_read_as(method: str, bits: int) -> int:
    """The scalar for which the method's loop reads these 256 bits, which are below N."""
    return {"binary": bits, "ladder": (1 << 256) + bits, "window": 2 * bits + 1}[method] % N


class P256(HostScheme[P256Key]):
    name = "p256"

    def generate_key(self, bits: int, rng: Random) -> P256Key:
        return P256Key(rng.randrange(1, N))

    def key_from_fields(self, fields: Mapping[str, int]) -> P256Key:
        if fields.keys() & {"e", "q"}:
            raise InputError("it holds a key of another scheme; see --scheme")
        if "d" not in fields:
            raise InputError(_PUBLIC_ONLY if "x" in fields else "it lacks the field d")
        key = P256Key(fields["d"])
        if any(fields.get(name, value) != value for name, value in key.fields(secret=False).items()):
            raise InputError("x and y are not the public point of d")
        return key

    def key_from_standard(self, key: Any) -> P256Key | None:
        if not isinstance(key, ec.EllipticCurvePrivateKey | ec.EllipticCurvePublicKey):
            return None
        if not isinstance(key.curve, ec.SECP256R1):
            raise InputError(f"its curve is {key.curve.name}, not secp256r1")
        if isinstance(key, ec.EllipticCurvePublicKey):
            raise InputError(_PUBLIC_ONLY)
        return P256Key(key.private_numbers().private_value)

    def check_key(self, key: P256Key, spec: Spec) -> None:
        """Every key suits every image."""

    def read_input(self, value: int) -> int:
        return decode(value).encoded

    def check_case(self, case: Case[P256Key], spec: Spec) -> None:
        if case.nonce is not None:
            raise InputError("P-256 takes no nonce; leave out --nonce")
        if decode(case.input) != G and spec.op == "public":
            raise InputError("--op public multiplies the generator; leave out --input, or use --op private")

    def takes_input(self, spec: Spec) -> bool:
        return spec.op != "public"

    def refusal(self, case: Case[P256Key]) -> Refusal | None:
        flaw = decode(case.input).flaw
        return Refusal(BAD_POINT, flaw) if flaw else None

    def random_case(self, key: P256Key, spec: Spec, rng: Random) -> Case[P256Key]:
        return Case(key, (G if spec.op == "public" else public_point(rng.randrange(1, N))).encoded)

    def special_case(self, key: P256Key, spec: Spec, rng: Random) -> Case[P256Key]:
        """The generator, or a point whose x is zero, short or nearly p."""
        short = rng.getrandbits(rng.randint(8, 64))
        start, step = rng.choice([(G.x, 1), (0, 1), (1, 1), (P - 1, -1), (short, 1)])
        return Case(key, _first_point(start, step, rng.getrandbits(1)).encoded)

    def with_random_exponent(self, case: Case[P256Key], spec: Spec, rng: Random) -> Case[P256Key]:
        return case._replace(key=self.generate_key(case.key.bits, rng))

    def expected(self, case: Case[P256Key], spec: Spec) -> int:
        return multiply(case.key.d, decode(case.input)).encoded

    def exponents(self, case: Case[P256Key], spec: Spec) -> list[int]:
        return [case.key.d]

    def twin_obstacle(self, spec: Spec) -> str | None:
        return None

    def exponent_loop(self, key: P256Key, spec: Spec) -> ExponentLoop[P256Key]:
        method, public = spec.switches.exponentiation, key.public

        def complete(known: int, left: int) -> int | None:
            highest = min((known + 1 << left) - 1, N - 1)
            choices = (bits for bits in (highest, highest - 1) if bits >> left == known)
            return next(filter(None, (_scalar_read_as(method, bits) for bits in choices)), None)

        return ExponentLoop(
            bits=256,
            digit_bits=spec.switches.window_bits,
            skips_zeros=method == "binary",
            complete=complete,
            key_for=P256Key,
            confirm=lambda d: public_point(d) == public,
        )

    def value_bytes(self, key: P256Key) -> int:
        return 65

    def pack_key(self, key: P256Key, firmware: Firmware) -> bytes:
        return key.d.to_bytes(32, "little")

    def pack_blinding(self, key: P256Key, firmware: Firmware, rng: Random) -> bytes:
        return b""

    def pack_input(self, case: Case[P256Key], firmware: Firmware) -> bytes:
        return b"".join(coordinate.to_bytes(32, "little") for coordinate in decode(case.input))

    def unpack_output(self, value: bytes, firmware: Firmware) -> int:
        return Point(int.from_bytes(value[:32], "little"), int.from_bytes(value[32:], "little")).encoded
