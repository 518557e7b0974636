"""The horizontal attack: the exponent of a fixed-window exponentiation from one trace, blinded or not."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from leaklab.traces import Progress, Trace

from ...keys.rsa import PublicKey
from ...segmentation.window_loop import window_loops
from ...signal.arrays import Integers
from ...signal.samples import Samples, UnreadableError, one_trace
from .reading import DigitReading, prove
from .result import HorizontalResult
from .solving import Solver

CLAIM = 0.9  # the least confidence in an exponent that no public key confirms
LEAK = 1e-6  # the p-value below which clusters are real
_BORNE_OUT = 1e-4  # the same, without the stretch of code that shows them best
_HINT = 1e-3  # the p-value below which they cannot be dismissed
_TRIES = 30_000  # of a key of 256 bits; fewer of longer ones
_NO_LOOP = (
    "it shows no fixed-window loop that keeps time to the sample. If squares and multiplications come "
    "irregularly, try `leaklab spa`; if there is less than one sample a cycle, record at a higher rate"
)


def horizontal(
    trace: ArrayLike | Trace,
    *,
    public_key: tuple[int, int] | None = None,
    source: str = "imported",
    progress: Progress | None = None,
) -> HorizontalResult:
    """Read the exponent from one trace that holds the whole loop, and if possible the building of its table.

    Under exponent blinding that is d + r phi, which decrypts as d does. With an RSA `public_key`, given as
    (n, e), the digits are solved for and doubtful ones searched, and only a confirmed exponent is claimed.
    `source` labels the result.
    """
    values = one_trace(trace)
    key = None if public_key is None else PublicKey(*map(int, public_key))
    first = trace.start if isinstance(trace, Trace) else 0
    blank = HorizontalResult(None, source, (first, first + len(values)))
    try:
        samples = Samples(values)
    except UnreadableError as error:
        return replace(blank, reason=str(error), doubt=f"no loop was found, as {error}")
    solvers, readings = [], []
    for ways in window_loops(values, progress):
        solvers.append(solver := _likeliest(Solver(samples, loop) for loop in ways))
        for reading, tries in _readings(solver, key):
            if key and (digits := prove(key, reading, tries)) is not None:
                return _confirmed(replace(blank, p_value=solver.chance), key, reading, digits)
        readings.append(reading)
    if not solvers:
        return replace(blank, reason=_NO_LOOP, doubt="no fixed-window loop was found")
    return _unconfirmed(blank, solvers, readings, key is not None)


def _likeliest(solvers: Iterable[Solver]) -> Solver:
    """The first whose clusters are real, or else the first."""
    tried = []
    for solver in solvers:
        if solver.chance < LEAK:
            return solver
        tried.append(solver)
    return tried[0]


def _readings(solver: Solver, key: PublicKey | None) -> Iterator[tuple[DigitReading, int]]:
    """The cheapest first, each with the tries that it is worth. The last rests on the trace alone."""
    if solver.chance > _HINT or (solver.chance > LEAK and not key):
        yield solver.unnamed(), 0
        return
    tries, known = int(_TRIES / max(1, key.n.bit_length() / 256) ** 1.5) if key else 0, []
    for reading, upper in islice(solver.by_lattice(key), 3) if key else ():
        known.append(upper)
        yield reading, tries // len(known) ** 2
    for upper in (*known[:1], np.zeros(0, int)):  # of a short key, the lattice's digits may fit by chance
        yield solver.by_table(upper), tries


def _confirmed(
    blank: HorizontalResult, key: PublicKey, reading: DigitReading, digits: Integers
) -> HorizontalResult:
    exponent, labels = reading.number(digits), reading.clusters.labels
    by_factor = not key.is_private(exponent)
    agreeing = sum(np.bincount(digits[1:][labels == each]).max() for each in set(labels))
    return replace(
        blank,
        exponent=key.from_part(exponent) if by_factor else exponent,
        reading=replace(reading, digits=digits, odds=np.full_like(reading.odds, -np.inf), sound=True),
        parts=[exponent] if by_factor else [],
        confirmed=True,
        by_factor=by_factor,
        corrected=int(len(labels) - agreeing),
    )


def _unconfirmed(
    blank: HorizontalResult, solvers: list[Solver], readings: list[DigitReading], key_given: bool
) -> HorizontalResult:
    solver = min(solvers, key=lambda each: each.chance)
    best = max(readings, key=lambda each: (each.confidence, each.loop is solver.loop))
    result, count = replace(blank, reading=best, p_value=solver.chance), len(solver.rows)
    if solver.chance > LEAK or (best.confidence < CLAIM and not solver.in_step):
        reason = f"its {count} multiplications, for digits of {best.loop.width} bits, do not fall into groups"
        if not solver.in_step:
            doubt = "the multiplications do not keep time to the sample, so they cannot be compared"
        elif solver.chance < _HINT:
            doubt = f"its multiplications hint at groups (p = {solver.chance:.0e}), too faintly to be sure"
        elif count < 3 * len(solver.values):
            doubt = f"{count} multiplications are too few to rule out {len(solver.values)} groups"
        elif not (best.loop.whole and len(best.loop.table)):
            doubt = "what was found is no whole loop after a table, and may be other code"
        else:
            return replace(result, reason=reason)
        return replace(result, reason=doubt, doubt=doubt)

    if best.confidence < CLAIM and solver.chance_elsewhere > _BORNE_OUT:
        doubt = "its multiplications fall into groups in one stretch only, where a mask may be the cause"
        return replace(result, reason=doubt, doubt=doubt)

    leak = "multiplications that share a table entry look alike, which shows which digits are equal"
    result = replace(result, leak=leak)
    if not best.loop.whole:
        reason = (
            "it ends before the exponent loop does; record all of the loop, in our firmware the phase `core`"
        )
    elif not len(best.loop.table):
        reason = "the building of the table is not in it; record from earlier, in our firmware all of `core`"
    elif key_given:
        reason = "the public key confirms neither the digits that were read nor the likeliest others"
    elif not best.sound:
        reason = "its groups of multiplications match no entries of the table. The public key may name them"
    elif best.confidence < CLAIM:
        doubtful = max(1, int((best.confidences < CLAIM).sum()))
        reason = f"{doubtful} of its {len(best.digits)} digits are in doubt. The public key may settle them"
    elif len(readings) > 1:
        reason = (
            "it holds two exponentiations, as under CRT. The exponents that could be read are given as "
            "parts, and with the public key either one yields the private exponent"
        )
        parts = [each.exponent for each in readings if each.confidence >= CLAIM and each.loop.whole]
        return replace(result, parts=parts, reason=reason)
    else:
        return replace(result, exponent=best.exponent)
    return replace(result, reason=reason)
