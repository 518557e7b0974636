"""Setting up MESD: the victim, and a second device that runs the attacker's guesses."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from leaklab.analysis.attacks.mesd import search
from leaklab.analysis.attacks.mesd.result import MesdResult
from leaklab.api.benches import open_bench
from leaklab.capture import Acquisition, Bench, Operation, Span, run_trial, trace_of
from leaklab.capture.recording.parallel import ordered_map
from leaklab.capture.schemes import HOST_SCHEMES, Key
from leaklab.capture.schemes.operation import OperationTrial
from leaklab.capture.subject.custom import CustomFirmware
from leaklab.capture.subject.randomness import stream
from leaklab.firmware import Spec
from leaklab.traces import InputError, Progress, Window

from .devices import mesd_on


def obstacle(spec: Spec) -> str | None:
    """Why MESD cannot be set up for this firmware, if so."""
    return HOST_SCHEMES[spec.scheme].twin_obstacle(spec)


def mesd(
    operation: Operation | CustomFirmware,
    bench: Bench | str | Path = "simulator",
    seed: int = 0,
    progress: Progress | None = None,
) -> MesdResult:
    """Attack the operation's key. One bench plays both devices; the second is loaded from public values."""
    if isinstance(operation, CustomFirmware):  # whose method is not known, and has to be learnt
        return mesd_on(operation, open_bench(bench), seed, progress)
    spec = operation.spec
    if reason := obstacle(spec):
        raise InputError(reason)
    bench = open_bench(bench)
    bench.program(operation.image)
    case = operation.fixed_case(seed)
    loop = operation.scheme.exponent_loop(operation.key, spec)

    def trial(key: Key, number: int, iterations: Window | None = None) -> OperationTrial:
        rng = stream(seed, "mesd", number)
        made = operation.trial_of(case._replace(key=key), rng, Span("core", iterations))
        return replace(made, is_guess=key is not operation.key)

    def trace(key: Key, window: Window, number: int) -> NDArray[Any]:
        noise = stream(seed, "mesd noise", number).getrandbits(64)
        return trace_of(bench, trial(key, number), Acquisition(window, seed=noise))

    def cycles(iterations: Window | None) -> int:
        """On the second device, with the longest exponent."""
        ones = loop.key_for(loop.complete(0, loop.bits) or 1)
        return run_trial(bench, trial(ones, -1, iterations)).cycles or 0

    method = search.Method(
        loop.bits,
        loop.digit_bits,
        loop.skips_zeros,
        pass_samples=cycles(Window(0, 1)),
        lead_in=cycles(None) - cycles(Window(0, None)),
        jitter=bench.settings().get("model", {}).get("jitter", 0),
        complete=loop.complete,
    )
    return search.mesd(
        partial(trace, operation.key),
        lambda exponent, window, number: trace(loop.key_for(exponent), window, number),
        loop.confirm,
        method,
        source=bench.source,
        map=partial(ordered_map, workers=bench.workers),
        progress=progress,
    )
