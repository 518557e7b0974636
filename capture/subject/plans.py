"""Test plans: what stays fixed and what varies between the two classes of traces."""

from dataclasses import dataclass
from typing import Literal

from leaklab.firmware.names import look_up

from .randomness import stream

# What can be drawn afresh. `special` is an input among the edge cases. `base` is an input too, but leaves
# the exponent alone where that is part of it, as a Paillier message is.
Variation = Literal["mask", "input", "special", "base", "exponent", "key"]


@dataclass(frozen=True)
class Plan:
    name: str
    summary: str
    classes: tuple[tuple[Variation, ...], ...] = ((),)  # what each class draws afresh for every trace

    @property
    def has_classes(self) -> bool:
        return len(self.classes) > 1

    @property
    def difference(self) -> tuple[Variation, ...]:
        """What only the random class draws."""
        return tuple(each for each in self.classes[-1] if each not in self.classes[0])

    @property
    def varies_secret(self) -> bool:
        return bool({"exponent", "key"}.intersection(self.difference))

    def fresh(self, label: int) -> tuple[Variation, ...]:
        return "mask", *self.classes[label]

    def label(self, seed: int, index: int) -> int:
        """Each pair of traces has one of each class in random order, so any even count is balanced."""
        return stream(seed, "order", index // 2).getrandbits(1) ^ index % 2 if self.has_classes else 0


PLANS = {
    plan.name: plan
    for plan in (
        Plan("repeat", "one input and one key: traces to look at or average"),
        Plan("input", "fixed against random input: does the data show?", ((), ("input",))),
        Plan(
            "exponent",
            "fixed against random exponent, on random inputs: does the exponent show?",
            (("base",), ("base", "exponent")),
        ),
        Plan(
            "key",
            "fixed against random key, on random inputs: does any part of the key show?",
            (("input",), ("input", "key")),
        ),
        Plan(
            "special",
            "0, 1, 2, n - 1 and short inputs against random ones: do edge cases show?",
            (("special",), ("input",)),
        ),
    )
}


def find_plan(name: str) -> Plan:
    return look_up("plan", name, PLANS)
