"""How much a file may claim to hold. A header is checked against these before anything is allocated."""

from pathlib import Path

from .errors import InputError

MAX_TRACES = 50_000_000
MAX_ARRAYS = 10_000  # arrays, variables or channels in one file
MAX_FILES = 1_000_000  # in a folder; also datasets or segments in a file that has one a trace
MAX_SETTINGS_BYTES = 1 << 22
MAX_LINE_CHARACTERS = 1 << 27
MAX_METADATA_BYTES = 1 << 29  # of one field, over all traces
MAX_PIECE_BYTES = 1 << 28  # of a compressed chunk, which has to be unpacked whole

# Recorded noise packs to a tenth or so. What packs far better is a bomb, or a header with nothing behind it.
MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = 1 << 26


def allowed_expansion(stored: int) -> int:
    return max(FREE_EXPANSION_BYTES, MAX_EXPANSION * stored)


def check_expansion(name: Path | str, claimed: int, stored: int) -> None:
    if claimed > allowed_expansion(stored):
        raise InputError(
            f"{name} claims {claimed:,} bytes but stores {stored:,}: it is damaged or a decompression bomb. "
            "If you trust it, save it again without compression"
        )


def check_count(name: Path | str, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{name} claims {count:,} {what}, and the limit is {limit:,}; split it up")
