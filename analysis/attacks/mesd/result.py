"""What MESD found."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..exponentiation.recovery import Confirmed


@dataclass(frozen=True)
class Round:
    """The comparison of all guesses for one digit."""

    start: int  # the first sample compared
    stop: int
    divergences: tuple[int, ...]  # for each guess, the sample at which its trace leaves the victim's
    lead: float  # of the best guess over the next, in passes of the exponent loop
    # Guesses x bins: the squared difference over the noise's.
    differences: NDArray[np.float32] = field(repr=False)


@dataclass(frozen=True)
class MesdResult(Confirmed):
    name = "MESD"

    exponent: int | None
    reason: str  # why there is none
    rounds: tuple[Round, ...]
    digit_bits: int
    least_lead: float  # that a guess needs to stand out
    repeats: int  # traces averaged for each guess
    traces: int  # of both devices, in all
    source: str

    @property
    def way(self) -> str:
        return ", bit by bit," if self.digit_bits == 1 else f", in {self.digit_bits}-bit windows,"

    def to_json(self) -> dict[str, Any]:
        leads = [round(each.lead, 3) for each in self.rounds]
        return super().to_json() | {"digit_bits": self.digit_bits, "repeats": self.repeats, "leads": leads}
