"""Setting all that a capture relies on, on a scope in any state, and putting it back afterwards."""

from contextlib import suppress
from operator import attrgetter
from typing import Any

from .clocks import follows_target
from .models import Model

_SERIAL_PINS = {"io.tio1": "serial_rx", "io.tio2": "serial_tx"}
_TRIGGER_PINS = {"io.tio4": "high_z", "trigger.triggers": "tio4"}
_STREAM_SEGMENT = 65_536  # the package's default, for which the stream rates are published


class Loan:
    """Settings are named by their path from the scope, and are put back in the reverse order."""

    def __init__(self, device: Any, model: Model) -> None:
        self._device, self._model = device, model
        self._before: dict[str, Any] = {}
        self._changed = False

    def take(self) -> bool:
        """One plain capture at each rising edge, of a target that runs undisturbed. Say if that is new."""
        self._changed = False
        if self._model.has_fpga:
            self._take_capture()
            self._take_trigger()
            self._take_pins()
        else:
            self._note("adc.samples")
            self._set({"glitch.repeat": 0})
            io = self._device.io
            io.nrst = io.pdic = io.pdid = "high_z"  # a Nano cannot say what they were
        return self._changed

    def take_usual_pins(self, serial: bool) -> bool:
        """The wiring of a CW308 target, in place of the user's. Say if that is new."""
        self._changed = False
        if self._model.has_fpga:
            self._set(_SERIAL_PINS | _TRIGGER_PINS if serial else _TRIGGER_PINS)
        return self._changed

    def give_back(self) -> None:
        for path, value in reversed(self._before.items()):
            with suppress(Exception):  # it may be unplugged
                if self._read(path) != value:
                    self._write(path, value)

    def _take_capture(self) -> None:
        if self._model.family == "husky":
            self._note("adc.clip_errors_disabled")  # both test modes overwrite this and the next
            self._set(
                {
                    "adc.lo_gain_errors_disabled": False,
                    "adc.test_mode": False,
                    "ADS4128.mode": "normal",
                    "adc.segments": 1,
                    "adc.segment_cycle_counter_en": False,
                    "adc.stream_segment_size": _STREAM_SEGMENT,
                    "adc.stream_segment_threshold": _STREAM_SEGMENT,
                }
            )
        else:
            self._set({"adc.fifo_fill_mode": "normal"})
        self._set({"adc.presamples": 0, "adc.basic_mode": "rising_edge"})
        self._note("adc.samples", "adc.offset", "adc.decimate", "adc.timeout", "adc.stream_mode")
        gain = self._device.gain
        gain.mode = gain.mode  # until this is set, the package works out `db` as if it were "high"

    def _take_trigger(self) -> None:
        if self._model.family == "husky":
            self._set({"trigger.sequencer_enabled": False})
        if self._model.family != "lite":
            self._set({"trigger.module": "basic"})

    def _take_pins(self) -> None:
        """A board of the user's may be wired otherwise, so their pins stay if they could work."""
        io = self._device.io
        if self._model.family == "husky" and self._device.userio.mode.startswith("target_debug"):
            self._set({"userio.mode": "normal"})  # it takes over the programming lines
        self._set({"io.glitch_hp": False, "io.glitch_lp": False, "io.target_pwr": True})
        self._set({"io.nrst": "high_z", "io.pdic": "high_z", "io.pdid": "high_z"})
        if io.hs2 == "glitch" or not follows_target(self._device, self._model):
            self._set({"io.hs2": "clkgen"})
        if (
            not {"serial_rx", "serial_tx"} <= {io.tio1, io.tio2, io.tio3, io.tio4}
            and io.tio3 != "serial_tx_rx"
        ):
            self._set(_SERIAL_PINS)
        triggers = self._device.trigger.triggers.split()
        driven = (pin.startswith("tio") and getattr(io, pin) != "high_z" for pin in triggers)
        if not triggers or "nrst" in triggers or any(driven):
            self._set(_TRIGGER_PINS)

    def _note(self, *paths: str) -> None:
        """These are set for each capture."""
        for path in paths:
            self._before.setdefault(path, self._read(path))

    def _set(self, values: dict[str, Any]) -> None:
        for path, value in values.items():
            self._note(path)
            if (now := self._read(path)) != value:
                self._before[path], self._changed = now, True
                self._write(path, value)

    def _read(self, path: str) -> Any:
        return attrgetter(path)(self._device)

    def _write(self, path: str, value: Any) -> None:
        part, name = path.split(".")
        setattr(getattr(self._device, part), name, value)
