"""What an attack may know of a subject: a config's `[attack]` table, which our own firmware fills in too."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..settings import AnyCase, Settings
from .fields import Fields, Role, find_field
from .hexadecimal import parse_hex
from .phases import Span

_MODULUS_BITS = range(16, 8193)

Loop = Literal["left-to-right", "right-to-left", "always", "ladder", "window"]
Number = Annotated[str | None, BeforeValidator(lambda given: f"{given:x}" if type(given) is int else given)]


class Attack(Settings):
    """Numbers in quotes are hex. See docs/attacks.md."""

    secret: str | None = None  # the field that holds the exponent; by default the only secret one
    input: str | None = None  # the field that holds the base; by default the only random one
    function: str | None = None  # that holds the loop, if it is not all that is measured
    calls: str | None = None
    loop: Annotated[Loop | None, AnyCase] = None
    window_bits: int = Field(4, ge=1, le=8)
    bits: int | None = Field(None, ge=16, le=16384)  # that the loop reads, if blinding adds to the secret's
    blinding: list[str] | None = None  # the masks that blind the exponent
    # The loop reads r, where the secret is 2^bits + r, or 2r + 1, modulo the order.
    recoding: Annotated[Literal["top-bit", "odd"] | None, AnyCase] = None
    order: Number = None
    n: Number = None
    e: Number = None
    public_point: str | None = None  # of a P-256 key
    radix_bits: int | None = Field(None, ge=0, le=16384)  # of Montgomery's R; 0 for plain residues
    subtracts_on_carry: bool = False
    crt: bool = False
    fault: str | None = None  # the variable in which a bit is flipped
    control: str | None = None  # the config of an unprotected build

    @property
    def span(self) -> Span:
        return Span.parse(function=self.function, calls=self.calls)

    @property
    def public_key(self) -> tuple[int, int] | None:
        n, e = self.number("n"), self.number("e")
        return (n, e) if n and e else None

    def number(self, key: Literal["n", "e", "order", "public_point"]) -> int | None:
        text = getattr(self, key)
        return None if text is None else parse_hex(text, key)

    def secret_read_as(self, number: int, bits: int) -> int:
        """The secret for which the loop reads this number of so many bits."""
        if not (self.recoding and (order := self.number("order"))):
            return number
        return (2 * number + 1 if self.recoding == "odd" else (1 << bits) + number) % order

    @model_validator(mode="after")
    def _check(self) -> Self:
        n, e, order = self.number("n"), self.number("e"), self.number("order")
        _ = self.number("public_point"), self.span  # which check their keys
        if e is not None and n is None:
            raise ValueError("a public key needs both n and e")
        if n is not None and (n.bit_length() not in _MODULUS_BITS or n % 2 == 0):
            raise ValueError(f"n must be an odd hex number of {_MODULUS_BITS[0]} to {_MODULUS_BITS[-1]} bits")
        if n and e is not None and not (e % 2 and 3 <= e < n):
            raise ValueError("e must be an odd hex number, with 3 <= e < n")
        if n and self.radix_bits and self.radix_bits < n.bit_length():
            raise ValueError(f"radix_bits must be 0, or at least the {n.bit_length()} bits of n")
        if (self.recoding or order is not None) and (order or 0).bit_length() not in _MODULUS_BITS:
            raise ValueError(f"give the group's order, of {_MODULUS_BITS[0]} to {_MODULUS_BITS[-1]} bits")
        return self

    def check(self, fields: Fields) -> None:
        """ValueError if it does not suit the fields."""
        named: list[tuple[str, str | None, Role]] = [
            ("secret", self.secret, "secret"),
            ("input", self.input, "random"),
        ]
        for key, name, wanted in [*named, *(("blinding", each, "mask") for each in self.blinding or ())]:
            try:
                role = wanted if name is None else find_field(fields, name).role
            except ValueError as error:
                raise ValueError(f"attack.{key}: {error}") from None
            if role != wanted:
                raise ValueError(f"attack.{key}: the role of {name} is {role}; name a {wanted} field")
