"""The HDF5 part of our file: `traces`, `lengths`, `metadata/<field>` and the attributes."""

import json
import math
import os
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
from numpy.typing import NDArray

from ..errors import damaged
from ..limits import MAX_TRACES, check_count
from ..metadata import pad_field, unpad_field
from ..progress import Progress
from ..samples import Lazy, Region
from ..traceset import TraceSet
from .attributes import ATTRIBUTES, check_version, decode_attributes, encode_attributes
from .datasets import check_dataset, list_datasets, load_dataset

# From this version on, HDF5 puts checksums on its own structures. The samples get theirs from Fletcher-32.
_OPTIONS: dict[str, Any] = {"libver": ("v110", "v110"), "rdcc_nbytes": 1 << 22}
_CHUNK_SAMPLES = 1 << 15
_SHORT_CHUNK_COLUMNS = 2048


def chunk_shape(count: int, width: int) -> tuple[int, int]:
    """Runs of one row for long traces, so that one reads alone; tiles for short ones, so that columns do."""
    long = width > _CHUNK_SAMPLES
    columns = _even_share(width, _CHUNK_SAMPLES if long else _SHORT_CHUNK_COLUMNS)
    return (1 if long else _even_share(count, _CHUNK_SAMPLES // columns)), columns


def _even_share(total: int, most: int) -> int:
    return math.ceil(total / math.ceil(total / most))


def hdf5_size(region: Region) -> int:
    """Where the HDF5 part ends, by the end-of-file address in its superblock."""
    version = region.read(8, 1)[0]
    return int.from_bytes(region.read({0: 40, 1: 44}.get(version, 28), 8), "little")


def write_head(stream: BinaryIO, traces: TraceSet) -> None:
    """A file with attributes and no traces yet."""
    with h5py.File(stream, "w", **_OPTIONS) as file:
        _write_attributes(file, traces)
        file["traces"] = np.empty((0, 0), np.int16)
        file["lengths"] = np.empty(0, np.int64)


def write_hdf5(path: Path, traces: TraceSet, progress: Progress | None = None) -> None:
    arrays: dict[str, NDArray[Any]] = {"lengths": traces.lengths}
    for name, field in traces.metadata.items():
        arrays[f"metadata/{name}"], lengths = pad_field(field)
        if lengths is not None:
            arrays[f"metadata_lengths/{name}"] = lengths
    with path.open("w+b") as stream:
        _reserve(stream, 4096)
        with h5py.File(path, "w", **_OPTIONS) as file:
            _reserve(stream, _size_bound(traces, arrays))
            _write_attributes(file, traces)
            file.create_group("metadata")
            for name, array in arrays.items():
                file.create_dataset(name, data=_storable(array), fletcher32=array.size > 0)
            _write_samples(file, traces, progress)
        stream.truncate(hdf5_size(Region.whole(path, stream.fileno)))
        os.fsync(stream.fileno())


def _storable(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind != "U":
        return array
    encoded = np.char.encode(array, "utf-8")
    return encoded.astype(h5py.string_dtype("utf-8", max(1, encoded.itemsize)))


def _reserve(stream: BinaryIO, size: int) -> None:
    """Meet a full disk here: after a failed write the HDF5 library cannot close its file, and may crash."""
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(stream.fileno(), 0, size)


def _size_bound(traces: TraceSet, arrays: dict[str, NDArray[Any]]) -> int:
    count, width = traces.samples.shape
    rows, columns = chunk_shape(count, width)
    slots = math.ceil(count / rows) * math.ceil(width / columns)
    chunks = int(np.ceil(traces.lengths / columns).sum()) if rows == 1 else slots
    samples = chunks * rows * columns * traces.samples.dtype.itemsize + 32 * slots
    fields = sum(2 * array.nbytes + 4096 for array in arrays.values())
    return samples + fields + 4 * len(encode_attributes(traces)) + (1 << 16)


def _write_attributes(file: h5py.File, traces: TraceSet) -> None:
    text = encode_attributes(traces)
    # We read only the JSON, which keeps every type. The single attributes are for other tools.
    for name, value in json.loads(text).items():
        plain = isinstance(value, float) or (isinstance(value, int) and abs(value) < 1 << 63)
        plain = plain or (isinstance(value, str) and value.isprintable())
        file.attrs[name] = value if plain else json.dumps(value)
    file.attrs[ATTRIBUTES] = np.bytes_(text)


def _write_samples(file: h5py.File, traces: TraceSet, progress: Progress | None) -> None:
    shape = traces.samples.shape
    chunks = chunk_shape(*shape)
    dataset = file.create_dataset("traces", shape, traces.samples.dtype, chunks=chunks, fletcher32=True)
    ragged = chunks[0] == 1 and traces.lengths.min() < shape[1]
    for row, column, block in traces.blocks(progress):
        if not ragged:
            dataset[row : row + len(block), column : column + block.shape[1]] = block
            continue
        for index, samples in enumerate(block, row):  # padding that is never written takes no room
            valid = samples[: max(0, traces.lengths[index] - column)]
            dataset[index, column : column + len(valid)] = valid


def is_ours(file: h5py.File) -> bool:
    return ATTRIBUTES in file.attrs


def read_hdf5(path: Path, file: h5py.File) -> TraceSet:
    check_version(path, int(file.attrs["format_version"]))
    attributes = decode_attributes(path, bytes(file.attrs[ATTRIBUTES]))
    datasets = list_datasets(path, file)
    dataset = datasets["traces"]
    count, width = dataset.shape
    check_count(path, count, MAX_TRACES, "traces")
    lengths = load_dataset(path, datasets["lengths"]).astype(np.int64)
    if lengths.shape != (count,) or np.any((lengths < 1) | (lengths > width)):
        raise damaged(path, "`lengths` does not match `traces`")
    if count and lengths.max() < width:
        raise damaged(path, "`traces` is wider than its longest trace")
    check_dataset(path, dataset, int(lengths.sum(dtype=np.float64)))
    metadata = {}
    for name in (name.removeprefix("metadata/") for name in datasets if name.startswith("metadata/")):
        row_lengths = datasets.get(f"metadata_lengths/{name}")
        metadata[name] = unpad_field(
            load_dataset(path, datasets[f"metadata/{name}"]),
            None if row_lengths is None else load_dataset(path, row_lengths),
        )
        if len(metadata[name]) != count:
            raise damaged(path, f"`metadata/{name}` has {len(metadata[name])} rows for {count} traces")
    samples = Lazy((count, width), dataset.dtype, lambda rows, columns: dataset[rows, columns])
    return TraceSet(samples, lengths, attributes["source"], metadata, attributes)
