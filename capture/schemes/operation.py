"""Our own firmware, with a key, as the subject of a capture."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from random import Random
from typing import Any, Self

from leaklab.firmware import SCHEMES, TOOLCHAINS, Firmware, Spec, SpecError, build
from leaklab.traces import InputError

from ..bench import Bench
from ..errors import WrongResultError
from ..protocol.device import Device, Field
from ..protocol.simpleserial import RefusedError
from ..subject.attack_config import Attack
from ..subject.base import SecondDevice, Subject, Title
from ..subject.phases import WHOLE, Span
from ..subject.plans import PLANS, Plan, Variation
from ..subject.randomness import stream
from ..subject.trial import Trial
from . import HOST_SCHEMES, Case, HostScheme, Key
from .keys import hex_fields
from .scheme import Refusal

_GENERATOR_STATE_BYTES = 32


def with_key(firmware: Firmware, key: Key) -> Firmware:
    """The image to program: where the key's constants live in flash, with them filled in."""
    if not firmware.key_in_flash:
        return firmware
    return firmware.with_constant("ll_key", HOST_SCHEMES[key.scheme].pack_key(key, firmware))


def attack_on(firmware: Firmware, public: Mapping[str, int]) -> Attack:
    """The `[attack]` table of our own firmware, from its public key's fields."""
    spec, switches = firmware.spec, firmware.spec.switches
    keys = {
        "loop": "left-to-right" if switches.exponentiation == "binary" else switches.exponentiation,
        "window_bits": switches.window_bits,
        "blinding": None if switches.exponent_blinding else [],
        "crt": spec.crt,
    }
    return Attack(**keys | HOST_SCHEMES[spec.scheme].attack_keys(public, firmware))


@dataclass(frozen=True)
class OperationTrial:
    firmware: Firmware
    case: Case[Any]
    span: Span
    fields: dict[Field, bytes]
    is_guess: bool = False  # then its exponent has no public one to match, and a fault check may refuse it
    is_faulty: bool = False  # then the output is given as it is, even after a refusal

    @property
    def _scheme(self) -> HostScheme[Any]:
        return HOST_SCHEMES[self.firmware.spec.scheme]

    @property
    def output_bytes(self) -> int:
        return self.case.key.value_bytes

    @property
    def input(self) -> bytes:
        return self.case.input.to_bytes(self.output_bytes)

    @property
    def randomised(self) -> bool:
        return bool(self.fields.get(Field.BLINDING) or self.fields.get(Field.SEED))

    def prepare(self, bench: Bench) -> None:
        if self.firmware.key_in_flash:
            bench.program(with_key(self.firmware, self.case.key))
        device = Device(bench)
        for field, content in self.fields.items():
            device.load(field, content)
        if refusal := self._scheme.refusal(self.case):
            self._have_refused(device, refusal)

    def _have_refused(self, device: Device, refusal: Refusal) -> None:
        """Run before the scope is armed: a refused run may raise no trigger, or be cut short by a window."""
        device.start(WHOLE)
        try:
            device.wait()
        except RefusedError as error:
            if error.status != refusal.status:
                raise
            raise InputError(f"the firmware refused the input: {refusal.reason}") from None
        raise WrongResultError(f"the target accepted an input that it must refuse: {refusal.reason}")

    def start(self, bench: Bench) -> None:
        Device(bench).start(self.span)

    def finish(self, bench: Bench) -> bytes:
        device = Device(bench)
        try:
            device.wait()
        except RefusedError:
            if self.is_guess:
                return bytes(self.output_bytes)
            if not self.is_faulty:
                raise
        output = self._scheme.unpack_output(device.fetch(len(self.fields[Field.VALUE])))
        if self.is_faulty:  # it may not even fit
            return (output % 256**self.output_bytes).to_bytes(self.output_bytes)
        if output != self._scheme.expected(self.case, self.firmware.spec):
            raise WrongResultError(f"the target gave a wrong result for {self.firmware.spec}")
        return output.to_bytes(self.output_bytes)


class _ShortNumbers(Random):
    """Its long numbers start with zero words, which code is tempted to skip."""

    def getrandbits(self, k: int, /) -> int:
        return super().getrandbits(k - 20 if k >= 48 else k)


@dataclass(frozen=True)
class Operation(Subject[Case[Any]]):
    """A built image, a key that fits it, and the fixed input and nonce, unless the seed is to make them."""

    draw_order = ("key", "input", "special", "base", "exponent")
    has_phases = True

    firmware: Firmware
    key: Any
    input: int | None = None
    nonce: int | None = None

    def __post_init__(self) -> None:
        if (self.key.scheme, self.key.bits) != (self.spec.scheme, self.spec.bits):
            raise InputError(f"a {self.key.bits}-bit {self.key.scheme} key does not suit {self.spec}")
        self.fixed(0)  # which checks the key and the values

    def __str__(self) -> str:
        return str(self.spec)

    @property
    def spec(self) -> Spec:
        return self.firmware.spec

    @property
    def scheme(self) -> HostScheme[Any]:
        return HOST_SCHEMES[self.spec.scheme]

    @cached_property
    def image(self) -> Firmware:
        return with_key(self.firmware, self.key)

    def describe(self, secrets: bool = False) -> dict[str, Any]:
        given = {"fixed_input": self.input, "nonce": self.nonce}
        return {
            **self.firmware.describe(),
            "public_key": hex_fields(self.key, secret=False),
            **{name: f"{value:x}" for name, value in given.items() if value is not None},
            **({"private_key": hex_fields(self.key, secret=True)} if secrets else {}),
        }

    @property
    def title(self) -> Title:
        return Title(self.spec.job, self.spec.target, self.spec.label)

    @property
    def secret_plan(self) -> Plan:
        if self.spec.op == "public" and self.scheme.takes_input(self.spec):
            return PLANS["input"]  # the secret is the message
        # With CRT it sees the primes, never the modulus. A fault check reads e, which only new keys share.
        return PLANS["key" if self.spec.crt or self.spec.switches.fault_check else "exponent"]

    @cached_property
    def attack(self) -> Attack:
        return attack_on(self.firmware, self.key.fields(secret=False))

    @property
    def built_with(self) -> dict[str, str]:
        toolchain = TOOLCHAINS[self.image.chip.architecture]
        return {toolchain.command: toolchain.version()}

    def second_device(self) -> SecondDevice[Case[Any]]:
        secrets, key_for = self.scheme.guesses(self.key, self.spec)

        def trial(case: Case[Any], secret: int, rng: Random) -> Trial:
            made = self.trial_of(case._replace(key=key_for(secret)), rng, self.attack.span)
            return replace(made, is_guess=True)

        return SecondDevice(secrets, trial)

    def faulty_trial(self, values: Case[Any], rng: Random) -> Trial:
        return replace(self.trial_of(values, rng), is_faulty=True)

    def rebuilt(self, **switches: Any) -> Self | None:
        """It takes the name of the nearest variant. Another method of exponentiation comes unprotected."""
        spec, own = self.spec, asdict(self.spec.switches)
        crt, wanted = switches.pop("crt", spec.crt), own | switches
        if (crt, wanted) == (spec.crt, own):
            return None
        changes = {
            name: {key: value for key, value in wanted.items() if value != getattr(variant.switches, key)}
            for name, variant in SCHEMES[spec.scheme].variants.items()
        }
        name = min(changes, key=lambda name: ("exponentiation" in changes[name], len(changes[name])))
        kept = changes[name] if wanted["exponentiation"] == own["exponentiation"] else {}
        overrides: dict[str, Any] = dict.fromkeys(own) | kept
        try:
            return replace(self, firmware=build(replace(spec, variant=name, crt=crt, **overrides)))
        except SpecError:
            return None

    def check_plan(self, plan: Plan) -> None:
        if "input" in plan.difference and not self.scheme.takes_input(self.spec):
            raise InputError(
                f"--op public always takes the generator, so the {plan.name} plan has nothing to vary"
            )

    def fixed_values(self, seed: int) -> Case[Any]:
        case = self.vary(Case(self.key, 0), "input", stream(seed, "fixed"))
        given = {name: value for name in ("input", "nonce") if (value := getattr(self, name)) is not None}
        return self.scheme.accept(case._replace(**given), self.spec)

    def fixed_case(self, seed: int) -> Case[Any]:
        return self.fixed(seed)

    def vary(self, values: Case[Any], variation: Variation, rng: Random) -> Case[Any]:
        """Blinding is drawn by `trial_of`."""
        return values if variation == "mask" else self.scheme.vary(values, variation, self.spec, rng)

    def edge_secrets(self, values: Case[Any], rng: Random) -> list[Case[Any]]:
        if (plan := self.secret_plan).name == "key":
            return []  # primes have their top bits set
        return [self.varied(values, plan.difference, _ShortNumbers(rng.random()))]

    def on_one_input(self, runs: list[Case[Any]], rng: Random) -> list[Case[Any]]:
        if self.secret_plan.name != "key":
            return runs
        others = (self.vary(run, "input", rng).input for run in runs[1:])
        smallest = min(runs[0].input, *others)  # and so below every modulus
        return [run._replace(input=smallest) for run in runs]

    def inputs(self, values: Case[Any]) -> Mapping[str, bytes]:
        return {"input": values.input.to_bytes(self.key.value_bytes)}

    def exponents(self, values: Case[Any]) -> list[int]:
        return self.scheme.exponents(values, self.spec)

    def secrets(self, values: Case[Any]) -> Mapping[str, bytes]:
        """With the public part of the key, which changes with it, and what the core's loops walk through."""
        exponents = self.exponents(values)
        numbers = values.key.fields(secret=True) | {f"exponent{n}": each for n, each in enumerate(exponents)}
        return {name: number.to_bytes(self.key.value_bytes) for name, number in numbers.items()}

    def trial_of(self, case: Case[Any], rng: Random, span: Span = WHOLE) -> OperationTrial:
        """Each gets a fresh blinding pair and generator seed: with stale ones a fixed class repeats."""
        firmware, scheme = self.firmware, self.scheme
        fields = {
            Field.KEY: b"" if firmware.key_in_flash else scheme.pack_key(case.key, firmware),
            Field.VALUE: scheme.pack_input(case, firmware),
            Field.BLINDING: scheme.pack_blinding(case.key, firmware, rng),
            Field.SEED: rng.randbytes(_GENERATOR_STATE_BYTES) if self.spec.program.draws_random else b"",
        }
        return OperationTrial(firmware, case, span, fields)
