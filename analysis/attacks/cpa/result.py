"""What CPA found, and how far that goes."""

from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..ranked import KeyResult
from ..result import Verdict


@dataclass(frozen=True)
class KeyByte:
    """The best guess at one byte."""

    byte: int
    guess: int
    correlation: float
    sample: int
    probability: float
    leaks: bool  # beyond chance, counting every byte, guess and sample that was tried
    rank: int | None  # of the true byte, from 1


@dataclass(frozen=True, kw_only=True)
class CpaResult(KeyResult):
    name: ClassVar[str] = "CPA"

    confirmed: bool  # it encrypts a stored plaintext to its ciphertext
    partial: bool  # only some of the key's bytes were attacked, and `key` has those
    last_round: bool  # `key` has bytes of AES's last round key
    not_aes: bool  # a stored ciphertext is not AES's under it; a user's model may be of another cipher
    best_guess: bytes
    probability: float  # of the best guess, from the traces alone
    reason: str | None  # why there is no key
    key_bytes: list[KeyByte]
    power_model: str
    window: range
    scores: NDArray[np.float64] = field(repr=False)  # bytes x guesses of log-likelihoods
    peaks: NDArray[np.float32] = field(repr=False)  # bytes x samples: the largest |r| of any guess

    @property
    def verdict(self) -> Verdict:
        return (
            "leaks" if (self.partial or self.not_aes) and super().verdict == "recovered" else super().verdict
        )

    @property
    def grounds(self) -> str:
        read = self.verdict == "leaks" and not self.leak
        return "the bytes that were attacked are read" if read else super().grounds

    @property
    def what(self) -> str:
        """What `key` is."""
        key = "the last round key" if self.last_round else "the key"
        return f"a part of {key}," if self.partial else key

    def summary(self) -> str:
        tried = f"CPA with {self.power_model} on {self.traces:,} {self.source} traces"
        if self.key is None:
            lines = [f"{tried} claims no key: {self.reason}.", f"Its best guess is {self.best_guess.hex()}."]
        elif self.confirmed:
            lines = [f"{tried} finds {self.what} {self.key.hex()}. A stored ciphertext confirms it."]
        else:
            sure = f"{self.probability:.1%}" if self.probability < 0.999 else "over 99.9%"
            lines = [f"{tried} finds {self.what} {self.key.hex()}. It is {sure} likely, and not confirmed."]
            if self.not_aes:
                lines.append(
                    "As an AES key it does not give the stored ciphertext: if this is AES, it is wrong."
                )
        if self.rank:
            lines.append(f"The true key's rank is {self.rank}.")
        if self.curve and self.curve.traces_to_key:
            lines.append(f"It is first in every run of {self.curve.traces_to_key:,} traces or more.")
        return " ".join(lines)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "confirmed": self.confirmed,
            "partial": self.partial,
            "last_round": self.last_round,
            "not_aes": self.not_aes,
            "best_guess": self.best_guess.hex(),
            "probability": self.probability,
            "reason": self.reason,
            "bytes": [asdict(each) | {"guess": f"{each.guess:02x}"} for each in self.key_bytes],
            "power_model": self.power_model,
            "samples": len(self.window),
        }
