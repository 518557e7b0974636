"""What simple power analysis found in a trace."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ...signal.decimation import Decimation
from ..result import AttackResult
from .grammar import Direction

LoopKind = Literal["binary", "sliding-window", "regular"]


class Operation(NamedTuple):
    """Samples `start` up to `stop`. In double-and-add a doubling counts as a square."""

    start: int
    stop: int
    kind: Literal["square", "multiply"]
    confidence: float  # the estimated probability that the class is right


class Bit(NamedTuple):
    """A bit and the samples of its operations. The leading 1 of a left-to-right loop has none."""

    value: int
    confidence: float
    start: int
    stop: int


class Candidate(NamedTuple):
    exponent: int
    probability: float


_PROOFS = {
    "private": "The public key confirms it as the private exponent",
    "factor": "It follows from the public key and one half of a CRT operation, which gave away a prime",
}


@dataclass(frozen=True)
class SpaResult(AttackResult):
    name = "SPA"

    exponent: int | None  # if confirmed, or at least 90% likely; else `reason` says why not
    direction: Direction
    source: str
    signal: Decimation = field(repr=False, compare=False)  # the trace, thinned for drawing
    first_sample: int = 0  # of the window; all positions count from the start of the whole trace
    operations: list[Operation] = field(default_factory=list, repr=False)  # also where nothing is claimed
    bits: list[Bit] = field(default_factory=list, repr=False)  # most significant first, part by part
    parts: list[int] = field(default_factory=list)  # the exponents of separate loops, if there are several
    separation: float = 0.0  # of squares from multiplications, in standard deviations
    reason: str | None = None
    cut_off: bool = False  # the loop may go on beyond an end of the trace
    key_given: bool = False
    proof: Literal["private", "factor"] | None = None
    corrected: int = 0  # operations that the search with the public key changed

    candidates: list[Candidate] = field(default_factory=list)  # the likeliest first; none that is refuted
    loop: LoopKind | None = None  # None if none was recognised
    pattern: str = field(default="", repr=False)  # the bits that show, from the top; x for one that does not
    explained: float = 0.0  # the share of the trace that `operations` take

    @property
    def known_bits(self) -> int:
        return len(self.pattern) - self.pattern.count("x")

    @property
    def readings(self) -> list[int]:
        guesses = [*(each.exponent for each in self.candidates), *self.parts]
        return guesses or ([int("".join(str(bit.value) for bit in self.bits), 2)] if self.bits else [])

    @property
    def confirmed(self) -> bool:
        return self.proof is not None

    @property
    def confidence(self) -> list[float]:
        """For each of `bits`, the estimated probability that it was read right."""
        return [bit.confidence for bit in self.bits]

    def summary(self) -> str:
        multiplications = sum(each.kind == "multiply" for each in self.operations)
        sentences = [f"SPA claims no exponent from this {self.source} trace: {self.reason}"]
        if self.exponent is not None:
            sentences = [f"SPA read a {self.exponent.bit_length()}-bit exponent from one {self.source} trace"]
        if self.operations:
            sentences.append(
                f"{len(self.operations) - multiplications} squares and {multiplications} multiplications "
                f"explain {self.explained:.0%} of the trace"
            )
        if self.proof:
            after = f", after {self.corrected} of the operations were corrected" if self.corrected else ""
            sentences.append(_PROOFS[self.proof] + after)
        elif self.exponent is not None:
            probability = (
                f"{min(self.candidates[0].probability, 0.99):.0%}" if self.candidates else "at least 90%"
            )
            sentences.append(f"Taken from {self.direction.replace('-', ' ')}, it is {probability} likely")
        elif self.candidates:
            sentences.append("The public key, the direction or the number of bits may settle it")
        return ". ".join(sentences) + "."

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "candidates": [
                {"exponent": f"{each.exponent:x}", "probability": round(each.probability, 4)}
                for each in self.candidates
            ],
            "loop": self.loop,
            "pattern": self.pattern,
            "known_bits": self.known_bits,
            "explained": round(self.explained, 4),
            "bits": None if self.exponent is None else self.exponent.bit_length(),
            "confirmed": self.confirmed,
            "corrected": self.corrected,
            "cut_off": self.cut_off,
            "parts": [f"{part:x}" for part in self.parts],
            "reason": self.reason,
            "direction": self.direction,
            "window": [self.first_sample, self.first_sample + self.signal.samples],
            "separation": round(self.separation, 2),
            "confidence": [round(each, 6) for each in self.confidence],
            "operations": [
                {"start": each.start, "stop": each.stop, "kind": each.kind} for each in self.operations
            ],
        }
