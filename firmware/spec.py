"""The description of an image to build."""

from dataclasses import dataclass, replace
from typing import Any, Never

from .arch import architecture_of
from .chips import Chip, find_chip
from .errors import SpecError
from .names import look_up
from .schemes import SCHEMES, Program
from .variants import EXPONENTIATIONS, HARDENED, HARDENING, SUBTRACTIONS, SWITCH_TYPES, WINDOW_BITS, Switches

OPERATIONS = ("private", "public")


@dataclass(frozen=True, kw_only=True)
class Spec(Switches[None]):
    """Scheme, variant, multiplier and chip are independent choices. Names are checked at once.

    Each switch that is not None overrides the variant's.
    """

    target: str = "cw308-xmega"
    variant: str = "constant-time"
    bits: int = 256
    crt: bool = False
    scheme: str = "rsa"
    op: str = "private"
    multiplier: str | None = None  # None takes the fastest that fits

    def __post_init__(self) -> None:
        self.chip.require_hal()
        scheme = look_up("scheme", self.scheme, SCHEMES)
        names = {
            "scheme": scheme.name,
            "target": self.chip.target,
            "variant": look_up("variant", self.variant, scheme.variants).name,
            "multiplier": self.multiplier
            and architecture_of(self.chip).candidates(self.chip, self.multiplier)[0].name,
        }
        choices = {"op": OPERATIONS, "exponentiation": EXPONENTIATIONS, "subtraction": SUBTRACTIONS}
        for field, known in choices.items():
            if (given := getattr(self, field)) is not None:
                names[field] = look_up(field, given, {each: each for each in known})
        for field, name in names.items():
            object.__setattr__(self, field, name)
        if scheme.always_crt and self.op == "private":
            object.__setattr__(self, "crt", True)

        scheme.check_bits(self.bits)
        if self.switches.window_bits not in WINDOW_BITS:
            raise SpecError(
                f"the window is {WINDOW_BITS[0]} to {WINDOW_BITS[-1]} bits wide, not {self.window_bits}"
            )
        if HARDENED.name not in scheme.variants and (lacking := {*self.overrides} & {*HARDENING}):
            raise SpecError(f"the {scheme.name} firmware has no switch {min(lacking)}")
        scheme.program(self)

    def __str__(self) -> str:
        return f"{self.job}, {self.label} on {self.target}"

    @property
    def job(self) -> str:
        """What is computed, such as "RSA-1024 CRT"."""
        name = SCHEMES[self.scheme].title.format(bits=self.bits)
        name = f"{name} CRT" if self.crt else name
        return name if self.op == "private" else f"{name} {self.op}"

    @property
    def chip(self) -> Chip:
        return find_chip(self.target)

    @property
    def overrides(self) -> dict[str, Any]:
        """The switches that differ from the variant's own."""
        own = SCHEMES[self.scheme].variants[self.variant].switches
        given = {name: getattr(self, name) for name in SWITCH_TYPES}
        return {name: value for name, value in given.items() if value not in (None, getattr(own, name))}

    @property
    def switches(self) -> Switches[Never]:
        return replace(SCHEMES[self.scheme].variants[self.variant].switches, **self.overrides)

    @property
    def label(self) -> str:
        """The variant's name, with whatever was changed: a table must not pass off one as the other."""
        changes = {**self.overrides, **({"multiplier": self.multiplier} if self.multiplier else {})}
        text = ", ".join(f"{name}={str(value).lower()}" for name, value in changes.items())
        return f"{self.variant} ({text})" if text else self.variant

    @property
    def program(self) -> Program:
        return SCHEMES[self.scheme].program(self)
