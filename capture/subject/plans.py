"""Test plans: what stays fixed and what varies between the two classes of traces."""

from dataclasses import dataclass

from leaklab.firmware.names import look_up

from .randomness import stream


@dataclass(frozen=True)
class Plan:
    name: str
    summary: str
    has_classes: bool = True

    def label(self, seed: int, index: int) -> int:
        """Each pair of traces has one of each class in random order, so any even count is balanced."""
        return stream(seed, "order", index // 2).getrandbits(1) ^ index % 2 if self.has_classes else 0


PLANS = {
    plan.name: plan
    for plan in (
        Plan("repeat", "one input and one key: traces to look at or average", has_classes=False),
        Plan("input", "fixed against random input: does the data show?"),
        Plan("exponent", "fixed against random exponent, on random inputs: does the exponent show?"),
        Plan("key", "fixed against random key, on random inputs: does any part of the key show?"),
        Plan("special", "0, 1, 2, n - 1 and short inputs against random ones: do edge cases show?"),
    )
}


def find_plan(name: str) -> Plan:
    return look_up("plan", name, PLANS)
