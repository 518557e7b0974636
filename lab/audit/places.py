"""Describing an instruction for a person: its function, its source line, its text and its callers."""

import posixpath
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from leaklab.firmware import Image, ToolchainError
from leaklab.firmware.sourcemap import Location, SourceMap
from leaklab.firmware.toolchains.toolchain import run_tool


@dataclass(frozen=True)
class Place:
    """Code without line information, such as the compiler's library, takes the line that called it."""

    address: int
    instruction: str | None
    function: str | None
    file: str | None
    line: int | None

    @property
    def source(self) -> str:
        return f"{self.file}:{self.line}" if self.file else "?"

    def __str__(self) -> str:
        return (
            f"{self.source} in {self.function or '?'}, {self.address:#06x} {self.instruction or ''}".strip()
        )


class Places:
    def __init__(self, image: Image) -> None:
        self._image, self._map = image, SourceMap(image)
        self.notes: list[str] = []  # on what could not be looked up

    def describe(self, address: int, callers: Sequence[int] = ()) -> Place:
        own = self._map.locate(address)
        lined = next((each for each in map(self._map.locate, (address, *callers)) if each.file), own)
        if not lined.file and not self.notes:
            self.notes.append("some code has no line information; compile it with -gdwarf-2")
        file = lined.file and posixpath.normpath(lined.file)
        return Place(address, self._instructions.get(address), own.function, file, lined.line)

    def chain(self, callers: Sequence[int]) -> str:
        """Such as `power.c:63 < private.c:74`, innermost first."""
        return " < ".join(_short(self._map.locate(address)) for address in callers)

    def function(self, address: int) -> str | None:
        return self._map.locate(address).function

    @cached_property
    def _instructions(self) -> dict[int, str]:
        try:
            compiler = self._image.arch.toolchain.compiler()
            objdump = compiler.with_name(re.sub(r"gcc(-[\d.]+)?", "objdump", compiler.name))
            with tempfile.TemporaryDirectory() as folder:
                (Path(folder) / "image.elf").write_bytes(self._image.elf)
                listing = run_tool([str(objdump), "-dz", "image.elf"], Path(folder))
        except (ToolchainError, OSError) as error:  # the line is still worth having
            self.notes.append(f"instructions are shown by address alone, for want of objdump: {error}")
            return {}
        rows = re.findall(r"^ *([0-9a-f]+):\t[0-9a-f ]+\t([^;\n]+)", listing, re.MULTILINE)
        return {int(address, 16): " ".join(text.split()) for address, text in rows}


def _short(location: Location) -> str:
    if location.file:
        return f"{posixpath.basename(location.file)}:{location.line}"
    return location.function or f"{location.address:#06x}"


def aligned(rows: Sequence[Sequence[object]]) -> list[str]:
    """Rows as indented lines of text, with their columns lined up."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, map(str, row), widths)).rstrip() for row in rows]
