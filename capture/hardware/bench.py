"""A ChipWhisperer and its target as a bench."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from leaklab.firmware import Image
from leaklab.traces import InputError, Source, Window

from ..bench import Acquisition
from ..board import Aim, Board
from ..errors import BadTraceError, BenchError, DisconnectedError, NoTriggerError
from ..protocol.simpleserial import LinkError
from ..recording.campaign import Campaign
from ..recording.runs import samples_in
from ..simulator import SimulatorBench
from ..simulator.calls import StagedImage
from ..subject.trial import Trial
from . import vendor
from .connection import Connection
from .coverage import Planner
from .programmers import choose_programmer, write_image
from .scopes import Scope, Shot
from .settings import ChipWhispererSettings
from .stepping import can_step, step_towards

_RESET_SECONDS = 0.05
_START_UP_SECONDS = 0.15

_log = logging.getLogger(__name__)


@dataclass
class _Capture:
    acquisition: Acquisition
    shot: Shot
    began: float
    answered: bool = False


class ChipWhispererBench(Board):
    """Opens the scope that `settings` name, or takes `scope`, which the user has set up.

    Closing it frees the scope. If it is used after that, it connects and programs the target again.
    """

    source: Source = "measured"
    workers = 1
    finished = True  # a real target cannot be halted

    def __init__(self, settings: ChipWhispererSettings | None = None, scope: Any = None) -> None:
        self._settings = settings or ChipWhispererSettings()
        self.retries = self._settings.retries
        self._users_scope = scope
        self._connection = Connection(self._settings, scope)
        self._image: Image | None = None
        self._capture: _Capture | None = None
        self._unread = b""
        self._astray = False  # the target may be in the middle of a frame or a run
        self._cycles: int | None = None
        self._counter = 0
        self._longest_run: float | None = None  # seconds, with this image
        self._sent_at = 0.0
        self._heard = self._pulsed = False  # through this connection's serial and trigger pins
        self._clipped = self._sampled = False  # in the last run; in this capture, without a fault
        self._timing_only: Acquisition | None = None
        self._twin = None if self._connection.scope.model.has_fpga else SimulatorBench()
        if self._twin:
            _log.warning(
                "the Nano cannot time the trigger: cycle counts and the ends of traces are simulated"
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._disarm()
        self._connection.close()

    @property
    def clock_hz(self) -> float:
        return self._connection.scope.clocks.hz

    def settings(self) -> dict[str, Any]:
        with self._connected() as connection:
            scope = connection.scope
            return {
                "bench": "chipwhisperer",
                "scope": scope.model.name,
                "serial_number": connection.serial_number,
                "adc_bits": scope.adc_bits,
                "gain_db": scope.gain_db,
                "clock_hz": scope.clocks.hz,
                "image_verified": self._settings.programmer != "none",
                "cycle_counts": "simulated" if self._twin else "measured",
            }

    def program(self, image: Image) -> None:
        """An image that is already on the chip is not written again."""
        if image.chip.is_bare:
            raise InputError(f"the bare {image.chip.target} is only simulated; set `target` to your board")
        if isinstance(image, StagedImage) and image.pinless:
            raise InputError('only the simulator can do with trigger = "none"; a scope needs a pin')
        if image.chip.added_ram:
            raise InputError("only the simulator can enlarge a chip's RAM; remove `ram` from the config")
        if image.eeprom and self._settings.programmer != "none":
            _log.warning("the image has EEPROM contents, which you must write yourself")
        previous = self._image
        if previous and previous.digest != image.digest:
            if self._settings.programmer == "none":
                raise InputError('this needs a second image on the chip, which programmer = "none" forbids')
            self._longest_run = None
        self._image = None
        connection = self._reconnect()
        with self._connected():
            upset = self._users_scope is not None and connection.take()  # they may have used it meanwhile
        connection.scope.clocks.require_fit(image)
        if new := connection.on_chip != image.digest:
            programmer = choose_programmer(image.chip, connection.scope.model, self._settings)
            connection.on_chip = None
            if programmer != "none":
                write_image(image, programmer, connection.scope.device, self._settings)
        if new or upset:
            with self._connected():
                self._restart(image)
        connection.on_chip, self._image = image.digest, image

    def fork(self) -> Self:
        return self

    def write(self, data: bytes) -> None:
        with self._connected() as connection:
            if not self._capture:
                self._note_pulse()
            connection.link.write(data)
        self._sent_at = time.monotonic()
        if self._twin and self._image:
            self._twin.write(data)
            self._twin.read()

    def read(self) -> bytes:
        if self._unread:
            data, self._unread = self._unread, b""
            return data
        settings, capture = self._settings, self._capture
        with self._connected() as connection:
            if capture is None:
                seconds, deadline = settings.reply_timeout, self._sent_at + settings.run_timeout
                data = connection.link.read(
                    seconds, lambda: connection.scope.triggered and time.monotonic() < deadline
                )
            else:
                seconds = self._patience()
                data = connection.link.read(seconds)
                capture.answered = True
        if not data:
            self._longest_run = None
            setting = "run_timeout" if capture else "reply_timeout"
            raise LinkError(
                f"the target does not answer within {seconds:.3g} s; check the 20-pin cable, the CW308's "
                f"power and clock jumper and the baud rate, or raise {setting}"
            )
        self._heard = True
        return data

    def settle(self, seconds: float) -> bytes:
        data, self._unread = self._unread, b""
        capture = self._capture
        deadline = time.monotonic() + (self._patience() if capture else self._settings.run_timeout)
        with self._connected() as connection:
            scope = connection.scope

            def busy() -> bool:
                if time.monotonic() > deadline:
                    return False
                if capture:
                    return not capture.answered and scope.awaits_end_of_pulse(capture.shot)
                return scope.triggered

            while received := connection.link.read(seconds, busy):
                data += received
        if capture:
            capture.answered = True
        return data

    def restart(self) -> None:
        if self._image:
            with self._connected():
                self._restart(self._image, listen=True)

    def arm(self, acquisition: Acquisition) -> None:
        self._disarm()
        self._tune(acquisition.samples_per_cycle)
        piece = self._planner.piece(acquisition, self._cycles or 0)
        window, rate = piece.window, piece.samples_per_cycle
        assert window.stop is not None
        if acquisition.window.stop not in (None, window.stop):
            raise InputError(
                f"one run cannot record the window {acquisition.window}; `run_trial` can tile it"
            )
        with self._connected() as connection:
            step, count = connection.scope.clocks.sampling(rate).step, int(window.stop - window.start)
            streamed = count > self._planner.buffered(window.start, rate)
            shot = Shot(int(window.start) * step, count, step, streamed)
            self._capture = _Capture(acquisition, shot, time.monotonic())
            connection.scope.arm(shot, self._patience())

    def samples(self) -> Iterator[NDArray[np.int16]]:
        if (capture := self._capture) is None:
            raise BenchError("the bench is not armed")
        if not capture.answered:
            self._unread = self.read()
        self._longest_run = max(self._longest_run or 0, time.monotonic() - capture.began)
        with self._connected() as connection:
            scope = connection.scope
            codes, pulse = scope.read(capture.shot)
            self._capture, self._counter, self._pulsed = None, scope.counter(), True
        self._cycles = self.trigger_cycles() if pulse is None else round(pulse / scope.clocks.multiple)
        acquisition = capture.acquisition
        codes = codes[: samples_in(acquisition.window, self._cycles, acquisition.samples_per_cycle)]
        if len(codes) and acquisition is not self._timing_only:
            self._check_signal(codes, scope)
            self._sampled = True
            yield codes

    def trigger_cycles(self) -> int:
        if self._twin:
            return self._twin.trigger_cycles()
        with self._connected():
            self._note_pulse()
        if self._cycles is None:
            raise NoTriggerError("the trigger has not yet given a complete pulse")
        return self._cycles

    def peak_stack(self) -> None:
        return None

    def cover(self, campaign: Campaign, cycles_of: Callable[[Campaign], int]) -> tuple[Campaign, int]:
        self._sampled = False
        campaign, cycles = self._planner.cover(campaign, cycles_of)
        self._tune(campaign.samples_per_cycle or 1)  # so that `settings` gives the traces' clock
        return campaign, cycles

    def aim(self, trial: Trial, acquisition: Acquisition | None) -> Aim:
        if acquisition is None:
            self._timing_only = Acquisition(Window(0, 1), self._reconnect().scope.clocks.multiple)
            self._tune(self._timing_only.samples_per_cycle)
            return Aim(trial, self._timing_only)
        rate, aim = acquisition.samples_per_cycle, Aim(trial, acquisition)
        self._tune(rate)
        if self._twin and can_step(trial, rate) and not self._planner.fits(acquisition):
            aim = step_towards(trial, acquisition)
        return aim._replace(acquisition=self._planner.piece(aim.acquisition, self._cycles or 0))

    def abandon(self) -> None:
        self._astray = True
        self._disarm()

    def recover(self, reprogram: bool) -> None:
        with self._connected() as connection:
            scope = connection.scope
            scope.clocks.relock()
            self._pulsed |= self._heard and scope.counter() > 0 and not scope.triggered
            if not self._pulsed and connection.loan.take_usual_pins(serial=not self._heard):
                _log.warning("no run has worked with the scope's pins as they were; trying the usual pins")
            # Traces that are taken at different phases cannot be compared, so it stays once there is one.
            if self._clipped and not self._sampled and not scope.model.has_fpga:
                scope.clocks.shift_phase()
        self._clipped = False
        if self._image and reprogram:
            connection.on_chip = None
            self.program(self._image)

    @property
    def _planner(self) -> Planner:
        return Planner(self._connection.scope, self._settings)

    def _reconnect(self) -> Connection:
        if not self._connection.is_open:
            self._connection, self._capture = Connection(self._settings, self._users_scope), None
            self._heard = self._pulsed = False
            if self._image:
                self.program(self._image)
        return self._connection

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        self._reconnect()
        try:
            with vendor.over_usb():
                yield self._connection
        except DisconnectedError:
            self.close()
            raise

    def _tune(self, rate: float) -> None:
        with self._connected() as connection:
            clocks = connection.scope.clocks
            if (clocks.tune(clocks.sampling(rate).multiple) or self._astray) and self._image:
                self._restart(self._image)

    def _disarm(self) -> None:
        capture, self._capture = self._capture, None
        if capture and self._connection.is_open:
            with suppress(Exception):  # whatever ended the run is the error to tell
                self._connection.scope.abandon()

    def _restart(self, image: Image, listen: bool = False) -> None:
        scope = self._connection.scope
        scope.clocks.require_fit(image)  # a Husky moves the target's clock a little with the ADC's
        pin = "pdic" if image.chip.core == "avrxm" else "nrst"  # an XMEGA's reset doubles as its PDI clock
        setattr(scope.device.io, pin, "low")
        if has_boot_pin := image.chip.hal.startswith("stm32"):
            scope.device.io.pdic = "low"  # BOOT0, which chooses between flash and the boot loader
        time.sleep(_RESET_SECONDS)
        link, self._unread = self._connection.link, b""
        link.flush()
        setattr(scope.device.io, pin, "high_z")
        if listen:  # without a pause, since a greeting may not fit the scope's buffer
            ready = time.monotonic() + _START_UP_SECONDS
            while time.monotonic() < ready:
                self._unread += link.read(_START_UP_SECONDS)
        else:
            time.sleep(_START_UP_SECONDS)
            link.flush()
        if has_boot_pin:
            scope.device.io.pdic = "high_z"
        self._counter = scope.counter()  # the trigger pin floats during a reset
        self._astray = False
        if self._twin:
            self._twin.program(image)

    def _patience(self) -> float:
        """A target that has died should not cost the whole time-out. A retry gets all of it."""
        longest, settings = self._longest_run, self._settings
        return min(settings.run_timeout, settings.run_timeout if longest is None else 4 * longest + 5)

    def _note_pulse(self) -> None:
        """The scope counts on while it is not armed, which times a command that was sent by hand."""
        scope = self._connection.scope
        counter = scope.counter()
        if counter > self._counter:
            self._cycles = round((counter - self._counter) / scope.clocks.multiple)
        self._counter = counter

    def _check_signal(self, codes: NDArray[np.int16], scope: Scope) -> None:
        clipped = int(np.count_nonzero((codes <= 0) | (codes >= (1 << scope.adc_bits) - 1)))
        self._clipped = clipped > self._settings.clipping * len(codes)
        if self._clipped:
            raise BadTraceError(
                f"the ADC clipped in {clipped:,} of {len(codes):,} samples; {scope.against_clipping}, "
                "or allow a share of them with `clipping` in the bench config"
            )
        if len(codes) >= 1000 and codes.min() == codes.max():
            raise BadTraceError("every sample has the same value; check the cable to the scope's input")
