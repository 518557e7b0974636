"""Describing an instruction for a person: its function, its source line, its text and its callers."""

import posixpath
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path

from leaklab.firmware import Image, ToolchainError
from leaklab.firmware.debug.symbols import readable, source_name
from leaklab.firmware.sourcemap import Function, Location, SourceMap
from leaklab.firmware.toolchains.toolchain import run_tool

from .calls import enters_interrupt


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
        return f"{self.file}:{self.line}" if self.file else f"{self.address:#06x}"

    @property
    def short(self) -> str:
        return posixpath.basename(self.source)

    @property
    def brief(self) -> str:
        return f"{self.short} in {self.function}" if self.function else self.short

    def __str__(self) -> str:
        line = self.source if self.file else "?"
        return f"{line} in {self.function or '?'}, {self.address:#06x} {self.instruction or ''}".strip()

    def is_named(self, name: str) -> bool:
        """By its function, with the compiler's clones of it; by `file:line`; or by its address."""
        if self.function and readable(name) in (self.function, source_name(self.function)):
            return True
        if re.fullmatch(r"0[xX][0-9a-fA-F]+", name):
            return int(name, 16) == self.address
        return bool(self.file) and f"/{self.source}".endswith(f"/{name}")


class Places:
    def __init__(self, image: Image) -> None:
        self._image, self._map = image, _source_map(image)
        self._locate, self.holder = cache(self._map.locate), cache(self._map.function_at)
        self._label = cache(lambda address: _short(self._locate(address)))
        self.notes = list(image.caveats)  # and on what could not be looked up

    def describe(self, address: int, callers: Sequence[int] = ()) -> Place:
        if enters_interrupt(address):
            handler = self._image.arch.handler(self._image, address - 1)
            return replace(self.describe(handler), instruction="(interrupts at differing moments)")
        own = self._locate(address)
        lined = next((each for each in map(self._locate, (address, *callers)) if each.file), own)
        if not lined.file:
            self._note(_without_lines(self._image))
        file = lined.file and posixpath.normpath(lined.file)
        return Place(address, self._instruction(address), own.function, file, lined.line)

    def chain(self, callers: Sequence[int]) -> str:
        """Such as `power.c:63 < private.c:74`, innermost first."""
        return " < ".join(map(self._label, callers))

    def function(self, address: int) -> str | None:
        return self._map.locate(address).function

    def own(self, address: int) -> Place:
        """With no instruction, and no caller's line."""
        _, function, file, line = self._locate(address)
        return Place(address, None, function, file and posixpath.normpath(file), line)

    def line(self, address: int) -> tuple[str, int] | None:
        _, _, file, line = self._locate(address)
        return (_normal(file), line) if file and line else None

    @property
    def functions(self) -> list[Function]:
        return self._map.functions

    def instructions(self, function: Function) -> Iterator[int]:
        """Without the constants that lie among them."""
        return self._image.arch.instructions(self._image, function.start, function.stop)

    def mentions(self, function: Function, addresses: range) -> bool:
        """Whether one of its operands is such an address, whole or in the halves that are loaded in turn."""
        text = "\n".join(self._listing.get(each, "") for each in range(function.start, function.stop, 2))
        numbers = [int(each, 16) for each in re.findall(r"(?<![#.])0x([0-9a-fA-F]{4,})\b", text)]
        numbers += [int(each) % 0x10000 for each in re.findall(r"(?:#|\b(?=\d+\())(-?\d{3,})", text)]
        for how, low, high in re.findall(r"(ldi|subi) r\d+, (0x\w\w)\n(?:ldi|sbci) r\d+, (0x\w\w)", text):
            number = int(high, 16) << 8 | int(low, 16)
            numbers.append(number if how == "ldi" else -number % 0x10000)
        halves = r"movw (\w+), #(\d+)(?=[\s\S]*?movt \1, #(\d+))"
        numbers += [int(high) << 16 | int(low) for _, low, high in re.findall(halves, text)]
        # GCC reaches a file's variables from one constant.
        anchors, offsets = re.findall(r"\.word (0x\w+)", text), {*re.findall(r"\[r\d+, #(\d+)\]", text)}
        numbers += [int(anchor, 16) + int(offset) for anchor in anchors for offset in offsets]
        return any(each in addresses for each in numbers)

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _instruction(self, address: int) -> str | None:
        # Where no symbols tell code from constants, a listing can fall out of step with the instructions.
        if self._listing and address not in self._listing:
            self._listing.update(self._disassemble(f"--start-address={address}"))
        return self._listing.get(address)

    @cached_property
    def _listing(self) -> dict[int, str]:
        return self._disassemble()

    def _disassemble(self, *options: str) -> dict[int, str]:
        try:
            compiler = self._image.arch.toolchain.compiler()
            objdump = compiler.with_name(re.sub(r"gcc(-[\d.]+)?", "objdump", compiler.name))
            options += self._image.arch.objdump_options
            with tempfile.TemporaryDirectory() as folder:
                (Path(folder) / "image.elf").write_bytes(self._image.elf)
                listing = run_tool([str(objdump), "-dz", *options, "image.elf"], Path(folder))
        except (ToolchainError, OSError) as error:  # the line is still worth having
            self._note(f"instructions are shown by address alone, for want of objdump: {error}")
            return {}
        rows = re.findall(r"^ *([0-9a-f]+):\t[0-9a-f ]+\t([^;\n]+)", listing, re.MULTILINE)
        return {int(address, 16): " ".join(text.partition("\t@ ")[0].split()) for address, text in rows}


_source_map = lru_cache(2)(SourceMap)  # a gate's checks often share an image, whose lines are slow to read
_normal = cache(posixpath.normpath)


def _without_lines(image: Image) -> str:
    if image.definitions:
        return "some code has no line information; compile it with -gdwarf-2"
    cause = "a HEX file" if image.from_hex else "a stripped image"
    return f"{cause} has no functions or lines, only addresses; give an ELF file built with -gdwarf-2"


def _short(location: Location) -> str:
    if location.file:
        return f"{posixpath.basename(location.file)}:{location.line}"
    return location.function or f"{location.address:#06x}"
