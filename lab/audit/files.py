"""Finding the source files that an image's debug information names."""

import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from leaklab.capture import Subject
from leaklab.firmware import Image
from leaklab.firmware.debug.inlined import inlined_calls

# An image may name any file at all, and only these are quoted in a report.
_SOURCES = {".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".hh", ".inc", ".ino", ".s", ".asm", ".rs"}
_LARGEST = 1 << 23  # bytes
_LONGEST_LINE = 200


class Sources:
    def __init__(self, image: Image | None, built: Path | None = None) -> None:
        """`built` is the image's file."""
        self._image, self.built = image, built
        self._paths: dict[str, Path | None] = {}
        self._lines: dict[str, list[bytes]] = {}

    def path(self, file: str) -> Path | None:
        if file not in self._paths:
            self._paths[file] = next((each for each in self._candidates(file) if _is_file(each)), None)
        return self._paths[file]

    def text(self, file: str | None, line: int | None) -> str | None:
        """Without its layout. None if the file is not here, or is newer than the image."""
        if not file or not line:
            return None
        if file not in self._lines:
            self._lines[file] = self._read(self.path(file))
        if line > len(self._lines[file]):
            return None
        return " ".join(self._lines[file][line - 1].decode(errors="replace").split())[:_LONGEST_LINE]

    def _read(self, path: Path | None) -> list[bytes]:
        with suppress(OSError):
            if path and path.suffix.lower() in _SOURCES and path.stat().st_size <= _LARGEST:
                stale = self.built and path.stat().st_mtime > self.built.stat().st_mtime
                return [] if stale else path.read_bytes().splitlines()
        return []

    def _candidates(self, file: str) -> list[Path]:
        beside = list(self.built.absolute().parents[:2]) if self.built else []
        compiled_in = inlined_calls(self._image).folders if self._image else []
        return [folder / file for folder in (*map(Path, compiled_in), *beside, Path.cwd())]


def sources_of(subject: Subject[Any] | None) -> Sources:
    built = subject.image_file if subject else None
    return Sources(subject.image if subject else None, built if built and _is_file(built) else None)


class Repository:
    """The checkout around the working folder, or else that folder. Code hosts count paths from it."""

    def __init__(self) -> None:
        here = Path.cwd().resolve()
        self.root = next((each for each in (here, *here.parents) if (each / ".git").exists()), here)
        self._found: dict[tuple[str, Path | None], str | None] = {}

    def relative(self, file: str, path: Path | None = None) -> str | None:
        """Of the source `file`, which lies at `path` if that is known. None if it is not in the checkout."""
        if (file, path) not in self._found:
            self._found[file, path] = self._search(file, path)
        return self._found[file, path]

    def _search(self, file: str, path: Path | None) -> str | None:
        if path:
            inside = path.resolve().is_relative_to(self.root)
            return path.resolve().relative_to(self.root).as_posix() if inside else None
        # The image was built elsewhere, as in a container: take the longest end of its path that is here.
        parts = [part for part in PurePosixPath(file.replace("\\", "/")).parts if part not in ("/", "..")]
        for end in ("/".join(parts[n:]) for n in range(len(parts))):
            if _is_file(self.root / end):
                return end
            if len(found := [each for each in self._tracked if each.endswith(f"/{end}")]) == 1:
                return found[0]
        return None

    @cached_property
    def _tracked(self) -> Sequence[str]:
        with suppress(OSError):
            listing = subprocess.run(["git", "ls-files", "-z"], cwd=self.root, capture_output=True).stdout
            return listing.decode(errors="replace").split("\0")
        return []


def _is_file(path: Path) -> bool:
    with suppress(OSError, ValueError):
        return path.is_file()
    return False
