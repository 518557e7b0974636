"""The .bin of Keysight, Agilent and Rigol: for each channel and segment a header, then buffers of samples."""

import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..errors import InputError, damaged
from ..limits import MAX_ARRAYS, MAX_FILES, check_count
from ..samples import Region, stacked
from ..traceset import Samples, TraceSet
from .contents import Contents, imported, rate_of
from .tree import open_region

# Its size, buffers, seconds a sample, units of x and y, instrument, label, time tag, segment.
_WAVEFORM = struct.Struct("<I4xI20xd8xII32x24s16sdI")
_SIZE_CODES = {b"01": "I", b"10": "I", b"03": "Q"}  # by version
_TYPES = {1: "u1", 2: "<i2", 4: "<f4"}  # by the bytes of a sample
_COUNTS = 4  # the kind of buffer that has integers of four bytes
_PEAKS = {2: " max", 3: " min"}
_UNITS = {1: "V", 4: "A", 5: "dB"}
_HERTZ = 6


@dataclass(frozen=True, slots=True)
class _Segment:
    channel: str
    number: int
    time: float
    settings: tuple[float | None, str | None, str]  # rate, unit, instrument
    samples: Samples


def read(path: Path, stack: ExitStack) -> Contents:
    channels: dict[str, list[_Segment]] = {}
    for segment in _segments(open_region(path, stack)):
        channels.setdefault(segment.channel, []).append(segment)
        check_count(path, len(channels), MAX_ARRAYS, "or more channels")
    if not channels:
        raise InputError(f"{path} holds no traces")
    return Contents(
        "Keysight waveform", {name: partial(_joined, path, each) for name, each in channels.items()}
    )


def _segments(region: Region) -> Iterator[_Segment]:
    start = region.read(0, min(4, region.size))
    if start[:2] not in (b"AG", b"RG") or start[2:] not in _SIZE_CODES:
        raise InputError(
            f"{region.name} is not a Keysight or Rigol waveform, and bare bytes do not say their type and "
            "shape; save the samples as .npy"
        )
    head, buffer = (struct.Struct(layout.format(_SIZE_CODES[start[2:]])) for layout in ("<4x{}I", "<IHH{}"))
    _, count = head.unpack(region.read(0, head.size))
    check_count(region.name, count, MAX_FILES, "waveforms")
    position, unnamed = head.size, Counter[int]()
    for _ in range(count):
        header = _WAVEFORM.unpack(region.read(position, _WAVEFORM.size))
        size, buffers, interval, x_unit, y_unit, instrument, label, time, number = header
        if size < _WAVEFORM.size:
            raise damaged(region.name, f"the waveform at byte {position:,} has no header")
        position += size
        if not (name := _text(label)):
            unnamed[number] += 1
            name = str(unnamed[number])
        settings = (None if x_unit == _HERTZ else rate_of(interval), _UNITS.get(y_unit), _text(instrument))
        for index in range(buffers):
            size, kind, width, length = buffer.unpack(region.read(position, buffer.size))
            dtype = np.dtype("<i4" if kind == _COUNTS else _TYPES.get(width, "u1"))
            if size < buffer.size or dtype.itemsize != width or not length or length % width:
                raise damaged(region.name, f"the buffer at byte {position:,} makes no sense")
            samples = region.matrix(position + size, (1, length // width), dtype)
            part = _PEAKS.get(kind, f" {index + 1}") if buffers > 1 else ""
            yield _Segment(name + part, number, time, settings, samples)
            position += size + length
    if position < region.size:
        raise damaged(region.name, f"{region.size - position:,} bytes follow its {count:,} waveforms")


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode("ascii", "replace").strip()


def _joined(path: Path, segments: list[_Segment]) -> TraceSet:
    segments = sorted(segments, key=lambda segment: segment.number)
    if len({segment.settings for segment in segments}) > 1:
        raise damaged(path, f"the segments of channel {segments[0].channel!r} differ in their rate or unit")
    rate, unit, instrument = segments[0].settings
    times = {"trigger_time": np.array([segment.time for segment in segments])} if len(segments) > 1 else {}
    samples = stacked([segment.samples for segment in segments])
    traces = imported(path, samples, times, sample_rate=rate, unit=unit, instrument=instrument)
    return replace(traces, lengths=np.array([segment.samples.shape[1] for segment in segments], np.int64))
