"""The journal: traces appended behind the HDF5 part, which a kill cannot harm since it is never touched.

A record is a header, the samples, and a JSON note with their type and the trace's metadata. The header is
written last and is aligned so that it lies in one page: it is either whole or still zero. A record of several
traces also notes their lengths, and its metadata has a row for each.
"""

import json
import math
import os
import struct
import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, damaged
from ..metadata import field_from_rows
from ..samples import Lazy, Region, stacked
from ..traceset import TraceSet
from .attributes import PLANNED, UNMODELLED, falls_short
from .layout import hdf5_size, read_hdf5

_ONE, _SEVERAL = b"leaklab1", b"leaklab2"  # the magic of a record, by how many traces it has
_HEADER = struct.Struct("<8sQQQ")  # magic, bytes of samples, bytes of note, CRC-32 of the note


@dataclass
class _Field:
    """One field of all records. Its bytes are kept in one run, since there may be millions of rows."""

    data: bytearray = field(default_factory=bytearray)
    forms: list[tuple[str, tuple[int, ...]]] = field(default_factory=list)  # type and shape of each row

    def add(self, kind: str, shape: list[int], data: str, several: bool) -> None:
        form, rows = ((kind, tuple(shape[1:])), shape[0]) if several else ((kind, tuple(shape)), 1)
        self.forms += [self.forms[-1] if self.forms and self.forms[-1] == form else form] * rows
        self.data += bytes.fromhex(data)

    def after(self, packed: NDArray[Any] | None) -> NDArray[Any]:
        """The field of the packed traces, if there are any, and then ours."""
        kind, shape = self.forms[0]
        fits = packed is None or (packed.dtype != object and packed.shape[1:] == shape)
        if fits and self.forms.count(self.forms[0]) == len(self.forms):
            whole = np.frombuffer(self.data, kind).reshape(len(self.forms), *shape)
            return whole if packed is None else np.concatenate([packed, whole])
        rows, offset = [] if packed is None else list(packed), 0
        for kind, shape in self.forms:
            rows.append(np.frombuffer(self.data, kind, math.prod(shape), offset).reshape(shape))
            offset += rows[-1].nbytes
        return field_from_rows(rows)


@dataclass
class _Records:
    end: int
    offsets: "array[int]" = field(default_factory=lambda: array("q"))  # of each trace's samples
    sizes: "array[int]" = field(default_factory=lambda: array("q"))
    fields: defaultdict[str, _Field] = field(default_factory=lambda: defaultdict(_Field))
    last_note: dict[str, Any] = field(default_factory=dict)


def _aligned(offset: int) -> int:
    return offset + -offset % _HEADER.size


def write_all(descriptor: int, data: bytes | memoryview, offset: int) -> int:
    """Write at `offset` and return where the data ends."""
    rest = memoryview(data).cast("B")
    while rest:
        count = os.pwrite(descriptor, rest[: 1 << 30], offset)
        rest, offset = rest[count:], offset + count
    return offset


def append_record(
    descriptor: int,
    end: int,
    blocks: Iterable[NDArray[Any]],
    fields: Iterable[tuple[str, NDArray[Any]]],
    amended: Mapping[str, Any],
    lengths: NDArray[np.int64] | None = None,
) -> int:
    """Add a trace, or several of `lengths`, to a file of `end` bytes, and return its new size.

    All blocks have one type. `amended` has the attributes that may change during a capture.
    """
    start = position = _aligned(end) + _HEADER.size
    for block in blocks:
        position = write_all(descriptor, block.data, position)
        dtype = block.dtype
    if position == start:
        raise InputError("a trace needs at least one sample")
    encoded = {name: (row.dtype.str, row.shape, row.tobytes().hex()) for name, row in fields}
    several = {} if lengths is None else {"lengths": lengths.astype("<i8").tobytes().hex()}
    note = json.dumps({"dtype": dtype.str, **amended, **several, "metadata": encoded}).encode()
    stop = write_all(descriptor, note, position)
    header = _HEADER.pack(_SEVERAL if several else _ONE, position - start, len(note), zlib.crc32(note))
    write_all(descriptor, header, _aligned(end))
    return stop


def _scan(fileno: Callable[[], int], path: Path, end: int) -> _Records:
    records = _Records(end)
    while any(header := os.pread(fileno(), _HEADER.size, _aligned(end))):
        magic, size, note_size, checksum = _HEADER.unpack(header.ljust(_HEADER.size, b"\0"))
        offset = _aligned(end) + _HEADER.size
        if magic not in (_ONE, _SEVERAL):
            raise damaged(path, f"the journal has no record at byte {end:,}")
        note = Region.whole(path, fileno).read(offset + size, note_size)  # it may still be growing
        if zlib.crc32(note) != checksum:
            raise damaged(path, f"the journal's record at byte {end:,} fails its checksum")
        records.last_note = told = json.loads(note)
        if magic == _SEVERAL:
            sizes = np.frombuffer(bytes.fromhex(told["lengths"]), "<i8") * np.dtype(told["dtype"]).itemsize
            if sizes.sum() != size or sizes.min() < 1:
                raise damaged(path, f"the journal's record at byte {end:,} does not match its lengths")
            records.offsets.frombytes((offset + sizes.cumsum() - sizes).tobytes())
            records.sizes.frombytes(sizes.tobytes())
        else:
            records.offsets.append(offset)
            records.sizes.append(size)
        for name, (kind, shape, data) in told["metadata"].items():
            records.fields[name].add(kind, shape, data, magic == _SEVERAL)
        records.end = end = offset + size + note_size
    return records


def read_store(path: Path, file: h5py.File) -> tuple[TraceSet, int, int]:
    """All traces of one of our files, where its HDF5 part ends, and where its last whole record ends."""
    packed = read_hdf5(path, file)
    fileno = file.id.get_vfd_handle  # not the path, which a writer may have replaced by now
    start = hdf5_size(Region.whole(path, fileno))
    records = _scan(fileno, path, start)
    traces = _extended(packed, records, Region.whole(path, fileno)) if records.sizes else packed
    open_ended = bool(records.sizes) and PLANNED not in traces.attributes
    unfinished = open_ended or falls_short(traces.attributes, len(traces))
    return replace(traces, unfinished=unfinished), start, records.end


def _extended(packed: TraceSet, records: _Records, region: Region) -> TraceSet:
    dtype = np.dtype(records.last_note["dtype"])
    offsets, lengths = np.asarray(records.offsets), np.asarray(records.sizes) // dtype.itemsize

    def read(rows: slice, columns: slice) -> NDArray[Any]:
        block = np.zeros((rows.stop - rows.start, columns.stop - columns.start), dtype)
        starts, widths = offsets[rows], lengths[rows]
        apart = (np.diff(starts) != widths[:-1] * dtype.itemsize) | (np.diff(widths) != 0)
        for first, stop in pairwise([0, *(np.flatnonzero(apart) + 1).tolist(), len(block)]):
            offset, width = int(starts[first]), int(widths[first])
            if width <= columns.start:
                continue
            part = block[first:stop, : width - columns.start]
            if len(part) == 1:
                region.fill(offset + columns.start * dtype.itemsize, part)
            else:  # equally long, and one after the other
                part[:] = region.matrix(offset, (len(part), width), dtype)[:, columns]
        return block

    samples = Lazy((len(lengths), int(lengths.max())), dtype, read)
    return replace(
        packed,
        samples=stacked([packed.samples, samples]) if len(packed) else samples,
        lengths=np.concatenate([packed.lengths, lengths]),
        metadata={name: rows.after(packed.metadata.get(name)) for name, rows in records.fields.items()},
        attributes=with_amendments(packed.attributes, records.last_note),
    )


def with_amendments(attributes: Mapping[str, Any], amended: Mapping[str, Any]) -> Mapping[str, Any]:
    return {
        **attributes,
        **{name: amended[name] for name in (PLANNED, UNMODELLED) if amended.get(name) is not None},
    }
