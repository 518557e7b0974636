"""What enters Paillier's `core` must not depend on the input. tests/firmware/blinding.py has the argument."""

from random import Random

import pytest

from leaklab.capture.schemes import Case
from leaklab.capture.schemes.primes import random_unit
from leaklab.firmware import build
from tests.firmware.blinding import differences, enter_core, quiet_bench
from tests.paillier.cases import extreme_keys, key_of, spec

BOARDS = ["cw308-xmega", "msp430f5529"]


def any_member(value, n, size, rng):
    """A number below R that is `value` modulo n, as the chip's own squarings leave it."""
    return rng.randrange(value % n, 1 << 8 * size, n)


def any_pair(value, n, size, rng):
    low = any_member(value, n, size, rng)
    return low.to_bytes(size, "little") + ((low - value) // n % n).to_bytes(size, "little")


@pytest.mark.parametrize("bits", [128, 252, 256])
@pytest.mark.parametrize("target", BOARDS)
def test_decryption_gets_the_least_pair_of_the_blinded_ciphertext_and_nothing_else(target, bits):
    firmware, rng = build(spec(op="private", target=target, variant="blinded", bits=bits)), Random(0)
    bench, size = quiet_bench(firmware), firmware.kernels.operand_bytes
    for key in [key_of(bits, 1), *extreme_keys(bits)] * 2:
        n, seed, entries = key.n, rng.randbytes(32), []
        product = random_unit(n * n, rng) << 8 * size
        least = [digit for p in key.primes for digit in (product % p, -(product // p) % p)]
        for value in (1, 2, n - 1, n + 1, n * n - 1, random_unit(n * n, rng)):
            factor = product * pow(value, -1, n * n)
            blinding = b"".join(any_pair(factor, p, size, rng) + bytes(2 * size) for p in key.primes)
            entry = enter_core(bench, firmware, Case(key, value), blinding, seed)
            assert entry.numbers("value", size) == least
            entries.append(entry)
        assert differences(entries) <= {"blinding"}


@pytest.mark.parametrize("short_cut", [False, True])
@pytest.mark.parametrize("target", BOARDS)
def test_encryption_gets_the_least_residue_of_the_blinded_nonce(target, short_cut):
    """Without the short cut, `core` also reads m + k n, which no other k can match; so there m stays."""
    firmware, rng = build(spec(target=target, variant="blinded")), Random(0)
    bench, size = quiet_bench(firmware), firmware.kernels.operand_bytes
    for key in [key_of(128, 1), *extreme_keys(128)] * 12:
        key = key.with_short_cut() if short_cut else key
        n, seed, entries = key.n, rng.randbytes(32), []
        product, message = random_unit(n, rng), rng.randrange(n)
        for nonce in (1, rng.choice([2, n - 2, n - 1]), random_unit(n, rng)):
            message = nonce - 1 if short_cut else message
            factor = any_member(product * pow(nonce, -1, n) << 8 * size, n, size, rng)
            blinding = factor.to_bytes(3 * size, "little")
            entry = enter_core(bench, firmware, Case(key, message, nonce), blinding, seed)
            k, rest = divmod(entry.numbers("message", size + 4)[0], n)
            assert rest == message and (k == 0) == short_cut
            assert entry.numbers("ll_slots", size)[0] == product * pow(key.g, -k, n) % n
            entries.append(entry)
        assert differences(entries) <= {"blinding", "message"}
