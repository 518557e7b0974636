"""One writer a file."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import InputError


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Hold a lock file beside `path`. The lock dies with its process, so a kill never leaves it stuck."""
    path = path.resolve() if path.exists() else path.absolute()  # a link shares the lock of its file
    lock = path.with_name(f".{path.name}.lock")
    while True:
        with lock.open("ab") as stream:
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"another writer is using {path}; wait for it to end, or choose another name"
                ) from None
            if _still_linked(stream.fileno()):  # or its last holder removed it just after we opened it
                try:
                    yield
                finally:
                    with suppress(FileNotFoundError):
                        lock.unlink()
                return


def _still_linked(descriptor: int) -> bool:
    return os.fstat(descriptor).st_nlink > 0
