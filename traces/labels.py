"""Per-trace labels from a file of their own."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError, reading
from .formats.npy import npy_array
from .formats.text.table import read_table
from .formats.tree import Folder
from .inputs import note_input


def read_labels(path: str | Path) -> NDArray[Any]:
    """One label a trace, as a 1-D array, from a .npy file or from text with one column or row of numbers."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"there is no file of labels at {path}")
    note_input(path)
    with reading(path), ExitStack() as stack:
        if path.suffix.lower() == ".npy":
            array = npy_array(Folder(path.parent, stack), path.name)
            _check_vector(path, array.shape)
            return array.load(path).reshape(-1)
        values = read_table(path, stack).values
        _check_vector(path, values.shape)
        labels = values[:, :].reshape(-1)
        if not np.all((labels == np.rint(labels)) & (np.abs(labels) < 2**53)):
            raise InputError(f"the labels in {path} must all be whole numbers, such as 0 and 1")
        return labels.astype(np.int64)


def _check_vector(path: Path, shape: tuple[int, ...]) -> None:
    if sum(size != 1 for size in shape) > 1:
        raise InputError(f"{path} has the shape {shape}; save one label a trace, in one column")
