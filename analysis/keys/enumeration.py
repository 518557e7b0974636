"""Key enumeration: the keys near a reading, the likeliest first."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from operator import itemgetter
from typing import TypeVar

State = TypeVar("State")
Change = TypeVar("Change")


def cheapest_first(
    start: State, places: Iterable[Iterable[tuple[float, Change]]], apply: Callable[[State, Change], State]
) -> Iterator[State]:
    """`start`, and then once each all that comes of making at most one change in each place.

    A place lists its changes, each with a cost of zero or more, such as its log odds against the reading.
    Costs add up. Each state takes one call of `apply`, so it can carry along what is dear to compute.
    """
    ranked = sorted(filter(None, (sorted(each, key=itemgetter(0)) for each in places)), key=lambda p: p[0][0])
    heap: list[tuple[float, int, int, int, float, State]] = []
    order = count()  # settles ties, as states need not be comparable

    def push(place: int, rank: int, cost: float, state: State) -> None:
        if place < len(ranked) and rank < len(ranked[place]):
            heapq.heappush(heap, (cost + ranked[place][rank][0], next(order), place, rank, cost, state))

    yield start
    push(0, 0, 0.0, start)
    while heap:
        total, _, place, rank, cost, before = heapq.heappop(heap)
        yield (state := apply(before, ranked[place][rank][1]))
        # Each set of changes follows from just one that is no dearer: by adding the next place, taking the
        # next change in its last place, or moving on from that place.
        push(place + 1, 0, total, state)
        push(place, rank + 1, cost, before)
        if not rank:
            push(place + 1, 0, cost, before)
