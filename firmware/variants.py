"""Countermeasures as switches, and the named sets of them."""

from dataclasses import dataclass, fields, replace
from typing import Any, Generic, Never, TypeVar, get_args

EXPONENTIATIONS = ("binary", "window")
SUBTRACTIONS = ("branch", "liu", "gulen")
WINDOW_BITS = range(1, 7)
HARDENING = ("modulus_blinding", "masked_table", "fault_check")  # switches that only some schemes have


Unset = TypeVar("Unset")
_UNSET: Any = None


@dataclass(frozen=True, kw_only=True)
class Switches(Generic[Unset]):
    """A variant sets them all: `Switches[Never]`. A spec or a config may leave any None: `Switches[None]`."""

    exponentiation: str | Unset = _UNSET
    window_bits: int | Unset = _UNSET
    subtraction: str | Unset = _UNSET
    message_blinding: bool | Unset = _UNSET
    exponent_blinding: bool | Unset = _UNSET
    modulus_blinding: bool | Unset = _UNSET
    masked_table: bool | Unset = _UNSET
    fault_check: bool | Unset = _UNSET


SWITCH_TYPES: dict[str, type] = {field.name: get_args(field.type)[0] for field in fields(Switches)}
GUARDS = [name for name, kind in SWITCH_TYPES.items() if kind is bool]
MASKINGS = [name for name in GUARDS if name != "fault_check"]  # those that draw random numbers
_OFF: dict[str, Any] = dict.fromkeys(GUARDS, False)
PLAIN = Switches[Never](exponentiation="binary", window_bits=4, subtraction="branch", **_OFF)


@dataclass(frozen=True)
class Variant:
    name: str
    summary: str
    switches: Switches[Never]


def _ladder(*steps: tuple[str, str, dict]) -> dict[str, Variant]:
    """Each variant adds its switches to those of the one before."""
    variants, switches = {}, PLAIN
    for name, summary, added in steps:
        switches = replace(switches, **added)
        variants[name] = Variant(name, summary, switches)
    return variants


VARIANTS = _ladder(
    ("square-multiply", "binary method; the final subtraction is behind a branch", {}),
    ("fixed-window", "4-bit window with a multiplication for every digit", {"exponentiation": "window"}),
    ("constant-time", "no branch on a secret; one cycle count", {"subtraction": "liu"}),
    ("blinded", "message and exponent blinding", {"message_blinding": True, "exponent_blinding": True}),
)

HARDENED = Variant(
    "hardened",
    "modulus blinding, a masked window table and a fault check",
    replace(VARIANTS["blinded"].switches, modulus_blinding=True, masked_table=True, fault_check=True),
)
