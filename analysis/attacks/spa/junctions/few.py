"""A short loop. Its junctions are too few to learn classes from, but each two are the same code or not."""

import math
from collections import defaultdict

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.special import logsumexp

from ....signal.arrays import Flags, Floats
from ....signal.warp import BLOCK
from ..loop import usual_lengths
from ..sequences import kinds_of, likeliest_sequences
from .loop import CutLoop, by_times
from .measuring import Junctions
from .sameness import Comparison, compare, same

_ROUTINES = 2.5, -1.2  # log odds for a multiplication that takes longer than a square, and for a quicker one
_TWO = 1.9  # squares; one that takes so long is no likelier, as it may be a whole pass
_UNEQUAL = 0.1  # of their lengths, from which they are two routines
_RECURS = 33, 0.02  # likelihood ratios for the same code, if two junctions look it and if they do not
_NEW = 0.5  # the weight of a new kind, where junctions come in any kinds and any order
_ZONES, _TIMED = 5, 2  # that are tried; and again with exact times


def short_loop(junctions: Junctions) -> CutLoop | None:
    """Each zone groups the junctions, and sequences must explain that."""
    every = np.arange(len(junctions))
    if (real := junctions.inside[0, :, 0] > -1.5).sum() < 2:
        return None
    found = compare(junctions, every, every)
    apart = (found.apart + found.apart.swapaxes(1, 2)) / 2
    zones = _zones(junctions, found, apart[:, real][:, :, real])
    looks, tried = [(zone, prior, apart[zone]) for zone, prior in zones], []
    for zone, prior, own in looks[:_TIMED]:
        if (timed := junctions.by_times(own)) is not None:
            looks.append((zone, prior - zones[0][1] - 1, timed))
    for zone, prior, own in looks:
        ratios, times = _ratios(own), found.times(zone, real)
        chance = np.logaddexp(_any_kinds(ratios[real][:, real]), -1)  # or else no two are alike
        for each in likeliest_sequences(*junctions.inside, recurs=ratios)[:50]:
            habit = _habit(junctions.lengths[each.span], each.multiplies, times[each.junctions])
            tried.append((each._replace(score=each.score + prior + habit - chance), zone, chance, own))
    tried.sort(key=lambda each: -each[0].score)
    if not (first := next((each for each in tried if each[0].multiplies.any()), None)):
        return None
    best, zone, chance, apart = first
    kinds, ratios = np.full(len(every), -1), _ratios(apart)
    kinds[best.junctions] = kinds_of(best.multiplies)
    members = (kinds[:, None] == np.arange(3)) & (every != every[:, None])[:, :, None]
    likelihoods = np.log(((ratios[..., None] * members).sum(axis=1) + 0.05) / (members.sum(axis=1) + 0.05))
    likelihoods -= 6 * ((kinds[:, None] != np.arange(3)) & (kinds[:, None] >= 0))
    evidence = float(best.score + chance - _any_kinds(ratios[best.junctions, best.junctions]))
    separation = float(np.median(apart[(kinds[:, None] == 0) & (kinds > 0)] if 0 in kinds else apart))
    sequences = [each for each, *_ in tried]
    mixed = found.mixed(kinds, kinds)
    return CutLoop.of(junctions, sequences, likelihoods, separation, evidence, found.middles[zone], mixed)


def _ratios(apart: Floats) -> Floats:
    return _RECURS[0] * same(apart) + same(apart, 6) + _RECURS[1]


def _zones(junctions: Junctions, found: Comparison, apart: Floats) -> list[tuple[int, float]]:
    """Zones in which the junctions fall into a few kinds, each with the log probability that it holds the
    calls. That code runs once. Data steer the inner loops, and would make kinds too."""
    once, middles = junctions.once(), found.middles
    ends = (maximum_filter1d(once, 2).take(middles + way * found.halves, mode="clip") for way in (-1, 1))
    priors = 2 * np.log(0.05 + np.minimum(np.maximum(*ends), 2 * uniform_filter1d(once, 3)[middles]))
    priors -= 4 * np.abs(middles - len(once) / 2) * BLOCK * junctions.step / np.median(junctions.lengths)
    priors -= logsumexp(priors)
    groups = defaultdict(list)
    for zone, differ in enumerate(apart > 4.5):
        if differ.sum() > len(differ):
            groups[differ.tobytes()].append(zone)
    sharpness, lone = np.abs(apart - 4).clip(max=3).mean(axis=(1, 2)), (apart.min(axis=2) > 2.5).sum(axis=1)
    zones = [
        (each[(priors + sharpness)[each].argmax()], np.logaddexp.reduce(priors[each]))
        for each in groups.values()
    ]
    return sorted(zones, key=lambda each: 0.7 * max(0, lone[each[0]] - 3) - each[1])[:_ZONES]


def _any_kinds(ratios: Floats) -> float:
    """The log likelihood of junctions that come in any kinds and any order: a Chinese restaurant process."""
    return float(np.log((np.tril(ratios, -1).sum(axis=1) + _NEW) / (np.arange(len(ratios)) + _NEW)).sum())


def _habit(lengths: Floats, marked: Flags, times: Floats) -> float:
    """The log odds that code is so written. Each operation must be as long as the others of its class."""
    usual = usual_lengths(lengths, marked)
    stretches = np.abs(np.log(lengths / usual[marked.astype(int)]))[1:-1]
    odd = float(np.minimum((stretches / _UNEQUAL) ** 2, 3).sum())
    if not marked.any():
        return -odd
    if abs(math.log(usual[1] / usual[0])) > _UNEQUAL and marked[1:-1].any():
        return _ROUTINES[not usual[0] < usual[1] < _TWO * usual[0]] - odd
    return by_times(kinds_of(marked), times) - odd
