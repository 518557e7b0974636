"""Firmware and key as a config names them."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from leaklab.capture.settings import Settings


class Choices(Settings):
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
    exponentiation: str | None = None
    window_bits: int | None = None
    subtraction: str | None = None
    message_blinding: bool | None = None
    exponent_blinding: bool | None = None
    modulus_blinding: bool | None = None
    masked_table: bool | None = None
    fault_check: bool | None = None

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
