"""A folder with one file a trace, or a few traces a file: one set for each pattern of names."""

import posixpath
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, damaged
from ..fields import text_field
from ..limits import MAX_TRACES, check_count
from ..opening import open_channel, pick_channel
from ..samples import Lazy, stacked
from ..selection import Selection
from ..traceset import Samples, TraceSet
from . import READERS, read_contents
from .contents import GUESSED_LAYOUT, Contents, Opener, left_out
from .series import find_series, gaps, numbers_in, words_of
from .spool import Spool
from .tree import Folder

# These are opened again for each read. The others take long to open, so their samples are spooled once.
_QUICK_TO_OPEN = ("lecroy", "npy", "keysight", "trs", "hdf5")
_MUST_AGREE = ("sample_rate", "unit", "gain", "offset", GUESSED_LAYOUT)
_MOST_SERIES = 64


def find(folder: Folder, stack: ExitStack, options: Selection) -> Contents | None:
    visible = [name for name in folder.names if not any(part.startswith(".") for part in name.split("/"))]
    readable = [name for name in visible if _suffix(name) in READERS]
    found = [
        (pattern, suffix, [stem + suffix for stem in stems])
        for suffix in sorted({posixpath.splitext(name)[1] for name in readable})
        for pattern, stems in _series_with(suffix, readable).items()
    ]
    found = [series for series in found if len(series[2]) > 1] or found
    if not found or len(found) > _MOST_SERIES:
        return None
    used = {name for *_, names in found for name in names}
    notes = left_out("files", [name for name in visible if name not in used])
    channels: dict[str, Opener] = {}
    others: dict[str, Opener] = {}
    for pattern, suffix, names in found:
        series = _Series(folder.path, names, options, Spool(folder.path, stack), notes)
        label = pattern + suffix
        prefix = f"{label}:" if len(found) > 1 else ""
        inner, by_name = series.inner_names()
        if inner:
            channels |= {prefix + name: partial(series.joined, name) for name in inner}
        else:
            channels[label] = partial(series.joined, None)
        others |= {prefix + name: partial(series.joined, name) for name in by_name}
    return Contents("folder of files", channels, others=others, aliases=_aliases(list(channels)))


def _suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def _series_with(suffix: str, names: list[str]) -> dict[str, list[str]]:
    """Without the suffix, since the 5 in `.h5` counts nothing."""
    stems = [name.removesuffix(suffix) for name in names if name.endswith(suffix)]
    return find_series(stems, lecroy=suffix.lower() == ".trc")


def _aliases(channels: list[str]) -> dict[str, str]:
    """`C2` for `C2--Trace--#.trc`, and `fixed` for `fixed/#.npy`: a word that only one name has."""
    owners: dict[str, set[str]] = {}
    for name in channels:
        for word in words_of(name):
            owners.setdefault(word, set()).add(name)
    return {word: names.pop() for word, names in owners.items() if len(names) == 1}


@dataclass(frozen=True)
class _Series:
    folder: Path
    names: list[str]
    options: Selection
    spool: Spool
    notes: tuple[str, ...]

    def inner_names(self) -> tuple[list[str], list[str]]:
        """The first file's channels if one has to be picked, and all that may be asked for by name."""
        with ExitStack() as stack:
            try:
                first = read_contents(self.folder / self.names[0], stack, self.options)
            except InputError:  # it is raised again if this series is picked
                return [], []
            obvious = pick_channel(self.folder, first, None)
            return [] if obvious else list(first.channels), [*first.channels, *first.others]

    @contextmanager
    def _opened(self, name: str, channel: str | None) -> Iterator[tuple[str, TraceSet]]:
        path = self.folder / name
        with ExitStack() as stack:
            contents = read_contents(path, stack, self.options)
            picked = pick_channel(path, contents, channel)
            if picked is None:
                raise InputError(f"{path} has several channels, unlike {self.names[0]}; move it elsewhere")
            yield picked, open_channel(path, contents, picked, named=channel is not None)

    def _reopening(self, name: str, channel: str | None, like: Samples) -> Samples:
        shape = like.shape

        def read(rows: slice, columns: slice) -> NDArray[Any]:
            with self._opened(name, channel) as (_, traces):
                if traces.samples.shape != shape:
                    raise damaged(self.folder / name, "it changed while it was being read")
                return traces.samples[rows, columns]

        return Lazy(shape, like.dtype, read)

    def joined(self, channel: str | None) -> TraceSet:
        parts, count = [], 0
        first: dict[str, Any] = {}
        for name in self.names:
            with self._opened(name, channel) as (picked, traces):
                settings = {"channel": picked, "source": traces.source}
                settings |= {key: traces.attributes.get(key, "none") for key in _MUST_AGREE}
                first = first or settings
                self._check_fits(name, traces, settings, first)
                check_count(self.folder, count := count + len(traces), MAX_TRACES, "or more traces")
                if READERS[_suffix(name)] in _QUICK_TO_OPEN:
                    samples = self._reopening(name, channel, traces.samples)
                else:
                    samples = self.spool.keep(traces)
                parts.append(replace(traces, samples=samples))
        return self._join(parts)

    def _check_fits(self, name: str, traces: TraceSet, own: dict[str, Any], first: dict[str, Any]) -> None:
        if traces.unfinished or not len(traces):
            raise InputError(f"{self.folder / name} is unfinished or has no traces; move it elsewhere")
        for key, value in own.items():
            # A rate from a column of times has only the digits that were printed.
            close = key == "sample_rate" and "none" not in (value, first[key])
            if value != first[key] and not (close and abs(value / first[key] - 1) < 0.01):
                raise InputError(
                    f"{self.folder / name} does not belong with {self.names[0]}: its {key} is {value}, "
                    f"not {first[key]}; put each set into a folder of its own"
                )

    def _join(self, parts: list[TraceSet]) -> TraceSet:
        metadata, uneven = {}, []
        for field in dict.fromkeys(field for part in parts for field in part.metadata):
            rows = [part.metadata[field] for part in parts if field in part.metadata]
            if len(rows) == len(parts) and len({each.shape[1:] for each in rows}) == 1:
                metadata[field] = np.concatenate(rows)
            else:
                uneven.append(field)
        counts = [len(part) for part in parts]
        metadata.setdefault("file", np.repeat(text_field(str(self.folder), self.names), counts))
        attributes = dict(parts[0].attributes)
        attributes.pop("over_range", None)
        differing = [
            key
            for key, value in attributes.items()
            if key != "sample_rate" and any(part.attributes.get(key) != value for part in parts)
        ]
        attributes = {key: value for key, value in attributes.items() if key not in differing}
        if over_range := sum(part.attributes.get("over_range", 0) for part in parts):
            attributes["over_range"] = over_range
        notes = [
            *self.notes,
            *gaps(self.names),
            *left_out("fields and attributes that differ between the files", uneven + differing),
            *list(dict.fromkeys(note for part in parts for note in part.notes))[:10],
        ]
        if not numbers_in(posixpath.splitext(self.names[0])[0]):
            notes.append("the names have no numbers, so the traces are in alphabetical order")
        samples = stacked([part.samples for part in parts])
        lengths = np.concatenate([part.lengths for part in parts])
        return TraceSet(samples, lengths, parts[0].source, metadata, attributes, notes=tuple(notes))
