"""Reading HDF5 that anyone may have written: nothing outside the file, and no claim beyond its size."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..limits import MAX_ARRAYS, MAX_FILES, MAX_METADATA_BYTES, MAX_PIECE_BYTES, check_count, check_expansion

_HEADER_CACHE_BYTES = 1 << 23


def open_hdf5(path: Path) -> h5py.File:
    file = h5py.File(path, "r", rdcc_nbytes=1 << 24, rdcc_nslots=10_007)
    # The cache counts headers by their size on disk. With one dataset a trace, its 32 MB take 500 in memory.
    cache = file.id.get_mdc_config()
    cache.max_size = _HEADER_CACHE_BYTES
    file.id.set_mdc_config(cache)
    return file


@dataclass(frozen=True, slots=True)
class Entry:
    """A dataset that is not held open."""

    name: bytes
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    plain: bool  # stored whole and in one piece, so that `check_dataset` has nothing to find


def scan_datasets(path: Path, file: h5py.File, limit: int = MAX_FILES) -> dict[str, Entry]:
    """Every dataset by its full name. A file that refers to other files is refused."""
    links: list[tuple[bytes, int]] = []

    def visit(name: bytes, link: Any) -> bool | None:
        links.append((name, link.type))
        return len(links) > limit or None

    file.id.links.visit(visit, info=True)
    check_count(path, len(links), limit, "or more arrays and groups")
    entries = {}
    for raw_name, kind in links:
        name = raw_name.decode(errors="replace")
        item = h5py.h5o.open(file.id, raw_name) if kind == h5py.h5l.TYPE_HARD else None
        dataset = item if isinstance(item, h5py.h5d.DatasetID) else None
        plain = dataset is not None and dataset.get_offset() is not None
        if kind == h5py.h5l.TYPE_EXTERNAL or (dataset is not None and _is_elsewhere(dataset)):
            raise InputError(f"{path} keeps {name!r} in another file, which is never followed; copy it in")
        if dataset is not None and (shape := dataset.shape) is not None:
            entries[name] = Entry(raw_name, shape, dataset.dtype, plain)
    return entries


def list_datasets(path: Path, file: h5py.File) -> dict[str, h5py.Dataset]:
    return {name: file[entry.name] for name, entry in scan_datasets(path, file, MAX_ARRAYS).items()}


def _is_elsewhere(dataset: h5py.h5d.DatasetID) -> bool:
    storage = dataset.get_create_plist()
    return bool(storage.get_external_count() or storage.get_layout() == h5py.h5d.VIRTUAL)


def check_dataset(path: Path, dataset: h5py.Dataset, count: int | None = None) -> None:
    """Refuse a dataset that stores far less than `count` values (all of them by default) would need."""
    name, itemsize = f"{dataset.name!r} in {path}", dataset.dtype.itemsize
    claimed = (math.prod(dataset.shape) if count is None else count) * itemsize
    check_expansion(name, claimed, min(dataset.id.get_storage_size(), dataset.file.id.get_filesize()))
    if count is None and claimed and not _is_fully_written(dataset):  # HDF5 would make up zeros
        raise InputError(f"{name} was not written to its end, or is damaged; save only its recorded rows")
    if dataset.chunks:
        check_count(name, math.prod(dataset.chunks) * itemsize, MAX_PIECE_BYTES, "bytes in one chunk")


def _is_fully_written(dataset: h5py.Dataset) -> bool:
    if not dataset.chunks:
        return bool(dataset.id.get_storage_size())
    needed = math.prod(-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))
    return bool(dataset.id.get_num_chunks() >= needed)


def load_dataset(path: Path, dataset: h5py.Dataset) -> NDArray[Any]:
    check_dataset(path, dataset)
    size = math.prod(dataset.shape) * dataset.dtype.itemsize
    check_count(f"{dataset.name!r} in {path}", size, MAX_METADATA_BYTES, "bytes of metadata")
    if dataset.dtype.hasobject:
        raise InputError(f"{dataset.name!r} in {path} is not an array of numbers")
    text = h5py.check_string_dtype(dataset.dtype)
    return np.char.decode(dataset[...], "utf-8") if text and text.encoding == "utf-8" else dataset[...]
