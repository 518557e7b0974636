"""Reading TOML settings, from a user's file or from those that ship with leaklab."""

import difflib
import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from leaklab.traces import InputError, note_input

FILE_LIMIT = 1 << 20

_BRANCHES = ("<table>", "<list>", "<plain>", "<whole>")  # the tags of unions, which no user wrote

M = TypeVar("M", bound=BaseModel)


def shipped(kind: str) -> dict[str, Path]:
    """The configs in one folder of `configs/`, by name."""
    folder = Path(str(resources.files("leaklab.configs"))) / kind
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def find_config(name: str | Path, kind: str) -> Path:
    """A file, or else a shipped config of that name."""
    if Path(name).is_file():
        return Path(name)
    known = shipped(kind)
    if found := known.get(str(name).lower().removesuffix(".toml")):
        return found
    raise InputError(f"{name} is neither a file nor one of the shipped {kind}: {', '.join(known)}")


def read_toml(path: Path) -> dict[str, Any]:
    note_input(path)
    if path.stat().st_size > FILE_LIMIT:
        raise InputError(f"{path} is not a config: it is larger than {FILE_LIMIT >> 20} MB")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{path} nests too deeply to be a config") from None


def validate(model: type[M], document: Mapping[str, Any], origin: object) -> M:
    """Check a document against its model, and name every field that is wrong."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        faults = "; ".join(_explain(model, fault) for fault in error.errors()[:5])
        raise InputError(f"{origin}: {faults}") from None


def _explain(model: type[BaseModel], fault: Mapping[str, Any]) -> str:
    keys = [part for part in fault["loc"] if part not in _BRANCHES]
    place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in keys)
    if fault["type"] == "union_tag_invalid":
        key, tag, tags = (fault["ctx"][each] for each in ("discriminator", "tag", "expected_tags"))
        return f"{place}: there is no {key[1:-1]} {tag!r}; choose from {tags}"
    if fault["type"] == "union_tag_not_found":
        return f"{place}: give its {fault['ctx']['discriminator'][1:-1]}"
    if fault["type"] != "extra_forbidden":
        message: str = fault["msg"].removeprefix("Value error, ")
        return f"{place}: {message}" if place else message
    schema = model.model_json_schema()
    known = {
        name for table in (schema, *schema.get("$defs", {}).values()) for name in table.get("properties", ())
    }
    written = str(fault["loc"][-1])
    close = difflib.get_close_matches(written.lower(), sorted(known), n=1)
    return f"unknown field {place}" + (f" (did you mean {close[0]}?)" if close and close != [written] else "")
