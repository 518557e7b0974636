"""What a user may set on a ChipWhisperer bench. docs/chipwhisperer.md explains each."""

from typing import Literal

from pydantic import Field

from leaklab.firmware import BAUD, CLOCK_HZ

from ..settings import Settings

Coverage = Literal["auto", "stream", "tile", "decimate", "iterations"]
Programmer = Literal["auto", "scope", "mspdebug", "msp430flasher", "none"]


class ChipWhispererSettings(Settings):
    kind: Literal["chipwhisperer"] = "chipwhisperer"
    description: str = ""

    scope: Literal["auto", "lite", "pro", "husky", "nano"] = "auto"
    serial_number: str | None = None

    # A scope that the user has set up keeps its own values of these three. A Nano has no gain.
    gain_db: float = Field(25.0, ge=-15, le=65)
    clock_hz: float = Field(CLOCK_HZ, ge=3.2e6, le=32e6)
    adc_bits: Literal[8, 10, 12] | None = None

    baud: int = Field(BAUD, ge=300, le=2_000_000)  # at CLOCK_HZ: the firmware's rate follows its clock
    programmer: Programmer = "auto"
    mspdebug_driver: str = Field("tilib", pattern=r"^[a-z][a-z0-9-]*$")

    coverage: Coverage = "auto"
    most_tiles: int = Field(16, ge=1)  # that `auto` takes for a trace before it decimates
    longest_stream: int = Field(1 << 25, ge=1, le=1 << 30)  # samples

    run_timeout: float = Field(600.0, gt=0, le=86_400)  # seconds
    reply_timeout: float = Field(2.0, gt=0, le=86_400)
    retries: int = Field(3, ge=0, le=100)
    clipping: float = Field(0.0, ge=0, le=1)  # the share of a capture's samples that may sit at a rail
