"""The host's half of a scheme: its keys, its inputs, and what its firmware expects in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from random import Random
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from leaklab.firmware import Firmware, Spec
from leaklab.traces import NotApplicableError

from ..subject.plans import Variation


class Key(Protocol):
    @property
    def scheme(self) -> str: ...

    @property
    def bits(self) -> int: ...

    @property
    def value_bytes(self) -> int:
        """The width at which inputs and outputs are shown and stored."""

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


class HostScheme(ABC, Generic[K]):
    """Methods that take a value from the user raise InputError for a bad one."""

    name: str
    kinds: ClassVar[Mapping[str, Callable[[Any], Any]]] = {}  # what makes a key into one of a special kind

    @abstractmethod
    def generate_key(self, bits: int, rng: Random) -> K: ...

    @abstractmethod
    def key_from_fields(self, fields: Mapping[str, int]) -> K: ...

    @abstractmethod
    def accept(self, case: Case[K], spec: Spec) -> Case[K]:
        """A user's key and values in their usual form, if they suit the firmware."""

    @abstractmethod
    def vary(self, case: Case[K], variation: Variation, spec: Spec, rng: Random) -> Case[K]:
        """With that drawn afresh. Stored files are replayed from their seeds, so the draws never change."""

    @abstractmethod
    def expected(self, case: Case[K], spec: Spec) -> int:
        """The right output, from Python integers."""

    @abstractmethod
    def exponents(self, case: Case[K], spec: Spec) -> list[int]:
        """What the loops of the core phase walk through, unblinded: the truth to hold an attack against."""

    @abstractmethod
    def pack_key(self, key: K, firmware: Firmware) -> bytes: ...

    @abstractmethod
    def pack_input(self, case: Case[K], firmware: Firmware) -> bytes:
        """The whole value field."""

    def pack_blinding(self, key: K, firmware: Firmware, rng: Random) -> bytes:
        """Fresh content for the blinding field; empty if the firmware has none."""
        return b""

    def unpack_output(self, value: bytes) -> int:
        return int.from_bytes(value, "little")

    def takes_input(self, spec: Spec) -> bool:
        return True

    def refusal(self, case: Case[K]) -> Refusal | None:
        """For a bad input that it is the firmware's own job to refuse."""
        return None

    def attack_keys(self, public: Mapping[str, int], firmware: Firmware) -> dict[str, Any]:
        """What its `[attack]` table says beyond the switches, from the public key's fields."""
        return {}

    def guesses(self, key: K, spec: Spec) -> tuple[range, Callable[[int], K]]:
        """The secrets that a second device can be given, and its key for each, made of public values."""
        raise NotApplicableError(f"this attack does not apply to {spec.job}")
