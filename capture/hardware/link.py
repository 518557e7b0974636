"""The scope's serial port, without the vendor's clients: they wait with no bound, and parse leniently."""

import time
from collections.abc import Callable
from typing import Any

from ..protocol.simpleserial import LinkError
from . import vendor

_BITS_A_BYTE = 10
_WRITE_BYTES = 58  # the package waits without a bound for room for more than this
_QUEUE_BYTES = 200  # the most that a scope holds, to send or received
_LONGEST_ANSWER = 4096  # bytes whose time on the wire is allowed for, besides the time-out
_STALL_SECONDS = 1.0
_POLL_SECONDS = (0.0005, 0.003)  # at 230,400 baud the scope's buffer fills in 5.5 ms


class SerialLink:
    def __init__(self, scope: Any) -> None:
        self._port = port = scope._get_usart()
        self._before = port._baud, port._stopbits, port._parity
        self._baud = 0
        self._buffer = _QUEUE_BYTES if scope.check_feature("SERIAL_200_BUFFER") else 128
        self._answering: float | None = None  # seconds for which the target has been answering the last write

    def set_baud(self, baud: int) -> None:
        port = self._port
        if (self._baud, port._baud, port._stopbits, port._parity) != (baud, baud, 1, "none"):
            port.init(baud)
            self._baud = baud

    def give_back(self) -> None:
        self._port.init(*self._before)

    def write(self, data: bytes) -> None:
        self._answering = None
        with vendor.over_usb():
            for start in range(0, len(data), _WRITE_BYTES):
                if start:  # older scope firmware cannot say how full its queue is
                    time.sleep(self._on_the_wire(_WRITE_BYTES))
                self._await_empty_queue()
                self._port.write(bytearray(data[start : start + _WRITE_BYTES]))

    def read(self, seconds: float, busy: Callable[[], bool] = lambda: False) -> bytes:
        """What has arrived, or nothing after `seconds`, which also bound an answer once it has begun.

        Neither bound holds for as long as `busy` does.
        """
        began = time.monotonic()
        with vendor.over_usb():
            if (self._answering or 0) > seconds + self._on_the_wire(_LONGEST_ANSWER) and not busy():
                raise LinkError(
                    "the target keeps sending, and none of it ends an answer; check that the chip has this "
                    "firmware, and the baud rate"
                )
            while True:
                waited = time.monotonic() - began  # taken before the look, in case the host stalls
                if waiting := self._port.inWaiting():
                    break
                if waited > seconds:
                    if not busy():
                        return b""
                    self._answering = None
                time.sleep(_POLL_SECONDS[waited > 0.05])
            data = bytes(self._port.read(waiting))
        self._answering = 0 if self._answering is None else self._answering + time.monotonic() - began
        if waiting >= self._buffer - 1:
            raise LinkError(
                f"the target sent more than the {self._buffer} bytes that the scope's serial buffer holds; "
                "have it reply in pieces, or lower the baud rate"
            )
        return data

    def flush(self) -> None:
        """Drop what is waiting."""
        self._answering = None
        with vendor.over_usb():
            if waiting := self._port.inWaiting():
                self._port.read(waiting)

    def _await_empty_queue(self) -> None:
        deadline = time.monotonic() + self._on_the_wire(_QUEUE_BYTES) + _STALL_SECONDS
        while self._port.in_waiting_tx():
            if time.monotonic() > deadline:
                raise LinkError("the scope does not send what it is given for the target; plug it in again")
            time.sleep(_POLL_SECONDS[0])

    def _on_the_wire(self, size: int) -> float:
        return size * _BITS_A_BYTE / self._baud
