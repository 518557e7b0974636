"""The commands of our firmware: load, run and fetch."""

import struct
from enum import IntEnum

from ..subject.phases import Span
from .simpleserial import Link, LinkError, SimpleSerial

PIECE_BYTES = 64


class Field(IntEnum):
    """The fields of firmware/src/app/scheme.h."""

    KEY = 0
    VALUE = 1
    BLINDING = 2
    SEED = 3


class Device:
    def __init__(self, link: Link) -> None:
        self._serial = SimpleSerial(link)

    def load(self, field: Field, data: bytes) -> None:
        for offset in range(0, len(data), PIECE_BYTES):
            self._serial.request(
                ord("l"), field, struct.pack("<H", offset) + data[offset : offset + PIECE_BYTES]
            )

    def start(self, span: Span) -> None:
        self._serial.send(ord("x"), 0, struct.pack("<HH", *span.marks))

    def wait(self) -> None:
        self._serial.collect()

    def fetch(self, size: int) -> bytes:
        data = b"".join(
            self._serial.request(
                ord("f"), Field.VALUE, struct.pack("<HB", offset, min(PIECE_BYTES, size - offset))
            )
            for offset in range(0, size, PIECE_BYTES)
        )
        if len(data) != size:
            raise LinkError(f"the target sent {len(data)} bytes of a result that has {size}")
        return data
