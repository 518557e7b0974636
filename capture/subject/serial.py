"""The [simpleserial] table: a run as ChipWhisperer's commands."""

from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..bench import Bench
from ..protocol.simpleserial import PAYLOAD_LIMIT, LinkError, SimpleSerial, encode_request
from ..protocol.simpleserial1 import SimpleSerial1, encode_line, has_reply
from ..settings import Settings
from .dialogue import QUIET_SECONDS, Dialogue, Line, Quiet, Turn, bytes_of
from .fields import Fields, Values, find_part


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
    version: Annotated[Literal["1.0", "1.1", "2.1"], BeforeValidator(str)]
    commands: list[Command] = Field(min_length=1, max_length=1000)
    reset: bool = False
    quiet: Quiet = QUIET_SECONDS  # after a command that version 1.0 does not answer

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(command.trigger for command in self.commands) != 1:
            raise ValueError("exactly one command must have trigger = true")
        if self.version != "2.1" and any(command.subcommand for command in self.commands):
            raise ValueError(f"SimpleSerial {self.version} has no subcommands")
        return self

    def uses(self, fields: Fields) -> set[str]:
        """The fields that reach the firmware. Raises ValueError if the commands do not fit the fields."""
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

    def trial(self, fields: Fields, values: Values, public: bytes, randomised: bool) -> Dialogue:
        """`values` are the fields as they are sent, after masking."""
        turns = [
            Turn(self._request(command, fields, values), partial(self._listen, command), command.reply)
            for command in self.commands
        ]
        trigger = [command.trigger for command in self.commands].index(True)
        return Dialogue(turns, trigger, public, randomised, self.reset)

    def _request(self, command: Command, fields: Fields, values: Values) -> bytes:
        data = b"".join(bytes_of(fields, values, text) for text in command.send)
        if self.version == "2.1":
            return encode_request(command.command, command.subcommand, data)
        return encode_line(command.command, data)

    def _listen(self, command: Command, bench: Bench) -> bytes:
        name = f"command {chr(command.command)!r}"
        try:
            reply = self._collect(bench, command.reply)
        except LinkError as error:
            raise LinkError(
                f"{name}: {error}; check the command, its length, and that the firmware speaks "
                f"SimpleSerial {self.version}"
            ) from None
        if len(reply) != command.reply:
            raise LinkError(
                f"{name} was answered with {len(reply)} bytes, and its `reply` is {command.reply}"
            )
        return reply

    def _collect(self, bench: Bench, size: int) -> bytes:
        if self.version == "2.1":
            return SimpleSerial(Line(bench)).collect()
        if self.version == "1.1":
            return SimpleSerial1(Line(bench)).collect()
        if size:
            return SimpleSerial1(Line(bench)).collect_unacknowledged(size)
        if has_reply(answer := bench.settle(self.quiet)):
            raise LinkError(f"it has no `reply`, and the target sent {answer[-80:]!r}")
        return b""
