"""What following the secrets through an image gives. Addresses are those of instructions, in bytes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from leaklab.firmware.arch.conventions import Cell

Kind = Literal["branch", "address", "operand", "condition"]
STEERING = ("branch", "condition")  # the kinds that decide what runs
Chain = tuple[int, ...]  # the open calls, innermost first


class Declassified(NamedTuple):
    """Bytes that count as public: those that `function` leaves when it returns, or else a buffer for ever."""

    name: str
    function: int | None = None  # its first instruction
    result: tuple[Cell, ...] = ()  # as `Convention.result` gives them
    size: int = 0  # of a buffer, which one of the next three places
    address: int | None = None
    pointer: tuple[Cell, ...] = ()  # an argument of the function, as `Convention.arguments` gives it
    field: str | None = None  # the buffer that the host passes for this field


class Hop(NamedTuple):
    """A step on a secret's way: a load or store of it, or a branch on it that decided another value."""

    how: Literal["load", "store", "branch"]
    address: int
    callers: Chain


class Side(NamedTuple):
    """One way on from a branch."""

    target: int
    times: int  # zero if it never ran
    cycles: tuple[int, int] | None  # the fewest and the most, from the branch to where its ways meet
    unreached: tuple[int, ...]  # the instructions that only this way leads to, and that never ran
    inert: bool = False  # it never ran, and goes straight to the return through no pointer, like `return -1`


class Conditional(NamedTuple):
    """What an instruction in an IT block has done."""

    ran: bool
    skipped: bool
    inert: bool  # it has no address or time that could depend on a secret


@dataclass(frozen=True)
class Dependence:
    """An instruction that depends on secrets. An odd address is an interrupt: see `enters_interrupt`."""

    kind: Kind
    address: int
    on: tuple[str, ...]  # fields
    times: int  # how often it did, in all runs
    chains: Mapping[Chain, int]  # the same, by call stack, commonest first
    chain_on: Mapping[Chain, tuple[str, ...]]  # the fields, by call stack
    source: str  # the field at which `path` begins
    path: tuple[Hop, ...]  # from the field to here
    sides: tuple[Side, ...]  # of a branch; of an indirect one, those that were seen
    confirmed: bool  # two runs that differ only in secrets and masks differed here
    steps: int = 0  # loads, stores and branches on the shortest way from a field; the most of any time
    cycles: tuple[int, int] | None = None  # the fewest and the most, of an operand or a condition
    slow: bool = False  # of a condition: the instruction can take longer than it does to skip it

    @property
    def cost(self) -> int | None:
        """By how many cycles its times differ, or the ways of a branch. None unless two have been timed."""
        if self.cycles:
            return self.cycles[1] - self.cycles[0] or (
                0 if self.kind == "condition" and not self.slow else None
            )
        timed = [side.cycles for side in self.sides if side.cycles]
        if len(timed) < 2:
            return None
        return max(abs(a[n] - b[n]) for a in timed for b in timed for n in (0, 1))


class Released(NamedTuple):
    """A branch or a condition that depends on declassified values."""

    address: int
    on: tuple[str, ...]  # their names
    chains: Mapping[Chain, int]
    sides: tuple[Side, ...]


class Residue(NamedTuple):
    """Secrets that are left when the last call returns, or the firmware has answered."""

    space: Literal["ram", "stack", "register"]  # the stack is the part of it that is no longer in use
    address: int  # or the register's number
    size: int  # in bytes
    on: tuple[str, ...]
    path: tuple[Hop, ...]  # in memory, it ends with the store that left them; empty if the host did
    confirmed: bool  # two runs left different values


@dataclass(frozen=True)
class Flows:
    dependences: tuple[Dependence, ...]
    released: tuple[Released, ...]
    residue: tuple[Residue, ...]
    executed: frozenset[int]  # in the part of a run that is audited
    reachable: frozenset[int]  # those, and all that direct jumps and calls lead to from a side not taken
    one_way: Mapping[int, tuple[Side, ...]]  # every branch, public or not, of which a side never ran
    conditionals: Mapping[int, Conditional]
    fields: tuple[str, ...]  # that were followed: secrets, then masks
    unread: tuple[str, ...]  # those that no audited instruction touched
    unused: tuple[str, ...]  # the names of what was declassified, and never held a secret
    inputs: int  # public ones
    runs: int  # followed
    cycles: int  # audited in the first run
    unmodelled: tuple[str, ...]
    deciding: Mapping[int, int]  # branches whose way may decide a value, each with what depends on that value
