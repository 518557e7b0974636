"""Simple power analysis: the exponent from the samples of one trace."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax

from leaklab.traces import InputError, Progress, Trace

from ...keys.rsa import PublicKey
from ...segmentation.operations import Cut
from ...signal.decimation import Decimation
from ...signal.samples import one_trace
from .confirm import Confirmation, confirm
from .finding import CONVINCING, READABLE, CutFinding, Finding
from .grammar import Algorithm, Direction, passes_of, style_of
from .junctions.passes import branches, has_table, keeps_time, one_call, resumes, runs_other_code
from .readings import Reading
from .result import Bit, Candidate, Operation, SpaResult
from .rows import Rows
from .search import search
from .vote import UNLIKELY, vote
from .windows import shown_bits, window_probability

CLAIM = 0.9  # the probability from which an exponent is claimed without proof
_REGULAR = 0.7  # and from which a loop is called regular
_CANDIDATES = 8
_SHOWN = 0.99  # the probability from which a bit counts as known
_PASSES = 12  # fewer that are even may be a pattern that somebody typed
_WHOLE = 0.05  # by so much a group may miss the length of whole passes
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
    style = partial(style_of, direction=way, algorithm=kind)
    findings, widest, guesses = search(Rows(samples, scales), style, lambda done: report(0.3 + 0.6 * done, 1))
    proof = confirm(key, findings, guesses, way) if key else None
    report(1, 1)
    if proof:
        return _confirmed(blank, proof)
    # Each finding against the others, and against there being no loop.
    if not findings or findings[0].odds < 0:
        return _nothing(blank, widest)
    findings = [each for each in findings if not any(_groups(each, other) for other in findings)]
    shares = softmax([each.odds for each in findings]) * expit(findings[0].odds)
    best, result = findings[0], _with_loop(blank, findings[0])
    certainties = [
        (each, float(share) * each.style.probability * each.whole)
        for each, share in zip(findings, shares, strict=True)
    ]
    if best.style.name == "sliding-window":
        return _sliding(result, findings, key)
    if best.style.name not in READABLE:
        certainty = sum(each for other, each in certainties if other.style.name == best.style.name)
        return _unreadable(result, best, 0 if any(_outer(each, best) for each in findings) else certainty)
    if best.convincing and (halves := best.halves(way)):
        return _halves(result, best, halves)
    return _binary(result, certainties, way, bits, key)


def _outer(finding: Finding, regular: Finding) -> bool:
    """Whether it may be the true loop, and the regular one only the rows of its products."""
    fewer = 5 < len(finding.loop.best.multiplies) < 0.4 * len(regular.loop.best.multiplies)
    return fewer and finding.style.name in READABLE and finding.odds > 4


def _groups(finding: Finding, window: Finding) -> bool:
    """Whether its pieces are a fixed window's passes, or the two parts of one. Those come in a regular order
    too, by the digits in a byte or a word."""
    if finding.style.name != "regular" or not isinstance(window, CutFinding):
        return False
    own, width = finding.style.width, window.style.width
    whole = window.style.name == "regular" and width > 1 and window.evidence > CONVINCING and not window.rows
    passes = finding.loop.lengths @ [own, 1] / (window.loop.lengths @ [width, 1])
    fits = any(abs(passes / each - 1) < _WHOLE for each in ((1, 2) if own == 1 else (own + 1,)))
    whole = whole and fits and has_table(window.loop, width)
    # If its operations are as unequal as the rows of a product, these pieces may be of a loop that branches.
    steady = isinstance(finding, CutFinding) and whole and keeps_time(finding.loop, own)
    return bool(whole and (steady or not window.unequal))


def _choice(name: str | None, what: str, known: tuple[str, ...]) -> Any:
    if name is None:
        return None
    spelt = name.strip().lower().replace("_", "-")
    if (spelt := _ALIASES.get(spelt, spelt)) not in known:
        raise InputError(f"{name!r} is not {what}; choose {' or '.join(known)}")
    return spelt


def _percent(probability: float) -> str:
    return f"{math.floor(100 * probability)}%"


def _nothing(blank: SpaResult, widest: Cut | None) -> SpaResult:
    reason = "no operations repeat in it" if blank.signal.scale else "it is flat"
    if widest and widest.clarity > 0.75:
        reason = (
            f"{len(widest):,} operations of about {widest.period:,.0f} samples repeat in it, but they do not "
            "fall into squares and multiplications"
        )
    return _in_doubt(blank, reason)


def _with_loop(blank: SpaResult, finding: Finding, readings: tuple[Reading, ...] = ()) -> SpaResult:
    """With the operations and bits of these readings, or else the operations of the loop's likeliest
    sequence."""
    loop, operations, bits = finding.loop, [], []
    edges = (loop.edges.round().astype(int).clip(0, blank.signal.samples) + blank.first_sample).tolist()
    for reading in readings or [Reading(0, 0, blank.direction, loop.best, 0)]:
        sequence = reading.sequence
        odds = loop.odds(sequence)
        own = [
            Operation(edges[at], edges[at + 1], "multiply" if marked else "square", float(expit(abs(each))))
            for at, (marked, each) in enumerate(zip(sequence.multiplies, odds, strict=True), sequence.start)
        ]
        operations += own
        bits += _bits(reading, own)
    return replace(
        blank,
        operations=operations,
        bits=bits,
        direction=readings[0].direction if readings else blank.direction,
        pattern="".join(str(bit.value) if bit.confidence > _SHOWN else "x" for bit in bits),
        separation=float(loop.separation),
        explained=sum(each.stop - each.start for each in operations) / blank.signal.samples,
    )


def _bits(reading: Reading, operations: list[Operation]) -> list[Bit]:
    """A bit is as sure as its own operations and the neighbour that might have been its multiplication."""
    upward, spans = reading.direction == "right-to-left", []
    for _, first, last in passes_of(reading.sequence.multiplies, reading.direction):
        near = operations[max(0, last - 2) : last] if upward else operations[first : first + 2]
        spans.append(
            (min(each.confidence for each in near), operations[first].start, operations[last - 1].stop)
        )
    spans = spans if upward else spans[::-1]
    spans.append((1.0, operations[0].start, operations[0].start))
    length = reading.exponent.bit_length()
    return [Bit(reading.exponent >> at & 1, *spans[min(at, len(spans) - 1)]) for at in range(length)][::-1]


def _confirmed(blank: SpaResult, proof: Confirmation) -> SpaResult:
    style = proof.finding.style.name
    return replace(
        _with_loop(blank, proof.finding, proof.readings),
        exponent=proof.exponent,
        candidates=[Candidate(proof.exponent, 1.0)],
        parts=proof.parts,
        proof="factor" if proof.parts else "private",
        corrected=proof.corrected,
        direction=proof.direction or blank.direction,
        loop="sliding-window" if style == "sliding-window" else "binary" if proof.direction else "regular",
    )


def _in_doubt(result: SpaResult, reason: str) -> SpaResult:
    return replace(result, reason=reason, doubt=reason)


def _unreadable(result: SpaResult, best: Finding, certainty: float) -> SpaResult:
    assert isinstance(best, CutFinding)  # a timed loop is found only if it can be read
    loop, name, width = best.loop, best.style.name, best.style.width
    marked = loop.best.multiplies
    others = np.sum(loop.routine > 0) - len(marked) - (2 << width)  # than its own and its table's
    spare = 3 if width == 1 else len(marked) / 8  # a window may have blinding about it
    if (
        name == "unknown"
        or certainty < _REGULAR
        or others > spare
        or resumes(loop, width)
        or marked.sum() < _PASSES
    ):
        return _in_doubt(
            result, "its operations fall into two classes, but in the order of no algorithm that it knows"
        )
    if best.rows:
        return _in_doubt(result, "its pieces come in a regular order, but they may be parts of operations")
    if width == 1 and one_call(loop):
        return _in_doubt(result, "its operations all take one time, as where the bit only picks an operand")
    shape = "two operations take turns" if width == 1 else f"it has {width} squares to each multiplication"
    if name == "uneven" or (width == 1 and branches(loop)) or runs_other_code(loop, width):
        return _in_doubt(
            result, f"the loop is nearly regular ({shape}), but its passes differ, perhaps with the secret"
        )
    if not keeps_time(loop, width):
        return _in_doubt(
            result,
            f"the loop is nearly regular ({shape}), but its passes vary in length, by a branch or jitter",
        )
    return replace(result, loop="regular", reason=f"the loop is regular ({shape})")


def _sliding(result: SpaResult, findings: list[Finding], key: PublicKey | None) -> SpaResult:
    best, width = findings[0], findings[0].style.width
    if not best.convincing or np.mean([each.confidence for each in result.operations]) < _SHOWN:
        return _in_doubt(
            result, f"the loop may be a sliding window of {width} bits, but its operations are in doubt"
        )
    if key and (size := np.sum(~best.loop.best.multiplies)) < _SHORTEST * key.n.bit_length():
        reason = f"what looks like a sliding window has about {size} bits, too few for this key"
        return _in_doubt(result, f"{reason}; it is a part of the loop, or something else")
    leak = "the order of its operations follows the exponent"
    if (probability := window_probability(findings)) < _SHOWN:
        reason = f"it is {_percent(probability)} likely that the loop is a sliding window of {width} bits"
        return replace(result, reason=f"{reason}; name its algorithm to settle that", leak=leak)
    if best.faint:
        reason = f"the loop is a sliding window of {width} bits, but some of its operations may be misread"
        return replace(result, loop="sliding-window", pattern="", reason=reason, leak=leak)
    pattern, cut_off = shown_bits(findings)
    result = replace(result, loop="sliding-window", pattern=pattern, cut_off=cut_off)
    shown = f"the loop is a sliding window of {width} bits, "
    shown += (
        f"which shows {result.known_bits} of {len(pattern)} bits in a row" if pattern else "but its cut slips"
    )
    shown += "; more may follow them" * cut_off
    return replace(result, reason=shown, leak=leak)


def _halves(result: SpaResult, best: Finding, halves: list[list[Reading]]) -> SpaResult:
    readings = tuple(each[0] for each in halves)
    reason = "it holds two loops, as under CRT. Their likeliest exponents are given as parts"
    if not result.key_given:
        reason += ", and with the public key either one yields the private exponent"
    parts = [each.exponent for each in readings]
    leak = "the bits of both halves of a CRT operation show"
    return replace(_with_loop(result, best, readings), loop="binary", parts=parts, reason=reason, leak=leak)


def _binary(
    result: SpaResult,
    findings: list[tuple[Finding, float]],
    direction: Direction | None,
    bits: int | None,
    key: PublicKey | None,
) -> SpaResult:
    ranked, shown = vote(findings, direction, bits)
    if not ranked:
        reason = f"the loop that it found has {len(result.operations):,} operations, which spell no exponent"
        return _in_doubt(result, reason + (f" of {bits} bits" if bits else ""))
    top, (finding, reading) = ranked[0], shown[ranked[0].exponent]
    result = replace(
        _with_loop(result, finding, (reading,)), loop="binary", cut_off=bool(reading.cut_off > 1 - CLAIM)
    )
    if key and top.exponent in (key.e, key.e - 1):
        return _in_doubt(
            replace(result, pattern=""), "its operations spell the public exponent, which is no secret"
        )
    candidates = [] if key else [each for each in ranked[:_CANDIDATES] if each.probability > UNLIKELY]
    if not key and top.probability >= CLAIM and not result.cut_off:
        return replace(result, exponent=top.exponent, candidates=candidates)
    reason = f"its likeliest reading has a probability of {_percent(top.probability)}"
    reason = "the public key refutes every reading that it tried" if key else reason
    if result.cut_off:
        reason += ", and the loop may go on beyond the trace"
    if not finding.convincing:
        return _in_doubt(replace(result, candidates=candidates), reason)
    leak = f"squares and multiplications can be told apart, and {result.known_bits} bits show"
    return replace(result, candidates=candidates, reason=reason, leak=leak)
