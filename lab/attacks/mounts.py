"""For each attack of the registry, by its name: giving it what it may have of a victim."""

from dataclasses import replace
from typing import Any

from leaklab import analysis
from leaklab.analysis.attacks.mesd.search import mesd_on
from leaklab.analysis.attacks.profiled.exponent import template_on
from leaklab.analysis.attacks.result import AttackResult
from leaklab.analysis.attacks.semd import Pair
from leaklab.capture.subject.randomness import stream
from leaklab.traces import NotApplicableError

from .devices import check_key, devices_of
from .faults import fault_attack
from .victim import Rig, Victim


def spa(victim: Victim, samples_per_cycle: float | None, **hints: Any) -> AttackResult:
    if victim.loop == "right-to-left":
        hints.setdefault("direction", victim.loop)
    with victim.trace(samples_per_cycle) as trace:
        return analysis.spa(
            trace, public_key=victim.public_key, source=victim.source, progress=victim.progress, **hints
        )


def horizontal(victim: Victim, samples_per_cycle: float | None) -> AttackResult:
    if victim.loop not in (None, "window"):
        raise NotApplicableError("the horizontal attack reads the loop of a fixed window")
    with victim.trace(samples_per_cycle) as trace:
        return analysis.horizontal(
            trace, public_key=victim.public_key, source=victim.source, progress=victim.progress
        )


def mesd(victim: Victim) -> AttackResult:
    return mesd_on(devices_of(victim.rig), victim.progress)


def template(victim: Victim, **choices: Any) -> AttackResult:
    return template_on(devices_of(victim.rig), progress=victim.progress, **choices)


def zemd(victim: Victim, traces: int) -> AttackResult:
    """Without a public exponent, the outputs of a second device confirm a reading."""
    facts = victim.facts
    if isinstance(victim, Rig):
        check_key(victim)
    checker = None if facts.e else devices_of(victim.rig)
    confirm = (lambda d: not d >> checker.bits and checker.confirm(d)) if checker else None
    with victim.observations() as observations:
        found = analysis.zemd(
            observations, facts, limit=traces, source=victim.source, progress=victim.progress, confirm=confirm
        )
    return replace(found, proof=checker.proof) if checker else found


def subtraction(victim: Victim, traces: int) -> AttackResult:
    facts = victim.facts
    with victim.observations() as observations:
        bare = (trace for _, trace in observations)
        return analysis.subtraction(bare, facts, limit=traces, source=victim.source, progress=victim.progress)


def semd(victim: Victim, traces: int) -> AttackResult:
    facts, rig = victim.facts, victim.rig
    known, device = analysis.known_exponent(facts), rig.subject.second_device()

    def pair(number: int) -> Pair:
        trial = device.trial(rig.values(number + 1), known, stream(rig.seed, "known", number))
        return rig.observe(number)[1], rig.measure(trial, "known", number)

    with rig.endlessly(pair) as pairs:
        return analysis.semd(pairs, facts, limit=traces, source=rig.source, progress=rig.progress)


def fault(victim: Victim, faults: int) -> AttackResult:
    if victim.source != "simulated":
        raise NotApplicableError("faults are injected into simulated firmware only")
    return fault_attack(victim.rig.subject, victim.rig.seed, faults)
