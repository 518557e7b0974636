"""The error for anything that the caller can put right."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
_NOT_THE_FILES_FAULT = {errno.EMFILE, errno.EIO}
_UNWRITABLE = {errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG}


class InputError(ValueError):
    """A file, option or value is unusable. The message names the cause and the way out."""


class NotApplicableError(InputError):
    """An attack or a test cannot be set up for this target."""


class WriteError(OSError):
    """A failed write, with a message that names the user's file and the way out."""

    def __str__(self) -> str:
        return str(self.strerror)


def cause_of(error: OSError) -> str:
    """Without the name of a scratch file, which libraries put into their messages."""
    return os.strerror(error.errno) if error.errno else str(error)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path`, and not its scratch file, when the disk is full or the place cannot be written."""
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        problem = f"cannot write {path}: {cause_of(error)}"
        if error.errno in NO_ROOM:
            raise WriteError(error.errno, f"{problem}. Make room, or write to another disk") from error
        if error.errno in _UNWRITABLE:
            raise InputError(f"{problem}; choose another name or folder") from error
        raise


def damaged(path: Path | str, cause: object) -> InputError:
    return InputError(f"{path} is damaged or cut short ({cause}); copy or export it again")


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Blame the file for what goes wrong in the block: parsers raise anything at all on damaged input."""
    try:
        yield
    except (InputError, ImportError):
        raise
    except OSError as error:
        if error.errno in NO_ROOM:
            problem = f"cannot unpack {path} into {tempfile.gettempdir()}: {cause_of(error)}"
            raise WriteError(error.errno, f"{problem}. Make room, or set TMPDIR to another folder") from error
        if error.errno in _NOT_THE_FILES_FAULT:
            raise
        if isinstance(error, FileNotFoundError | PermissionError) and error.filename:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
        raise damaged(path, error) from error
    except Exception as error:
        raise damaged(path, str(error)[:200] or type(error).__name__) from error
