"""HDF5: our own files, eShard's .ets, and any other with arrays in it."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from ..store.datasets import check_dataset, list_datasets, open_hdf5
from ..store.journal import read_store
from ..store.layout import is_ours, write_hdf5
from .arrays import from_arrays, sliceable
from .contents import Contents
from .guessed import stored_set

write = write_hdf5


def read(path: Path, stack: ExitStack) -> Contents:
    file = stack.enter_context(open_hdf5(path))
    if is_ours(file):
        return stored_set(path, "leaklab HDF5", read_store(path, file)[0])
    arrays = {
        name: sliceable(dataset, partial(check_dataset, path, dataset))
        for name, dataset in list_datasets(path, file).items()
        if not dataset.dtype.hasobject
    }
    return from_arrays(path, "HDF5", arrays)
