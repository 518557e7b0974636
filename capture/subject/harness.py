"""How the values of a config's fields reach a user's image."""

from dataclasses import dataclass
from functools import cached_property

from leaklab.firmware import Image

from .base import Trial
from .call import CallTrial, check_symbols, halting_at
from .config import FirmwareConfig
from .fields import Values


@dataclass(frozen=True)
class Harness:
    """Making one checks the config against the image."""

    config: FirmwareConfig
    original: Image

    def __post_init__(self) -> None:
        if self.config.call:
            check_symbols(self.config, self.config.call, self.original)

    @cached_property
    def image(self) -> Image:
        """What a bench is programmed with."""
        call = self.config.call
        return halting_at(self.original, call.stop_at) if call and call.stop_at else self.original

    def trial(self, values: Values, public: bytes, randomised: bool) -> Trial:
        """One run on values that have been masked already."""
        config = self.config
        if config.call:
            return CallTrial(config, config.call, values, public)
        assert config.dialogue
        return config.dialogue.trial(config.fields, values, public, randomised)
