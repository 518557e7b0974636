"""A long loop. Its classes are learnt, and its ends are where the junctions stop recurring."""

import math
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from ....signal.arrays import Floats, Integers
from ..sequences import kinds_of, likeliest_sequences, smooth
from .bodies import by_operands, witnessed
from .classes import Labelling, in_any_order
from .loop import SURE, CutLoop, by_times
from .measuring import Junctions
from .sameness import compare

_ON_ONE = 0.3  # the probability that the first operation works on 1, and looks it
_CHANCE = 2.0  # standard errors by which noise favours the operands of one labelling
_CORE, _EXAMPLES = 12, 7  # junctions of each kind by which the others are judged; and with which compared
_ENDS = 10  # junctions at an end that may be other work; twice as many before the loop


def long_loop(junctions: Junctions, family: list[Labelling]) -> CutLoop:
    """The labels say what each junction is. Those at the ends, and any odd ones, must also recur in the
    core."""
    if not junctions.exact:
        family = [witnessed(junctions, each) for each in family]
    labelling = family[0]
    every, kinds = np.arange(len(junctions)), kinds_of(labelling.multiplies)
    inward = np.argsort(np.abs(every - len(every) / 2))
    members = [
        inward[(kinds[inward] == kind) & (labelling.likelihoods[inward, kind] > 0)] for kind in range(3)
    ]
    members = [each[: np.clip(np.isin(each, inward[: len(every) // 2]).sum(), 4, _CORE)] for each in members]
    core, doubts = np.concatenate(members), np.abs(smooth(labelling.likelihoods, 0.5)[0])
    doubtful = np.flatnonzero(np.minimum(doubts[1:], doubts[:-1]) < SURE)[:_ENDS]
    checked = np.unique(
        np.concatenate([core, doubtful, junctions.strange, every[: 2 * _ENDS], every[-_ENDS:]])
    )
    inner = inward[: max(len(every) // 2, len(every) - 4 * _ENDS)]
    inner = np.union1d(core, inner[labelling.likelihoods[inner, kinds[inner]] > 0])
    examples = np.concatenate(
        [
            _typical(junctions, inner[kinds[inner] == kind], checked[kinds[checked] == kind])
            for kind in range(3)
        ]
    )
    found, central, options = compare(junctions, examples, checked), np.isin(checked, core), []
    shifts: Floats = np.zeros(len(family))
    if junctions.exact and len(family) > 1:
        shifts = by_operands(junctions, [each.multiplies for each in family])
        shifts = (shifts - shifts.max() + _CHANCE).clip(-2 * SURE, 0)
    for labelling, shift in zip(family, shifts, strict=True):
        kinds = kinds_of(labelling.multiplies)
        recurs, zone = found.recurring(kinds[examples], kinds[checked], central, _ON_ONE)
        typical = recurs[0][central, kinds[checked][central]].mean()
        best = labelling.likelihoods.max(axis=1, keepdims=True)
        both = np.zeros((2, len(every), 3)) + max(0, typical)
        # A junction that suits no kind says less of the ends where the middle has some too.
        strays = np.mean(best[inward[: len(every) // 2]] < 0)
        both[:, checked] = np.maximum(recurs, math.log(2 * strays + 0.01))
        both = junctions.timed(both)
        both += (
            labelling.likelihoods
            - best
            + best.clip(-1, max(0, 1.2 - typical / 2))
            + np.where(
                both[0].max(axis=1, keepdims=True) < 2,
                junctions.inside,
                junctions.works[1:, None].clip(-6, -2) + 2,
            )
        )
        times = found.times(zone)[central]
        habit = by_times(kinds[checked][central], times)
        # The labels were fitted, and a few per cent of their likelihood mean nothing. An exact time
        # counts twice in it.
        options.append(
            (
                labelling.gain / (1 + family[0].gain / (8 if junctions.exact else 16))
                + 4 * typical
                + habit
                + shift,
                labelling,
                both,
                zone,
                recurs[0],
            )
        )
    options.sort(key=lambda each: -each[0])
    sequences = []
    for fit, _, both, _, _ in (each for each in options if each[0] > options[0][0] - 10):
        own = likeliest_sequences(*both)
        sequences += [each._replace(score=each.score - own[0].score + fit) for each in own]
    _, labelling, (likelihoods, _), zone, recurs = options[0]
    span, marked = likelihoods[sequences[0].junctions], sequences[0].multiplies
    order = smooth(span, marked.sum() / max(2 * marked.sum(), np.sum(~marked)))[1] - in_any_order(
        span, kinds_of(marked)
    )
    kinds = kinds_of(labelling.multiplies)
    mixed = found.mixed(kinds[examples], np.where(central, kinds[checked], -1))
    sequences.sort(key=lambda each: -each.score)
    evidence = min(order, labelling.gain / 2)
    if not junctions.exact:
        told = _told(recurs[central], kinds[checked][central], kinds_of(marked))
        evidence = min(evidence, len(span) * told)
    forced = int(np.sum(labelling.likelihoods[np.arange(len(kinds)), kinds][sequences[0].junctions] < -1))
    loop = CutLoop.of(
        junctions, sequences, likelihoods, labelling.separation, evidence, found.middles[zone], mixed
    )
    return replace(loop, forced=forced, bodies=labelling.bodies)


def _typical(junctions: Junctions, known: Integers, others: Integers) -> Integers:
    """Examples among the known that lie nearest to the others. One kind has several forms, as where the
    exponent's next word is fetched, and its data may change as the loop goes on."""
    apart = cdist(junctions.measurements[known], junctions.measurements[others], "cityblock")
    apart[known[:, None] == others] = apart.max(initial=0)
    nearest = apart.max(axis=0, initial=0)
    found: list[int] = []
    for _ in known[:_EXAMPLES]:
        sums = np.minimum(apart, nearest).sum(axis=1)
        sums[found] = np.inf
        found.append(int(sums.argmin()))
        nearest = np.minimum(nearest, apart[found[-1]])
    return known[found]


def _told(recurs: Floats, kinds: Integers, every: Integers) -> float:
    """What one zone tells of the order, in nats for each junction. Any trait of an operation shows at both of
    its junctions, so three kinds count only if one zone shows them."""
    shares = np.bincount(every, minlength=3) / len(every)
    seen = np.exp(recurs) * shares
    told = np.log(seen[np.arange(len(seen)), kinds].clip(1e-9) / seen.sum(axis=1))
    means = np.bincount(kinds, told, 3) / np.bincount(kinds, minlength=3).clip(1)
    bits = xlogy(shares[:2], shares[:2] / (shares[:2].sum() + 1e-12)).sum()
    return float(shares @ means - xlogy(shares, shares).sum() + bits)
