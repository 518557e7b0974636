"""A set's attributes as JSON text, and the version of the layout."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from ..errors import InputError, damaged
from ..traceset import Source, TraceSet

FORMAT_VERSION = 1
ATTRIBUTES = "leaklab_attributes"
PLANNED = "planned_traces"
OPERATION_CYCLES = "operation_cycles"  # follows from the settings, and older files lack it
UNMODELLED = "unmodelled"  # what a lenient simulator has let through; it grows during a capture
EEPROM_HASH = "eeprom_hash"  # older files lack it, and must still resume


def check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this leaklab reads up to {FORMAT_VERSION}; "
            "upgrade leaklab"
        )


def encode_attributes(traces: TraceSet) -> str:
    return json.dumps({**traces.attributes, "source": traces.source, "format_version": FORMAT_VERSION})


def decode_attributes(path: Path, text: str | bytes) -> dict[str, Any]:
    attributes: dict[str, Any] = json.loads(text)
    check_version(path, attributes["format_version"])
    if attributes["source"] not in get_args(Source):
        raise damaged(path, f"its source is {attributes['source']!r}")
    return attributes


def with_attributes(path: Path, traces: TraceSet, text: str | bytes) -> TraceSet:
    """Give a set from another format the attributes that we stored with it."""
    attributes = decode_attributes(path, text)
    unfinished = falls_short(attributes, len(traces))
    return replace(traces, source=attributes["source"], attributes=attributes, unfinished=unfinished)


def falls_short(attributes: Mapping[str, Any], count: int) -> bool:
    return bool(count < (attributes.get(PLANNED) or 0))


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name in sorted({*stored, *wanted}):
        old, new = stored.get(name), wanted.get(name)
        if prefix + name == EEPROM_HASH and old is None:
            continue
        if isinstance(old, dict) and isinstance(new, dict):
            yield from differences(old, new, f"{prefix}{name}.")
        elif old != new and prefix + name not in (PLANNED, OPERATION_CYCLES, UNMODELLED):
            yield f"{prefix}{name} (stored {old!r:.40}, now {new!r:.40})"
