"""What the attacker has, and what it takes to claim a secret."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from leaklab.traces import InputError

from ..mesd.search import Map, ProfilingDevice, Victim

FEWEST_BITS = 16  # the survey looks at the second byte from each end

# Firmware may ignore a few bits, as X25519 does five. Where it ignores more, the field is not the secret.
_MOST_UNREAD = 1 / 8


@dataclass(frozen=True)
class Claim:
    secret: int | None = None
    reason: str = ""  # why there is none
    proof: str = ""  # what confirms it
    unread: tuple[int, ...] = ()  # bits that change no output, so that their values are arbitrary

    def summary(self, attack: str, traces: str) -> str:
        if self.secret is None:
            return f"{attack} failed after {traces}: {self.reason}."
        text = f"{attack} recovered a {self.secret.bit_length()}-bit exponent from {traces}; {self.proof}."
        if self.unread:
            text += (
                f" Any values will do for the bits that change no output: {', '.join(map(str, self.unread))}."
            )
        return text

    def to_json(self) -> dict[str, Any]:
        return {"proof": self.proof or None, "unread_bits": list(self.unread)}


@dataclass(frozen=True)
class Devices:
    """The victim, and a second device that runs the same code on the same input with any secret."""

    bits: int  # of a secret: a whole number of bytes
    victim: Victim
    second: ProfilingDevice
    cycles: Callable[[int], int]  # that the second device takes for a secret
    own_secret: Callable[[int], int]  # a random one for each number
    confirm: Callable[[int], bool]  # does this secret do what the victim's does?
    matters: Callable[[int, int], bool]  # would a change to this bit of the secret show in `confirm`?
    proof: str  # how `confirm` knows, in words
    tries: int  # of `confirm`, that an attack can afford
    jitter: int = 0  # the most by which two traces may be shifted, in samples
    source: str = "imported"
    map: Map = map

    def __post_init__(self) -> None:
        if self.bits < FEWEST_BITS or self.bits % 8:
            raise InputError(f"this attack needs a secret of at least {FEWEST_BITS // 8} whole bytes")

    def claim(self, secret: int, doubtful: Iterable[int]) -> Claim:
        """For a secret that `confirm` has accepted. The traces vouch for all but the `doubtful` bits."""
        bits = sorted(doubtful)
        matter = self.map(lambda bit: self.matters(secret, bit), bits)
        unread = tuple(bit for bit, matters in zip(bits, matter, strict=True) if not matters)
        if len(unread) > _MOST_UNREAD * self.bits:
            reason = f"{len(unread)} of the secret's {self.bits} bits change no output and were not seen"
            return Claim(reason=f"{reason}; give the field the size that the firmware reads")
        return Claim(secret, proof=self.proof, unread=unread)
