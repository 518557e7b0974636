"""Telling how far long work has come."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Progress = Callable[[float, float], None]  # takes how much is done, and the total
T = TypeVar("T")


def reporting(items: Iterable[T], progress: Progress | None, total: int) -> Iterator[T]:
    """Each item counts as done once the next is asked for."""
    for done, item in enumerate(items, 1):
        yield item
        if progress:
            progress(done, total)
