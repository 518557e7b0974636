"""The named byte fields of a user's firmware, as a config gives them."""

import re
from collections.abc import Mapping
from random import Random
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
    symbol: str | None = None  # the global variable or constant that holds it
    address: int | None = Field(None, ge=0)  # in place of a symbol
    memory: Annotated[Literal["ram", "flash", "eeprom"], AnyCase] = "ram"  # that the address is in
    bits: int | None = Field(None, ge=1)  # it is a number from 0 with this many bits, such as a bool

    @property
    def is_placed(self) -> bool:
        return self.symbol is not None or self.address is not None

    @property
    def given(self) -> bytes | None:
        return None if self.value is None else hex_bytes(self.value, self.size, "the value")

    @property
    def numbers(self) -> range:
        if self.below is not None:
            return range(1, parse_hex(self.below, "below"))
        return range(2 ** (self.bits or 8 * self.size))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.role == "fixed" and self.value is None:
            raise ValueError("a fixed field needs a value")
        if self.role == "mask" and self.value is not None:
            raise ValueError("a mask is fresh in every run, so it takes no value")
        if self.symbol is not None and self.address is not None:
            raise ValueError("give a symbol or an address, not both")
        if self.memory != "ram" and self.address is None:
            raise ValueError("memory belongs to an address; the image says where a symbol lies")
        if self.bits and (self.below is not None or self.bits > 8 * self.size):
            raise ValueError(f"bits must be at most {8 * self.size}, and cannot be given with below")
        if not self.numbers.start + 2 <= self.numbers.stop <= 256**self.size:
            raise ValueError(f"below must be at least 3, and fit {self.size} bytes")
        if self.given is not None and int.from_bytes(self.given, self.order) not in self.numbers:
            limit = f"fit {self.bits} bits" if self.bits else "be at least 1 and less than below"
            raise ValueError(f"the value must {limit}")
        return self


Fields = Mapping[str, DataField]


def find_field(fields: Fields, name: str) -> DataField:
    if name not in fields:
        known = f"the fields are {', '.join(fields)}" if fields else "describe it under [fields]"
        raise ValueError(f"there is no field {name!r}; {known}")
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


def any_values(fields: Fields) -> dict[str, bytes]:
    """Those that are given, zeros for outputs, and for the rest the same random ones every time."""
    values, rng = {}, Random(0)
    for name, field in fields.items():
        number = 0 if field.role == "output" else rng.randrange(field.numbers.start, field.numbers.stop)
        values[name] = field.given or number.to_bytes(field.size, field.order)
    return values


def masked(fields: Fields, values: Values) -> dict[str, bytes]:
    """The values as they reach the firmware."""
    return {
        name: _xor(values[name], values[field.masked_by]) if field.masked_by else values[name]
        for name, field in fields.items()
    }


def _xor(a: bytes, b: bytes) -> bytes:
    return (int.from_bytes(a) ^ int.from_bytes(b)).to_bytes(len(a))
