"""A client of SimpleSerial 1.0 and 1.1, whose lines are a letter, hex digits and a newline.

Other lines are passed over, since firmware often prints: ChipWhisperer's RSA shows its progress.
"""

import re

from .simpleserial import Link, LinkError, RefusedError, Reply, acknowledged

ACK = ord("z")

_LINE = re.compile(rb"^(.)((?:[0-9a-fA-F]{2})+)\r?\n", re.MULTILINE)
_MOST_BYTES = 3 * 0x10000  # up to the end of a line: a reply of 64 KB in hex, and as much other text
_SHOWN = 80


def encode_line(command: int, data: bytes) -> bytes:
    return bytes([command]) + data.hex().upper().encode() + b"\n"


def has_reply(text: bytes) -> bool:
    return _LINE.search(text) is not None


class SimpleSerial1:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._pending = b""

    def collect(self) -> bytes:
        """Version 1.1: read up to the acknowledgement, and return the data that came before it."""
        data, status = acknowledged(self._next_reply, ACK)
        if status:
            raise RefusedError(status)
        return data

    def collect_unacknowledged(self, size: int) -> bytes:
        """Version 1.0: read lines until they have brought `size` bytes, and any that came with them."""
        data = b""
        while len(data) < size or has_reply(self._pending):
            if (reply := self._next_reply()).command == ACK:
                raise LinkError("the target sent an acknowledgement, as version 1.1 does")
            data += reply.data
        return data

    def _next_reply(self) -> Reply:
        while not (match := _LINE.search(self._pending)):
            try:
                received = self._link.read() if len(self._pending) <= _MOST_BYTES else b""
            except LinkError:
                if not self._pending:  # the bench's own advice is then the better
                    raise
                received = b""
            if not received:
                sent = (
                    f"sent {self._pending[-_SHOWN:]!r}, and no reply" if self._pending else "does not answer"
                )
                raise LinkError(f"the target {sent}")
            self._pending += received
        self._pending = self._pending[match.end() :]
        return Reply(match[1][0], bytes.fromhex(match[2].decode()))
