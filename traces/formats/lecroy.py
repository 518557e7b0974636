"""Teledyne LeCroy's .trc: a WAVEDESC block, optional blocks, then ADC codes. A sequence is several traces."""

import math
import struct
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, damaged
from ..samples import Lazy
from ..traceset import Samples, TraceSet
from .contents import Contents, imported, left_out, rate_of
from .tree import open_region


@dataclass(frozen=True)
class _Template:
    """Where a version of WAVEDESC has its fields."""

    size: int
    blocks: int  # lengths listed from byte 36 on: this block's first, and the two arrays of samples last
    trigger_times: int  # which of these blocks
    instrument: int
    points: int
    segments: int
    gain: int  # followed by the offset
    interval: int
    unit: int


_VERSION_1 = _Template(320, 5, 2, instrument=56, points=92, segments=108, gain=120, interval=134, unit=154)
_VERSION_2 = _Template(346, 8, 3, instrument=76, points=116, segments=144, gain=156, interval=176, unit=196)


def read(path: Path, stack: ExitStack) -> Contents:
    region = open_region(path, stack)
    start = region.read(0, min(64, region.size)).find(b"WAVEDESC")  # a "#9..." length may come first
    if start < 0:
        raise InputError(f"{path} is not a LeCroy waveform: it has no WAVEDESC block. Save it as Binary")
    at = _VERSION_1 if region.read(start + 16, 9) == b"LECROY_1_" else _VERSION_2
    descriptor = region.read(start, at.size)
    order = "<" if descriptor[34] else ">"

    def numbers(offset: int, layout: str) -> tuple[Any, ...]:
        return struct.unpack_from(order + layout, descriptor, offset)

    def text(offset: int, size: int) -> str:
        return descriptor[offset : offset + size].partition(b"\0")[0].decode("ascii", "replace")

    dtype = np.dtype(order + ("i2" if numbers(32, "H")[0] else "i1"))
    *blocks_before, data_bytes, second_bytes = numbers(36, f"{at.blocks}I")
    (points,), (segments,) = numbers(at.points, "I"), numbers(at.segments, "I")
    (gain, offset), (interval,) = numbers(at.gain, "2f"), numbers(at.interval, "f")
    segments = max(1, segments)
    if points * dtype.itemsize != data_bytes or points % segments:
        raise damaged(
            path, f"it declares {points:,} samples in {data_bytes:,} bytes and {segments:,} segments"
        )
    if not gain or not math.isfinite(gain + offset) or blocks_before[0] < at.size or not points:
        raise damaged(path, "its WAVEDESC block makes no sense")
    codes = region.matrix(start + sum(blocks_before), (segments, points // segments), dtype)
    volts = Lazy(
        codes.shape, np.dtype(np.float64), lambda rows, columns: codes[rows, columns] * gain - offset
    )
    fields = {}
    if segments > 1 and blocks_before[at.trigger_times] == 16 * segments:
        times = region.matrix(start + sum(blocks_before[: at.trigger_times]), (segments, 2), f"{order}f8")
        fields = dict(zip(("trigger_time", "trigger_offset"), times[:, :].astype(float).T, strict=True))
    unread = {"user text": blocks_before[1], "second array of samples": second_bytes}
    notes = left_out("blocks", [name for name, size in unread.items() if size])

    def traces(samples: Samples, **attributes: Any) -> TraceSet:
        common: dict[str, Any] = {"sample_rate": rate_of(interval), "instrument": text(at.instrument, 16)}
        return replace(imported(path, samples, fields, **attributes, **common), notes=notes)

    return Contents(
        "LeCroy waveform",
        {"traces": lambda: traces(volts, unit=text(at.unit, 48))},
        others={"codes": lambda: traces(codes, gain=gain, offset=-offset)},
    )
