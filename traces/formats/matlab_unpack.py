"""A program that writes the numeric arrays of a .mat file to 0.npy, 1.npy and so on. `matlab.py` runs it."""

import errno
import json
import math
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_INTERPRETER_BYTES = 1 << 28
_ITEM_BYTES = {"double": 8, "single": 4, "int64": 8, "int32": 4, "int16": 2, "uint16": 2}


def _flatten(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any] | None]]:
    """None stands for text and whatever else is not read."""
    if not isinstance(value, np.ndarray) or not (value.dtype.kind in "biuf" or value.dtype.hasobject):
        yield name, None
    elif not value.dtype.hasobject:
        yield name, value
    else:  # a struct or a cell array
        for index, item in enumerate(value.flat, 1):
            place = name if value.size == 1 else f"{name}/{index}"
            for field in value.dtype.names or ():
                yield from _flatten(f"{place}/{field}", item[field])
            if not value.dtype.names:
                yield from _flatten(place, item)


def unpack(path: str, folder: Path, most_bytes: int, most_arrays: int) -> dict[str, Any]:
    from scipy.io import loadmat, whosmat

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # a tighter limit is in force already
        resource.setrlimit(resource.RLIMIT_DATA, (_INTERPRETER_BYTES + 2 * most_bytes,) * 2)
    try:
        dense = [(shape, kind) for _, shape, kind in whosmat(path, appendmat=False) if kind != "sparse"]
        if sum(math.prod(shape) * _ITEM_BYTES.get(kind, 1) for shape, kind in dense) > most_bytes:
            raise MemoryError
        variables = loadmat(path, appendmat=False, mat_dtype=True)
        named = (item for item in variables.items() if not item[0].startswith("__"))
        found = [pair for name, value in named for pair in _flatten(name, value)]
        arrays = [(name, array) for name, array in found if array is not None]
    except MemoryError:
        return {"too_large": True}
    except Exception as error:
        return {"damage": str(error)[:200] or type(error).__name__}
    if len(arrays) > most_arrays:
        return {"damage": f"it has {len(arrays):,} arrays, and the limit is {most_arrays:,}"}
    try:
        for number, (_, array) in enumerate(arrays):
            np.save(folder / f"{number}.npy", np.ascontiguousarray(array), allow_pickle=False)
    except OSError as error:
        return {"errno": error.errno or errno.ENOSPC}  # NumPy gives none for a short write
    return {"names": [name for name, _ in arrays], "unread": [name for name, array in found if array is None]}


if __name__ == "__main__":
    print(json.dumps(unpack(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))))
