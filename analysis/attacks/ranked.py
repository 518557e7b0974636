"""Results that an evaluator, who knows the secret, can give a rank."""

from dataclasses import dataclass, field
from typing import Any

from ..keys.rank import Rank, RankCurve
from .result import AttackResult, Verdict


@dataclass(frozen=True, kw_only=True)
class RankedResult(AttackResult):
    rank: Rank | None = None
    curve: RankCurve | None = field(default=None, repr=False)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "rank": self.rank and self.rank.place,
            "rank_bits": self.rank and [self.rank.least_bits, self.rank.most_bits],
            "curve": self.curve and self.curve.to_json(),
        }


@dataclass(frozen=True, kw_only=True)
class KeyResult(RankedResult):
    """Of an attack on a key's bytes."""

    key: bytes | None  # only if it is confirmed, or very likely
    traces: int
    source: str

    @property
    def exponent(self) -> None:
        return None

    @property
    def verdict(self) -> Verdict:
        return "recovered" if self.key is not None and not self.wrong else super().verdict

    def to_json(self) -> dict[str, Any]:
        common = {name: value for name, value in super().to_json().items() if name != "exponent"}
        return common | {"key": self.key and self.key.hex(), "traces": self.traces}
