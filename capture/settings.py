"""The base of every table in a config."""

from pydantic import BaseModel, BeforeValidator, ConfigDict

AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class Settings(BaseModel):
    """An unknown field is an error: a misspelt one would otherwise be ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
