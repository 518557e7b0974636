"""Opening any trace file."""

import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from .errors import InputError, reading
from .formats import read_contents
from .formats.contents import GUESSED_LAYOUT, Contents, left_out, listed
from .inputs import note_input
from .samples import guarded
from .selection import Selection
from .traceset import TraceSet
from .wrapped_step import with_true_coverage


def open_traces(
    path: str | Path, channel: str | None = None, *, delimiter: str | None = None, skip_rows: int = 0
) -> TraceSet:
    """Open a file or folder of traces lazily. `channel` picks one of several channels or arrays by name.

    In text, `delimiter` stands between the cells, and the first `skip_rows` lines are not looked at.
    """
    path, selection = Path(path), Selection(channel, delimiter, skip_rows)
    note_input(path)
    with ExitStack() as on_error:
        stack = on_error.enter_context(ExitStack())  # a reader may add to it later, at its first read
        contents = read_contents(path, stack, selection)
        name = pick_channel(path, contents, selection)
        if name is None:
            raise InputError(
                f"{path} has several channels: {listed(contents.channels)}; pick one with --channel"
            )
        traces = open_channel(path, contents, name, named=bool(selection))
        if not len(traces) or not traces.samples.shape[1]:
            raise InputError(f"{path} holds no traces")
        rest = [other for other in contents.channels if name in contents.channels and other != name]
        notes = (
            *traces.notes,
            *left_out("channels", [each for each in rest if each not in ("rows", "columns")]),
        )
        return replace(traces, close=on_error.pop_all().close, origin=path.absolute(), notes=notes)


def open_channel(path: Path, contents: Contents, name: str, named: bool = False) -> TraceSet:
    with reading(path):
        traces = (contents.channels.get(name) or contents.others[name])()
        traces = with_true_coverage(path, traces)
    if contents.guessed and not named:
        traces = replace(traces, attributes={**traces.attributes, GUESSED_LAYOUT: name})
    return replace(traces, samples=guarded(traces.samples, path))


def pick_channel(path: Path, contents: Contents, channel: str | None) -> str | None:
    """The name that `channel` stands for; without one, the obvious channel if there is any."""
    if not channel:
        return next(iter(contents.channels)) if len(contents.channels) == 1 else contents.default
    if channel in contents.channels or channel in contents.others:
        return str(channel)
    own, wanted = {name: name for name in (*contents.channels, *contents.others)}, _short(channel)
    for names in (own, contents.aliases):
        if len(matches := {name for given, name in names.items() if _short(given) == wanted}) == 1:
            return matches.pop()
    raise InputError(f"{path} has no channel {str(channel)!r}; --channel takes {listed(contents.channels)}")


def _short(name: str) -> str:
    """What `CH2`, `Channel 2` and `2` have in common."""
    return re.sub(r"^(channel|kanal|ch|c(?=\d))", "", "".join(name.lower().split()).strip("/"))
