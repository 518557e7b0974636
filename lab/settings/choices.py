"""Firmware and key as a config names them."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, create_model, model_validator

from leaklab.capture.settings import Settings
from leaklab.firmware.variants import SWITCH_TYPES

_SWITCHES: dict[str, Any] = {name: (kind | None, None) for name, kind in SWITCH_TYPES.items()}
_Switches = create_model("Switches", __base__=Settings, **_SWITCHES)


class Choices(_Switches):
    """The arguments of `prepare`. What is left out takes its default there. A bare string is a variant."""

    target: str | None = None
    variant: str | None = None
    scheme: str | None = None
    op: str | None = None
    crt: bool | None = None
    key: Path | None = None
    bits: int | None = None
    input: str | None = Field(None, description="hex")
    nonce: str | None = Field(None, description="hex")
    multiplier: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"variant": given} if isinstance(given, str) else given

    def over(self, defaults: "Choices") -> Self:
        return self.model_copy(
            update=defaults.model_dump(exclude_none=True) | self.model_dump(exclude_none=True)
        )

    def arguments(self, folder: Path) -> dict[str, Any]:
        """A key file's path counts from `folder`, which is where the config lies."""
        return self.model_dump(exclude_none=True) | ({"key": folder / self.key} if self.key else {})
