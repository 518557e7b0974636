"""Confirming what taint has found, by runs that differ in their secrets and masks alone."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count, cycle, islice
from typing import Any, NamedTuple

from leaklab.capture import Trial
from leaklab.capture.simulator._native import Probe, Tracer
from leaklab.capture.simulator.runner import CYCLE_LIMIT
from leaklab.capture.simulator.tracing import ProbedBench
from leaklab.capture.subject.randomness import stream

from .aiming import Comparison, patches
from .runs import Runs

Key = tuple[str, int]  # a kind and an address

# The search for a pair ends after so many cycles, each run counting for more than its own. A finding fails
# whether or not it is confirmed, so this decides no verdict.
_CYCLES, _CYCLES_FOR_A_RUN = 200_000_000, 150_000
_FEWEST_RUNS = 2
_GLANCE, _MOST_GLANCES = 1_000_000, 12  # cycles, at most; and such runs
_MOST_GUESSES = 200  # for one branch


class Followed(NamedTuple):
    """A run that taint has followed."""

    values: Any
    sites: frozenset[Key]  # that depended on secrets in it
    comparisons: Mapping[int, Sequence[Comparison]]  # by branch
    pulses: int
    cycles: int


class Confirmation:
    def __init__(self, runs: Runs, tracer: Tracer, followed: Sequence[Followed], secrets: int) -> None:
        self._runs, self._followed, self._secrets = runs, followed, secrets
        self._sites = frozenset().union(*(each.sites for each in followed))
        self._probe = Probe(tracer, sorted(self._sites))
        self._groups, self._rng = count(len(followed)), stream(runs.seed, "confirm")
        self._spent = self.made = 0
        self._latest: dict[int, Trial] = {}  # of each group
        self.witnesses: dict[Key, list[Trial]] = {}  # the run that confirmed a site, and the one before

    def search(self) -> set[Key]:
        for group, run, values in self._candidates() if self._sites else ():
            self._make(group, run, values)
            if not self._pending or (self._spent + run.cycles > _CYCLES and self.made >= _FEWEST_RUNS):
                break
        self._glance_at_edges()
        return self._probe.confirmed

    def _glance_at_edges(self) -> None:
        """A long run leaves no time for them, and what they show is often at its start."""
        run = self._followed[0]
        if run.cycles > _GLANCE and not self._runs.drawn:
            for values in self._runs.subject.edge_secrets(run.values, self._rng)[:_MOST_GLANCES]:
                if self._pending:
                    self._make(0, run, values, _GLANCE)

    @property
    def _pending(self) -> frozenset[Key]:
        return self._sites - self._probe.confirmed

    def _candidates(self) -> Iterator[tuple[int, Followed, Any]]:
        """The runs of a group share their public input. Each site gets a group, a guess, and then chance."""
        tried: dict[int, Iterator[Any]] = {}
        for sought in self._uncovered():
            run = self._followed[sought]
            tried[sought] = self._variants(run.values)
            for values in islice(tried[sought], self._secrets):
                if not run.sites.isdisjoint(self._pending):
                    yield sought, run, values
        for kind, address in sorted(self._pending):
            yield from self._aimed((kind, address))
        for number, run in cycle(enumerate(self._followed)):
            if not run.sites.isdisjoint(self._pending):
                variants = tried.setdefault(number, self._variants(run.values))
                yield from ((number, run, values) for values in islice(variants, self._secrets))

    def _uncovered(self) -> Iterator[int]:
        """The runs that have a site which no run before them has."""
        covered: set[Key] = set()
        for number, run in enumerate(self._followed):
            if not run.sites <= covered:
                covered |= run.sites
                yield number

    def _variants(self, values: Any) -> Iterator[Any]:
        """The values themselves, and then random secrets and edge cases by turns."""
        subject, others = self._runs.subject, self._runs.alike(values, self._rng)
        if self._runs.drawn:  # an input may not suit every key
            values, *suited = subject.on_one_input([values, *islice(others, self._secrets)], self._rng)
            others = cycle(suited)
        yield values
        yield next(others)
        edges = subject.edge_secrets(values, self._rng)
        for edge in self._rng.sample(edges, len(edges)):
            yield next(others)
            yield edge
        yield from others

    def _aimed(self, site: Key) -> Iterator[tuple[int, Followed, Any]]:
        runs, address = self._runs, site[1]
        run = next((each for each in self._followed if address in each.comparisons), None)
        if run is None or site[0] not in ("branch", "condition"):
            return
        secret = runs.subject.named("secret")
        fields = {name: run.values[name] for name in (*secret, *runs.subject.named("random"))}
        for name, value in islice(patches(fields, run.comparisons[address]), _MOST_GUESSES):
            if site not in self._pending:
                return
            if values := runs.patched(run.values, name, value):
                group = next(self._groups)
                yield group, run, values
                yield group, run, run.values if name in secret else runs.other_secrets(values, self._rng)

    def _make(self, group: int, run: Followed, values: Any, horizon: int = CYCLE_LIMIT) -> None:
        runs = self._runs
        bench = ProbedBench(runs.bench, self._probe, len(self._sites), run.pulses, runs.every_call)
        bench.horizon = horizon
        self._probe.begin_run(group)
        trial = runs.trial(values, "confirm", self.made)
        bench.attempt(trial, run.cycles, runs.repeats)
        for site in self._probe.confirmed - self.witnesses.keys():
            self.witnesses[site] = [trial, self._latest.get(group, trial)]
        self._latest[group] = trial
        self.made += 1
        self._spent += bench.spent + _CYCLES_FOR_A_RUN
