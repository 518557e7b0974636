"""A user's image with its config, and the values that each test plan gives its fields."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any

from leaklab.firmware import Image
from leaklab.traces import InputError

from .base import Trial
from .call import CallTrial, check_symbols, halting_at
from .config import FirmwareConfig, Role
from .phases import Span
from .plans import Plan
from .randomness import stream
from .serial import SerialTrial

Values = Mapping[str, bytes]  # by field, before masking

# The role of the fields in which a plan's classes differ.
VARIED: dict[str, Role] = {"input": "random", "special": "random", "exponent": "secret", "key": "secret"}


@dataclass(frozen=True)
class CustomFirmware:
    config: FirmwareConfig
    original: Image
    origin: str = ""  # where the config was read from
    masks: bool = True  # False holds every mask at its lowest value: a control that must leak

    def __post_init__(self) -> None:
        if self.config.call:
            check_symbols(self.config, self.config.call, self.original)
        if not self.masks and not self.config.named("mask"):
            raise InputError(f"{self} has no field whose role is mask, so its masks cannot be turned off")

    def __str__(self) -> str:
        call = self.config.call
        name = f"{call.function} in {self.config.elf}" if call else self.config.elf
        return f"{name}{'' if self.masks else ' without masks'} on {self.original.chip.target}"

    @cached_property
    def image(self) -> Image:
        call = self.config.call
        return halting_at(self.original, call.stop_at) if call and call.stop_at else self.original

    def describe(self, secrets: bool = False) -> dict[str, Any]:
        config = self.config
        hidden = {} if secrets else {"fields": {name: {"value"} for name in config.named("secret")}}
        return {
            "target": self.original.chip.target,
            "label": config.call.function if config.call else config.elf,
            "firmware_hash": self.original.digest,
            "firmware_config": self.origin,
            "interface": config.model_dump(by_alias=True, exclude_defaults=True, exclude=hidden),
            "masks": self.masks,
        }

    def trial(self, plan: Plan, span: Span, seed: int, index: int) -> Trial:
        self.check_span(span)
        varied = VARIED.get(plan.name)
        if plan.has_classes and not (varied and self.config.named(varied)):
            raise InputError(
                f"the plan {plan.name} varies the fields whose role is {varied}, and {self} has none"
            )
        rng, label = stream(seed, "trial", index), plan.label(seed, index)
        values = self.fixed_values(seed) | self.draw(rng, "mask")
        if varied == "secret" or label:
            values |= self.draw(rng, "random")
        if varied == "secret" and label:
            values |= self.draw(rng, "secret")
        if plan.name == "special" and not label:
            values |= {name: rng.choice(self.edges(name)) for name in self.config.named("random")}
        return self.trial_of(values)

    def check_span(self, span: Span) -> None:
        if span.iterations or span.phase not in ("core", "all"):
            raise InputError(
                "phases and iterations belong to leaklab's own firmware; yours is recorded for as long as "
                "its trigger is high or its function runs, so choose a part with a window"
            )

    def fixed_values(self, seed: int) -> dict[str, bytes]:
        """Each field's given value, or else one from the seed. Output buffers start as zeros."""
        return {
            name: field.given
            or (bytes(field.size) if field.role == "output" else self._any(name, stream(seed, "fixed", name)))
            for name, field in self.config.fields.items()
        }

    def draw(self, rng: Random, role: Role) -> dict[str, bytes]:
        """Fresh values for all the fields of a role."""
        if role == "mask" and not self.masks:
            return {name: self.edges(name)[0] for name in self.config.named(role)}
        return {name: self._any(name, rng) for name in self.config.named(role)}

    def edges(self, name: str) -> list[bytes]:
        """The three lowest values of a field, and the highest."""
        field = self.config.fields[name]
        return [
            number.to_bytes(field.size, field.order) for number in (*field.numbers[:3], field.numbers[-1])
        ]

    def trial_of(self, values: Values) -> Trial:
        config = self.config
        public = b"".join(values[name] for name in config.named("random"))
        sent = {
            name: _xor(values[name], values[field.masked_by]) if field.masked_by else values[name]
            for name, field in config.fields.items()
        }
        if config.call:
            return CallTrial(config, config.call, sent, public)
        assert config.simpleserial
        payloads = [
            b"".join(sent[name][part] for name, part in map(config.part, command.send))
            for command in config.simpleserial.commands
        ]
        return SerialTrial(config.simpleserial, payloads, public, self.masks and bool(config.named("mask")))

    def _any(self, name: str, rng: Random) -> bytes:
        field = self.config.fields[name]
        return rng.randrange(field.numbers.start, field.numbers.stop).to_bytes(field.size, field.order)


def _xor(a: bytes, b: bytes) -> bytes:
    return (int.from_bytes(a) ^ int.from_bytes(b)).to_bytes(len(a))
