"""One run of a user's firmware as SimpleSerial commands."""

import re
from dataclasses import dataclass

from ..bench import Bench
from ..protocol.simpleserial import Link, LinkError, RefusedError, SimpleSerial
from .config import Command, Serial


class SimpleSerial1:
    """A strict client of version 1.1: a letter, hex digits and a newline; `z` and a status acknowledge."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._pending = b""

    def send(self, command: int, subcommand: int, data: bytes) -> None:
        self._link.write(bytes([command]) + data.hex().upper().encode() + b"\n")

    def collect(self) -> bytes:
        """Read up to the acknowledgement, and return the data that came before it."""
        data = b""
        while (reply := self._next_reply())[0] != b"z":
            data += reply[1]
        if len(reply[1]) != 1:
            raise LinkError(f"the target sent an acknowledgement of {len(reply[1])} bytes")
        if status := reply[1][0]:
            raise RefusedError(status)
        return data

    def _next_reply(self) -> tuple[bytes, bytes]:
        while b"\n" not in self._pending:
            if not (received := self._link.read()):
                raise LinkError("the target does not answer")
            self._pending += received
        line, _, self._pending = self._pending.partition(b"\n")
        if not (match := re.fullmatch(rb"(.)((?:[0-9a-fA-F]{2})*)\r?", line)):
            raise LinkError(f"the target sent a line that is not SimpleSerial 1.1: {line[:80]!r}")
        return match[1], bytes.fromhex(match[2].decode())


_CLIENTS: dict[str, type[SimpleSerial1 | SimpleSerial]] = {"1.1": SimpleSerial1, "2.1": SimpleSerial}


@dataclass(frozen=True)
class SerialTrial:
    """The output is the replies to the command that triggers, and to those after it."""

    serial: Serial
    payloads: list[bytes]  # one for each command
    input: bytes
    randomised: bool  # it has masks

    @property
    def output_bytes(self) -> int:
        return sum(command.reply for command in self.serial.commands[self._trigger :])

    def prepare(self, bench: Bench) -> None:
        if bench.source == "simulated":
            bench.read()  # a greeting from start-up; a board's is dropped when it is programmed
        for number in range(self._trigger):
            self._send(bench, number)
            self._collect(bench, self.serial.commands[number])

    def start(self, bench: Bench) -> None:
        self._send(bench, self._trigger)

    def finish(self, bench: Bench) -> bytes:
        output = self._collect(bench, self.serial.commands[self._trigger])
        for number in range(self._trigger + 1, len(self.payloads)):
            self._send(bench, number)
            output += self._collect(bench, self.serial.commands[number])
        return output

    @property
    def _trigger(self) -> int:
        return [command.trigger for command in self.serial.commands].index(True)

    def _send(self, bench: Bench, number: int) -> None:
        command = self.serial.commands[number]
        _CLIENTS[self.serial.version](bench).send(command.command, command.subcommand, self.payloads[number])

    def _collect(self, bench: Bench, command: Command) -> bytes:
        name = f"command {chr(command.command)!r}"
        try:
            reply = _CLIENTS[self.serial.version](bench).collect()
        except LinkError as error:
            raise LinkError(
                f"{name}: {error}; check the command, its length, and that the firmware speaks "
                f"SimpleSerial {self.serial.version}"
            ) from None
        if len(reply) != command.reply:
            raise LinkError(
                f"{name} was answered with {len(reply)} bytes, and its `reply` is {command.reply}"
            )
        return reply
