"""Opening any trace file."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from .errors import InputError, reading
from .formats import read_contents
from .formats.contents import GUESSED_LAYOUT, Contents
from .samples import guarded
from .traceset import TraceSet
from .wrapped_step import with_true_coverage


def open_traces(path: str | Path, channel: str | None = None) -> TraceSet:
    """Open a file of traces lazily. `channel` picks one of several channels or arrays by name."""
    path = Path(path)
    with ExitStack() as stack:
        contents = read_contents(path, stack)
        name = pick_channel(path, contents, channel)
        if name is None:
            raise InputError(f"{path} has several channels: {_listed(contents)}; pick one with --channel")
        traces = open_channel(path, contents, name, named=channel is not None)
        if not len(traces) or not traces.samples.shape[1]:
            raise InputError(f"{path} holds no traces")
        return replace(traces, close=stack.pop_all().close, origin=path.absolute())


def open_channel(path: Path, contents: Contents, name: str, named: bool = False) -> TraceSet:
    with reading(path):
        traces = (contents.channels.get(name) or contents.others[name])()
        traces = with_true_coverage(path, traces)
    if contents.guessed and not named:
        traces = replace(traces, attributes={**traces.attributes, GUESSED_LAYOUT: name})
    return replace(traces, samples=guarded(traces.samples, path))


def pick_channel(path: Path, contents: Contents, channel: str | None) -> str | None:
    """The name that `channel` stands for; without one, the obvious channel if there is any."""
    if channel is None:
        return next(iter(contents.channels)) if len(contents.channels) == 1 else contents.default
    names = [*contents.channels, *contents.others]
    matches = [channel] if channel in names else [name for name in names if _short(name) == _short(channel)]
    if len(matches) != 1:
        raise InputError(f"{path} has no channel {channel!r}; --channel takes {_listed(contents)}")
    return matches[0]


def _short(name: str) -> str:
    """What `CH2`, `Channel 2` and `2` have in common."""
    short = "".join(name.lower().split())
    for prefix in ("channel", "kanal", "ch"):
        short = short.removeprefix(prefix)
    return short


def _listed(contents: Contents) -> str:
    names = [repr(name) for name in contents.channels]
    return ", ".join(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "")
