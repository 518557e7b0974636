"""Leakage models by name, and their files."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from leaklab.capture.simulator import LeakageModel, Model, ModelChoice, PowerModel
from leaklab.traces import InputError, write_text

from .toml import read_toml, shipped, validate

AUTO = "auto"  # the model that was fitted to the chip's core, or else the next
UNRECORDED = "cautious"


def model_names() -> list[str]:
    return [AUTO, LeakageModel.name, *shipped("models")]


def is_model_name(name: str) -> bool:
    return name.lower() in model_names()


def find_model(name: str | Path) -> Model:
    """`classic`, a shipped model such as `xmega` or `cautious`, or a file from `fit`."""
    if isinstance(name, str) and name.lower() == LeakageModel.name:
        return LeakageModel()
    if _is_shipped(name):
        return _shipped_model(str(name).lower())
    if not Path(name).is_file():
        raise InputError(f"the model {name} is neither a file nor one of {', '.join(model_names())}")
    return read_model(Path(name))


def choose_model(
    model: str | Path | Model, noise: float | None = None, noise_scale: float = 1.0, jitter: int | None = None
) -> ModelChoice:
    """As `find_model`, and `auto` too."""
    if isinstance(model, Model):
        return ModelChoice(model, {}, False, noise, noise_scale, jitter)
    if isinstance(model, str) and model.lower() == AUTO:
        fitted = {each.core: each for each in map(_shipped_model, shipped("models")) if each.core}
        return ModelChoice(_shipped_model(UNRECORDED), fitted, True, noise, noise_scale, jitter)
    return ModelChoice(find_model(model), {}, _is_shipped(model), noise, noise_scale, jitter)


def read_model(path: Path) -> PowerModel:
    document = read_toml(Path(path))
    if "format" not in document:
        raise InputError(f"{path} is not a model, as `fit` writes them: it has no `format`")
    return validate(PowerModel, document, path)


def write_model(model: PowerModel, path: Path, overwrite: bool = False) -> None:
    write_text(Path(path), model_text(model), overwrite)


def model_text(model: PowerModel) -> str:
    document = model.model_dump(mode="json", exclude_none=True)
    tables = document.pop("weights")
    parts = [
        _lines(document),
        *(f"[weights.{name}]\n{_lines(rows)}" for name, rows in tables.items() if rows),
    ]
    return "\n".join(parts)


def _lines(table: Mapping[str, Any]) -> str:
    """Printable text, finite numbers and lists of them are written alike in JSON and TOML."""
    return "".join(
        f"{key} = {json.dumps(value, ensure_ascii=False, indent=4 if key == 'origin' else None)}\n"
        for key, value in table.items()
    )


def _is_shipped(name: str | Path) -> bool:
    """A name wins over a file, which can be given as ./name."""
    return isinstance(name, str) and name.lower() in shipped("models")


@cache
def _shipped_model(name: str) -> PowerModel:
    return read_model(shipped("models")[name])
