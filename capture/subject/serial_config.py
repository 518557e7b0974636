"""The tables of a config that describe a dialogue over the UART."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..protocol.simpleserial import PAYLOAD_LIMIT
from ..settings import Settings
from .fields import Fields, Values, find_part

if TYPE_CHECKING:
    from .base import Trial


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

    def uses(self, fields: Fields) -> set[str]:
        """The fields that it sends. ValueError if it does not suit them."""
        sent = set()
        for number, command in enumerate(self.commands, 1):
            parts = [find_part(fields, text) for text in command.send]
            if (size := sum(part.stop - part.start for _, part in parts)) > PAYLOAD_LIMIT:
                raise ValueError(
                    f"command {number} sends {size} bytes, and a frame carries {PAYLOAD_LIMIT}; "
                    'send a long field in parts, such as "key[0:64]"'
                )
            sent |= {name for name, _ in parts}
        return sent

    def trial(self, fields: Fields, values: Values, public: bytes, randomised: bool) -> "Trial":
        from .serial import SerialTrial

        payloads = [
            b"".join(values[name][part] for name, part in (find_part(fields, text) for text in command.send))
            for command in self.commands
        ]
        return SerialTrial(self, payloads, public, randomised)


class Uart(Settings):
    """A raw dialogue."""

    def uses(self, fields: Fields) -> set[str]:
        raise ValueError("a [uart] table cannot be run yet")

    def trial(self, fields: Fields, values: Values, public: bytes, randomised: bool) -> "Trial":
        raise NotImplementedError
