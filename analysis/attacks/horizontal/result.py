"""What the horizontal attack found in a trace."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ..result import AttackResult
from .reading import DigitReading


@dataclass(frozen=True)
class HorizontalResult(AttackResult):
    name: ClassVar[str] = "The horizontal attack"

    exponent: int | None = field()  # None if nothing is claimed; `reason` then says why
    source: str = field()
    window: tuple[int, int]  # the samples that were read; a reading's positions count from its start
    reading: DigitReading | None = field(default=None, repr=False, compare=False)  # claimed or not
    parts: list[int] = field(default_factory=list)  # the exponents of the two halves of CRT
    reason: str | None = None
    confirmed: bool = False  # by the public key
    by_factor: bool = False  # the exponent follows from the public key and one half of CRT
    corrected: int = 0  # multiplications that the public key showed to be in the wrong cluster
    p_value: float | None = None  # of the clusters, by a permutation test; None if no loop was found

    @property
    def confidence(self) -> float:
        """The estimated probability that `exponent` is right."""
        if self.exponent is None or self.reading is None:
            return 0.0
        return 1.0 if self.confirmed else self.reading.confidence

    @property
    def readings(self) -> list[int]:
        guess = [self.reading.exponent] if self.reading and self.reading.sound else []
        return list(dict.fromkeys([*super().readings, *self.parts, *guess]))

    def summary(self) -> str:
        if self.exponent is None or self.reading is None:
            sentences = [f"{self.name} claims no exponent from this {self.source} trace: {self.reason}"]
            if self.leak:
                sentences.append(
                    f"Yet its multiplications fall into groups by digit (p = {self.p_value:.0e})"
                )
            return ". ".join(sentences) + "."
        loop = self.reading.loop
        sentences = [
            f"{self.name} read an exponent in digits of {loop.width} bits from one {self.source} trace, by "
            f"matching those of its {len(loop.ends)} multiplications that share a table entry"
        ]
        if self.by_factor:
            sentences.append("They are one half of a CRT operation, and gave away a prime")
        if self.confirmed:
            after = f", after {self.corrected} of the digits were corrected" if self.corrected else ""
            sentences.append(f"The public key confirms that the exponent decrypts{after}")
        else:
            sentences.append(
                f"Its confidence in the whole exponent is {math.floor(1000 * self.confidence) / 10}%"
            )
        return ". ".join(sentences) + "."

    def to_json(self) -> dict[str, Any]:
        named = self.reading if self.reading and self.reading.sound else None
        return super().to_json() | {
            "bits": None if self.exponent is None else self.exponent.bit_length(),
            "confidence": round(self.confidence, 6),
            "confirmed": self.confirmed,
            "corrected": self.corrected,
            "parts": [f"{part:x}" for part in self.parts],
            "reason": self.reason,
            "p_value": self.p_value,
            "window": list(self.window),
            "method": "operands" if named else None,
            "window_bits": self.reading.loop.width if self.reading else None,
            "digits": named.digits.tolist() if named else [],
            "digit_confidence": named.confidences.round(6).tolist() if named else [],
        }
