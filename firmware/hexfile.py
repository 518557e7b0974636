"""Wrapping the bytes of a HEX file in an ELF file, so that one kind of image serves every reader."""

import struct
from collections.abc import Sequence

from elftools.elf.enums import ENUM_E_MACHINE

HEX_SECTION = ".hex"

_HEADER = struct.Struct("<16sHHIIIIIHHHHHH")
_SEGMENT = struct.Struct("<8I")
_SECTION = struct.Struct("<10I")
_IDENTITY = b"\x7fELF\1\1\1"  # 32 bits, little-endian, version 1
_ET_EXEC, _PT_LOAD, _SHT_PROGBITS, _SHT_STRTAB = 2, 1, 1, 3
_READ_EXECUTE, _ALLOC_EXECUTE = 5, 6


def wrap(pieces: Sequence[tuple[int, bytes]], machine: str, flags: int) -> bytes:
    """A segment and a section for each address with its bytes."""
    names = b"\0" + HEX_SECTION.encode() + b"\0"
    count = len(pieces)
    sections_at = _HEADER.size + count * _SEGMENT.size
    offset = sections_at + (count + 2) * _SECTION.size
    header = _HEADER.pack(
        *(_IDENTITY, _ET_EXEC, ENUM_E_MACHINE[machine], 1, 0, _HEADER.size, sections_at, flags, _HEADER.size),
        *(_SEGMENT.size, count, _SECTION.size, count + 2, 1),
    )
    segments = []
    sections = [bytes(_SECTION.size), _SECTION.pack(0, _SHT_STRTAB, 0, 0, offset, len(names), 0, 0, 1, 0)]
    offset += len(names)
    for address, data in pieces:
        size = len(data)
        segments.append(_SEGMENT.pack(_PT_LOAD, offset, address, address, size, size, _READ_EXECUTE, 1))
        sections.append(_SECTION.pack(1, _SHT_PROGBITS, _ALLOC_EXECUTE, address, offset, size, 0, 0, 1, 0))
        offset += size
    return b"".join([header, *segments, *sections, names, *(data for _, data in pieces)])
