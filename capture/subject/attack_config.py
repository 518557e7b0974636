"""The table of a config that says what an attack may know of the firmware."""

from ..settings import Settings
from .fields import Fields


class Attack(Settings):
    def check(self, fields: Fields) -> None:
        """ValueError if it does not suit the fields."""
