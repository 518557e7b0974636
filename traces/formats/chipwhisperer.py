"""ChipWhisperer projects up to version 6: a .cwp file lists segments, each a .cfg file beside .npy arrays.

The vendor's own reader unpickles, so it is not used.
"""

import posixpath
import re
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..errors import InputError, damaged
from ..limits import MAX_ARRAYS, check_count
from ..samples import cropped, stacked
from ..traceset import TraceSet
from .contents import Contents, imported, left_out, rate_of
from .npy import npy_array
from .tree import Folder, Tree, climbs_out, read_settings

_FORMAT = "ChipWhisperer project"
_FIELDS = {"textin": "input", "textout": "output", "keylist": "key"}


def read(path: Path, stack: ExitStack) -> Contents:
    return Contents.single(_FORMAT, _project(Folder(path.parent, stack), path.name))


def find(tree: Tree) -> Contents | None:
    """The projects in a folder or archive: by their .cwp files, or else by their data folders."""
    if projects := [name for name in tree.names if name.lower().endswith(".cwp")]:
        return Contents(_FORMAT, {name[: -len(".cwp")]: partial(_project, tree, name) for name in projects})
    folders: dict[str, list[str]] = {}
    for name in sorted(tree.names, key=_in_recording_order):
        folder, base = posixpath.split(name)
        match = re.fullmatch(r"config_(.*)\.cfg", base)
        if match and tree.has(posixpath.join(folder, f"{match[1]}traces.npy")):  # the others are stale
            folders.setdefault(folder.removesuffix("/traces") or "traces", []).append(name)
    channels = {folder: partial(_joined, tree, configs) for folder, configs in folders.items()}
    return Contents(_FORMAT, channels) if channels else None


def _in_recording_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def _settings(tree: Tree, name: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in read_settings(tree, name).splitlines())
    return {key.strip().lower(): value.strip().strip("\"'") for key, _, value in pairs}


def _project(tree: Tree, name: str) -> TraceSet:
    settings, configs = _settings(tree, name), []
    for key, value in settings.items():
        number = key.removeprefix("tracefile")
        if key.startswith("tracefile") and settings.get(f"enabled{number}", "").lower() != "false":
            if climbs_out(value):
                raise InputError(
                    f"{tree.path / name} is refused: the path {value!r} climbs out of the project; "
                    "open its data folder instead"
                )
            configs.append(posixpath.join(posixpath.dirname(name), value.replace("\\", "/")))
    if not configs:
        raise InputError(f"{tree.path / name} lists no traces; try its data folder")
    for config in configs:
        if not tree.has(config):
            raise InputError(f"{tree.path / name} needs {config!r}; put the project's data folder beside it")
    traces = _joined(tree, list(dict.fromkeys(map(posixpath.normpath, configs))))
    off = [key for key, value in settings.items() if key.startswith("enabled") and value.lower() == "false"]
    disabled = [settings.get(key.replace("enabled", "tracefile"), key) for key in off]
    return replace(traces, notes=(*traces.notes, *left_out("disabled segments", disabled)))


def _joined(tree: Tree, configs: list[str]) -> TraceSet:
    check_count(tree.path, len(configs), MAX_ARRAYS, "segments")
    segments = [_segment(tree, config) for config in configs]
    segments = [segment for segment in segments if len(segment)] or segments[:1]
    metadata = {}
    for field in segments[0].metadata:
        parts = [segment.metadata[field] for segment in segments if field in segment.metadata]
        if len(parts) == len(segments) and len({part.shape[1:] for part in parts}) == 1:
            metadata[field] = np.concatenate(parts)
    stored = (name for config in configs for name in _side_arrays(tree, config))
    return replace(
        segments[0],
        notes=left_out("arrays", [name for name in stored if _FIELDS.get(name) not in metadata]),
        samples=stacked([segment.samples for segment in segments]),
        lengths=np.concatenate([segment.lengths for segment in segments]),
        metadata=metadata,
    )


def _side_arrays(tree: Tree, config: str) -> list[str]:
    stem = posixpath.join(posixpath.dirname(config), _settings(tree, config)["prefix"])
    return [name for name in (*_FIELDS, "knownkey") if tree.has(f"{stem}{name}.npy")]


def _segment(tree: Tree, config: str) -> TraceSet:
    settings = _settings(tree, config)
    if not settings.get("numtraces", "").isdecimal() or "prefix" not in settings:
        raise damaged(tree.path / config, "it should give numTraces and prefix")
    if climbs_out(settings["prefix"]):
        raise InputError(f"{tree.path / config} is refused: its prefix climbs out of the project")
    count, stem = int(settings["numtraces"]), posixpath.join(posixpath.dirname(config), settings["prefix"])
    array = npy_array(tree, f"{stem}traces.npy")
    samples = array.matrix()
    if len(array.shape) != 2 or not array.is_numeric or array.shape[0] < count:
        raise damaged(tree.path / config, f"it lists {count:,} traces, and the array is {array.shape}")
    metadata = {}
    for suffix, field in _FIELDS.items():
        if tree.has(name := f"{stem}{suffix}.npy"):
            values = npy_array(tree, name)
            if values.is_numeric and values.size and values.shape[:1] >= (count,):  # not pickled
                metadata[field] = values.load(tree.path / name)[:count]
    rate = float(settings.get("scopesamplerate") or 0)
    stored = cropped(samples, range(count), range(array.shape[1]))  # the vendor leaves spare rows
    return imported(tree.path, stored, metadata, sample_rate=rate_of(1 / rate) if rate else None)
