"""Riscure's .trs: a header of tags, then for each trace a title, its data bytes and its samples.

`trsfile` supplies the tags and the coding of per-trace parameters. Its engine is not used: it maps the whole
file, and reads a trace only whole.
"""

import io
import math
import struct
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from trsfile import Header, SampleCoding
from trsfile.parametermap import TraceParameterDefinitionMap, TraceSetParameterMap
from trsfile.traceparameter import ParameterType, TraceParameterDefinition

from ..errors import InputError, damaged
from ..fields import as_classes, text_field
from ..limits import MAX_METADATA_BYTES, MAX_SETTINGS_BYTES, check_count
from ..progress import Progress
from ..samples import Region
from ..store.attributes import ATTRIBUTES, encode_attributes, with_attributes
from ..traceset import TraceSet
from .contents import Contents, imported, left_out, rate_of
from .guessed import stored_set
from .tree import open_region

_FORMAT = "Riscure trace set"
_MAX_TAGS = 4096
_MAX_DATA_BYTES = 32_767
_OURS = f"{ATTRIBUTES}=".encode()
_STANDARD_NAMES = {"INPUT": "input", "OUTPUT": "output", "KEY": "key", "LEGACY_DATA": "data"}
_LABEL_NAMES = ("LABEL", "TVLA:SET_INDEX", "TVLA_SET_INDEX")
_DISPLAY_SETTINGS = ("DISPLAY_HINT:", "X_SCALE", "Y_SCALE", "X_OFFSET", "TRACE_OFFSET")
_TYPES = {
    ParameterType.BOOL: "?",
    ParameterType.BYTE: "u1",
    ParameterType.SHORT: "<i2",
    ParameterType.INT: "<i4",
    ParameterType.LONG: "<i8",
    ParameterType.FLOAT: "<f4",
    ParameterType.DOUBLE: "<f8",
}


def read(path: Path, stack: ExitStack) -> Contents:
    region = open_region(path, stack)
    tags, start = _read_tags(region)

    def number(tag: Header) -> int:
        return int.from_bytes(tags.get(tag, b""), "little")

    def text(tag: Header) -> str:
        return tags.get(tag, b"").decode(errors="replace")

    def real(tag: Header) -> float | None:
        value = struct.unpack("<f", tags[tag])[0] if tag in tags else 1
        return value if math.isfinite(value) and value != 1 else None

    if Header.NUMBER_TRACES not in tags or Header.SAMPLE_CODING not in tags:
        raise damaged(path, "its header lacks the number of traces or the sample coding")
    count, width = number(Header.NUMBER_TRACES), number(Header.NUMBER_SAMPLES)
    if not count and region.size == start:  # the other tags may still hold placeholders
        return Contents.single(_FORMAT, TraceSet.from_array(np.empty((0, 0), np.int8)))
    title, data = number(Header.TITLE_SPACE), number(Header.LENGTH_DATA)
    dtype = np.dtype(SampleCoding(number(Header.SAMPLE_CODING)).format).newbyteorder("<")
    stride = title + data + width * dtype.itemsize
    if region.size != start + count * stride or not width:
        raise damaged(path, f"{count:,} traces of {width:,} samples do not make its {region.size:,} bytes")
    check_count(path, count * data, MAX_METADATA_BYTES, "bytes of metadata")
    rows = region.matrix(start + title, (count, data), np.uint8, stride)[:, :] if data else None
    traces = imported(
        path,
        region.matrix(start + title + data, (count, width), dtype, stride),
        {} if rows is None else _fields(rows, tags.get(Header.TRACE_PARAMETER_DEFINITIONS, b"")),
        sample_rate=rate_of(real(Header.SCALE_X)),
        gain=real(Header.SCALE_Y),
        unit=text(Header.LABEL_Y),
        description=text(Header.DESCRIPTION),
    )
    if tags.get(Header.DESCRIPTION, b"").startswith(_OURS):
        return stored_set(
            path, _FORMAT, with_attributes(path, traces, tags[Header.DESCRIPTION][len(_OURS) :])
        )
    notes = _parameter_notes(tags.get(Header.TRACE_SET_PARAMETERS, b""))
    if 4 * count * title > MAX_METADATA_BYTES:
        notes += left_out("fields", ["title"])
    elif title and len(set(titles := _texts(region.matrix(start, (count, title), "u1", stride)[:, :]))) > 1:
        traces = replace(traces, metadata={"title": text_field(str(path), titles), **traces.metadata})
    return Contents.single(_FORMAT, replace(traces, notes=notes))


def _texts(rows: NDArray[np.uint8]) -> list[str]:
    return [row.tobytes().decode(errors="replace").strip("\0 ") for row in rows]


def _parameter_notes(coded: bytes) -> tuple[str, ...]:
    """On the parameters of the whole set, which also say what its TVLA classes are."""
    try:
        parameters = TraceSetParameterMap.deserialize(io.BytesIO(coded)) if coded else {}
    except Exception:  # the traces do not depend on them
        return left_out("parameters", ["all, as they are damaged"])
    names = [name for name in parameters if not name.startswith(_DISPLAY_SETTINGS)]
    sets = [name for name in names if name.startswith("TVLA:SET")]
    classes = (
        f"label {name.removeprefix('TVLA:SET')} is {parameters[name].value!r:.40}" for name in sets[:10]
    )
    return (*classes, *left_out("parameters", [name for name in names if name not in sets]))


def _read_tags(region: Region) -> tuple[dict[Header, bytes], int]:
    tags: dict[Header, bytes] = {}
    position = 0
    for _ in range(_MAX_TAGS):
        tag, size = region.read(position, 2)
        position += 2
        if size & 0x80:
            digits = size & 0x7F
            size, position = int.from_bytes(region.read(position, digits), "little"), position + digits
        if tag == Header.TRACE_BLOCK.value:
            return tags, position
        if size and size <= MAX_SETTINGS_BYTES and Header.has_value(tag):
            tags[Header(tag)] = region.read(position, size)
        position += size
    raise damaged(region.name, "its header does not end")


def _fields(rows: NDArray[np.uint8], coded: bytes) -> dict[str, NDArray[Any]]:
    definitions = TraceParameterDefinitionMap.deserialize(io.BytesIO(coded)) if coded else {}
    fields = {}
    for name, field in definitions.items():
        raw = rows[:, field.offset : field.offset + field.length * field.param_type.byte_size]
        is_label = name in _LABEL_NAMES and "label" not in fields
        ours = "label" if is_label else _STANDARD_NAMES.get(name, name)
        if field.length and field.param_type in _TYPES:
            shape = (len(rows), field.length) if field.length > 1 else (len(rows),)
            fields[ours] = raw.view(_TYPES[field.param_type]).reshape(shape)
        elif field.length:
            texts = text_field(name, _texts(raw))
            fields[ours] = as_classes(texts) if is_label else texts
    return fields or {"data": rows}


def write(path: Path, traces: TraceSet, progress: Progress | None) -> list[str]:
    source = traces.samples.dtype
    codings = [coding for coding in SampleCoding if coding.is_float == (source.kind == "f")]
    coding = next((each for each in codings if np.can_cast(source, each.format)), codings[-1])
    dtype = np.dtype(coding.format).newbyteorder("<")
    definitions, data = _pack_fields(traces)
    exact = True
    with path.open("wb") as stream:
        stream.write(_header(traces, coding, definitions, data.shape[1]))
        for row, column, block in traces.blocks(progress):
            with np.errstate(over="ignore"):
                samples = block.astype(dtype, order="C")
            exact = exact and np.array_equal(samples, block, equal_nan=True)
            if not exact and (not coding.is_float or (np.isinf(samples) != np.isinf(block)).any()):
                raise InputError("the samples do not fit the 32 bits that .trs allows; write .h5 or .npz")
            before = data[row : row + len(block), : 0 if column else None]
            stream.write(np.hstack([before, samples.view(np.uint8)]).tobytes())
    notes = [] if exact else ["samples were rounded to 32-bit floats, the widest that .trs has"]
    kept = {_STANDARD_NAMES.get(name, name) for name in definitions}
    if lost := [name for name in traces.metadata if name not in kept]:
        notes.append(f".trs cannot hold this metadata: {', '.join(lost)}")
    return notes


def _pack_fields(traces: TraceSet) -> tuple[TraceParameterDefinitionMap, NDArray[np.uint8]]:
    standard = {ours: theirs for theirs, ours in _STANDARD_NAMES.items()}
    definitions, data = TraceParameterDefinitionMap(), np.empty((len(traces), 0), np.uint8)
    for name, field in traces.metadata.items():
        kind = next((kind for kind, dtype in _TYPES.items() if np.can_cast(field.dtype, dtype)), None)
        if kind is None or field.ndim > 2 or not field.size:
            continue
        values = field.reshape(len(field), -1).astype(_TYPES[kind], order="C")
        if data.shape[1] + values[0].nbytes <= _MAX_DATA_BYTES:
            key = standard.get(name, name) if kind is ParameterType.BYTE else name
            definitions[key] = TraceParameterDefinition(kind, values.shape[1], data.shape[1])
            data = np.hstack([data, values.view(np.uint8)])
    return definitions, data


def _header(traces: TraceSet, coding: SampleCoding, definitions: Any, data_bytes: int) -> bytes:
    count, width = traces.samples.shape
    if width >= 1 << 31:
        raise InputError(f"a trace of {width:,} samples is too long for .trs; write .h5 or .npy")
    tags = {
        Header.NUMBER_TRACES: struct.pack("<i", count),
        Header.NUMBER_SAMPLES: struct.pack("<i", width),
        Header.SAMPLE_CODING: bytes([coding.value]),
        Header.LENGTH_DATA: struct.pack("<H", data_bytes),
        Header.TITLE_SPACE: b"\0",
        Header.DESCRIPTION: _OURS + encode_attributes(traces).encode(),
        Header.TRS_VERSION: b"\2",
        Header.TRACE_PARAMETER_DEFINITIONS: bytes(definitions.serialize()),
    }
    if rate := traces.attributes.get("sample_rate"):
        tags |= {Header.LABEL_X: b"s", Header.SCALE_X: struct.pack("<f", 1 / rate)}
    tags[Header.TRACE_BLOCK] = b""
    return b"".join(bytes([tag.value]) + _size(len(value)) + value for tag, value in tags.items())


def _size(size: int) -> bytes:
    return bytes([size]) if size < 0x80 else b"\x84" + struct.pack("<i", size)
