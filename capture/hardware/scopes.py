"""One capture on a scope, with every check that its package leaves to the caller."""

import logging
import time
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import InputError

from ..errors import BadTraceError, BenchError, NoTriggerError
from . import vendor
from .clocks import Clocks
from .models import Model

_COUNTER = 1 << 32
_FEWEST_SAMPLES = 96  # very short captures are unreliable, so more are taken and cut
_READ_SECONDS = 1.0  # for a capture that has ended to reach the host
_STREAM_LEAD_SECONDS = 0.05  # for the package's thread to be reading before samples flow
_GIVE_UP_SECONDS = 0.05  # for a stream that nobody wants
_UNREPORTED_SAMPLES = 45  # by which the package understates the buffer of a Lite or Pro
_BLOCK_SAMPLES = 3072  # a Pro streams whole blocks of 4,096 bytes
_SPARE_SAMPLES = 12  # the package makes too little room for a Pro's stream at some lengths, by a word or two
_ARMED, _WAITING = 0x08, 0x01  # bits of the FPGA's settings and of its status

_NO_TRIGGER = (
    "the scope saw no trigger; check that GPIO4 reaches it, and that any --iterations lie inside the loop"
)

_log = logging.getLogger(__name__)


class Shot(NamedTuple):
    """So many samples, `step` ADC clocks apart, from `offset` ADC clocks after the trigger."""

    offset: int
    samples: int
    step: int
    streamed: bool = False


def disarm(device: Any) -> None:
    """End any capture. Arming a scope that is still armed does nothing, and leaves the old samples in it."""
    if not hasattr(device, "sc"):  # a Nano starts afresh whenever it is armed
        return
    adc, fpga = device.adc, device.sc
    if adc.stream_mode and fpga.serial.streamModeCaptureStream and fpga.settings(use_cached=True) & _ARMED:
        timeout, adc.timeout = adc.timeout, _GIVE_UP_SECONDS
        _capture(device)  # nothing else ends the package's thread
        adc.timeout = timeout
    fpga.arm(False)
    # Until a trigger ends the wait, a Lite or Pro will not clear its buffer again.
    if fpga.getStatus() & _WAITING:
        fpga.triggerNow()


def _capture(device: Any) -> list[str]:
    """What went wrong. After a time-out the package forces a trigger, and the samples look plausible."""
    with vendor.complaints() as complaints:
        try:
            failed = device.capture(poll_done=True)
        except (TypeError, ValueError, IndexError) as error:  # from unpacking a damaged transfer
            failed = True
            complaints.append(vendor.describe(error))
    return complaints[:1] or (["it timed out"] if failed else [])


class Scope(ABC):
    def __init__(self, device: Any, model: Model, clocks: Clocks) -> None:
        self.device, self.model, self.clocks, self.buffer = device, model, clocks, model.buffer

    @property
    def adc_bits(self) -> int:
        return self.model.adc_bits[0]

    @property
    def gain_db(self) -> float | None:
        return None

    @property
    @abstractmethod
    def against_clipping(self) -> str:
        """What the user can do."""

    @property
    def triggered(self) -> bool:
        return False

    def counter(self) -> int:
        """ADC clocks for which the trigger has been high since some earlier time. Zero if it is unknown."""
        return 0

    def awaits_end_of_pulse(self, shot: Shot) -> bool:
        """Once armed: whether the run is still to come or under way, as far as the scope can tell."""
        return False

    @abstractmethod
    def holds(self, start: int, step: int) -> int:
        """How many samples its buffer holds of a trace that has them `step` apart, from number `start` on."""

    @abstractmethod
    def arm(self, shot: Shot, seconds: float) -> None:
        """`seconds` is the longest that the run may take."""

    @abstractmethod
    def read(self, shot: Shot) -> tuple[NDArray[np.int16], int | None]:
        """Once the run is over: the samples, and for how many ADC clocks the trigger was high."""

    def abandon(self) -> None:
        """End a capture whose samples nobody wants."""
        disarm(self.device)

    def _codes(self, count: int) -> NDArray[np.int16]:
        codes = self.device.get_last_trace(as_int=True)
        if codes is None or len(codes) != count:
            raise BadTraceError(f"the scope returned {0 if codes is None else len(codes)} of {count} samples")
        return np.array(codes, np.int16)


class NanoScope(Scope):
    """It has no offset and no decimation, so the host drops the samples that those would."""

    @property
    def against_clipping(self) -> str:
        return "that depends on the phase between a Nano's clocks, so plug it in again for another"

    def holds(self, start: int, step: int) -> int:
        return max(0, -(-self.buffer // step) - start)

    def arm(self, shot: Shot, seconds: float) -> None:
        self.device.adc.samples = self._length(shot)
        self.device.arm()

    def read(self, shot: Shot) -> tuple[NDArray[np.int16], None]:
        with vendor.complaints():
            if self.device.capture():  # and the last trace is then the one before
                raise NoTriggerError(_NO_TRIGGER)
        return self._codes(self._length(shot))[shot.offset :: shot.step][: shot.samples], None

    @staticmethod
    def _length(shot: Shot) -> int:
        return max(shot.offset + (shot.samples - 1) * shot.step + 1, _FEWEST_SAMPLES)


class FpgaScope(Scope):
    """The Lite, the Pro and the Huskies."""

    def __init__(self, device: Any, model: Model, clocks: Clocks) -> None:
        super().__init__(device, model, clocks)
        self._husky = model.family == "husky"
        self.buffer = min(model.buffer, device.adc.oa.hwMaxSamples)
        self._counted = 0  # before the run
        self._armed_at = 0.0
        self._warned = False
        self._always_overflows: bool | None = None  # a Pro, after a stream

    @property
    def adc_bits(self) -> int:
        return int(self.device.adc.bits_per_sample) if self._husky else super().adc_bits

    @property
    def against_clipping(self) -> str:
        return f"lower the gain ({self._gain_setting})"

    @property
    def gain_db(self) -> float:
        return round(float(self.device.gain.db), 2)

    @property
    def triggered(self) -> bool:
        return bool(self.device.adc.state)

    def counter(self) -> int:
        return int(self.device.adc.trig_count)

    def awaits_end_of_pulse(self, shot: Shot) -> bool:
        if shot.streamed:  # reading a register would spoil the stream
            return time.monotonic() - self._armed_at < _STREAM_LEAD_SECONDS + self._seconds(self._lasts(shot))
        return self.counter() == self._counted or self.triggered

    def holds(self, start: int, step: int) -> int:
        if start * step >= _COUNTER:
            raise InputError("the window starts later than the scope can wait; move it with --iterations")
        return self.buffer

    def arm(self, shot: Shot, seconds: float) -> None:
        adc = self.device.adc
        if self.triggered:
            raise BadTraceError("the trigger is high before the run starts; check what drives GPIO4")
        if shot.streamed and not self._husky and self._always_overflows is None:
            self._always_overflows = self._overflows_after_a_stream()
        if adc.stream_mode:
            adc.stream_mode = False
        if shot.streamed:
            self._zero_counter()
        adc.decimate, adc.offset, adc.samples = shot.step, shot.offset, self._asked(shot)
        if self._husky:
            adc.errors = 0
        if shot.streamed:
            adc.stream_mode = True
            adc.timeout = seconds + self._seconds(self._lasts(shot))  # fixed by `arm`
        self._armed_at = time.monotonic()
        self.device.arm()
        # Arming should zero the count, but on a Lite or a Pro it sometimes goes on from the run before.
        self._counted = 0 if shot.streamed else self.counter()
        if shot.streamed:
            time.sleep(_STREAM_LEAD_SECONDS)

    def read(self, shot: Shot) -> tuple[NDArray[np.int16], int]:
        elapsed = time.monotonic() - self._armed_at
        if shot.streamed:
            self.device.adc.timeout = _READ_SECONDS + self._seconds(self._lasts(shot))
        else:
            self._await_buffer(shot)
        faults = _capture(self.device)
        pulse = self._pulse()
        if not pulse:
            raise NoTriggerError(_NO_TRIGGER)
        if faults := self._flags(shot, failed=bool(faults)) + faults:
            advice = '; try another USB port, or coverage = "tile" or "decimate"' if shot.streamed else ""
            raise BadTraceError(f"the scope's capture failed ({'; '.join(faults)}){advice}")
        if self.triggered:
            raise BadTraceError(
                "the trigger is still high after the target's answer; check GPIO4, and that the firmware "
                "lowers it, since a board cannot time a run otherwise"
            )
        if not self.clocks.locked():
            raise BadTraceError("the scope's ADC clock lost its lock")
        if elapsed > self._seconds(_COUNTER + pulse):
            raise BenchError("the run is too long for the scope's trigger count; lower its ADC clock")
        if self._seconds(pulse) > 1.05 * elapsed + 0.01:
            raise BadTraceError("the scope's trigger count is stale: it is longer than the run took")
        return self._codes(self._asked(shot))[: shot.samples], pulse

    @property
    def _gain_setting(self) -> str:
        return "gain_db" if self.clocks.ours else "scope.gain.db"

    def _asked(self, shot: Shot) -> int:
        spare = _SPARE_SAMPLES if shot.streamed and not self._husky else 0
        return max(shot.samples, _FEWEST_SAMPLES) + spare

    def _lasts(self, shot: Shot) -> int:
        """ADC clocks from the trigger until the samples can be had."""
        if self._husky:
            samples = self._asked(shot)
        elif shot.streamed:
            samples = self._asked(shot) + _BLOCK_SAMPLES
        else:  # a Lite or Pro fills its whole buffer, however few samples are asked for
            samples = self.device.adc.oa.hwMaxSamples + _UNREPORTED_SAMPLES
        return shot.offset + samples * shot.step

    def _await_buffer(self, shot: Shot) -> None:
        """The package's own wait makes no allowance for decimation, and has no end if the ADC clock stops."""
        if pulse := self._pulse():
            time.sleep(1.01 * self._seconds(max(0, self._lasts(shot) - pulse)))
        if self.device.sc.getStatus() & _WAITING:
            raise NoTriggerError(_NO_TRIGGER)
        self.device.adc.timeout = _READ_SECONDS

    def _flags(self, shot: Shot, failed: bool) -> list[str]:
        adc = self.device.adc
        if not self._husky:
            telling = shot.streamed and (failed or not self._always_overflows)
            return ["the stream overflowed"] if telling and adc.fifoOverflow() else []
        flags = [flag for flag in map(str.strip, (adc.errors or "").split(",")) if flag]
        if "gain too low error" in flags and shot.samples > 1 and not self._warned:
            _log.warning(
                "the signal uses little of the ADC's range; check the SMA cable, or raise %s",
                self._gain_setting,
            )
            self._warned = True
        # The clipping flag also covers samples past the trigger's end; the bench checks those that it keeps.
        return [flag for flag in flags if flag not in ("gain too low error", "ADC clipped")]

    def _overflows_after_a_stream(self) -> bool:
        """Try a stream that is too short to overflow while it is read.

        A Pro's FPGA samples until it is disarmed, so its flag also rises once the host has all it wants,
        and only a short transfer shows an overflow. But its controller is not published, and may read on.
        """
        adc = self.device.adc
        adc.decimate, adc.offset, adc.samples = 1, 0, _FEWEST_SAMPLES
        adc.stream_mode, adc.timeout = True, _READ_SECONDS
        self.device.arm()
        time.sleep(_STREAM_LEAD_SECONDS)
        self.device.sc.triggerNow()
        time.sleep(self._seconds(2 * self.buffer))
        _capture(self.device)
        return bool(adc.fifoOverflow())

    def _zero_counter(self) -> None:
        """The count cannot be read once a stream is armed, so it must be known to start from zero."""
        for _ in range(5):
            if not self.counter():
                return
            self.device.sc.arm(True)
            self.abandon()
        raise BadTraceError("the scope's trigger count is stale and will not clear; plug the scope in again")

    def _pulse(self) -> int:
        return (self.counter() - self._counted) % _COUNTER

    def _seconds(self, adc_clocks: int) -> float:
        return adc_clocks / (self.clocks.hz * self.clocks.multiple)
