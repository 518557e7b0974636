"""Runs of a subject that differ in one respect alone."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import numpy as np

from leaklab.capture import Acquisition, Campaign, LeakageModel, SimulatorBench, Span, Subject, Trial
from leaklab.capture.recording.annotations import started
from leaklab.capture.subject.plans import Plan
from leaklab.capture.subject.randomness import stream
from leaklab.traces import Window

_PAIRS = 8
_ARRIVAL = "a field with a symbol or an address is written after start-up, so name any copy made there"
_EXACT = LeakageModel(noise=0, bandwidth=100)


def counterparts(campaign: Campaign, index: int) -> list[Trial]:
    """Run `index` as it would be in each class, with the same masks and blinding."""
    subject = campaign.subject
    both = (subject.values(campaign.plan, campaign.seed, index, label)[0] for label in (0, 1))
    return [subject.trial_in(campaign.span, each, stream(campaign.seed, "pair", index)) for each in both]


def has_effect(campaign: Campaign, cycles: Window) -> bool:
    """Whether what the plan varies changes anything in these cycles. If not, no test there can fail."""
    bench = SimulatorBench.running(campaign.subject.image, _EXACT)
    return any(_differ(bench, counterparts(campaign, index), cycles) for index in range(_PAIRS))


def blind_spot(subject: Subject[Any], plan: Plan, span: Span, seed: int) -> str:
    """Why finding nothing would say nothing, whatever the window; empty if there is no such reason."""
    secret = plan.varies_secret
    if subject.triggers_again(seed):
        return (
            "the trigger rises again in the same run, and only its first pulse is tested; keep it high "
            "over all the work, or use a [call]"
        )
    if not has_effect(Campaign(subject, plan=plan, seed=seed, span=span), Window()):
        return no_effect("secrets" if secret else "inputs")
    idle = _idle_secrets(subject, seed) if secret else []
    return idle_fields(idle) if idle else ""


def no_effect(what: str) -> str:
    return f"the {what} change nothing in the code that ran; check that they reach it ({_ARRIVAL})"


def idle_fields(names: Iterable[str]) -> str:
    return (
        f"no change of {' or '.join(names)} changes anything in the code that ran; check that it reaches "
        f"it ({_ARRIVAL}), or give it the role fixed"
    )


def _idle_secrets(subject: Subject[Any], seed: int) -> list[str]:
    """Those of several secrets that change nothing in a whole run, which the others' effect would hide."""
    base, rng = subject.fixed(seed), stream(seed, "idle")
    if not (idle := list(subject.secrets_apart(base, base))):
        return []
    bench = SimulatorBench.running(subject.image, _EXACT)
    for _ in range(_PAIRS):
        for name, values in subject.secrets_apart(base, subject.vary(base, "key", rng)).items():
            pair = (subject.trial_of(each, stream(seed, "pair")) for each in (base, values))
            if name in idle and _differ(bench, pair, Window()):
                idle.remove(name)
        base = subject.varied(base, ["key", "input", "mask"], rng)
    return idle


def _differ(bench: SimulatorBench, pair: Iterable[Trial], cycles: Window) -> bool:
    traces = (started(bench, trial, Acquisition(cycles)).samples() for trial in pair)
    return not all(np.array_equal(a, b) for a, b in zip_longest(*traces))
