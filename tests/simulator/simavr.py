"""simavr's ATmegas, as an independent reference. It needs libsimavr-dev and a C compiler."""

import ctypes
import subprocess
import tempfile
import weakref
from functools import cache
from pathlib import Path

_ROOM = 1 << 16


@cache
def _library():
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder) / "harness.so"
        flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, Path(__file__).with_suffix(".c"), "-lsimavr", "-o", built], check=True)
        library = ctypes.CDLL(str(built))
    library.chip_new.restype = library.chip_memory.restype = ctypes.c_void_p
    library.chip_pulse.restype = ctypes.c_uint64
    return library


class Simavr:
    """Has enough of the Bench protocol for a `Device` to drive it: program, write, read, trigger_cycles.

    That is on the ATmega128, with a UART of the harness. With `own_uart=False`, use `talk` on any ATmega.
    """

    source = "simulated"
    finished = True

    def __init__(self, image=None, own_uart=True):
        self._own_uart = own_uart
        if image:
            self.program(image)

    def program(self, image):
        flash = bytearray(b"\xff" * max(address + len(data) for address, data in image.segments))
        for address, data in image.segments:
            flash[address : address + len(data)] = data
        part = image.chip.part.encode()
        self._chip = ctypes.c_void_p(_library().chip_new(part, bytes(flash), len(flash), self._own_uart))
        for address, data in image.eeprom:
            _library().chip_eeprom(self._chip, data, address, len(data), True)
        weakref.finalize(self, _library().chip_free, self._chip)

    def write(self, data):
        assert len(data) <= _ROOM
        _library().chip_send(self._chip, bytes(data), len(data))

    def read(self):
        reply = ctypes.create_string_buffer(_ROOM)
        size = _library().chip_reply(self._chip, reply)
        assert size >= 0, "the firmware has crashed in simavr"
        return reply.raw[:size]

    def trigger_cycles(self):
        return _library().chip_pulse(self._chip)

    def peak_stack(self):
        return None

    def run_to(self, cycle):
        """Registers, SREG, SP, PC and cycles, at the first instruction boundary from `cycle` on."""
        state = (ctypes.c_uint64 * 36)()
        _library().chip_run_to(self._chip, ctypes.c_uint64(cycle), state)
        return state[:32], *state[32:]

    def interrupts(self, cycles, vectors):
        """The vector and the cycle of each interrupt in the first `cycles`."""
        entries = (ctypes.c_uint64 * _ROOM)()
        count = _library().chip_interrupts(self._chip, ctypes.c_uint64(cycles), vectors, entries, _ROOM)
        return list(zip(entries[:count:2], entries[1:count:2], strict=True))

    def talk(self, data, cycles):
        reply = ctypes.create_string_buffer(_ROOM)
        size = _library().chip_talk(self._chip, data, len(data), ctypes.c_uint64(cycles), reply)
        return reply.raw[:size]

    def eeprom(self, size):
        content = ctypes.create_string_buffer(size)
        _library().chip_eeprom(self._chip, content, 0, size, False)
        return content.raw

    def peek(self, address, size):
        return ctypes.string_at(_library().chip_memory(self._chip) + address, size)
