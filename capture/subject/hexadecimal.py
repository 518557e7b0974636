"""Numbers as users write them: hex."""

import re

from leaklab.traces import InputError


def parse_hex(text: str, what: str) -> int:
    """Any letter case, with or without 0x, and with the spaces or colons that dumps put between bytes."""
    digits = re.sub(r"[\s:_]", "", text)
    if not re.fullmatch(r"(0[xX])?[0-9a-fA-F]+", digits):
        raise InputError(f"{what} is not a hex number; use the digits 0-9 and a-f")
    return int(digits, 16)
