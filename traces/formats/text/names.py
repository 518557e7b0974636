"""What the names above a table's columns say."""

import re
from collections.abc import Sequence

from ...fields import BYTE_NAMES, LABEL_NAMES

MOST_CHANNELS = 16
UNIT = re.compile(
    r"\(.*\)|\[.*\]|(volt|voltage|second|ampere|amp|watt|code|count)s?|sequence|[munµμ]?[vs]|[munµμ][aw]|lsb",
    re.IGNORECASE,
)

_AXIS = re.compile(
    r"(time|zeit|temps|tiempo|tempo|tijd|t|x|x-axis|seconds?|in s|sequence|index|nr)([ _]?[(\[].*|_[mun]?s)?",
    re.IGNORECASE,
)
_CHANNEL = re.compile(r"(ch|channel|kanal|canal|voie|c|math|ref)? ?(\d{1,2}|[a-h])", re.IGNORECASE)
_NUMBERED = re.compile(r"(\D{0,40}?)[ _\[]*[-+]?\d[-+.,\deE]*\]?( ?[(\[].*)?")
_SAMPLE_STEMS = ("s", "samp", "sample", "samples", "point")
_TRACE_STEMS = ("trace", "traces", "tr", "wave", "waveform", "segment", "frame", "run")


def is_axis_name(cell: str) -> bool:
    return bool(_AXIS.fullmatch(cell))


def is_time_name(cell: str) -> bool:
    return is_axis_name(cell) and not cell.lower().startswith(("index", "nr"))


def is_channel_name(name: str) -> bool:
    return bool(_CHANNEL.fullmatch(name))


def is_label_name(name: str) -> bool:
    return name.lower() in LABEL_NAMES


def is_field_name(name: str) -> bool:
    return is_label_name(name) or name.lower().removesuffix("s") in BYTE_NAMES


def numbered(names: Sequence[str]) -> dict[str, list[int]]:
    """The columns of each series such as `s0`, `s1`, by its stem. Bare numbers have the empty stem."""
    series: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        if match := _NUMBERED.fullmatch(name[:100]):
            series.setdefault(match[1].lower(), []).append(column)
    return {stem: columns for stem, columns in series.items() if len(columns) > 1}


def way_of(stem: str) -> str | None:
    """Whether the traces are the `rows` or the `columns` of a table whose columns are named so."""
    if stem in _SAMPLE_STEMS:
        return "rows"
    return "columns" if stem in _TRACE_STEMS else None
