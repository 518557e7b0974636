"""From a code address to its function, file and line."""

import posixpath
from bisect import bisect_right
from functools import cached_property
from typing import Any, NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.sections import SymbolTableSection

from .debug.lines import Lines, read_lines
from .debug.symbols import readable
from .image import Image


class Location(NamedTuple):
    address: int
    function: str | None
    file: str | None
    line: int | None

    def __str__(self) -> str:
        function = f" in {self.function}" if self.function else ""
        line = f" ({posixpath.basename(self.file)}:{self.line})" if self.file else ""
        return f"{self.address:#06x}{function}{line}"


class Function(NamedTuple):
    start: int
    stop: int
    name: str


class SourceMap:
    """Functions come from the symbol table, so inlined code counts as its caller's."""

    def __init__(self, image: Image) -> None:
        self._elf, self._arch = image.parse(), image.arch

    def locate(self, address: int) -> Location:
        function, lines = self.function_at(address), _covering(self._lines, address)
        return Location(address, function and function.name, lines and lines.file, lines and lines.line)

    def function_at(self, address: int) -> Function | None:
        return _covering(self.functions, address)

    @cached_property
    def functions(self) -> list[Function]:
        """In order and without overlap. A label with no size, outside any function, runs to the next."""
        found: list[Function] = []
        sized_until = 0
        for start, size, section_end, name in self._code_symbols():
            # Relaxation can leave a size too large, so only what lies wholly inside a function is part of it.
            inside = start < sized_until and start + size <= sized_until
            if inside or (found and found[-1].start == start):
                continue
            if found and found[-1].stop > start:
                found[-1] = found[-1]._replace(stop=start)
            found.append(Function(start, start + size if size else section_end, readable(name)))
            sized_until = start + size
        return found

    def _code_symbols(self) -> list[tuple[int, int, int, str]]:
        """By address; at one address, the likeliest name for a function comes first."""
        ends = {
            n: section["sh_addr"] + section["sh_size"]
            for n, section in enumerate(self._elf.iter_sections())
            if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR
        }
        symbols = [
            (address, symbol["st_size"], ends[symbol["st_shndx"]], symbol.name, symbol["st_info"]["bind"])
            for table in self._elf.iter_sections()
            if isinstance(table, SymbolTableSection)
            for symbol in table.iter_symbols()
            if symbol["st_shndx"] in ends
            and (kind := symbol["st_info"]["type"]) in ("STT_FUNC", "STT_NOTYPE")
            and (address := self._arch.symbol_address(symbol.name, symbol["st_value"], kind == "STT_FUNC"))
            is not None
            and address < ends[symbol["st_shndx"]]
            and symbol.name.isprintable()
            and symbol.name[:1] not in ("", ".")
        ]
        symbols.sort(key=lambda s: (s[0], -s[1], s[3].startswith("_"), s[4] == "STB_WEAK", s[3]))
        return [each[:4] for each in symbols]

    @cached_property
    def _lines(self) -> list[Lines]:
        return read_lines(self._elf, [function.stop for function in self.functions])


def _covering(spans: list[Any], address: int) -> Any:
    n = bisect_right(spans, address, key=lambda span: span.start)
    return spans[n - 1] if n and address < spans[n - 1].stop else None
