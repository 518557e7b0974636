"""The attacks on RSA as one call each. The victim's key only programs the victim."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from leaklab.analysis import PublicFacts
from leaklab.analysis.attacks import semd as semd_attack
from leaklab.analysis.attacks.profiled.exponent import DigitProfile, ProfiledResult
from leaklab.analysis.attacks.subtraction import attack as subtraction_attack
from leaklab.analysis.attacks.zemd import attack as zemd_attack
from leaklab.api.benches import open_bench
from leaklab.capture import Bench, Operation
from leaklab.capture.schemes import RsaKey
from leaklab.capture.subject.custom import CustomFirmware
from leaklab.capture.subject.randomness import stream
from leaklab.traces import TraceSet
from leaklab.traces.traceset import Progress

from .devices import template_on
from .recorded import facts_of, observations_of
from .victim import Observation, Rig


@contextmanager
def _watching(
    victim: Operation | TraceSet, bench: Bench | str | Path, seed: int
) -> Iterator[tuple[Iterator[Observation], PublicFacts, str]]:
    if isinstance(victim, TraceSet):
        facts = facts_of(victim)
        yield observations_of(victim), facts, victim.source
        return
    rig = Rig.set_up(victim, bench, seed)
    with rig.endlessly(rig.victim) as observations:
        yield observations, rig.facts, rig.bench.source


def subtraction(
    victim: Operation | TraceSet,
    bench: Bench | str | Path = "simulator",
    seed: int = 0,
    progress: Progress | None = None,
    *,
    limit: int = subtraction_attack.LIMIT,
) -> subtraction_attack.SubtractionResult:
    """The final-subtraction attack, on an operation or on captured traces. It is not given the inputs."""
    with _watching(victim, bench, seed) as (observations, facts, source):
        traces = (trace for _, trace in observations)
        return subtraction_attack.subtraction(traces, facts, limit=limit, source=source, progress=progress)


def zemd(
    victim: Operation | TraceSet,
    bench: Bench | str | Path = "simulator",
    seed: int = 0,
    progress: Progress | None = None,
    *,
    limit: int = zemd_attack.LIMIT,
) -> zemd_attack.ZemdResult:
    """Correlation with predicted intermediate values, on an operation or on captured traces."""
    with _watching(victim, bench, seed) as (observations, facts, source):
        return zemd_attack.zemd(observations, facts, limit=limit, source=source, progress=progress)


def semd(
    victim: Operation,
    bench: Bench | str | Path = "simulator",
    seed: int = 0,
    progress: Progress | None = None,
    *,
    limit: int = semd_attack.LIMIT,
) -> semd_attack.SemdResult:
    """SEMD. The device runs the secret exponent and a known one in turn, the known one without blinding."""
    rig = Rig.set_up(victim, bench, seed)
    known = _key_with(semd_attack.known_exponent(rig.facts), rig)
    with rig.endlessly(lambda index: (rig.victim(index)[1], rig.observe(known, "known", index)[1])) as pairs:
        return semd_attack.semd(pairs, rig.facts, limit=limit, source=rig.bench.source, progress=progress)


def _key_with(exponent: int, rig: Rig) -> RsaKey:
    """With the victim's modulus, unless a fault check would withhold results that its e does not undo."""
    if not rig.operation.spec.switches.fault_check:
        return RsaKey(rig.facts.n, rig.facts.e, exponent)
    for attempt in count():
        key = _own_key(rig, attempt)
        order = math.prod(prime - 1 for prime in key.primes or ())
        if math.gcd(exponent, order) == 1:
            break
    return RsaKey(key.n, pow(exponent, -1, order), exponent)


def _own_key(rig: Rig, index: int) -> RsaKey:
    operation = rig.operation
    return operation.scheme.generate_key(operation.spec.bits, stream(rig.seed, "attacker's key", index))


def train_templates(rig: Rig, progress: Progress | None = None, **choices: Any) -> DigitProfile:
    """On a second device, with a fresh key for every trace.

    Each key is loaded without its primes. The firmware then blinds with a multiple of zero, and so runs an
    exponent that the attacker knows, through the very code that the victim runs.
    """

    def run(index: int) -> tuple[int, NDArray[Any]]:
        key = replace(_own_key(rig, index), primes=None)
        return key.d or 0, rig.observe(key, "training", index)[1]

    with rig.endlessly(run) as known:
        return DigitProfile(known, rig.facts, progress=progress, **choices)


def template(
    victim: Operation | CustomFirmware,
    bench: Bench | str | Path = "simulator",
    seed: int = 0,
    progress: Progress | None = None,
    **choices: Any,
) -> ProfiledResult:
    """Train on a second device, then read one trace of the victim. `choices` are those of `DigitProfile`."""
    if isinstance(victim, CustomFirmware):  # whose method is not known, and has to be learnt
        return template_on(victim, open_bench(bench), seed, progress=progress, **choices)
    rig = Rig.set_up(victim, bench, seed)
    return train_templates(rig, progress, **choices).attack(rig.victim(0)[1], rig.bench.source)
