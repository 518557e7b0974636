"""Following the secrets through a subject's runs, bit by bit. docs/methods.md has the rules.

AND, OR, shifts and carries are exact, a product is tainted from its factors' lowest bits up, and x ^ x and
x - x are public. Nothing is blamed for merely coming after a secret branch: where its ways meet, what was
written on them is tainted. A conditional instruction taints the bits in which running and skipping it differ,
and a store to a secret address the object that it could have reached.

After a finding, three things can be missed: what an untaken side would have written through a moving pointer;
what a case that no run took would have written, where a switch's table is not known; and another object that
a secret pointer could have chosen.

Serial firmware decodes and encodes its frames by branches, which would taint everything. So branches on the
last frame decide nothing before the first pulse, where the bytes that differ between secrets are tainted
instead; nor do those between the last pulse and the reply.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial, reduce
from itertools import islice
from operator import itemgetter, or_
from typing import Any, NamedTuple

from leaklab.capture import WHOLE, SimulatorBench, Span, Subject
from leaklab.capture.simulator._native import LABELS, Tracer
from leaklab.capture.simulator.tracing import Release, Taint, TaintedBench
from leaklab.capture.subject.arguments import field_offsets
from leaklab.capture.subject.randomness import stream
from leaklab.traces import InputError, Progress, reporting

from .confirm import Confirmation, Followed, Key
from .flows import STEERING, Chain, Conditional, Declassified, Dependence, Flows, Hop, Released, Side
from .residue import Leftovers
from .runs import Runs
from .sources import find_sources

# Without a number of inputs, short code gets more of them: about this many cycles in all.
_CYCLES, _FEWEST_INPUTS, _MOST_INPUTS = 20_000_000, 2, 128

# Half of the labels are for fields and half for what is declassified. Past that, they share the last.
_EACH = LABELS // 2
_FIELDS = 2**_EACH - 1


class _Hit(NamedTuple):
    """A row of `Tracer.sites`, without its kind and address."""

    frame: int
    labels: int
    times: int
    origin: int
    steps: int


def follow_secrets(
    subject: Subject[Any],
    span: Span = WHOLE,
    *,
    seed: int = 0,
    secrets: int = 8,
    inputs: int | None = None,
    declassified: Sequence[Declassified] = (),
    given: Sequence[Any] = (),
    public: Sequence[str] = (),
    every_call: bool = False,
    repeats: int = 1,
    confirm: bool = True,
    progress: Progress | None = None,
) -> Flows:
    """Follow runs on `inputs` public inputs and on the values `given`, then look for pairs that confirm.

    `public` fields are followed as though they were secret. A trial is made `repeats` times on one machine.
    """
    _ = subject.secret_plan  # which refuses a subject that has no secrets
    bench = SimulatorBench.running(subject.image)
    sources = find_sources(subject, bench, span, seed, public, _EACH)
    runs = Runs(subject, bench, span, seed, every_call, repeats, sources.secrets)
    tracer = Tracer(subject.image)
    tracer.secrets = _FIELDS
    for symbol in subject.image.symbols.values():
        if symbol.size and not symbol.is_code:
            tracer.add_object(symbol.address, symbol.address + symbol.size)
    releases = [_release(subject, each, number) for number, each in enumerate(declassified)]
    taint, leftovers = Taint(tracer, sources.marks, sources.masks, releases), Leftovers(runs, _FIELDS)
    followed: list[Followed] = []
    counted: Counter[Key] = Counter()

    def follow(values: Any) -> None:
        nonlocal counted
        run = TaintedBench(bench, taint, every_call)
        run.run(runs.trial(values, "follow", len(followed)), repeats)
        leftovers.add(run)
        before, counted = counted, Counter()
        for kind, address, _, labels, times, *_ in tracer.sites:
            counted[kind, address] += times if labels & _FIELDS else 0
        followed.append(
            Followed(values, frozenset(counted - before), tracer.comparisons, run.pulses, run.spent)
        )

    follow(runs.on_input(0))
    cycles, affordable = tracer.audited, _CYCLES // max(followed[0].cycles, 1)
    inputs = inputs or min(max(affordable, _FEWEST_INPUTS), _MOST_INPUTS)
    more = min(min(affordable, _MOST_INPUTS) // inputs, secrets) - 1 if confirm else 0
    for number in reporting(range(inputs), progress, inputs + 1):
        values = runs.on_input(number)
        if number:
            follow(values)
        for others in islice(runs.alike(values, stream(seed, "more", number)), max(more, 0)):
            follow(subject.on_one_input([values, others], stream(seed, "suit", number))[1])
    for values in given:
        follow(values)

    confirmation = Confirmation(runs, tracer, followed, secrets)
    confirmed = confirmation.search() if confirm else set()
    if confirm:
        leftovers.confirm(followed[0].values, max(followed[0].cycles, 1))
    if progress:
        progress(inputs + 1, inputs + 1)

    found = _Found(tracer, sources.names, [each.name for each in declassified])
    dependences = tuple(found.dependences(confirmed))
    flows = Flows(
        dependences=dependences,
        released=tuple(found.released()),
        residue=tuple(leftovers.listed(found.fields, found.path)),
        executed=found.executed,
        reachable=found.reachable,
        one_way=found.one_way,
        conditionals=found.conditionals(),
        fields=sources.names,
        unread=found.fields(~tracer.touched),
        unused=found.unused(),
        inputs=inputs,
        runs=len(followed),
        cycles=cycles,
        unmodelled=tuple(bench.unmodelled),
        deciding={} if confirm else found.deciding(dependences),
    )
    # What only a pair has shown is timed now, when those runs no longer count towards coverage.
    untimed = [
        each
        for each in flows.dependences
        if each.confirmed and (each.sides or each.cycles) and each.cost is None
    ]
    witnesses = {
        id(trial): trial for each in untimed for trial in confirmation.witnesses[each.kind, each.address]
    }
    for trial in islice(witnesses.values(), affordable):
        TaintedBench(bench, taint, every_call).attempt(trial, followed[0].cycles, repeats)
    return replace(
        flows, dependences=tuple(found.timed(each) if each in untimed else each for each in flows.dependences)
    )


def _release(subject: Subject[Any], what: Declassified, number: int) -> Release:
    offset, size = None, what.size
    if what.field is not None:
        if what.field not in (fields := subject.data_fields):
            raise InputError(f"{subject} has no field {what.field!r} to declassify")
        offset, size = field_offsets(fields)[what.field], size or fields[what.field].size
    result = [cell.address for cell in what.result if cell.space == "registers"]
    pointer = [(cell.space == "stack", cell.address) for cell in what.pointer]
    return Release(_EACH + min(number, _EACH - 1), what.function, result, pointer, what.address, size, offset)


def _named(names: Sequence[str], labels: int) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for n, name in enumerate(names) if labels >> min(n, _EACH - 1) & 1))


class _Found:
    """What a tracer holds, in names and chains."""

    def __init__(self, tracer: Tracer, fields: Sequence[str], declassified: Sequence[str]) -> None:
        self._tracer, self._fields, self._declassified = tracer, fields, declassified
        self._hits: dict[tuple[Any, int], list[_Hit]] = defaultdict(list)
        for kind, address, *hit in sorted(tracer.sites, key=itemgetter(1, 0, 2)):
            self._hits[kind, address].append(_Hit(*hit))
        self.executed = frozenset(tracer.executed)
        self._chain = cache(lambda frame: tuple(tracer.callers(frame)))
        self.fields = cache(partial(_named, fields))

    def unused(self) -> tuple[str, ...]:
        used = _named(self._declassified, self._tracer.released >> _EACH)
        return tuple(name for name in dict.fromkeys(self._declassified) if name not in used)

    def path(self, origin: int) -> tuple[Hop, ...]:
        hops = self._tracer.trail(origin)[1:]
        return tuple(Hop(how, address, self._chain(frame)) for how, address, frame in hops)

    def dependences(self, confirmed: set[Key]) -> Iterator[Dependence]:
        for (kind, address), every in self._hits.items():
            if not (hits := [hit for hit in every if hit.labels & _FIELDS]):
                continue
            origin, chains = max(hit.origin for hit in hits), self._chains(hits)
            on = self.fields(reduce(or_, (hit.labels for hit in hits)))
            yield Dependence(
                kind=kind,
                address=address,
                on=on,
                times=sum(chains.values()),
                chains=chains,
                chain_on={self._chain(hit.frame): self.fields(hit.labels) for hit in hits},
                source=next((self._fields[label] for _, label, _ in self._tracer.trail(origin)[:1]), on[0]),
                path=self.path(origin),
                sides=self._sides(address) if kind == "branch" else (),
                confirmed=(kind, address) in confirmed,
                steps=max(hit.steps for hit in hits),
                cycles=self._tracer.cycles(address) if kind in ("operand", "condition") else None,
                slow=kind == "condition" and self._tracer.is_slow(address),
            )

    def deciding(self, dependences: Sequence[Dependence]) -> dict[int, int]:
        """A path has only the first of several branches that decide together, so those after it count too."""
        first = {
            hop.address: each.address
            for each in reversed(dependences)
            for hop in each.path
            if hop.how == "branch" and hop.address != each.address
        }
        later = {
            branch: site
            for start, site in first.items()
            for branch in self._tracer.reach([start], True)
            if ("branch", branch) in self._hits and branch != site
        }
        return later | first

    def timed(self, dependence: Dependence) -> Dependence:
        if dependence.cycles:
            return replace(dependence, cycles=self._tracer.cycles(dependence.address))
        cycles = {target: each for target, _, each in self._tracer.ways(dependence.address)}
        sides = tuple(side._replace(cycles=cycles[side.target]) for side in dependence.sides)
        return replace(dependence, sides=sides)

    def released(self) -> Iterator[Released]:
        for (kind, address), every in self._hits.items():
            if kind in STEERING and (hits := [hit for hit in every if hit.labels >> _EACH]):
                on = _named(self._declassified, reduce(or_, (hit.labels for hit in hits)) >> _EACH)
                yield Released(
                    address, on, self._chains(hits), self._sides(address) if kind == "branch" else ()
                )

    @cached_property
    def one_way(self) -> dict[int, tuple[Side, ...]]:
        tracer = self._tracer
        ways = ((address, tracer.ways(address)) for address in sorted(self.executed))
        return {address: self._sides(address) for address, each in ways if not all(n for _, n, _ in each)}

    def conditionals(self) -> dict[int, Conditional]:
        return {
            address: Conditional(counts[0] > 0, counts[1] > 0, not self._tracer.describe(address)[3])
            for address in self.executed
            if (counts := self._tracer.skips(address))
        }

    @property
    def reachable(self) -> frozenset[int]:
        return self.executed.union(*(side.unreached for sides in self.one_way.values() for side in sides))

    def _sides(self, address: int) -> tuple[Side, ...]:
        return tuple(
            Side(target, times, cycles, ())
            if times
            else Side(
                target, 0, None, tuple(sorted(self._tracer.reach([target], False))), self._is_inert(target)
            )
            for target, times, cycles in self._tracer.ways(address)
        )

    def _is_inert(self, start: int) -> bool:
        """Whether all the way from here to the return is straight, and follows no pointer."""
        seen = set()
        while start not in seen:
            seen.add(start)
            flow, following, target, follows_pointer = self._tracer.describe(start)
            if follows_pointer or flow in ("branch", "call") or (flow == "jump" and target is None):
                return False
            if self._tracer.skips(start) is not None:
                return False
            if flow in ("next", "jump"):
                start = following if target is None else target
        return True

    def _chains(self, hits: Sequence[_Hit]) -> dict[Chain, int]:
        return {self._chain(hit.frame): hit.times for hit in sorted(hits, key=lambda hit: -hit.times)}
