"""The host's half of a scheme: its keys, its inputs, and what its firmware expects in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from random import Random
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from leaklab.firmware import Firmware, Spec
from leaklab.traces import InputError


class Key(Protocol):
    @property
    def scheme(self) -> str: ...

    @property
    def bits(self) -> int: ...

    def fields(self, secret: bool) -> dict[str, int]:
        """The key as its JSON file names it; without `secret`, the public part."""

    def standard(self) -> Any:
        """The private key as a `cryptography` object, for PEM and DER."""


K = TypeVar("K", bound=Key)


class Case(NamedTuple, Generic[K]):
    """What one operation works on."""

    key: K
    input: int
    nonce: int | None = None


class Refusal(NamedTuple):
    status: int  # in the firmware's acknowledgement
    reason: str


class ExponentLoop(NamedTuple, Generic[K]):
    """What an attacker with a second device knows. All of it follows from the firmware and the public key."""

    bits: int  # that the loop reads, from the top
    digit_bits: int  # read in each pass
    skips_zeros: bool  # it starts at the top set bit
    # An exponent for which the loop reads the given bits and then so many more, ones if it can; or None.
    complete: Callable[[int, int], int | None]
    key_for: Callable[[int], K]  # the second device's key, for an exponent
    confirm: Callable[[int], bool]  # is this exponent the victim's?


class HostScheme(ABC, Generic[K]):
    """Methods that take a value from the user raise InputError for a bad one."""

    name: str

    @abstractmethod
    def generate_key(self, bits: int, rng: Random) -> K: ...

    @abstractmethod
    def key_from_fields(self, fields: Mapping[str, int]) -> K: ...

    @abstractmethod
    def key_from_standard(self, key: Any) -> K | None:
        """From a `cryptography` key. None if that is of another scheme."""

    @abstractmethod
    def check_key(self, key: K, spec: Spec) -> None: ...

    @abstractmethod
    def check_case(self, case: Case[K], spec: Spec) -> None: ...

    @abstractmethod
    def random_case(self, key: K, spec: Spec, rng: Random) -> Case[K]: ...

    @abstractmethod
    def special_case(self, key: K, spec: Spec, rng: Random) -> Case[K]:
        """One of the edge cases, picked at random."""

    @abstractmethod
    def with_random_exponent(self, case: Case[K], spec: Spec, rng: Random) -> Case[K]: ...

    @abstractmethod
    def expected(self, case: Case[K], spec: Spec) -> int:
        """The right output, from Python integers."""

    @abstractmethod
    def exponents(self, case: Case[K], spec: Spec) -> list[int]:
        """What the loops of the core phase walk through, unblinded: the truth to hold an attack against."""

    @abstractmethod
    def value_bytes(self, key: K) -> int:
        """The width at which inputs and outputs are shown and stored."""

    @abstractmethod
    def pack_key(self, key: K, firmware: Firmware) -> bytes: ...

    @abstractmethod
    def pack_blinding(self, key: K, firmware: Firmware, rng: Random) -> bytes:
        """Fresh content for the blinding field; empty if the firmware has none."""

    @abstractmethod
    def pack_input(self, case: Case[K], firmware: Firmware) -> bytes:
        """The whole value field."""

    def key_of_kind(self, key: K, kind: str) -> K:
        """The key, changed into one of the special kinds that the scheme has."""
        raise InputError(f"{self.name} keys are all of one kind; leave out --kind")

    def another_key(self, key: K, rng: Random) -> K:
        """A random key that shares with this one all that its firmware may give away."""
        return self.generate_key(key.bits, rng)

    def with_fixed_exponent(self, case: Case[K], fixed: Case[K], spec: Spec) -> Case[K]:
        """The case with the exponent of `fixed`. If that belongs to the key, they share it already."""
        return case

    def read_input(self, value: int) -> int:
        """An input as the user gave it, in the form that a case holds."""
        return value

    def takes_input(self, spec: Spec) -> bool:
        return True

    def refusal(self, case: Case[K]) -> Refusal | None:
        """For a bad input that it is the firmware's own job to refuse."""
        return None

    def twin_obstacle(self, spec: Spec) -> str | None:
        """Why a second device cannot be set to run guesses of the secret, if so."""
        return f"MESD does not apply to {spec.job}"

    def exponent_loop(self, key: K, spec: Spec) -> ExponentLoop[K]:
        """Only called where there is no such obstacle."""
        raise NotImplementedError

    def unpack_output(self, value: bytes, firmware: Firmware) -> int:
        return int.from_bytes(value, "little")
