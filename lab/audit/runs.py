"""The runs of an audit: which values they have, and the bench on which they are made."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from leaklab.capture import SimulatorBench, Span, Subject, Trial
from leaklab.capture.subject.randomness import stream


@dataclass(frozen=True)
class Runs:
    subject: Subject[Any]
    bench: SimulatorBench  # whose start-up has ended
    span: Span
    seed: int
    every_call: bool
    repeats: int
    drawn: Sequence[Any]  # the fixed values with other secrets, if some are at hand

    def trial(self, values: Any, *purpose: object) -> Trial:
        """With masks and blinding of its own."""
        rng = stream(self.seed, "masks", *purpose)
        return self.subject.trial_in(self.span, self.subject.vary(values, "mask", rng), rng)

    def on_input(self, number: int) -> Any:
        """First the fixed values. Then their opposite, so that each public bit has been 0 and 1."""
        subject, rng = self.subject, stream(self.seed, "input", number)
        values = subject.fixed(self.seed)
        if not number:
            return values
        if number <= len(self.drawn):
            return subject.vary(self.drawn[number - 1], "input", rng)
        fresh = subject.vary(self.other_secrets(values, rng), "input", rng)
        if number == 1:
            for name in subject.named("random"):
                fresh = self.patched(fresh, name, self._opposite(name, values[name])) or fresh
        return fresh

    def other_secrets(self, values: Any, rng: Random) -> Any:
        return self.subject.varied(values, self.subject.secret_plan.difference, rng)

    def alike(self, values: Any, rng: Random) -> Iterator[Any]:
        """Without end: the values with other secrets."""
        if values is self.subject.fixed(self.seed):
            yield from self.drawn
        while True:
            yield self.other_secrets(values, rng)

    def patched(self, values: Any, name: str, value: bytes) -> Any | None:
        """None if the field cannot have that value."""
        field = self.subject.data_fields[name]
        return {**values, name: value} if int.from_bytes(value, field.order) in field.numbers else None

    def _opposite(self, name: str, value: bytes) -> bytes:
        field = self.subject.data_fields[name]
        every_bit = 2 ** field.numbers[-1].bit_length() - 1
        return (int.from_bytes(value, field.order) ^ every_bit).to_bytes(field.size, field.order)
