"""The description of a user's firmware: its fields, and how they reach the code. See docs/own-firmware.md."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ..settings import AnyCase, Settings
from .attack_config import Attack
from .fields import DataField, find_field, find_part
from .fields import Role as Role
from .serial_config import Command as Command
from .serial_config import Serial as Serial
from .serial_config import Uart


class ByValue(Settings):
    value: str


class Call(Settings):
    function: str = Field(min_length=1)
    arguments: list[str | int | ByValue] = Field([])  # a field's name passes the address of its buffer
    outputs: list[str] = Field([])  # fields to read back, beside those whose role is output
    stop_at: str | None = None  # where start-up ends, if it never comes to wait


class FirmwareConfig(Settings):
    elf: str | None = None  # the older name of `image`
    image: str | None = None
    target: str | None = None  # else the image must say
    description: str = ""
    unmodelled: Annotated[Literal["strict", "warn"], AnyCase] = "strict"
    fields: dict[str, DataField] = Field(min_length=1, max_length=256)
    call: Call | None = None
    simpleserial: Serial | None = None
    uart: Uart | None = None
    attack: Attack | None = None
    edge_cases: bool = True  # whether an audit may try secrets such as all zeros

    @property
    def file(self) -> str:
        """The image's path, from the config's folder."""
        return self.image or self.elf or ""

    @property
    def function(self) -> str | None:
        """The function that is measured, unless the firmware has a trigger of its own."""
        return self.call.function if self.call else None

    @property
    def dialogue(self) -> Serial | Uart | None:
        return self.simpleserial or self.uart

    def interface(self, secrets: bool = False) -> dict[str, Any]:
        """JSON values to store with traces. A key at its default is left out, so new keys change nothing."""
        hidden = {} if secrets else {"fields": {name: {"value"} for name in self.named("secret")}}
        return self.model_dump(by_alias=True, exclude_defaults=True, exclude=hidden)

    def field(self, name: str) -> DataField:
        return find_field(self.fields, name)

    def part(self, text: str) -> tuple[str, slice]:
        return find_part(self.fields, text)

    def named(self, *roles: Role) -> list[str]:
        return [name for name, field in self.fields.items() if field.role in roles]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.image) == bool(self.elf):
            raise ValueError('name the firmware once, as image = "firmware.elf"')
        if sum(table is not None for table in (self.call, self.simpleserial, self.uart)) != 1:
            raise ValueError("give either a [call] table, a [simpleserial] table or a [uart] table")
        if self.call:
            used = self._passed(self.call)
        elif self.named("output") or any(field.symbol for field in self.fields.values()):
            raise ValueError("symbols and output fields belong to a [call]; give a command's reply in bytes")
        elif self.dialogue:
            used = self.dialogue.uses(self.fields)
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
        if self.attack:
            self.attack.check(self.fields)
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
