"""Taking hold of a scope, alone, and giving it back."""

import logging
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from filelock import FileLock, Timeout

from leaklab.firmware import CLOCK_HZ
from leaklab.firmware.cache import cache_folder
from leaklab.traces import InputError

from ..errors import BenchError, DisconnectedError
from . import vendor
from .clocks import Clocks
from .link import SerialLink
from .loan import Loan
from .models import MODELS, Model
from .scopes import FpgaScope, NanoScope, disarm
from .settings import ChipWhispererSettings

_HELD: "weakref.WeakValueDictionary[str, Connection]" = weakref.WeakValueDictionary()


_USERS_OWN = ("gain_db", "clock_hz", "adc_bits")

_log = logging.getLogger(__name__)


class Connection:
    """A scope and its serial port, until `close`, until nothing refers to it, or until Python exits.

    A `device` that the user has set up keeps its gain and clocks, stays connected afterwards, and gets its
    other settings back.
    """

    def __init__(self, settings: ChipWhispererSettings, device: Any = None) -> None:
        ours, self._baud = device is None, settings.baud
        if not ours:
            _check_users(device, settings)
        with ExitStack() as stack, vendor.over_usb():
            self.serial_number = _find(settings) if ours else str(device.sn)
            if earlier := _HELD.get(self.serial_number):
                earlier.close()  # its bench connects again, and programs again, when it is next used
            stack.enter_context(_lock(self.serial_number))
            if ours:
                device = _connect(self.serial_number)
                stack.callback(_if_plugged_in, device.dis)
            disarm(device)
            model = _identify(device)
            with vendor.complaints():  # of clocks that stumble as they change; what matters is read back
                if ours:
                    _set_up(device, model, settings)
                clocks = Clocks(device, model, settings.clock_hz if ours else None)
            self.scope = (FpgaScope if model.has_fpga else NanoScope)(device, model, clocks)
            self.loan, self.link = Loan(device, model), SerialLink(device)
            for step in (clocks.slow_down, self.link.give_back, self.loan.give_back, self.scope.abandon):
                stack.callback(_if_plugged_in, step)
            self.take()
            self.close: weakref.finalize = weakref.finalize(self, stack.pop_all().close)
        self.on_chip: str | None = None  # the digest of the image that was programmed through it
        _HELD[self.serial_number] = self

    def take(self) -> bool:
        """Set all that a capture relies on, and say whether the target may have been upset by that."""
        clocks = self.scope.clocks
        self.scope.abandon()
        with vendor.complaints():
            changed = [clocks.read(), self.loan.take()]
        self.link.set_baud(round(self._baud * clocks.hz / CLOCK_HZ))
        return any(changed)

    @property
    def is_open(self) -> bool:
        return self.close.alive


def _check_users(device: Any, settings: ChipWhispererSettings) -> None:
    if not device._is_connected:
        raise DisconnectedError("the scope is not connected; plug it in, and call its con()")
    if ignored := [name for name in _USERS_OWN if name in settings.model_fields_set]:
        _log.warning("a scope that you have set up keeps its own %s; set that on it", " and ".join(ignored))


def _find(settings: ChipWhispererSettings) -> str:
    package = vendor.load()
    products = [model.product_id for model in MODELS.values() if settings.scope in ("auto", model.family)]
    try:
        found = [str(each["sn"]) for each in package.list_devices(products)]
    except Exception as error:
        raise BenchError(
            f"cannot look for a ChipWhisperer ({vendor.describe(error)}). That needs libusb-1.0, and on "
            "Linux NewAE's udev rules; or use --bench simulator"
        ) from error
    wanted = [each for each in found if settings.serial_number in (None, each)]
    if len(wanted) > 1:
        raise InputError(f"several scopes are plugged in; set serial_number to one of {', '.join(found)}")
    if not wanted:
        name = "ChipWhisperer" if settings.scope == "auto" else f"ChipWhisperer {settings.scope.title()}"
        if found:
            raise BenchError(f"no {name} has the serial_number {settings.serial_number}: {', '.join(found)}")
        raise BenchError(f"no {name} is plugged in; check its USB cable, or use --bench simulator")
    return wanted[0]


def _lock(serial_number: str) -> Any:
    """Linux lets a second process open a scope that is in use, and opening one resets it."""
    folder = cache_folder() / "scopes"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        name = "".join(filter(str.isalnum, serial_number))
        return FileLock(folder / f"{name}.lock", thread_local=False).acquire(timeout=0)
    except Timeout:
        raise BenchError(
            "another leaklab process is using this ChipWhisperer; wait for it, or close its bench"
        ) from None
    except OSError as error:
        raise BenchError(f"cannot write to {folder} ({error.strerror}); set LEAKLAB_CACHE") from error


def _connect(serial_number: str) -> Any:
    try:
        return vendor.load().scope(sn=serial_number)
    except Exception as error:
        raise BenchError(
            f"cannot open the ChipWhisperer ({vendor.describe(error)}); "
            "close other programs that use it, and plug it in again"
        ) from error


def _if_plugged_in(step: Callable[[], object]) -> None:
    with suppress(Exception), vendor.complaints():
        step()


def _identify(device: Any) -> Model:
    name = device.get_name() if hasattr(device, "gain") else "ChipWhisperer Nano"
    if name not in MODELS:
        raise BenchError(f"leaklab does not know this scope; it knows the {', '.join(MODELS)}")
    return MODELS[name]


def _set_up(device: Any, model: Model, settings: ChipWhispererSettings) -> None:
    if settings.adc_bits not in (None, *model.adc_bits):
        raise InputError(f"the {model.name} has no {settings.adc_bits}-bit mode; leave out adc_bits")
    if not model.has_fpga and "gain_db" in settings.model_fields_set:
        raise InputError(f"the {model.name}'s gain is fixed; leave out gain_db")
    if model.family == "husky":
        device.reset_fpga()  # the reset that connecting gives fails if the last program left a fast clock
    with vendor.quietly():
        device.default_setup()
    if model.has_fpga:
        try:
            device.gain.db = settings.gain_db
        except ValueError as error:
            raise InputError(f"gain_db does not suit the {model.name}: {error}") from None
    if model.family == "husky":
        device.adc.bits_per_sample = settings.adc_bits or model.adc_bits[0]
