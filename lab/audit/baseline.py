"""Findings that are known already, told apart from new ones by what a rebuild leaves as it is.

That is the kind, the function and its caller, the text of the line where the source is at hand, the fields,
and how many such instructions there are, counted once for each chain of calls.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from leaklab.capture.settings import Settings
from leaklab.capture.subject.audit_config import Kind
from leaklab.settings.toml import validate
from leaklab.traces import InputError, note_input, write_text
from leaklab.traces.errors import reading

FILE_LIMIT = 1 << 26
_ABOUT = "the findings that leaklab audit takes as known"


class Entry(Settings):
    kind: Kind | Literal["untaken"]
    function: str | None
    caller: str | None = None
    code: str | None = None
    on: tuple[str, ...] = ()
    count: int = Field(1, ge=1)  # for an untaken branch, the instructions behind it


class _Document(Settings):
    baseline: list[Entry]


def read_baseline(path: Path) -> list[Entry]:
    """From `write_baseline`, or from the JSON of an audit."""
    if not path.is_file():
        raise InputError(
            f"there is no baseline {path}; write it with audit --write-baseline, or gate --write-baselines"
        )
    note_input(path)
    if path.stat().st_size > FILE_LIMIT:
        raise InputError(f"{path} is not a baseline: it is larger than {FILE_LIMIT >> 20} MB")
    with reading(path):
        document = json.loads(path.read_bytes())
    if not isinstance(document, dict) or "baseline" not in document:
        raise InputError(f"{path} is not a baseline; write one with audit --write-baseline")
    return validate(_Document, {"baseline": document["baseline"]}, path).baseline


def write_baseline(entries: Iterable[Entry], path: Path, force: bool = False) -> None:
    """One entry a line, in an order that no rebuild changes, so that a review sees what was added."""
    lines = ",\n".join(f"  {json.dumps(each)}" for each in as_json(entries))
    write_text(path, f'{{"about": "{_ABOUT}", "baseline": [\n{lines}\n]}}\n', force)


def is_baseline(path: Path) -> bool:
    with reading(path), path.open("rb") as file:
        return _ABOUT.encode() in file.read(2 * len(_ABOUT))


def as_json(entries: Iterable[Entry]) -> list[dict[str, Any]]:
    counts = Counter[Entry]()
    for entry, times in Counter(entries).items():
        counts[entry.model_copy(update={"count": 1})] += times * entry.count
    joined = (entry.model_dump(mode="json") | {"count": count} for entry, count in counts.items())
    return sorted(joined, key=lambda each: [str(each[key]) for key in ("function", *each)])


def known(found: Sequence[Entry], baseline: Iterable[Entry]) -> list[bool]:
    """For each that was found. Where there are more of a sort than there were, all of that sort are new."""
    sides = Counter(found), Counter(baseline)
    unread = {_place(entry) for side in sides for entry in side if entry.code is None}

    def sorts(entry: Entry) -> list[tuple[Any, ...]]:
        code = None if _place(entry) in unread else "".join((entry.code or "").split())
        return [(*_place(entry), code, name) for name in (None, *entry.on)]

    excess: dict[tuple[Any, ...], int] = defaultdict(int)
    for sign, side in zip((1, -1), sides, strict=True):
        for entry, times in side.items():
            for sort in sorts(entry):
                excess[sort] += sign * times * entry.count
    is_known = {entry: all(excess[sort] <= 0 for sort in sorts(entry)) for entry in sides[0]}
    return [is_known[entry] for entry in found]


def _place(entry: Entry) -> tuple[str | None, ...]:
    return entry.kind, entry.function, entry.caller
