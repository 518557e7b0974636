"""The description of a user's firmware: its fields, and how they reach the code. See docs/own-firmware.md."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..protocol.simpleserial import PAYLOAD_LIMIT
from ..settings import AnyCase, Settings
from .hexadecimal import parse_hex

Role = Literal["secret", "fixed", "random", "mask", "output"]


class DataField(Settings):
    role: Annotated[Role, AnyCase]
    size: int = Field(alias="bytes", ge=1, le=0x10000)
    value: str | None = None  # hex, in the order in which the bytes are sent
    below: str | None = None  # hex; the field is then a number from 1 up to this one
    order: Annotated[Literal["big", "little"], AnyCase] = "big"  # of that number's bytes
    masked_by: str | None = None
    symbol: str | None = None  # the global variable that holds it, for a call

    @property
    def given(self) -> bytes | None:
        if self.value is None:
            return None
        digits = re.sub(r"^\s*0[xX]|[\s:_]", "", self.value)
        number = parse_hex(self.value, "the value")
        if len(digits) != 2 * self.size:
            raise ValueError(
                f"the value has {len(digits)} hex digits, and {self.size} bytes take {2 * self.size}"
            )
        return number.to_bytes(self.size)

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


class ByValue(Settings):
    value: str


class Call(Settings):
    function: str = Field(min_length=1)
    arguments: list[str | int | ByValue] = Field([])  # a field's name passes the address of its buffer
    outputs: list[str] = Field([])  # fields to read back, beside those whose role is output
    stop_at: str | None = None  # where start-up ends, if it never comes to wait


def _letter(value: Any) -> Any:
    if isinstance(value, str) and len(value) != 1:
        raise ValueError(f'a command is one letter, such as "p", or a number, such as 0x01; not {value!r}')
    return ord(value) if isinstance(value, str) else value


class Command(Settings):
    command: Annotated[int, BeforeValidator(_letter), Field(ge=1, le=255)]
    subcommand: int = Field(0, ge=0, le=255)
    send: list[str] = Field([])  # fields, or parts of them such as "key[0:64]"
    reply: int = Field(0, ge=0, le=0x10000)  # bytes
    trigger: bool = False


class Serial(Settings):
    version: Annotated[Literal["1.1", "2.1"], BeforeValidator(str)]
    commands: list[Command] = Field(min_length=1, max_length=1000)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(command.trigger for command in self.commands) != 1:
            raise ValueError("exactly one command must have trigger = true")
        if self.version == "1.1" and any(command.subcommand for command in self.commands):
            raise ValueError("SimpleSerial 1.1 has no subcommands")
        return self


class FirmwareConfig(Settings):
    elf: str
    target: str
    description: str = ""
    fields: dict[str, DataField] = Field(min_length=1, max_length=256)
    call: Call | None = None
    simpleserial: Serial | None = None
    edge_cases: bool = True  # whether an audit may try secrets such as all zeros

    def field(self, name: str) -> DataField:
        if name not in self.fields:
            raise ValueError(f"there is no field {name!r}; the fields are {', '.join(self.fields)}")
        return self.fields[name]

    def part(self, text: str) -> tuple[str, slice]:
        """The field and the bytes of it that `name` or `name[A:B]` stands for."""
        match = re.fullmatch(r"(.+)\[(\d{0,9}):(\d{0,9})\]", text)
        name = match[1] if match else text
        size = self.field(name).size
        start, stop = (int(match[2] or 0), int(match[3] or size)) if match else (0, size)
        if not start < stop <= size:
            raise ValueError(f"{text} is empty, or runs past the {size} bytes of {name}")
        return name, slice(start, stop)

    def named(self, *roles: Role) -> list[str]:
        return [name for name, field in self.fields.items() if field.role in roles]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.call and not self.simpleserial:
            used = self._passed(self.call)
        elif self.simpleserial and not self.call:
            used = self._sent(self.simpleserial)
        else:
            raise ValueError("give either a [call] table or a [simpleserial] table")
        for name, field in self.fields.items():
            if name not in used:  # a secret that never arrives cannot leak
                raise ValueError(
                    f"the field {name} never reaches the firmware; send it, pass it or remove it"
                )
            if field.masked_by is not None:
                mask = self.field(field.masked_by)
                if (mask.role, mask.size) != ("mask", field.size) or field.role == "mask":
                    raise ValueError(
                        f"{name} must be masked by a mask of {field.size} bytes, and be none itself"
                    )
        return self

    def _passed(self, call: Call) -> set[str]:
        buffers = {name for name, field in self.fields.items() if field.symbol}
        buffers |= {argument for argument in call.arguments if isinstance(argument, str)}
        values = {argument.value for argument in call.arguments if isinstance(argument, ByValue)}
        for name in buffers:
            self.field(name)
        for name in values:
            if self.field(name).size not in (1, 2, 4):
                raise ValueError(f"{name} is passed by value, so it must have 1, 2 or 4 bytes")
        for name in (*call.outputs, *self.named("output")):
            if name not in buffers:
                raise ValueError(f"the output {name} is not one of the call's buffers")
        return buffers | values

    def _sent(self, serial: Serial) -> set[str]:
        if self.named("output") or any(field.symbol for field in self.fields.values()):
            raise ValueError("symbols and output fields belong to a [call]; give a command's reply in bytes")
        sent = set()
        for number, command in enumerate(serial.commands, 1):
            parts = [self.part(text) for text in command.send]
            if (size := sum(part.stop - part.start for _, part in parts)) > PAYLOAD_LIMIT:
                raise ValueError(
                    f"command {number} sends {size} bytes, and a frame carries {PAYLOAD_LIMIT}; "
                    'send a long field in parts, such as "key[0:64]"'
                )
            sent |= {name for name, _ in parts}
        return sent
