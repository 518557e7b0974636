"""The code under test, whoever wrote it: its fields, how they are varied, and how they reach it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

from leaklab.firmware import Image
from leaklab.traces import InputError, NotApplicableError

from .attack_config import Attack
from .audit_config import Exceptions
from .fields import Fields, Role
from .function_window import narrowed
from .phases import WHOLE, Span
from .plans import Plan, Variation
from .randomness import stream
from .trial import Trial

V = TypeVar("V")  # a value for each of a subject's fields

_NO_FIELDS = "this needs a subject whose fields have roles, such as `load_firmware` or `prepare` gives"


class Title(NamedTuple):
    """What tells one row of a table from the others."""

    job: str
    target: str
    label: str


class SecondDevice(NamedTuple, Generic[V]):
    """The attacker's own copy. Of the values that it is given it takes only the public ones."""

    secrets: range
    # For values, a secret of the attacker's, and what draws the masks. It leaves out `Attack.blinding`.
    trial: Callable[[V, int, Random], Trial]


class Subject(ABC, Generic[V]):
    """A subject says how to vary each role of its fields. Plans and audits are written over those.

    One that has no fields, and gives a `trial` of its own, can still be recorded.
    """

    # Stored files are replayed from their seeds, so the order in which a subject draws can never change.
    draw_order: ClassVar[tuple[Variation, ...]] = ()  # never changes, as files are replayed from their seeds
    has_phases: ClassVar[bool] = False  # its firmware can move its own trigger
    has_data_fields: ClassVar[bool] = False  # its values are plain bytes, by the names of `data_fields`

    @property
    @abstractmethod
    def image(self) -> Image: ...

    @abstractmethod
    def describe(self, secrets: bool = False) -> dict[str, Any]:
        """JSON values to store with the traces."""

    @property
    def title(self) -> Title:
        return Title("firmware", self.image.chip.target, type(self).__name__)

    @property
    def secret_plan(self) -> Plan:
        """The plan that varies its secrets, and no public value that its firmware sees."""
        raise InputError(_NO_FIELDS)

    def balanced(self, plan: Plan, seed: int) -> list[str]:
        """The fields that the plan varies, and whose fixed bytes all have the weight of an average one."""
        return []

    def check_plan(self, plan: Plan) -> None:
        """Refuse a plan whose two classes would not differ."""
        raise InputError(_NO_FIELDS)

    def fixed_values(self, seed: int) -> V:
        """Those that were given, and the others from the seed."""
        raise InputError(_NO_FIELDS)

    def vary(self, values: V, variation: Variation, rng: Random) -> V:
        raise InputError(_NO_FIELDS)

    def trial_of(self, values: V, rng: Random, span: Span = WHOLE) -> Trial:
        """`rng` gives any blinding that is not among the values."""
        raise InputError(_NO_FIELDS)

    def edge_secrets(self, values: V, rng: Random) -> list[V]:
        """The values with secrets that chance would not bring."""
        return []

    def inputs(self, values: V) -> Mapping[str, bytes]:
        """By name, to show beside a run's output."""
        return {}

    def secrets(self, values: V) -> Mapping[str, bytes]:
        """By name, each always of one length."""
        return {}

    def exponents(self, values: V) -> list[int]:
        """The truth to hold an attack against, once it is over."""
        return []

    @property
    def attack(self) -> Attack:
        """What an attacker may know of it."""
        return Attack()

    def second_device(self) -> SecondDevice[V]:
        raise NotApplicableError(_NO_FIELDS)

    def base(self, public: bytes) -> int:
        """The number that a trial with this input raises to the secret."""
        return int.from_bytes(public)

    def byte_order(self, of: Literal["secret", "input"]) -> Literal["big", "little"]:
        return "big"

    def faulty_trial(self, values: V, rng: Random) -> Trial:
        """One that gives its output, however wrong."""
        return self.trial_of(values, rng)

    def rebuilt(self, **switches: Any) -> Self | None:
        """With these switches of `Spec`, as far as it has the like. None if that would change nothing."""
        return None

    @property
    def built_with(self) -> dict[str, str]:
        """The version of each tool that is known to have made its image."""
        return {}

    @property
    def data_fields(self) -> Fields:
        return {}

    def named(self, *roles: Role) -> list[str]:
        return [name for name, field in self.data_fields.items() if field.role in roles]

    @property
    def vectors(self) -> list[V]:
        """The values of its known answers, which its first run on a bench checks."""
        return []

    @property
    def called(self) -> list[str]:
        """The functions that the host calls."""
        return []

    @property
    def exceptions(self) -> Exceptions:
        """What its author says of findings that are meant."""
        return Exceptions()

    @property
    def image_file(self) -> Path | None:
        return None

    @property
    def caveats(self) -> list[str]:
        """What a verdict on it leaves out."""
        return self.image.caveats

    def triggers_again(self, seed: int) -> bool:
        """Whether, on the simulator, a run has more pulses than the first, which alone is recorded."""
        return False

    def secrets_apart(self, values: V, other: V) -> Mapping[str, V]:
        """If it has several secrets: for each by name, `values` with that one alone taken from `other`."""
        return {}

    def on_one_input(self, runs: list[V], rng: Random) -> list[V]:
        """Runs with different secrets, on a public input that suits them all."""
        return runs

    def fixed(self, seed: int) -> V:
        if seed not in self._fixed:
            self._fixed[seed] = self.fixed_values(seed)
        return self._fixed[seed]

    def varied(self, values: V, variations: Collection[Variation], rng: Random) -> V:
        for variation in self.draw_order:
            if variation in variations:
                values = self.vary(values, variation, rng)
        return values

    def values(self, plan: Plan, seed: int, index: int, label: int | None = None) -> tuple[V, Random]:
        """Of run `index`, in its own class or in that of `label`; and its generator, to go on with."""
        self.check_plan(plan)
        rng = stream(seed, "trial", index)
        fresh = plan.fresh(plan.label(seed, index) if label is None else label)
        return self.varied(self.fixed(seed), fresh, rng), rng

    def trial(self, plan: Plan, span: Span, seed: int, index: int) -> Trial:
        """Run number `index` of a plan. It depends on the arguments alone."""
        return self.trial_in(span, *self.values(plan, seed, index))

    def fixed_trial(self, seed: int, span: Span = WHOLE) -> Trial:
        """The one run that stands for the subject where it is run, timed or profiled."""
        return self.trial_in(span, self.fixed(seed), stream(seed, "execute"))

    def trial_in(self, span: Span, values: V, rng: Random) -> Trial:
        """`trial_of`, narrowed to the span's function if it names one."""
        return narrowed(self.trial_of(values, rng, span), span, self.image)

    @cached_property
    def _fixed(self) -> dict[int, V]:
        return {}
