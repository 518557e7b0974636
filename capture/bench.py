"""The one interface behind which the simulator and real hardware look alike."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from leaklab.firmware import Image
from leaklab.traces import Source, Window


@dataclass(frozen=True)
class Acquisition:
    """What to record of the next trigger pulse."""

    window: Window = field(default_factory=Window)  # in samples from the trigger's rising edge
    samples_per_cycle: float = 1.0  # a whole number, or one over a whole number
    seed: int = 0  # of a simulated bench's noise and jitter; 64 bits


class Bench(Protocol):
    @property
    def source(self) -> Source: ...

    @property
    def workers(self) -> int:
        """How many forks can usefully run at once."""

    def settings(self) -> dict[str, Any]:
        """JSON values that describe the bench, to be stored with its traces. They include `adc_bits`."""

    def program(self, image: Image) -> None:
        """Write the image to the chip and let it start."""

    def fork(self) -> "Bench":
        """A bench for one run, from this one's present state: a copy if simulated, else this very bench."""

    def write(self, data: bytes) -> None:
        """Send bytes to the target's UART."""

    def read(self) -> bytes:
        """Wait for the target and return what it has sent. Empty if it stays silent."""

    def settle(self, seconds: float) -> bytes:
        """Let the target finish what it may not answer, and return whatever it has sent.

        A board has finished when any armed pulse is over and it has been silent for `seconds`.
        """

    def restart(self) -> None:
        """Reset a board, and keep what it sends as it starts for `read`."""

    def arm(self, acquisition: Acquisition) -> None:
        """Get ready to record. Then `write` the command that raises the trigger, and take `samples`."""

    def samples(self) -> Iterator[NDArray[np.int16]]:
        """ADC codes, block by block, until the window ends or the trigger drops, whichever is first."""

    @property
    def finished(self) -> bool:
        """False if the target was halted at the window's end, so that no reply is worth waiting for."""

    def trigger_cycles(self) -> int:
        """For how many cycles the trigger was high in its last complete pulse, armed or not."""

    def peak_stack(self) -> int | None:
        """The most stack, in bytes, that the image has used. None if the bench cannot see it."""
