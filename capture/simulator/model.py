"""The settings that turn what a chip does into what a scope would see.

Power is in units of one register bit that changes. docs/methods.md gives the grounds for the defaults.
"""

from typing import Annotated

from pydantic import Field

from ..settings import Settings
from ._native import FEATURES

ADC_BITS = 10

Level = Annotated[float, Field(ge=0, le=1000)]
Weight = Annotated[float, Field(ge=0, le=100)]


class Levels(Settings):
    """What a cycle draws whatever its data, by what the core does in it."""

    idle: Level = 4.0
    alu: Level = 10.0
    branch: Level = 16.0
    multiply: Level = 20.0
    load: Level = 22.0
    store: Level = 26.0


class LeakageModel(Settings):
    levels: Levels = Levels()
    register_distance: Weight = 1.0  # for each register bit that changes
    data_weight: Weight = 1.0  # for each set bit on the data bus
    data_distance: Weight = 0.5  # for each bit of the data bus that changes
    address_distance: Weight = 0.5  # for each bit of the address bus that changes
    bandwidth: float = Field(0.25, ge=0.01, le=100)  # of a one-pole low-pass filter, over the clock rate
    noise: float = Field(2.0, ge=0, le=1000)  # the standard deviation, added to each sample after the filter
    gain: float = Field(8.0, gt=0, le=1000)  # ADC steps for a unit of power
    offset: float = Field(128.0, ge=-100_000, le=100_000)  # the ADC code of no power
    jitter: int = Field(0, ge=0, le=1_000_000)  # recording starts up to this many cycles late, at random

    def weights(self) -> dict[str, float]:
        """For each of FEATURES in turn. A cycle's power is the sum of its features times these."""
        given = {**dict(self.levels), **dict(self)}
        return {name: given.get(name, 0.0) for name in FEATURES}
