"""Per-trace labels from a file of their own."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from .errors import InputError, reading
from .fields import as_classes
from .formats.npy import npy_array
from .formats.text.labels import read_text_labels
from .formats.tree import Folder
from .inputs import note_input
from .selection import Selection


def read_labels(path: str | Path, *, delimiter: str | None = None, skip_rows: int = 0) -> NDArray[Any]:
    """One label a trace, as a 1-D array, from a .npy file or from text. `fixed` and `FALSE` are 0."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"there is no file of labels at {path}")
    note_input(path)
    with reading(path), ExitStack() as stack:
        if path.suffix.lower() != ".npy":
            return read_text_labels(path, Selection(None, delimiter, skip_rows))
        array = npy_array(Folder(path.parent, stack), path.name)
        if sum(size != 1 for size in array.shape) > 1:
            raise InputError(f"{path} has the shape {array.shape}; save one label a trace, in one column")
        return as_classes(array.load(path).reshape(-1))
