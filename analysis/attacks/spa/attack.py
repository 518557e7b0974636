"""Simple power analysis: the exponent from the samples of one trace."""

from dataclasses import replace
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from leaklab.traces import InputError, Progress, Trace

from ...keys.rsa import PublicKey
from ...signal.decimation import Decimation
from ...signal.samples import one_trace
from .confirm import Confirmation, confirm, enumerate_edits
from .grammar import Direction, bits_of
from .reading import LoopReading, OperationRun
from .rejection import bits_rejection, fills, long_runs, looks_random, two_loops
from .result import Bit, Operation, SpaResult
from .search import Candidate, search
from .triggered import read_triggered, reading_of

_READING = 0.3  # the share of the progress that goes to reading the samples
_ENUMERATED = 2  # readings whose doubtful operations are searched


def spa(
    trace: ArrayLike | Trace,
    *,
    direction: str = "left-to-right",
    public_key: tuple[int, int] | None = None,
    source: str = "imported",
    progress: Progress | None = None,
) -> SpaResult:
    """Read the exponent of a square-and-multiply loop, or the scalar of double-and-add, from one trace.

    `direction` is the order in which the loop takes the bits. With an RSA `public_key`, given as (n, e),
    doubtful bits are searched and the exponent is confirmed. `source` labels the result.
    """
    order, samples = _direction(direction), one_trace(trace)
    key = None if public_key is None else PublicKey(*map(int, public_key))
    report = progress or (lambda done, total: None)
    scales = Decimation.read(samples, lambda done, total: report(_READING * done / total, 1))
    first = trace.start if isinstance(trace, Trace) else 0
    blank = SpaResult(None, order, source, scales, first, key_given=key is not None)

    def proven(reading: LoopReading) -> Confirmation | None:
        return confirm(key, long_runs(reading)) if key else None

    segmented = read_triggered(samples) if order == "left-to-right" and scales.scale else None
    found = []
    if segmented:
        reading = reading_of(segmented)
        found.append(Candidate(reading, bits_rejection(segmented, reading), 1, 1))
    if not segmented or not (segmented.ones.any() or proven(found[0].reading)):
        searched = search(
            scales, order, lambda each: bool(proven(each)), lambda done: report(_READING + 0.7 * done, 1)
        )
        # Equal segments may yet be of two classes, but what is read within or across them is no exponent.
        level = not segmented or (searched and 0.8 < searched[0].reading.interval / segmented.square < 1.25)
        found = searched if level else found
    proof = proven(found[0].reading) if found else None
    if key and not proof:
        proof = next(filter(None, (enumerate_edits(key, run) for run in _worth_enumerating(found))), None)
    report(1, 1)
    if proof:
        return _confirmed(blank, proof, found[0].reading)
    if not found:
        return replace(blank, reason="no operations repeat in it" if scales.scale else "it is flat")
    return _unconfirmed(blank, found[0])


def _direction(name: str) -> Direction:
    for known in get_args(Direction):
        if name.strip().lower().replace("_", "-") == known:
            return known
    raise InputError(f"{name!r} is not a direction; choose {' or '.join(get_args(Direction))}")


def _worth_enumerating(found: list[Candidate]) -> list[OperationRun]:
    runs = {run.exponent: run for each in found[::-1] for run in long_runs(each.reading)[::-1]}
    hopeful = [run for each in found for run in long_runs(each.reading) if runs[run.exponent] is run]
    return [run for run in hopeful if looks_random(run)][:_ENUMERATED]


def _confirmed(blank: SpaResult, proof: Confirmation, reading: LoopReading) -> SpaResult:
    return replace(
        _with_runs(blank, proof.runs, with_bits=True),
        exponent=proof.exponent,
        parts=[run.exponent for run in proof.runs] if proof.proof == "factor" else [],
        separation=reading.separation,
        proof=proof.proof,
        corrected=proof.corrected,
    )


def _unconfirmed(blank: SpaResult, best: Candidate) -> SpaResult:
    reading, runs = best.reading, long_runs(best.reading)
    blank = replace(blank, separation=reading.separation, reason=best.rejection)
    if not best.rejection:
        run, samples = reading.run, blank.signal.samples
        margin = min(run.starts[0], samples - run.stops[-1])
        cut_off = not fills(run, samples) and not run.converted and bool(margin < reading.interval)
        return replace(_with_runs(blank, runs, with_bits=True), exponent=run.exponent, cut_off=cut_off)
    if two_loops(reading):
        reason = (
            "it holds two loops, as under CRT. Their exponents are given as parts, "
            "and with the public key either one yields the private exponent"
        )
        return replace(_with_runs(blank, runs, True), parts=[run.exponent for run in runs], reason=reason)
    return _with_runs(blank, runs, with_bits=False) if best.weight > 0.01 else blank


def _with_runs(blank: SpaResult, runs: list[OperationRun], with_bits: bool) -> SpaResult:
    operations: list[Operation] = []
    bits: list[Bit] = []
    for run in runs:
        edges = (
            np.clip([run.starts, run.stops], 0, blank.signal.samples).round().astype(int) + blank.first_sample
        )
        own = [
            Operation(start, stop, "multiply" if odds > 0 else "square", float(expit(abs(odds))))
            for start, stop, odds in zip(*edges.tolist(), run.odds.tolist(), strict=True)
        ]
        operations += own
        bits += _bits(run, own) if with_bits else []
    return replace(blank, operations=operations, bits=bits)


def _bits(run: OperationRun, operations: list[Operation]) -> list[Bit]:
    """A bit is as sure as its own operations and, left to right, the one that shows where it ends."""
    reach = 2 if run.direction == "left-to-right" else 0
    bits = [
        Bit(
            value,
            min(each.confidence for each in operations[first : max(last, first + reach)]),
            operations[first].start,
            operations[last - 1].stop,
        )
        for value, first, last in bits_of(run.multiplies, run.direction)
    ]
    if run.direction == "left-to-right":
        return [Bit(1, 1.0, bits[0].start, bits[0].start), *bits]
    return bits[::-1][len(bits) - run.exponent.bit_length() :]
