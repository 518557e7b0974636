"""What real hardware adds to a bench: a scope that holds only so much, and faults that pass."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from .bench import Acquisition, Bench
from .recording.campaign import Campaign
from .subject.trial import Trial


class Aim(NamedTuple):
    """What one run is to do, and to record."""

    trial: Trial
    acquisition: Acquisition
    shift: int = 0  # cycles by which this trial's trigger comes after that of the trial that was asked for


class Board(Bench):
    """A bench that `run_trial` drives with retries and, where one run cannot fill a window, in tiles.

    Every run is armed, since a scope times the trigger only for a capture, and its samples are read after
    the target has answered.
    """

    retries: int

    @property
    @abstractmethod
    def clock_hz(self) -> float:
        """The target's clock, as it was set or measured."""

    @abstractmethod
    def cover(self, campaign: Campaign, cycles_of: Callable[[Campaign], int]) -> tuple[Campaign, int]:
        """Fit a campaign to the scope and fill in its `coverage`; also give the cycles of its first run."""

    @abstractmethod
    def aim(self, trial: Trial, acquisition: Acquisition | None) -> Aim:
        """Get ready for a run that records as much of the window's start as one run can.

        A window without an end is cut a little past the length of the last run. With no acquisition the
        run is only timed. A window that the scope cannot reach raises.
        """

    @abstractmethod
    def abandon(self) -> None:
        """Give up the run that is under way; the target is restarted before the next. This never raises."""

    @abstractmethod
    def recover(self, reprogram: bool) -> None:
        """Put right what can be, before a run is tried again."""
