"""A strict SimpleSerial 2.1 client: whatever is not a clean reply raises."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from cobs import cobs

from ..errors import BenchError

PAYLOAD_LIMIT = 249
ACK = ord("e")

_STATUSES = {
    1: "unknown command",
    2: "bad CRC",
    3: "time-out",
    4: "bad length",
    5: "zero byte in a frame",
    0x12: "its fault check failed, so it withheld the result",
}


class Link(Protocol):
    """The serial half of a bench."""

    def write(self, data: bytes) -> None: ...

    def read(self) -> bytes: ...


class Reply(NamedTuple):
    command: int
    data: bytes


class LinkError(BenchError):
    """A frame was lost or damaged on the wire; the same request may well work again."""


class RefusedError(BenchError):
    """The target understood a request and answered with an error status."""

    def __init__(self, status: int) -> None:
        super().__init__(f"the target refused a command: {_STATUSES.get(status, f'status {status:#04x}')}")
        self.status = status


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = (crc << 1 ^ 0x4D * (crc >> 7)) & 0xFF
    return crc


_CRC_TABLE = bytes(map(_crc_of_byte, range(256)))


def crc8(data: bytes) -> int:
    crc = 0
    for byte in data:
        crc = _CRC_TABLE[crc ^ byte]
    return crc


def encode_request(command: int, subcommand: int, data: bytes) -> bytes:
    if len(data) > PAYLOAD_LIMIT:
        raise ValueError(f"a frame carries at most {PAYLOAD_LIMIT} bytes, not {len(data)}")
    body = bytes([command, subcommand, len(data)]) + data
    return bytes(cobs.encode(body + bytes([crc8(body)]))) + b"\0"


def decode_reply(frame: bytes) -> Reply:
    """`frame` comes without its delimiter."""
    try:
        body = cobs.decode(frame)
    except cobs.DecodeError:
        raise LinkError(f"the target sent a damaged frame: {frame.hex()}") from None
    if len(body) < 3 or body[1] != len(body) - 3:
        raise LinkError(f"the target sent a frame of the wrong length: {frame.hex()}")
    if crc8(body[:-1]) != body[-1]:
        raise LinkError(f"the target sent a frame with a bad CRC: {frame.hex()}")
    return Reply(body[0], body[2:-1])


def acknowledged(next_reply: Callable[[], Reply], ack: int) -> tuple[bytes, int]:
    """The data of the replies before the acknowledgement, and its status."""
    data = b""
    while (reply := next_reply()).command != ack:
        data += reply.data
    if len(reply.data) != 1:
        raise LinkError(f"the target sent an acknowledgement of {len(reply.data)} bytes")
    return data, reply.data[0]


class SimpleSerial:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._pending = b""

    def send(self, command: int, subcommand: int = 0, data: bytes = b"") -> None:
        self._link.write(encode_request(command, subcommand, data))

    def collect(self) -> bytes:
        """Read up to the acknowledgement, and return the data that came before it."""
        data, status = acknowledged(self._next_reply, ACK)
        if status in (2, 5):
            raise LinkError(f"a request was damaged on its way to the target: {_STATUSES[status]}")
        if status:
            raise RefusedError(status)
        return data

    def request(self, command: int, subcommand: int = 0, data: bytes = b"") -> bytes:
        self.send(command, subcommand, data)
        return self.collect()

    def _next_reply(self) -> Reply:
        while b"\0" not in self._pending:
            if not (received := self._link.read()):
                raise LinkError("the target does not answer")
            self._pending += received
        frame, _, self._pending = self._pending.partition(b"\0")
        return decode_reply(frame)
