"""The named byte fields of a user's firmware, as a config gives them."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..settings import AnyCase, Settings
from .hexadecimal import parse_hex

Role = Literal["secret", "fixed", "random", "mask", "output"]
Values = Mapping[str, bytes]  # by field


def hex_bytes(text: str, size: int, what: str) -> bytes:
    digits = re.sub(r"^\s*0[xX]|[\s:_]", "", text)
    number = parse_hex(text, what)
    if len(digits) != 2 * size:
        raise ValueError(f"{what} has {len(digits)} hex digits, and {size} bytes take {2 * size}")
    return number.to_bytes(size)


class DataField(Settings):
    role: Annotated[Role, AnyCase]
    size: int = Field(alias="bytes", ge=1, le=0x10000)
    value: str | None = None  # hex, in the order in which the bytes are sent
    below: str | None = None  # hex; the field is then a number from 1 up to this one
    order: Annotated[Literal["big", "little"], AnyCase] = "big"  # of that number's bytes
    masked_by: str | None = None
    symbol: str | None = None  # the global variable that holds it

    @property
    def given(self) -> bytes | None:
        return None if self.value is None else hex_bytes(self.value, self.size, "the value")

    @property
    def numbers(self) -> range:
        return range(256**self.size) if self.below is None else range(1, parse_hex(self.below, "below"))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.role == "fixed" and self.value is None:
            raise ValueError("a fixed field needs a value")
        if self.role == "mask" and self.value is not None:
            raise ValueError("a mask is fresh in every run, so it takes no value")
        if not self.numbers.start + 2 <= self.numbers.stop <= 256**self.size:
            raise ValueError(f"below must be at least 3, and fit {self.size} bytes")
        if self.given is not None and int.from_bytes(self.given, self.order) not in self.numbers:
            raise ValueError("the value must be at least 1 and less than below")
        return self


Fields = Mapping[str, DataField]


def find_field(fields: Fields, name: str) -> DataField:
    if name not in fields:
        raise ValueError(f"there is no field {name!r}; the fields are {', '.join(fields)}")
    return fields[name]


def find_part(fields: Fields, text: str) -> tuple[str, slice]:
    """The field and the bytes of it that `name` or `name[A:B]` stands for."""
    match = re.fullmatch(r"(.+)\[(\d{0,9}):(\d{0,9})\]", text)
    name = match[1] if match else text
    size = find_field(fields, name).size
    start, stop = (int(match[2] or 0), int(match[3] or size)) if match else (0, size)
    if not start < stop <= size:
        raise ValueError(f"{text} is empty, or runs past the {size} bytes of {name}")
    return name, slice(start, stop)


def masked(fields: Fields, values: Values) -> dict[str, bytes]:
    """The values as they reach the firmware."""
    return {
        name: _xor(values[name], values[field.masked_by]) if field.masked_by else values[name]
        for name, field in fields.items()
    }


def _xor(a: bytes, b: bytes) -> bytes:
    return (int.from_bytes(a) ^ int.from_bytes(b)).to_bytes(len(a))
