"""Simple power analysis: the exponent from the samples of one trace."""

import math
from dataclasses import replace
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from leaklab.traces import InputError, Progress, Trace

from ...keys.rsa import PublicKey
from ...segmentation.operations import Cut
from ...signal.arrays import Floats
from ...signal.decimation import Decimation
from ...signal.samples import one_trace
from .confirm import Confirmation, confirm
from .finding import CLEAR, READABLE, Finding
from .grammar import Algorithm, Direction, passes_of, window_bits
from .reading import Reading, likeliest
from .result import Bit, Candidate, LoopKind, Operation, SpaResult
from .rows import Rows
from .search import search

CLAIM = 0.9  # the probability from which an exponent is claimed without proof
_SLIP = 0.02  # the chance that a cut has lost or imagined an operation, and shows no sign of it
_HEARD = 0.03  # of the merit of the best cut; one with less has no vote
_CANDIDATES = 8
_UNLIKELY = 1e-3  # a candidate that is less likely is not listed
_IN_ORDER = 0.1  # the least probability that nothing is swapped: jitter too spoils an outline
_SHOWN = 0.99  # the probability from which a bit counts as known
_PASSES = 12  # fewer that are even may be a pattern that somebody typed
_ODD = 4.0  # log odds that the exponent of a sliding window is odd, as RSA's are
_LONGEST = 1 << 15  # bits
_SHORTEST = 0.4  # of the modulus's bits, for a private exponent; under CRT it has half
_ALIASES = {
    "square-multiply": "binary",
    "square-and-multiply": "binary",
    "double-add": "binary",
    "double-and-add": "binary",
    "sliding": "sliding-window",
}


def spa(
    trace: ArrayLike | Trace,
    *,
    direction: str | None = None,
    public_key: tuple[int, int] | None = None,
    source: str = "imported",
    progress: Progress | None = None,
    bits: int | None = None,
    algorithm: str | None = None,
) -> SpaResult:
    """Read the exponent of square-and-multiply, double-and-add or a sliding window from one trace.

    What is known of the loop narrows the candidates: its `direction`, its `algorithm`, and `bits`, which is
    the exponent's length or the number of the loop's passes. With an RSA `public_key`, given as (n, e),
    doubtful bits are searched and the exponent is confirmed. `source` labels the result.
    """
    way: Direction | None = _choice(direction, "a direction", get_args(Direction))
    kind: Algorithm | None = _choice(algorithm, "an algorithm that SPA reads", get_args(Algorithm))
    if bits is not None and not 2 <= bits <= _LONGEST:
        raise InputError(f"an exponent has 2 to {_LONGEST:,} bits, not {bits}")
    if (way, kind) == ("right-to-left", "sliding-window"):
        raise InputError("a sliding window is read from left to right only; leave out the direction")
    samples = one_trace(trace)
    key = None if public_key is None else PublicKey(*map(int, public_key))
    report = progress or (lambda done, total: None)
    scales = Decimation.read(samples, lambda done, total: report(0.3 * done / total, 1))
    first = trace.start if isinstance(trace, Trace) else 0
    blank = SpaResult(None, way or "left-to-right", source, scales, first, key_given=key is not None)
    findings, widest = (
        search(Rows(samples, scales), way, kind, lambda done: report(0.3 + 0.6 * done, 1))
        if scales.scale
        else ([], None)
    )
    proof = confirm(key, findings, way) if key else None
    report(1, 1)
    if proof:
        return _confirmed(blank, proof)
    if not findings or findings[0].real < 0.5:
        return _nothing(blank, widest)
    best = findings[0]
    result = _with_loop(blank, best)
    if best.style.name == "sliding-window":
        return _sliding(result, best, key)
    if best.style.name not in READABLE:
        return _unreadable(result, best)
    if best.loops[0].halves[0] > 0.5:
        return _halves(result, best, way)
    return _binary(result, findings, way, bits, key)


def _choice(name: str | None, what: str, known: tuple[str, ...]) -> Any:
    if name is None:
        return None
    spelt = name.strip().lower().replace("_", "-")
    if (spelt := _ALIASES.get(spelt, spelt)) not in known:
        raise InputError(f"{name!r} is not {what}; choose {' or '.join(known)}")
    return spelt


def _nothing(blank: SpaResult, widest: Cut | None) -> SpaResult:
    reason = "no operations repeat in it" if blank.signal.scale else "it is flat"
    if widest and widest.clarity > 0.75:
        reason = (
            f"{len(widest):,} operations of about {widest.period:,.0f} samples repeat in it, but they do not "
            "fall into squares and multiplications"
        )
    return replace(blank, reason=reason, doubt=reason)


def _with_loop(blank: SpaResult, finding: Finding, readings: tuple[Reading, ...] = ()) -> SpaResult:
    """With the operations and bits of these readings, or else the operations of the loop's likeliest span."""
    cut, loop = finding.cut, finding.loops[0]
    edges = (
        np.clip([cut.starts, cut.stops], 0, blank.signal.samples).round().astype(int).T + blank.first_sample
    )
    operations: list[Operation] = []
    bits: list[Bit] = []
    for reading in readings or [
        Reading(0, 0, blank.direction, loop.span.start, loop.labelling.odds[loop.span])
    ]:
        in_order = np.pad(finding.in_order(reading), 1, constant_values=1).clip(0.5)
        sure = np.min([expit(np.abs(reading.odds)), in_order[1:], in_order[:-1]], axis=0).tolist()
        spans = edges[reading.start : reading.stop].tolist()
        own = [
            Operation(start, stop, "multiply" if marked else "square", confidence)
            for (start, stop), marked, confidence in zip(spans, reading.multiplies, sure, strict=True)
        ]
        operations += own
        bits += _bits(reading, own)
    return replace(
        blank,
        operations=operations,
        bits=bits,
        direction=readings[0].direction if readings else blank.direction,
        pattern="".join(str(bit.value) if bit.confidence > _SHOWN else "x" for bit in bits),
        separation=loop.labelling.separation,
        explained=sum(each.stop - each.start for each in operations) / blank.signal.samples,
    )


def _bits(reading: Reading, operations: list[Operation]) -> list[Bit]:
    """A bit is as sure as its own operations and the neighbour that might have been its multiplication."""
    upward, spans = reading.direction == "right-to-left", []
    for _, first, last in passes_of(reading.multiplies, reading.direction):
        near = operations[max(0, last - 2) : last] if upward else operations[first : first + 2]
        spans.append(
            (min(each.confidence for each in near), operations[first].start, operations[last - 1].stop)
        )
    spans = spans if upward else spans[::-1]
    spans.append((1.0, operations[0].start, operations[0].start))
    length = reading.exponent.bit_length()
    return [Bit(reading.exponent >> at & 1, *spans[min(at, len(spans) - 1)]) for at in range(length)][::-1]


def _confirmed(blank: SpaResult, proof: Confirmation) -> SpaResult:
    result = _with_loop(blank, proof.finding, proof.readings)
    loop: LoopKind = "binary" if proof.readings or proof.direction else "regular"
    if proof.finding.style.name == "sliding-window":
        loop = "sliding-window"
    return replace(
        result,
        exponent=proof.exponent,
        candidates=[Candidate(proof.exponent, 1.0)],
        parts=proof.parts,
        proof="factor" if proof.parts else "private",
        corrected=proof.corrected,
        direction=proof.direction or result.direction,
        loop=loop,
    )


def _unreadable(result: SpaResult, best: Finding) -> SpaResult:
    width, name = best.style.width, best.style.name
    loop = best.loops[0]
    if name == "unknown" and loop.labelling.takes_turns and loop.labelling.separation > 10:
        width, name = 1, "uneven"
    others = len(loop.cut) - (loop.span.stop - loop.span.start) - (2 << width)  # than its own and its table's
    whole = others < len(loop.cut) / 8 and loop.labelling.multiplies.sum() >= _PASSES
    if (
        name == "unknown"
        or best.certainty < CLAIM
        or best.cut.clarity < CLEAR
        or not whole
        or loop.slips > 0.05
    ):
        reason = "its operations fall into two classes, but in the order of no algorithm that it knows"
        return replace(result, reason=reason, doubt=reason)
    shape = "two operations take turns" if width == 1 else f"it has {width} squares to each multiplication"
    if name == "uneven" or best.two_kinds_of_pass() is not None:
        reason = f"the loop is nearly regular ({shape}), but its passes differ, perhaps with the secret"
        return replace(result, reason=reason, doubt=reason)
    if width == 1 and not best.keeps_time:  # a ladder that branches has the order of one that does not
        reason = f"the loop is nearly regular ({shape}), but its passes vary in length, by a branch or jitter"
        return replace(result, reason=reason, doubt=reason)
    return replace(result, loop="regular", reason=f"the loop is regular: {shape}")


def _sliding(result: SpaResult, best: Finding, key: PublicKey | None) -> SpaResult:
    loop, width = best.loops[0], best.style.width
    reason = f"the loop is a sliding window of {width} bits"
    if best.certainty < CLAIM or np.mean([each.confidence for each in result.operations]) < _SHOWN:
        reason = f"the loop may be a sliding window of {width} bits, but its operations are in doubt"
        return replace(result, reason=reason, doubt=reason)
    # One operation more shifts every bit. An odd exponent ends in a multiplication, and a conversion follows.
    marked = loop.labelling.multiplies
    _, start, stop = max(loop.extents(), key=lambda each: each[0] + _ODD * marked[each[2] - 1])
    pattern = window_bits(marked[start:stop], width)
    if key and len(pattern) < _SHORTEST * key.n.bit_length():  # whole passes can look like operations
        reason = (
            f"what looks like a sliding window has about {len(pattern)} bits, too few for this key; it is a "
            "part of the loop, or something else"
        )
        return replace(result, pattern="", reason=reason, doubt=reason)
    result = replace(result, loop="sliding-window", pattern=pattern)
    shown = f"{reason}, which shows {result.known_bits} of about {len(pattern)} bits"
    return replace(result, reason=shown, leak=shown)


def _halves(result: SpaResult, best: Finding, direction: Direction | None) -> SpaResult:
    halves = [likeliest(each) for each in best.halves(direction)]
    if best.certainty < 0.5 or not all(halves):
        return _unreadable(result, replace(best, real=0))
    readings = tuple(each[0][0] for each in halves)
    reason = "it holds two loops, as under CRT. Their likeliest exponents are given as parts"
    if not result.key_given:
        reason += ", and with the public key either one yields the private exponent"
    parts = [each.exponent for each in readings]
    leak = "the bits of both halves of a CRT operation show"
    return replace(_with_loop(result, best, readings), loop="binary", parts=parts, reason=reason, leak=leak)


def _vote(
    findings: list[Finding], direction: Direction | None, bits: int | None
) -> tuple[list[Candidate], dict[int, tuple[Finding, Reading]]]:
    """Cuts of one scale differ in detail. Each slips now and then, so their probabilities are pooled."""
    best = findings[0]
    voters = [
        each for each in findings if 0.7 < len(each.cut) / len(best.cut) < 1.4 and each.style.name in READABLE
    ]
    ballots: list[dict[int, float]] = []
    shown: dict[int, tuple[Finding, Reading]] = {}
    voters = [each for each in voters if each.merit >= _HEARD * voters[0].merit]
    for voter in voters:
        readings = likeliest(voter.readings(direction, bits))
        # Classes that lie close can be forced into an order, and then seem surer than they are.
        share = (
            voter.certainty
            * (1 - voter.loops[0].halves[0])
            * expit(2 * (voter.loops[0].labelling.separation - 6.5))
        )
        ballots.append({each.exponent: share * probability for each, probability in readings})
        shown = {each.exponent: (voter, each) for each, _ in readings} | shown
    table = np.array([[ballot.get(each, 0) for each in shown] for ballot in ballots])
    # One that is unsure has little to say against one that is sure. Their likelihoods are of different
    # measurements, and so give none the right to overrule the rest.
    votes = ([each.merit for each in voters] * table.sum(axis=1) + 1e-12) ** 2
    chances = pooled(table, votes)
    ranked = sorted(zip(shown, chances.tolist(), strict=True), key=lambda each: -each[1])
    return [Candidate(*each) for each in ranked], shown


def pooled(table: Floats, votes: Floats) -> Floats:
    """A weighted geometric mean of rows of probabilities, where what a row lacks of 1 is the chance that all
    are wrong. Cuts of one trace are not independent witnesses: a doubt that they share stays as it is."""
    table, votes = np.column_stack([table, (1 - table.sum(axis=1)).clip(1e-12)]), votes / votes.sum()
    chances = np.prod((table + _SLIP * (votes @ table)) ** votes[:, None], axis=0)
    return chances[:-1] / chances.sum()


def _binary(
    result: SpaResult,
    findings: list[Finding],
    direction: Direction | None,
    bits: int | None,
    key: PublicKey | None,
) -> SpaResult:
    ranked, shown = _vote(findings, direction, bits)
    if not ranked:
        reason = f"the loop that it found has {len(result.operations):,} operations, which spell no exponent"
        reason += f" of {bits} bits" if bits else ""
        return replace(result, reason=reason, doubt=reason)
    finding, reading = shown[ranked[0].exponent]
    # This doubt comes after the vote, where it would have silenced the cuts that dissent.
    listed, in_order = sum(each.probability for each in ranked), float(finding.in_order(reading).prod())
    ranked = [Candidate(each.exponent, each.probability * max(in_order, _IN_ORDER)) for each in ranked]
    top = ranked[0]
    result = replace(
        _with_loop(result, finding, (reading,)), loop="binary", cut_off=bool(reading.cut_off > 1 - CLAIM)
    )
    if key and top.exponent in (key.e, key.e - 1):
        reason = "its operations spell the public exponent, which is no secret"
        return replace(result, pattern="", reason=reason, doubt=reason)
    candidates = [] if key else [each for each in ranked[:_CANDIDATES] if each.probability > _UNLIKELY]
    if not key and top.probability >= CLAIM:
        return replace(result, exponent=top.exponent, candidates=candidates)
    if key:
        reason = "the public key refutes every reading that it tried"
    else:
        reason = f"its likeliest reading has a probability of {math.floor(100 * top.probability)}%"
    if result.cut_off:
        reason += ", and the loop may go on beyond the trace"
    best = findings[0]
    if best.beyond_chance if listed < CLAIM else best.certainty > CLAIM:
        leak = f"squares and multiplications can be told apart, and {result.known_bits} bits show"
        return replace(result, candidates=candidates, reason=reason, leak=leak)
    loop = result.loop if listed > 0.5 else None
    return replace(result, candidates=candidates, loop=loop, pattern="", reason=reason, doubt=reason)
