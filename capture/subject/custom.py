"""A user's image with its config, as a subject."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO
from pathlib import Path
from random import Random
from typing import Any, Literal, Self

from leaklab.firmware import Image
from leaklab.firmware.variants import MASKINGS
from leaklab.traces import InputError, NotApplicableError, Window

from ..bench import Acquisition
from ..recording.annotations import started
from ..simulator import SimulatorBench
from .attack_config import Attack
from .audit_config import Exceptions
from .base import SecondDevice, Subject, Title
from .config import FirmwareConfig
from .fields import Fields, Role, Values, find_field, hex_bytes, masked
from .harness import Harness
from .phases import WHOLE, Span
from .plans import PLANS, Plan, Variation
from .randomness import stream
from .trial import Trial

Draw = tuple[str, range | list[bytes]]  # a field, and the numbers or the values that it is drawn from

_ROLES: dict[Variation, Role] = {
    "mask": "mask",
    "input": "random",
    "special": "random",
    "base": "random",
    "exponent": "secret",
    "key": "secret",
}


@dataclass(frozen=True)
class CustomFirmware(Subject[Values]):
    draw_order = tuple(_ROLES)
    has_data_fields = True

    config: FirmwareConfig
    original: Image
    origin: str = ""  # where the config was read from
    masks: bool = True  # False holds every mask at its lowest value: a control that must leak

    def __post_init__(self) -> None:
        _ = self.harness  # which checks the config against the image
        if not self.masks and not self.named("mask"):
            raise InputError(f"{self} has no field whose role is mask, so its masks cannot be turned off")

    def __str__(self) -> str:
        name = " in ".join(filter(None, (self.config.function, self.config.file)))
        return f"{name}{'' if self.masks else ' without masks'} on {self.original.chip.target}"

    @cached_property
    def harness(self) -> Harness:
        return Harness(self.config, self.original)

    @property
    def image(self) -> Image:
        return self.harness.image

    def describe(self, secrets: bool = False) -> dict[str, Any]:
        return {
            "target": self.original.chip.target,
            "label": self.config.function or self.config.file,
            "firmware_hash": self.original.digest,
            **({"eeprom_hash": digest} if (digest := self.original.eeprom_digest) else {}),
            "firmware_config": self.origin,
            "interface": self.config.interface(secrets),
            "masks": self.masks,
        }

    @property
    def title(self) -> Title:
        label = self.config.file if self.masks else f"{self.config.file} without masks"
        return Title(self.config.function or "firmware", self.original.chip.target, label)

    @property
    def data_fields(self) -> Fields:
        return self.config.fields

    @property
    def vectors(self) -> list[Values]:
        return [vector.values(self.config.fields) for vector in self.config.vector]

    @property
    def called(self) -> list[str]:
        return [call.function for call in self.config.calls]

    @property
    def exceptions(self) -> Exceptions:
        return self.config

    @property
    def image_file(self) -> Path:
        return Path(self.origin).parent / self.config.file

    @property
    def caveats(self) -> list[str]:
        others = dict.fromkeys(each for each in self.called if each != self.config.function)
        unmeasured = f"only the call of {self.config.function} is measured, and not {' or '.join(others)}"
        return [*self.image.caveats, unmeasured] if others else self.image.caveats

    @cached_property
    def attack(self) -> Attack:
        table, secrets = self.config.attack or Attack(), self.named("secret")
        if table.bits or not (name := table.secret or (secrets[0] if len(secrets) == 1 else None)):
            return table
        return table.model_copy(update={"bits": (self.config.fields[name].numbers.stop - 1).bit_length()})

    def second_device(self) -> SecondDevice[Values]:
        name, attack = self._attacked("secret", "secret"), self.attack
        field = self.config.fields[name]
        own = {**self.vary({}, "key", stream(0, "attacker's key"))}
        own |= {each: self._edges(each)[0] for each in attack.blinding or ()}

        def trial(values: Values, secret: int, rng: Random) -> Trial:
            given = {**self.vary(values, "mask", rng), **own, name: secret.to_bytes(field.size, field.order)}
            return self.trial_in(attack.span, given, rng)

        return SecondDevice(field.numbers, trial)

    def base(self, public: bytes) -> int:
        name = self._attacked("input", "random")
        return int.from_bytes(
            self.split("random", public.hex(), "the input")[name], self.config.fields[name].order
        )

    def byte_order(self, of: Literal["secret", "input"]) -> Literal["big", "little"]:
        return self.config.fields[self._attacked(of, "secret" if of == "secret" else "random")].order

    def rebuilt(self, **switches: Any) -> Self | None:
        """Its masks stand for every kind of blinding."""
        unmasks = any(switches.get(name) is False for name in MASKINGS)
        return replace(self, masks=False) if unmasks and self.masks and self.named("mask") else None

    def _attacked(self, key: Literal["secret", "input"], role: Role) -> str:
        names = [given] if (given := getattr(self.attack, key)) else self.named(role)
        if not names:
            raise NotApplicableError(
                f"{self} has no field whose role is {role}, so there is nothing to attack"
            )
        if len(names) > 1:
            raise NotApplicableError(
                f"attack.{key}: {self} has the {role} fields {', '.join(names)}; say which one is meant, "
                f'with {key} = "{names[0]}" in an [attack] table'
            )
        return names[0]

    def with_values(self, values: Mapping[str, str | bytes]) -> "CustomFirmware":
        """The same firmware, with fixed values for these fields. Text is hex."""
        fields = dict(self.config.fields)
        for name, value in values.items():
            try:
                field = find_field(fields, name)
                given = hex_bytes(value if isinstance(value, str) else value.hex(), field.size, "the value")
                if field.role == "mask":
                    raise ValueError("a mask is fresh in every run, so it takes no value")
                if int.from_bytes(given, field.order) not in field.numbers:
                    raise ValueError(
                        f"the value must be from {field.numbers[0]:#x} to {field.numbers[-1]:#x}"
                    )
            except ValueError as error:
                raise InputError(f"cannot set {name}: {error}") from None
            fields[name] = field.model_copy(update={"value": given.hex()})
        return replace(self, config=self.config.model_copy(update={"fields": fields})) if values else self

    def split(self, role: Role, text: str, what: str) -> Values:
        """Share out hex among the fields of a role, in their order."""
        sizes = {name: self.config.fields[name].size for name in self.named(role)}
        if not sizes:
            raise InputError(f"{what} sets the fields whose role is {role}, and {self} has none")
        try:
            content = BytesIO(hex_bytes(text, sum(sizes.values()), what))
        except ValueError as error:
            raise InputError(f"{error}; it is the bytes of {' and '.join(sizes)}") from None
        return {name: content.read(size) for name, size in sizes.items()}

    @property
    def secret_plan(self) -> Plan:
        if not self.named("secret"):
            raise InputError(f"{self} has no field whose role is secret, so there is nothing to audit")
        return PLANS["key"]

    def check_plan(self, plan: Plan) -> None:
        for role in map(_ROLES.__getitem__, plan.difference):
            if not self.named(role):
                raise InputError(
                    f"the plan {plan.name} varies the fields whose role is {role}, and {self} has none"
                )

    def balanced(self, plan: Plan, seed: int) -> list[str]:
        roles = [] if "special" in plan.fresh(0) else [_ROLES[each] for each in plan.difference]
        return [
            name
            for name in self.named(*roles)
            if {byte.bit_count() for byte in self.fixed(seed)[name]} == {4}
        ]

    def fixed_values(self, seed: int) -> Values:
        """Output buffers start as zeros, and masks that are turned off stay at their lowest value."""
        values = {}
        for name, field in self.config.fields.items():
            if field.role == "output":
                values[name] = field.given or bytes(field.size)
            elif field.role == "mask" and not self.masks:
                values[name] = self._edges(name)[0]
            else:
                values[name] = field.given or self._pick(name, field.numbers, stream(seed, "fixed", name))
        return values

    def draws(self, plan: Plan, label: int) -> list[Draw]:
        """What `values` takes from a run's generator, in order, for those that draw many runs at once."""
        return [draw for each in self.draw_order if each in plan.fresh(label) for draw in self._draws[each]]

    def vary(self, values: Values, variation: Variation, rng: Random) -> Values:
        return {**values, **{name: self._pick(name, among, rng) for name, among in self._draws[variation]}}

    def edge_secrets(self, values: Values, rng: Random) -> list[Values]:
        """Extremes, and a secret equal to a public field, like a right guess."""
        config = self.config
        found: list[Values] = []
        for name in config.named("secret") if config.edge_cases else ():
            field = config.fields[name]
            public = (values[other] for other in config.named("random", "fixed"))
            copies = (each.ljust(field.size, b"\0")[: field.size] for each in public)
            for value in (*self._edges(name), *copies):
                if int.from_bytes(value, field.order) in field.numbers:
                    found.append({**values, name: value})
        return found

    def triggers_again(self, seed: int) -> bool:
        if self.config.dialogue is None:
            return False
        trial = self.fixed_trial(seed)
        bench = started(SimulatorBench.running(self.image), trial, Acquisition(Window(0, 1)))
        list(bench.path())
        first = bench.machine.rose_at
        trial.finish(bench)
        return bench.machine.rose_at != first

    def secrets_apart(self, values: Values, other: Values) -> dict[str, Values]:
        names = self.named("secret")
        return {name: {**values, name: other[name]} for name in names} if len(names) > 1 else {}

    def inputs(self, values: Values) -> Values:
        return {name: value for name, value in values.items() if self.config.fields[name].role != "output"}

    def exponents(self, values: Values) -> list[int]:
        fields = self.config.fields
        names = [self.attack.secret] if self.attack.secret else self.named("secret")
        return [int.from_bytes(values[name], fields[name].order) for name in names]

    def secrets(self, values: Values) -> Values:
        return {name: values[name] for name in self.named("secret")}

    def trial_of(self, values: Values, rng: Random | None = None, span: Span = WHOLE) -> Trial:
        if span.iterations or span.phase not in ("core", "all"):
            raise InputError(
                "phases and iterations belong to leaklab's own firmware; yours is recorded for as long as "
                "its trigger is high or its function runs, so choose a part with a window"
            )
        config = self.config
        public = b"".join(values[name] for name in config.named("random"))
        randomised = self.masks and bool(config.named("mask"))
        return self.harness.trial(masked(config.fields, values), public, randomised)

    @cached_property
    def _draws(self) -> dict[Variation, list[Draw]]:
        fields, named = self.config.fields, self.named
        draws: dict[Variation, list[Draw]] = {
            variation: [(name, fields[name].numbers) for name in named(role)]
            for variation, role in _ROLES.items()
        }
        draws["special"] = [(name, self._edges(name)) for name in named("random")]
        return draws if self.masks else draws | {"mask": []}

    def _edges(self, name: str) -> list[bytes]:
        """The three lowest values of a field, and the highest."""
        field = self.config.fields[name]
        return [
            number.to_bytes(field.size, field.order) for number in (*field.numbers[:3], field.numbers[-1])
        ]

    def _pick(self, name: str, among: range | list[bytes], rng: Random) -> bytes:
        if isinstance(among, list):
            return rng.choice(among)
        field = self.config.fields[name]
        return rng.randrange(among.start, among.stop).to_bytes(field.size, field.order)
