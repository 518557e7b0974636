"""The table of a config that says what an attack may know of the firmware."""

from typing import Self

from pydantic import model_validator

from ..settings import Settings
from .fields import Fields, find_field
from .hexadecimal import parse_hex

_MODULUS_BITS = range(16, 8193)


class Attack(Settings):
    secret: str | None = None  # the field that holds the exponent; by default the only secret one
    n: str | None = None  # hex: an RSA public key, to confirm an exponent where the outputs cannot
    e: str | None = None

    @property
    def public_key(self) -> tuple[int, int] | None:
        if self.n is None or self.e is None:
            return None
        return parse_hex(self.n, "n"), parse_hex(self.e, "e")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.n is None) != (self.e is None):
            raise ValueError("give both n and e, or neither")
        if key := self.public_key:
            n, e = key
            if n.bit_length() not in _MODULUS_BITS or not (n % 2 and e % 2 and 3 <= e < n):
                raise ValueError(
                    f"n and e must be odd hex numbers, with 3 <= e < n and {_MODULUS_BITS[0]} to "
                    f"{_MODULUS_BITS[-1]} bits in n"
                )
        return self

    def check(self, fields: Fields) -> None:
        """ValueError if it does not suit the fields."""
        try:
            role = None if self.secret is None else find_field(fields, self.secret).role
        except ValueError as error:
            raise ValueError(f"attack.secret: {error}") from None
        if role not in (None, "secret"):
            raise ValueError(f"attack.secret: the role of {self.secret} is {role}; name a secret field")
