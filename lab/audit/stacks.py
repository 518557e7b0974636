"""The calls that lead to an instruction, as the source has them."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from leaklab.capture import Subject
from leaklab.capture.simulator.tracing import direct_target
from leaklab.capture.symbols import find_function
from leaklab.firmware.arch import Flow
from leaklab.firmware.debug.calls import read_flows
from leaklab.firmware.debug.inlined import inlined_calls
from leaklab.firmware.sourcemap import Function

from .calls import enters_interrupt
from .places import Place, Places

Stack = tuple[Place, ...]  # innermost first

_DEEPEST = 200  # calls of a recursion that are looked at
_MOST_JUMPS = 4  # tail calls in a row that are looked for


class Stacks:
    """They hold the calls that the compiler has inlined, or has made into jumps."""

    def __init__(self, subject: Subject[Any]) -> None:
        self._image = image = subject.image
        self.places, self._inlined, self._flows = Places(image), inlined_calls(image), read_flows(image)
        self._above = cache(self._callers)
        self._roots = {find_function(image, name).address for name in subject.called}
        self._frames, self._jumps = cache(self._expand), cache(self._jumps_from)
        self._between = cache(self._tail_calls)

    def at(self, address: int, callers: Sequence[int]) -> Stack:
        callers = callers[:_DEEPEST]
        if enters_interrupt(address):
            return (self.places.describe(address),)
        return self._frames(address) + self._above(self.places.holder(address), tuple(callers))

    def _callers(self, inner: Function | None, callers: tuple[int, ...]) -> Stack:
        jumps = self._between(callers[0] if callers else None, inner)
        frames = tuple(frame for each in jumps for frame in self._frames(each))
        return frames + self.at(callers[0], callers[1:]) if callers else frames

    def _expand(self, address: int) -> Stack:
        frames, place, function = [], self.places.own(address), self.places.holder(address)
        for call in self._inlined.at(function.start, address) if function else ():
            frames.append(replace(place, function=call.function))
            place = replace(place, file=call.file and posixpath.normpath(call.file), line=call.line)
        return (*frames, place)

    def _tail_calls(self, call: int | None, inner: Function | None) -> tuple[int, ...]:
        """The jumps from what `call` enters to `inner`, where they are certain. None is the host's call."""
        entries = self._roots if call is None else {direct_target(self._image, call)}
        outer = {holder for each in entries if each is not None and (holder := self.places.holder(each))}
        if inner is None or inner in outer:
            return ()
        ways = [way for each in outer for way in self._ways(each, inner, _MOST_JUMPS)]
        if len(ways) == 1:
            return ways[0]
        starts = outer if call is not None else {self.places.holder(way[-1]) for way in ways}
        return tuple(each.start for each in starts if each) if len(starts) == 1 else ()

    def _ways(self, start: Function, goal: Function, most: int) -> Iterator[tuple[int, ...]]:
        for jump, target in self._jumps(start) if most else ():
            if target == goal:
                yield (jump,)
            else:
                yield from ((*rest, jump) for rest in self._ways(target, goal, most - 1))

    def _jumps_from(self, function: Function) -> list[tuple[int, Function]]:
        """To the start of another function."""
        found = []
        for address in self.places.instructions(function):
            if self._flows.at(address) != Flow.CALL and (target := direct_target(self._image, address)):
                holder = self.places.holder(target)
                if holder and holder != function and holder.start == target:
                    found.append((address, holder))
        return found
