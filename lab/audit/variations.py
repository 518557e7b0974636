"""Runs of a subject that differ in one respect alone."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import numpy as np

from leaklab.capture import Acquisition, Campaign, LeakageModel, SimulatorBench, Span, Subject, find_plan
from leaklab.capture.subject.base import Trial
from leaklab.capture.subject.randomness import stream
from leaklab.traces import Window

_PAIRS = 8
_EXACT = LeakageModel(noise=0, bandwidth=100)


def secret_runs(subject: Subject[Any], span: Span, seed: int, number: int, count: int) -> list[Trial]:
    """Runs on public input `number`, each with its own secrets and blinding."""
    rng, secret = stream(seed, "audit", number), subject.secret_plan.difference
    base = subject.varied(subject.fixed(seed), ["input"] if number else [], rng)
    runs = [base, subject.varied(base, secret, rng)]
    edges = subject.edge_secrets(base, rng)
    runs += rng.sample(edges, min(len(edges), count // 2))
    runs += [subject.varied(base, secret, rng) for _ in range(count - len(runs))]
    runs = subject.on_one_input(runs[:count], rng)
    return [subject.trial_in(span, subject.vary(each, "mask", rng), rng) for each in runs]


def counterparts(subject: Subject[Any], campaign: Campaign, index: int) -> list[Trial]:
    """Run `index` as it would be in each class, with the same masks and blinding."""
    both = (subject.values(campaign.plan, campaign.seed, index, label)[0] for label in (0, 1))
    return [subject.trial_in(campaign.span, each, stream(campaign.seed, "pair", index)) for each in both]


def has_effect(subject: Subject[Any], plan: str, span: Span, cycles: Window, seed: int) -> bool:
    """Whether what the plan varies changes anything in these cycles. If not, no test there can fail."""
    bench, campaign = SimulatorBench(_EXACT), Campaign(subject, _PAIRS, find_plan(plan), span, seed=seed)
    bench.program(subject.image)
    for index in range(_PAIRS):
        traces = (_exact_trace(bench, trial, cycles) for trial in counterparts(subject, campaign, index))
        if not all(np.array_equal(a, b) for a, b in zip_longest(*traces)):
            return True
    return False


def _exact_trace(bench: SimulatorBench, trial: Trial, cycles: Window) -> Iterator[Any]:
    bench = bench.fork()
    trial.prepare(bench)
    bench.arm(Acquisition(cycles))
    trial.start(bench)
    return bench.samples()
