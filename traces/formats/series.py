"""Names of files or datasets that count traces, such as `C1--00042.trc` or `Channel 1 Seg7Data`."""

import posixpath
import re
from collections.abc import Iterable

_TOKEN = re.compile(
    r"""
      (?P<code> [0-9a-f]{8} (?:-[0-9a-f]{4}){3} -[0-9a-f]{12} | (?<![0-9a-z]) (?:0x)? [0-9a-f]{32,}
        | (?<![0-9a-z]) (?:0x)? (?=\d*[a-f]) [0-9a-f]{16,} )
    | (?P<channel> (?<![a-z]) (?:ch|chan|channel|memory|function|math) [ _-]? \d{1,2} (?!\d)
        | (?<![^/]) [cfmz][1-8] (?= [^\d/]+\d ) )  # a LeCroy starts each name with its source
    | (?P<number> \d+ )
    """,
    re.IGNORECASE | re.VERBOSE,
)


def _pattern(name: str, lecroy: bool) -> str:
    """In a LeCroy's own format the source is known to come first, even if digits follow it at once."""
    kept = 2 if lecroy and re.match(r"[CFMZ][1-8]\d{5}", name) else 0
    return name[:kept] + _TOKEN.sub(lambda token: token["channel"] or "#", name[kept:])


def words_of(pattern: str) -> list[str]:
    sources = [token["channel"] for token in _TOKEN.finditer(pattern.replace("#", "_0")) if token["channel"]]
    return [*sources, *re.findall(r"[^\W_]+", pattern)]


def numbers_in(name: str) -> list[int]:
    return [int(token["number"][:100]) for token in _TOKEN.finditer(name) if token["number"]]


def find_series(names: Iterable[str], lecroy: bool = False) -> dict[str, list[str]]:
    """The names by their pattern, with `#` for what counts, in the order of their numbers or else as given.

    Numbered folders are separate series, unless each holds only one of its kind.
    """
    by_leaf: dict[str, list[str]] = {}
    for name in names:
        folder, leaf = posixpath.split(name)
        by_leaf.setdefault(posixpath.join(folder, _pattern(leaf, lecroy)), []).append(name)
    series: dict[str, list[str]] = {}
    for pattern, members in by_leaf.items():
        folder, leaf = posixpath.split(pattern)
        whole = pattern if len(members) > 1 else posixpath.join(_pattern(folder, False), leaf)
        series.setdefault(whole, []).extend(members)
    return {pattern: sorted(each, key=numbers_in) for pattern, each in series.items() if pattern != each[0]}


def gaps(names: list[str]) -> list[str]:
    """A note if the series skips a number, since labels in a file of their own would no longer match."""
    first, last = numbers_in(names[0]), numbers_in(names[-1])
    spans = [high - low + 1 for low, high in zip(first, last, strict=False) if low != high]
    if len(spans) == 1 and len(names) < spans[0] < 2 * len(names) + 10:
        return [f"{spans[0] - len(names):,} of the numbers from {names[0]!r} to {names[-1]!r} are missing"]
    return []
