"""Lists of numbers as users type them."""

import re

from leaklab.traces import InputError


def parse_numbers(flag: str, text: str, count: int) -> list[int]:
    """Such as `0:4,7`, `10:` or `all`, among `count` things."""
    numbers: dict[int, None] = {}
    for part in (":" if text.strip().lower() == "all" else text).split(","):
        span = re.fullmatch(r"\s*(?:(\d{1,12})|(\d{0,12})\s*:\s*(\d{0,12}))\s*", part)
        if not span:
            raise InputError(f"{flag} takes `all`, or numbers and ranges such as 0:4,7, not {text!r}")
        start = int(span[1] or span[2] or 0)
        stop = start + 1 if span[1] else int(span[3] or count)
        if not start < stop <= count:
            raise InputError(f"{flag} {part.strip()} does not lie within 0:{count}")
        numbers.update(dict.fromkeys(range(start, stop)))
    return list(numbers)
