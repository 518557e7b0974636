"""Zarr 2 and 3, in a folder or a zip archive: the projects of ChipWhisperer 7.

The zarr package is not used. It reads a chunk whole, and the vendor puts a whole project in one; and a
file may tell it to unpickle.
"""

import itertools
import json
import math
import posixpath
import zlib
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, damaged
from ..limits import MAX_ARRAYS, MAX_PIECE_BYTES, check_count, check_expansion
from ..samples import Lazy
from ..traceset import Samples
from .arrays import UNREAD, Array, from_arrays, matrix_shape
from .contents import Contents
from .tree import Tree, read_settings

_FIELDS = {"plaintexts": "input", "ciphertexts": "output", "keys": "key"}
_COMPRESSORS: list[list[str]] = [[], ["zstd"], ["blosc"], ["gzip"], ["zlib"]]


@dataclass(frozen=True)
class _Layout:
    shape: tuple[int, ...]
    chunk: tuple[int, ...]
    dtype: np.dtype[Any]
    fill: Any
    codecs: list[str]  # besides plain bytes in C order
    key_prefix: list[str]
    separator: str


def find(tree: Tree) -> Contents | None:
    layouts, count = {}, None
    described = [
        name for name in tree.names if posixpath.basename(name) in ("zarr.json", ".zarray", ".zattrs")
    ]
    check_count(tree.path, len(described), MAX_ARRAYS, "arrays")
    for name in described:
        folder, base = posixpath.split(name)
        document = json.loads(read_settings(tree, name))
        if base == ".zarray" or document.get("node_type") == "array":
            layouts[folder] = _version_2(document) if base == ".zarray" else _version_3(document)
        elif {"len", "size"} <= (attributes := document.get("attributes", document)).keys():
            count = int(attributes["len"])  # ChipWhisperer's rows beyond this are spare
    if not layouts:
        return None
    stored: Counter[str] = Counter()
    for name in tree.names:
        folder = posixpath.dirname(name)
        while folder and folder not in layouts:
            folder = posixpath.dirname(folder)
        stored[folder] += tree.size(name)
    arrays = {}
    for folder, layout in layouts.items():
        parent, leaf = posixpath.split(folder or "traces")
        if count is not None:
            if not 0 <= count <= layout.shape[0]:
                raise damaged(
                    tree.path, f"it lists {count:,} traces, and {leaf!r} has {layout.shape[0]:,} rows"
                )
            layout, leaf = replace(layout, shape=(count, *layout.shape[1:])), _FIELDS.get(leaf, leaf)
        if len(layout.shape) in (1, 2):
            arrays[posixpath.join(parent, leaf)] = _array(tree, folder, layout, stored[folder])
        else:
            arrays[posixpath.join(parent, leaf)] = UNREAD
    return from_arrays(tree.path, "Zarr" if count is None else "ChipWhisperer 7 project", arrays)


def _version_2(document: dict[str, Any]) -> _Layout:
    codecs = [codec["id"] for codec in (*(document.get("filters") or ()), document["compressor"]) if codec]
    return _Layout(
        tuple(map(int, document["shape"])),
        tuple(map(int, document["chunks"])),
        np.dtype(document["dtype"]),
        document["fill_value"],
        codecs if document["order"] == "C" else ["transpose", *codecs],
        [],
        document.get("dimension_separator", "."),
    )


def _version_3(document: dict[str, Any]) -> _Layout:
    codecs = {codec["name"]: codec.get("configuration", {}) for codec in document["codecs"]}
    big = codecs.pop("bytes", {}).get("endian") == "big"
    kind, keys = document["data_type"], document["chunk_key_encoding"]
    is_plain = isinstance(kind, str) and kind.startswith(("int", "uint", "float", "bool"))
    modern = keys["name"] == "default"
    return _Layout(
        tuple(map(int, document["shape"])),
        tuple(map(int, document["chunk_grid"]["configuration"]["chunk_shape"])),
        np.dtype(kind if is_plain else "V1").newbyteorder(">" if big else "<"),
        document["fill_value"],
        list(codecs),
        ["c"] if modern else [],
        keys.get("configuration", {}).get("separator", "/" if modern else "."),
    )


def _check(label: str, layout: _Layout, stored: int) -> None:
    if layout.codecs not in _COMPRESSORS or layout.dtype.hasobject:
        raise InputError(
            f"{label} is encoded with {', '.join(map(repr, layout.codecs))}, which is not read; "
            "save it plain or with zstd, blosc or gzip"
        )
    if len(layout.chunk) != len(layout.shape) or min(layout.chunk) < 1 or min(layout.shape) < 0:
        raise damaged(label, f"its shape is {layout.shape}, in chunks of {layout.chunk}")
    if layout.separator not in (".", "/"):
        raise damaged(label, f"its chunk names are joined by {layout.separator!r}")
    check_expansion(label, math.prod(layout.shape) * layout.dtype.itemsize, stored)
    if layout.codecs:
        size = math.prod(layout.chunk) * layout.dtype.itemsize
        check_count(label, size, MAX_PIECE_BYTES, "bytes in one chunk")


def _decompress(codec: str, data: bytes, chunk: NDArray[Any]) -> None:
    """Fill `chunk`. No more is unpacked than it holds."""
    if codec in ("gzip", "zlib"):
        stream = zlib.decompressobj(32 + zlib.MAX_WBITS)
        chunk[:] = np.frombuffer(stream.decompress(data, chunk.nbytes + 1), chunk.dtype).reshape(chunk.shape)
        if not stream.eof:
            raise ValueError("a chunk does not end where it should")
        return
    import numcodecs

    sizes = np.frombuffer(data, "<u4", 4)[[1, 3]].tolist() if codec == "blosc" else None
    if sizes and sizes != [chunk.nbytes, len(data)]:  # Blosc itself trusts its header
        raise ValueError("a chunk has the wrong size")
    decoder = numcodecs.get_codec({"id": codec})
    decoder.decode(data, out=chunk)  # refuses more than fits, but takes less without a word
    if codec == "zstd" and len(decoder.decode(data)) != chunk.nbytes:
        raise ValueError("a chunk is too short")


def _array(tree: Tree, folder: str, layout: _Layout, stored: int) -> Array:
    label = str(tree.path / folder)
    height, width = matrix_shape(layout.chunk)

    @lru_cache(maxsize=1)
    def unpacked(name: str) -> NDArray[Any]:
        chunk = np.zeros((height, width), layout.dtype)
        with tree.borrow(name) as region:
            _decompress(layout.codecs[0], region.read(0, region.size), chunk)
        return chunk

    def read_chunk(row: int, column: int, part: tuple[slice, slice]) -> Any:
        indices = (row, column)[-len(layout.shape) :]
        name = posixpath.join(folder, layout.separator.join([*layout.key_prefix, *map(str, indices)]))
        if not tree.has(name):  # Zarr leaves out a chunk of one value: likely for keys, not for samples
            if posixpath.basename(folder) in ("traces", ""):
                raise damaged(label, f"the chunk {name!r} is missing")
            return layout.dtype.type(layout.fill or 0)
        if layout.codecs:
            return unpacked(name)[part].copy()
        with tree.borrow(name) as region:
            return region.matrix(0, (height, width), layout.dtype)[part]

    def read(rows: slice, columns: slice) -> NDArray[Any]:
        block = np.empty((rows.stop - rows.start, columns.stop - columns.start), layout.dtype)
        for across, down in itertools.product(_overlaps(rows, height), _overlaps(columns, width)):
            block[across[2], down[2]] = read_chunk(across[0], down[0], (across[1], down[1]))
        return block

    def matrix() -> Samples:
        _check(label, layout, stored)
        return Lazy(matrix_shape(layout.shape), layout.dtype, read)

    return Array(layout.shape, layout.dtype, matrix)


def _overlaps(wanted: slice, size: int) -> list[tuple[int, slice, slice]]:
    """For each chunk that `wanted` meets: its number, and the overlap as a slice of each."""
    overlaps = []
    for number in range(wanted.start // size, (wanted.stop - 1) // size + 1):
        first, last = max(wanted.start, number * size), min(wanted.stop, (number + 1) * size)
        inside = slice(first - number * size, last - number * size)
        overlaps.append((number, inside, slice(first - wanted.start, last - wanted.start)))
    return overlaps
