"""Runs of a subject that differ in one respect alone."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from random import Random
from typing import Any

import numpy as np

from leaklab.capture import Acquisition, Campaign, LeakageModel, Operation, SimulatorBench, Span
from leaklab.capture.schemes import Case
from leaklab.capture.subject.base import Trial
from leaklab.capture.subject.custom import VARIED, CustomFirmware, Values
from leaklab.capture.subject.plans import Plan
from leaklab.capture.subject.randomness import stream
from leaklab.traces import InputError, Window

Testable = Operation | CustomFirmware

_PAIRS = 8
_EXACT = LeakageModel(noise=0, bandwidth=100)


class _ShortNumbers(Random):
    """Its long numbers start with zero words, which code is tempted to skip."""

    def getrandbits(self, k: int, /) -> int:
        return super().getrandbits(k - 20 if k >= 48 else k)


def title(subject: Testable) -> str:
    return str(subject.spec if isinstance(subject, Operation) else subject)


def secret_plan(subject: Testable) -> str:
    """The plan that varies the subject's secrets, and no public value that its firmware sees."""
    if isinstance(subject, CustomFirmware):
        if not subject.config.named("secret"):
            raise InputError(f"{subject} has no field whose role is secret, so there is nothing to audit")
        return "key"
    if subject.spec.op == "public":
        with suppress(InputError):  # the secret is the message, if the operation takes one
            subject.scheme.check_plan("input", subject.spec)
            return "input"
    return "key" if subject.spec.crt else "exponent"  # CRT firmware sees the primes, and never the modulus


def secret_runs(subject: Testable, span: Span, seed: int, number: int, count: int) -> list[Trial]:
    """Runs on public input `number`, each with its own secrets and blinding."""
    rng = stream(seed, "audit", number)
    if isinstance(subject, Operation):
        base = (
            subject.scheme.random_case(subject.key, subject.spec, rng) if number else subject.fixed_case(seed)
        )
        plan = secret_plan(subject)
        draws = [_ShortNumbers(rng.random()) if n == 2 and plan != "key" else rng for n in range(1, count)]
        cases = [base, *(_other_case(subject, base, plan, each) for each in draws)]
        if plan == "key":  # the smallest input is below every modulus
            cases = [case._replace(input=min(each.input for each in cases)) for case in cases]
        return [subject.trial_of(case, rng, span) for case in cases]

    subject.check_span(span)
    fixed = subject.fixed_values(seed) | (subject.draw(rng, "random") if number else {})
    secrets: list[Values] = [{}, subject.draw(rng, "secret")]
    if subject.config.edge_cases:
        edges = list(_edge_secrets(subject, fixed))
        secrets += rng.sample(edges, min(len(edges), count // 2))
    secrets += [subject.draw(rng, "secret") for _ in range(count - len(secrets))]
    return [subject.trial_of({**fixed, **subject.draw(rng, "mask"), **each}) for each in secrets[:count]]


def _edge_secrets(subject: CustomFirmware, values: Values) -> Iterator[Values]:
    """What chance would not bring: extremes, and a secret equal to a public field, like a right guess."""
    config = subject.config
    for name in config.named("secret"):
        field = config.fields[name]
        copies = (
            values[other].ljust(field.size, b"\0")[: field.size] for other in config.named("random", "fixed")
        )
        for value in (*subject.edges(name), *copies):
            if int.from_bytes(value, field.order) in field.numbers:
                yield {name: value}


def _other_case(operation: Operation, base: Case[Any], plan: str, rng: Random) -> Case[Any]:
    scheme, spec = operation.scheme, operation.spec
    key = scheme.generate_key(spec.bits, rng) if plan == "key" else base.key
    fresh = scheme.random_case(key, spec, rng)
    if plan == "exponent":
        return scheme.with_random_exponent(base._replace(nonce=fresh.nonce), spec, rng)
    return fresh


def _pair(subject: Testable, plan: str, span: Span, seed: int, number: int) -> list[Trial]:
    """Two runs with the same blinding, which differ in what the plan varies."""
    rng = stream(seed, "pair", number)
    if isinstance(subject, Operation):
        base = subject.scheme.random_case(subject.key, subject.spec, rng)
        cases = base, _other_case(subject, base, plan, rng)
        return [subject.trial_of(case, stream(seed, "pair blinding", number), span) for case in cases]
    values = subject.fixed_values(seed) | subject.draw(rng, "random") | subject.draw(rng, "mask")
    return [subject.trial_of(values), subject.trial_of(values | subject.draw(rng, VARIED[plan]))]


@dataclass(frozen=True)
class _OneClass(Plan):
    forced: int = 0

    def label(self, seed: int, index: int) -> int:
        return self.forced


def counterparts(subject: Testable, campaign: Campaign, index: int) -> list[Trial]:
    """Two runs that differ only in what the plan varies. Of a user's firmware, run `index` is one of them."""
    plan, span, seed = campaign.plan, campaign.span, campaign.seed
    if isinstance(subject, Operation):  # whose blinding is drawn after its input, and so differs with it
        return _pair(subject, plan.name, span, seed, index)
    return [
        subject.trial(_OneClass(plan.name, plan.summary, forced=label), span, seed, index) for label in (0, 1)
    ]


def has_effect(subject: Testable, plan: str, span: Span, cycles: Window, seed: int) -> bool:
    """Whether what the plan varies changes anything in these cycles. If not, no test there can fail."""
    bench = SimulatorBench(_EXACT)
    bench.program(subject.image)
    for number in range(_PAIRS):
        traces = (_exact_trace(bench, trial, cycles) for trial in _pair(subject, plan, span, seed, number))
        if not all(np.array_equal(a, b) for a, b in zip_longest(*traces)):
            return True
    return False


def _exact_trace(bench: SimulatorBench, trial: Trial, cycles: Window) -> Iterator[Any]:
    bench = bench.fork()
    trial.prepare(bench)
    bench.arm(Acquisition(cycles))
    trial.start(bench)
    return bench.samples()
