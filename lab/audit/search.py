"""The runs of an audit. The first find most leaks, and a pass takes more."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from leaklab.capture import BenchError, Subject
from leaklab.traces import InputError

from .flows import STEERING, Dependence, Flows, Released, Side
from .sources import BLINDING

# However slow the code is, it gets as many inputs as the quickest if a finding may hang on their values.
_MOST_INPUTS = 128


class Search:
    def __init__(self, subject: Subject[Any], follow: Callable[..., Flows], inputs: int | None) -> None:
        """`follow` is `follow_secrets`, with the subject and all settings but those that change here."""
        self._follow, self._public = partial(follow, given=subject.vectors), subject.named("random")
        self.flows = self._follow(inputs=inputs)
        self.steered: dict[int, Dependence] = {}  # branches, by the public inputs
        self.notes: list[str] = []
        self.suspects: list[Dependence] = []  # other inputs than those tried might bring a secret there
        # As in `Flows`, of public branches. A way not taken might leave a secret in what it decides.
        self.deciding: dict[int, int] = {}

    def deepen(self) -> None:
        self._run_twice()
        if self._public and self._follow_inputs() and self.flows.inputs < _MOST_INPUTS:
            seen = self.flows.executed
            self.flows = _joined(self.flows, self._follow(inputs=_MOST_INPUTS))
            if self.flows.executed != seen:
                self._follow_inputs()
            self.suspects = _unfound(self.suspects, self.flows)
        if any(each.address in self.flows.one_way for each in self.flows.released):
            self.deciding |= self._follow(inputs=1, declassified=(), confirm=False).deciding

    def decided_by(self, address: int) -> int | None:
        """What a secret might reach, if this branch or condition went the way that it never has."""
        if (conditional := self.flows.conditionals.get(address)) and address in self.steered:
            one_way = conditional.ran != conditional.skipped
            return self.suspects[0].address if one_way and self.suspects else None
        return self.deciding.get(address) if address in self.flows.one_way else None

    def _run_twice(self) -> None:
        """What one run leaves behind may steer the next."""
        try:
            self.flows = _joined(self.flows, self._follow(inputs=1, repeats=2))
        except (BenchError, InputError) as error:
            self.notes.append(
                f"what a run leaves for the next is not audited, as a second one fails: {error}"
            )

    def _follow_inputs(self) -> bool:
        """Follow them like secrets. Says whether a finding may hang on their values."""
        flows = self.flows
        followed = self._follow(inputs=flows.inputs, public=self._public, confirm=False)
        wide = tuple(each for each in followed.dependences if not set(each.on).isdisjoint(self._public))
        self.steered = {
            each.address: replace(each, on=tuple(name for name in each.on if name in self._public))
            for each in wide
            if each.kind in STEERING
        }
        self.suspects = _unfound(wide, flows)
        self.deciding |= followed.deciding
        return bool(self.suspects) or not all(self._only_refuses(each) for each in wide)

    def _only_refuses(self, found: Dependence) -> bool:
        """Like a check of an input's range, which all have passed and which would end the call."""
        untaken = [side for side in self.flows.one_way.get(found.address, ()) if not side.times]
        return bool(untaken) and all(side.inert for side in untaken) and found.address not in self.deciding


def _unfound(wide: Sequence[Dependence], flows: Flows) -> list[Dependence]:
    """Those that depend on secrets only when the inputs are followed too."""
    found = {(each.kind, each.address, chain) for each in flows.dependences for chain in each.chains}
    return [
        each
        for each in wide
        if any(
            not set(on).isdisjoint(flows.fields) and (each.kind, each.address, chain) not in found
            for chain, on in each.chain_on.items()
        )
    ]


def hiding(flows: Flows, branch: int) -> list[Side]:
    """The sides that were never taken, and behind which lies code that never ran."""
    return [side for side in flows.one_way.get(branch, ()) if not side.times and side.unreached]


def masks_of(subject: Subject[Any]) -> set[str]:
    return set(subject.named("mask")) if subject.has_data_fields else {BLINDING}


def _joined(first: Flows, second: Flows) -> Flows:
    """Counts are the larger of the two, since the second set of runs begins as the first does."""
    executed = first.executed | second.executed
    one_way = {}
    for address in {*first.one_way, *second.one_way}:
        views = [each.one_way.get(address) for each in (first, second) if address in each.executed]
        if all(views):
            sides = _sides(views[0] or (), views[-1] or ())
            if not all(side.times for side in sides):
                unrun = (tuple(each for each in side.unreached if each not in executed) for side in sides)
                one_way[address] = tuple(s._replace(unreached=u) for s, u in zip(sides, unrun, strict=True))
    dependences = {(each.kind, each.address): each for each in second.dependences}
    for each in first.dependences:
        other = dependences.get((each.kind, each.address))
        dependences[each.kind, each.address] = _dependence(each, other) if other else each
    conditionals = dict(second.conditionals)
    for address, one in first.conditionals.items():
        two = conditionals.get(address, one)
        conditionals[address] = one._replace(ran=one.ran or two.ran, skipped=one.skipped or two.skipped)
    return replace(
        first,
        dependences=tuple(dependences.values()),
        released=tuple(_released([*first.released, *second.released])),
        executed=executed,
        reachable=first.reachable | second.reachable,
        one_way=one_way,
        conditionals=conditionals,
        unread=tuple(each for each in first.unread if each in second.unread),
        unused=tuple(each for each in first.unused if each in second.unused),
        inputs=max(first.inputs, second.inputs),
        runs=first.runs + second.runs,
        unmodelled=tuple(dict.fromkeys(first.unmodelled + second.unmodelled)),
    )


def _dependence(first: Dependence, second: Dependence) -> Dependence:
    chains = _larger(first.chains, second.chains)
    timed = (*(first.cycles or ()), *(second.cycles or ()))
    return replace(
        first,
        cycles=(min(timed), max(timed)) if timed else None,
        on=_union(first.on, second.on),
        times=sum(chains.values()),
        chains=chains,
        chain_on={
            each: _union(first.chain_on.get(each, ()), second.chain_on.get(each, ())) for each in chains
        },
        sides=_sides(first.sides, second.sides),
        confirmed=first.confirmed or second.confirmed,
    )


def _released(branches: Sequence[Released]) -> Iterator[Released]:
    found: dict[int, Released] = {}
    for each in branches:
        other = found.get(each.address, each)
        on, chains = _union(each.on, other.on), _larger(each.chains, other.chains)
        found[each.address] = Released(each.address, on, chains, _sides(each.sides, other.sides))
    yield from found.values()


def _sides(first: Sequence[Side], second: Sequence[Side]) -> tuple[Side, ...]:
    by_use = sorted([*first, *second], key=lambda side: (bool(side.cycles), side.times))
    return tuple({side.target: side for side in by_use}.values())


def _larger(first: Mapping[Any, int], second: Mapping[Any, int]) -> dict[Any, int]:
    return {key: max(first.get(key, 0), second.get(key, 0)) for key in {**first, **second}}


def _union(first: Sequence[str], second: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*first, *second]))
