"""What a digit's fetch shows, if it is a loop that shifts the bits out of a limb, one in each pass.

A sample of a pass then shows the weight of the limb or of the digit so far, or the bits in them that change.
No fetch has to be such a loop: then it adds nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from ...segmentation.window_loop import WindowLoop
from ...signal.arrays import Floats, Integers
from ...signal.matching import correlations, window_sums
from ...signal.samples import LEAST_VARIANCE, Samples
from .clusters import weights_of
from .cues import showing
from .operands import LEAD

_LIMBS = (8, 16, 32)  # bits
_FIT = 0.7  # as in `cues`; the digits that follow in the limb show too
_TRUST, _EXACT = 0.85, 0.97  # of the log odds, and of a sample's variance: no model of a fetch is exact
_ALIKE, _FOUND = 0.2, 0.7  # passes differ by this part of the variance at most, and match by so much
_REPEATS = 20  # samples that must repeat the pass before; fewer do so by chance in any code
_CONTRARY = 0.05  # the prior of a sample going against the others
# A sample may show one of `_things`, or a limb's weight before or after the pass with its bits that change.
_MIXED = [(1, bit, changes, 0, 0, 0) for bit in (0, -1) for changes in (0, 0.35, 1, 3)]
_BLENDS = np.vstack([np.eye(6)[1:], _MIXED, (0, -1, 0, 1, 0, 0)], dtype=np.float32)
_WEIGHTS = np.array([each.bit_count() for each in range(256)], np.float32)


@dataclass(frozen=True)
class BitLoop:
    passes: Floats  # digits x bits x samples; the top digit's come first, if they are like the others'

    def cue(self, labels: Integers) -> Floats:
        """Each sample may show one thing of its own digit: a rough guide, which needs no other's name."""
        width = self.passes.shape[1]
        things = _BLENDS @ _things(np.arange(1 << width)[:, None], width, width)[:, 0].swapaxes(1, 2)
        things -= things.mean(axis=0)
        things *= _FIT / (things.std(axis=(0, 2))[:, None] + 1e-6)
        samples = self._centred(self.passes)
        runs = samples.reshape(self.passes.shape)[-len(labels) :].swapaxes(1, 2)
        odds = showing(runs, labels, np.hstack([things, -things]), np.full(1, _FIT**2))
        return (odds * weights_of(samples / (samples.std(axis=0) + 1e-6))).swapaxes(2, 3)

    def odds(self, readings: Integers) -> Floats:
        """For each row of digits, the log odds against fetches that show nothing. Each sample shows one
        thing or none, by Zellner's Bayes factor, and nearly all the same way up: work costs power."""
        count, width, _ = self.passes.shape
        samples, readings = self._centred(self.passes), readings[:, -count:]
        samples /= np.linalg.norm(samples, axis=0) + 1e-6

        def links_of(digits: Integers, limb: int) -> Floats:
            things = self._centred(_things(digits, width, limb)).swapaxes(-1, -2)
            sizes = (_BLENDS @ (things @ things.swapaxes(-1, -2)) * _BLENDS).sum(axis=-1, keepdims=True)
            return _BLENDS @ (things @ samples) / np.sqrt(sizes + 1e-6)

        limb = max(_LIMBS, key=lambda each: (links_of(readings[0], each) ** 2).max(axis=0).sum())
        links, prior = links_of(readings, limb), 2 / len(_BLENDS) / np.sqrt(len(samples) / 20)
        factors = np.log(prior) - len(samples) / 2 * np.log1p(-_EXACT * links**2)
        ways = [logsumexp(factors + (way * links < 0) * np.log(_CONTRARY), axis=1) for way in (1, -1)]
        return _TRUST * (np.logaddexp(0, ways) - np.log(2)).sum(axis=2).max(axis=0)

    def _centred(self, values: Floats) -> Floats:
        """A row for each bit, less the mean of those that have its place in two bytes and in the digit."""
        count, width, _ = self.passes.shape
        places = np.arange(count * width) % np.lcm(16, width)
        members = np.eye(places.max() + 1, dtype=np.float32)[places]
        values = values.reshape(*values.shape[:-3], len(places), -1)
        return values - members @ ((members / members.sum(axis=0)).T @ values)


def _things(digits: Integers, width: int, limb: int) -> Floats:
    """(..., digits, bits, things). They are the limb's weight, the bit, and the limb's bits that change; then
    the digit's weight, and its bits that change in the pass and as it is doubled."""
    taken = digits[..., None] >> np.arange(width)[::-1]
    bits = (taken & 1).reshape(*digits.shape[:-1], -1).astype(np.float32)
    at = np.arange(bits.shape[-1])
    below = at[::-1] % limb

    def in_limb(values: Floats) -> Floats:
        sums = np.cumsum(values, axis=-1)
        return sums[..., at + below] - sums + values

    changes = np.abs(bits - np.roll(bits, -1, axis=-1) * (below > 0))
    of_limb = [each.reshape(taken.shape) for each in (in_limb(bits), bits, in_limb(changes))]
    of_digit = [_WEIGHTS[each] for each in (taken, taken >> 1 ^ taken, taken >> 1 ^ taken & ~1)]
    return np.stack(of_limb + of_digit, axis=-1)


def bit_loop(samples: Samples, loop: WindowLoop) -> BitLoop | None:
    """Code near a multiplication's start that repeats once for each bit of a digit, and that also comes
    between the table and the loop, for the top digit."""
    width, shortest = loop.width, loop.lengths.min()
    leads = samples.rows(loop.ends[:, -1] - shortest, 2 * LEAD)
    gap = samples.piece(
        int(loop.table[-1]), max(0, int(loop.ends[0, 0] - loop.square - loop.table[-1])) + LEAD
    )
    usual, found = leads[loop.lengths == shortest].mean(axis=0), []
    for pace in range(max(6, _REPEATS // (width - 1)), LEAD // width):
        misfits = window_sums((usual[pace:] - usual[:-pace]) ** 2, (width - 1) * pace)[: LEAD // 3]
        found.append((misfits.min() / (width - 1) / pace, int(misfits.argmin()), pace))
    alike = _ALIKE * usual[:LEAD].var()
    for _, first, pace in sorted(each for each in found if each[0] < alike):
        shape, then = usual[first:][: width * pace], usual[first + width * pace :][:pace]
        # A loop that goes on, or has shorter passes, is one over words.
        others = [then - shape[-pace:], *(shape[n:] - shape[:-n] for n in range(3, pace // 2 + 1))]
        again = (correlations(gap, shape[-pace:], LEAST_VARIANCE)[: len(gap) - LEAD] > _FOUND).any()
        if not again or min(np.mean(each**2) for each in others) < alike:
            continue
        passes, match = leads[:, first : first + len(shape)], correlations(gap, shape, LEAST_VARIANCE)
        if match.max() > _FOUND and (len(passes) + 1) * width % 8 == 0:  # the top digit is a whole one
            top = gap[match.argmax() :][: len(shape)].clip(passes.min(axis=0), passes.max(axis=0))
            passes = np.vstack([top, passes])
        return BitLoop(passes.reshape(-1, width, pace))
    return None
