"""Comparing several runs of one image, cycle by cycle.

The runs move together, as the threads of a GPU do. Where they part, the instruction is noted, each group goes
on by itself, and all wait at the point where their ways must meet. So a run is only ever compared with runs
that are at the same place in the same pass of every loop, and nothing is blamed for coming after a branch.
An interrupt that only some runs take is run to its return, and is no branch of the code it interrupts.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from leaklab.capture.simulator import NO_ADDRESS, PathBlock

from .calls import INTERRUPT_DEPTH, CallTree, Steps, enters_interrupt
from .graph import EXIT, meeting_points

Kind = Literal["branch", "address"]
Path = Callable[[], Iterator[PathBlock]]  # gives the same path each time

SKIPPED = NO_ADDRESS - 1  # a path's data address, where an instruction's condition has failed

_END = 0xFFFFFFFF  # stands for an instruction after the last
_LAST = Steps(*np.array([[_END], [NO_ADDRESS]], np.uint32), *np.array([[0], [-(2**31)]], np.int32))
_LONGEST_WAIT = 2  # cycles
_FIRST_STRIDE, _LONGEST_STRIDE = 512, 1 << 17


class Site(NamedTuple):
    kind: Kind
    address: int
    frame: int


class _Goal(NamedTuple):
    address: int
    depth: int


class _Run:
    """A cursor in a path, of which only a block is in memory."""

    def __init__(self, blocks: Iterator[Steps]) -> None:
        self._blocks = blocks
        self.steps = next(blocks, _LAST)
        self.at = 0  # in `steps`
        self.cycle = 0

    @property
    def place(self) -> tuple[int, int]:
        return int(self.steps.instruction[self.at]), int(self.steps.depth[self.at])

    def ahead(self) -> int:
        """How many cycles are at hand: at least two, unless the path has ended."""
        if len(self.steps.instruction) - self.at == 1 and self.place[0] != _END:
            more = next(self._blocks, _LAST)
            self.steps = Steps(*(np.concatenate([a[-1:], b]) for a, b in zip(self.steps, more, strict=True)))
            self.at = 0
        return len(self.steps.instruction) - self.at

    def wait(self) -> int | None:
        """The cycles before this instruction's first access, if it makes one."""
        self.ahead()
        for cycles, instruction in enumerate(self.steps.instruction[self.at : self.at + _LONGEST_WAIT + 1]):
            if instruction != self.place[0]:
                break
            if self.steps.data[self.at + cycles] < SKIPPED:
                return cycles
        return None


class Lockstep:
    def __init__(self, tree: CallTree, paths: Sequence[Path]) -> None:
        self._tree, self._paths = tree, paths
        self.counts: Counter[Site] = Counter()  # how often the runs differed there
        self.partings: list[tuple[int, Site]] = []  # each with the earliest cycle at which a run was there

    def compare(self) -> None:
        runs = [_Run(self._tree.walk(path())) for path in self._paths]
        if len(_by_place(runs)) > 1:
            self._pass_interrupts(runs)
        for group in _by_place(runs):
            self._advance(group, None)

    @cached_property
    def _meetings(self) -> dict[int, int]:
        """This takes a pass of its own over all the paths, which runs that never part are spared."""
        return meeting_points(self._tree, (path() for path in self._paths))

    def _advance(self, runs: list[_Run], goal: _Goal | None) -> None:
        """Take runs that are at one place to the goal, or to their end."""
        stride = _FIRST_STRIDE
        while runs[0].place[0] != _END:
            count = min(stride, *(run.ahead() for run in runs))
            lead = Steps(*(each[runs[0].at : runs[0].at + count] for each in runs[0].steps))
            arrival = _arrival(lead, goal)
            if arrival == 0:
                return
            count = min(count, arrival + 1)
            together = _agreement(runs, count)
            self._consume(runs, lead, min(together, count - 1))
            if together == count:
                stride = min(4 * stride, _LONGEST_STRIDE)
                continue

            address, _, frame, depth = (int(each[together - 1]) for each in lead)
            cycle = min(run.cycle for run in runs) - 1
            self._pass_interrupts(runs)
            if len(_by_place(runs)) == 1:
                _even_out(runs)
                continue
            if depth - runs[0].place[1] > INTERRUPT_DEPTH // 2 and runs[0].place[0] != _END:
                # They were all interrupted straight after a branch, whose ways show only now.
                if goal and goal.depth > runs[0].place[1] + INTERRUPT_DEPTH // 2:
                    return
                address = self._tree.interrupted_at({run.place[0] for run in runs}) or address
                frame, depth = int(runs[0].steps.frame[runs[0].at]), runs[0].place[1]
            self._note(Site("branch", address, frame), cycle)
            for group in _by_place(runs):
                self._advance(group, _Goal(self._meetings.get(address, EXIT), depth))
            if len(groups := _by_place(runs)) > 1:  # some have ended, or have returned to different places
                for group in groups:
                    self._advance(group, goal)
                return
            _even_out(runs)
            stride = _FIRST_STRIDE

    def _note(self, site: Site, cycle: int) -> None:
        self.counts[site] += 1
        self.partings.append((cycle, site))

    def _pass_interrupts(self, runs: list[_Run]) -> None:
        """Take runs that have just parted through the handlers that they are entering."""
        explained = any(site.kind == "branch" and not enters_interrupt(site.address) for site in self.counts)
        entered = {}
        for group in _by_place(runs):
            vector, depth = group[0].place
            if vector != _END and enters_interrupt(vector):
                entered[vector] = group[0].cycle
                self._advance(group, _Goal(EXIT, depth))
        if not explained and len(_by_place(runs)) == 1:  # or else a branch has moved them in time
            for vector, cycle in entered.items():
                self._note(Site("branch", vector, 0), cycle)

    def _consume(self, runs: list[_Run], lead: Steps, count: int) -> None:
        """Note the addresses that differ in the next `count` cycles, and move past them."""
        differs = np.zeros(count, bool)
        for run in runs[1:]:
            differs |= run.steps.data[run.at : run.at + count] != lead.data[:count]
        if len(where := np.flatnonzero(differs)):
            keys = lead.frame[where].astype(np.int64) << 32 | lead.instruction[where]
            for key, times in zip(
                *(each.tolist() for each in np.unique(keys, return_counts=True)), strict=True
            ):
                self.counts[Site("address", key & 0xFFFFFFFF, key >> 32)] += times
            data = np.array([run.steps.data[run.at + where] for run in runs])
            for at in where[(data == SKIPPED).any(axis=0) & (data < SKIPPED).any(axis=0)].tolist():
                site = Site("branch", int(lead.instruction[at]), int(lead.frame[at]))
                self.partings.append((min(run.cycle for run in runs) + at, site))  # it is a balanced one
        for run in runs:
            run.at += count
            run.cycle += count


def _even_out(runs: list[_Run]) -> None:
    """On a pipelined core, an access waits longer after some instructions than after others."""
    waits = [run.wait() for run in runs]
    if None not in waits:
        for run, wait in zip(runs, waits, strict=True):
            excess = (wait or 0) - min(each or 0 for each in waits)
            run.at, run.cycle = run.at + excess, run.cycle + excess


def _arrival(lead: Steps, goal: _Goal | None) -> int:
    """The first cycle at the goal or back in a caller; past the end if there is none."""
    if goal is None:
        return len(lead.depth)
    there = lead.depth < goal.depth
    if goal.address != EXIT:
        there |= (lead.instruction == goal.address) & (lead.depth == goal.depth)
    first = int(there.argmax())
    return first if there[first] else len(there)


def _agreement(runs: list[_Run], count: int) -> int:
    """For how many of the next `count` cycles all run the same instructions."""
    lead = runs[0].steps.instruction[runs[0].at :]
    for run in runs[1:]:
        differs = run.steps.instruction[run.at : run.at + count] != lead[:count]
        if differs[first := int(differs.argmax())]:
            count = first
    return count


def _by_place(runs: list[_Run]) -> list[list[_Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[run.place].append(run)
    return list(groups.values())
