"""Which junctions run the same code.

The conversions before and after a loop call its routines too, but from other places. So a loop is a run of
junctions that recur. They are compared in narrow zones, which a branch on data nearby does not disturb.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, uniform_filter1d
from scipy.special import expit

from ....signal.arrays import Flags, Floats, Integers
from .measuring import Junctions, across, middle

_ZONES = (1, 2, 5)  # blocks on each side of a zone's middle. Noise blurs where a branch lies
_OTHER = 2.5  # standard deviations from which a time or a misfit is of other code
_SPREAD = 0.35, 0.06  # of a misfit: by its usual value, and by the signal's variance
_NEAR = 8  # blocks
# How often a junction passes wherever its kind does, only where the kinds differ, nearly so, or nowhere.
_INSIDE = np.array([0.75, 0.1, 0.11, 0.04])
_UNUSUAL = np.array([0.05, 0.5, 0.25, 0.2])  # the same with unusual data
_FOREIGN = np.array([0.025, 0.25, 0.2, 0.525])  # and in other work


class Comparison(NamedTuple):
    apart: Floats  # zones x examples x junctions: by how many standard deviations time or shape differ
    longer: Integers  # likewise: by how many frames the junction takes longer
    middles: Integers  # of the zones, in blocks
    halves: Integers
    unlike: Floats  # examples x junctions: the share of their blocks that run other code
    noise: float  # the share of the frames' variance that is not the code's

    def recurring(
        self, examples: Integers, kinds: Integers, core: Flags, unusual: float
    ) -> tuple[Floats, int]:
        """Given the kinds of the examples and of the junctions: the log likelihood of each junction as each
        kind, over that of other work, in mid-loop and as the first, whose data may be `unusual`. And the zone
        that tells the kinds apart best.

        The way into a loop joins its own code, perhaps before that zone. So a junction must also pass nearby,
        wherever all of its kind in the `core` do.
        """
        apart = np.stack(
            [self.apart[:, examples == kind].min(axis=1, initial=np.inf) for kind in range(3)], axis=1
        )
        members = kinds == np.arange(3)[:, None]
        known = (members & core).sum(axis=1, keepdims=True) > 1
        own, other, passes = members & core & known, ~members & core & known, same(apart)
        hits, misses = ((passes * each).sum(axis=(1, 2)) / max(1, each.sum()) for each in (own, other))
        zone = int((hits - misses + 0.003 * self.halves).argmax())
        near = np.abs(self.middles - self.middles[zone]) <= _NEAR
        steady = np.where(own, apart[near], 0).max(axis=2, keepdims=True) < 2
        wholly = passes[zone] * same(np.where(steady, apart[near], 0).max(axis=0), 4)
        outcomes = np.diff(
            [0 * wholly, wholly, passes[zone], same(apart[zone], 6), 1 + 0 * wholly], axis=0
        ).transpose(1, 2, 0)
        inside = (outcomes[own].sum(axis=0) / max(1, own.sum()) + _INSIDE) / 2
        # Other work passes more often in noise, and where the kinds pass for each other.
        blind = min(1, 0.4 * self.noise**2 + (0.15 + self.noise) * wholly[other].sum() / (other.sum() + 1))
        foreign, first = _FOREIGN + blind * (inside - _FOREIGN), inside + unusual * (_UNUSUAL - inside)
        return np.array([(np.log(outcomes @ (each / foreign)) * known).T for each in (inside, first)]), zone

    def times(self, zone: int, examples: Flags | slice = slice(None)) -> Floats:
        """How long each junction takes in the widest zone about this one."""
        widest = np.abs(self.middles - self.middles[zone]) - 99 * self.halves
        return self.longer[widest.argmin()][examples].mean(axis=0)

    def mixed(self, examples: Integers, kinds: Integers) -> tuple[float, float]:
        """How unlike two junctions of one kind are, and two of different kinds. A negative kind is left
        out."""
        pairs = (examples[:, None] >= 0) & (kinds >= 0) & (self.unlike < 1)
        least = np.median(np.where(pairs, self.unlike, 1).min(axis=0)[kinds >= 0])  # by jitter and noise
        alike = examples[:, None] == kinds
        within, between = (self.unlike[pairs & each] - least for each in (alike, ~alike))
        return within.sum() / max(1, len(within)), between.sum() / max(1, len(between))


def compare(junctions: Junctions, examples: Integers, others: Integers) -> Comparison:
    lags, errors = junctions.against(examples, others)
    errors = uniform_filter1d(errors, 2, axis=2)
    # Most of what lies about a junction is the same code in some others.
    near = np.partition(errors, len(others) // 8, axis=1)[:, len(others) // 8]
    usual = median_filter(np.median(near, axis=0), 7, mode="nearest")
    misfits = (errors - usual) / np.hypot(_SPREAD[0] * usual, _SPREAD[1])
    zones = []
    for half in _ZONES:
        at = np.arange(0, lags.shape[2], half)
        times = across(lags, half)[..., at]
        jitter = np.float32(0.7 + 1.5 * np.median(np.abs(times[:, middle(len(others), 8)])))
        worst = np.maximum(
            np.abs(times, dtype=np.float32) / jitter, maximum_filter1d(misfits, 2 * half - 1)[..., at]
        )
        zones.append((worst, times, at, np.full_like(at, half)))
    unlike = np.mean(errors > np.median(usual) + max(0.6 * np.median(usual), 0.45), axis=2)
    unlike = np.where(examples[:, None] == others, 1, unlike.clip(max=0.99))
    apart, longer, middles, halves = (
        np.moveaxis(np.concatenate(each, -1), -1, 0) for each in zip(*zones, strict=True)
    )
    return Comparison(apart, longer, middles, halves, unlike, junctions.variance / junctions.total)


def same(apart: Floats, limit: float = _OTHER) -> Floats:
    return expit(3 * (limit - apart))
