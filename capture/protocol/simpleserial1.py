"""A strict client of SimpleSerial 1.0 and 1.1, whose lines are a letter, hex digits and a newline."""

import re

from .simpleserial import Link, LinkError, RefusedError, Reply

ACK = ord("z")

_LONGEST_LINE = 2 * 0x10000 + 2  # a reply of 64 KB, with its letter and a carriage return


def encode_line(command: int, data: bytes) -> bytes:
    return bytes([command]) + data.hex().upper().encode() + b"\n"


class SimpleSerial1:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._pending = b""

    def collect(self) -> bytes:
        """Version 1.1: read up to the acknowledgement, and return the data that came before it."""
        data = b""
        while (reply := self._next_reply()).command != ACK:
            data += reply.data
        if len(reply.data) != 1:
            raise LinkError(f"the target sent an acknowledgement of {len(reply.data)} bytes")
        if status := reply.data[0]:
            raise RefusedError(status)
        return data

    def collect_unacknowledged(self, size: int) -> bytes:
        """Version 1.0: read lines until they have brought `size` bytes, and any that came with them."""
        data = b""
        while len(data) < size or self._pending:
            if (reply := self._next_reply()).command == ACK:
                raise LinkError("the target sent an acknowledgement, as version 1.1 does")
            data += reply.data
        return data

    def _next_reply(self) -> Reply:
        while b"\n" not in self._pending and len(self._pending) <= _LONGEST_LINE:
            if not (received := self._link.read()):
                raise LinkError("the target does not answer")
            self._pending += received
        line, _, self._pending = self._pending.partition(b"\n")
        if not (match := re.fullmatch(rb"(.)((?:[0-9a-fA-F]{2})*)\r?", line)):
            raise LinkError(f"the target sent a line that is not SimpleSerial 1: {line[:80]!r}")
        return Reply(match[1][0], bytes.fromhex(match[2].decode()))
