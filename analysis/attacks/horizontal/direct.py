"""Digits from their fetches alone. This needs no operand to repeat, but it needs little noise."""

import numpy as np
from scipy.special import log_softmax

from ...signal.arrays import Floats, Integers
from .evidence import Evidence

_ROUNDS, _FREE_ROUNDS = 8, 4
_CLEAR = 0.4  # of a sample's variance, which the digits must explain
_CLEAR_SAMPLES = 4


def read_directly(evidence: Evidence) -> tuple[Integers, Floats, bool]:
    """The digits, the log probability of each value at each of them, and whether the fetches clearly show
    a limb being shifted. Without that, any two-valued sample could pass for the bits."""
    guesses = [family[evidence(family).argmax()] for family in _guesses(evidence.fetches.steps)]
    polished = [_polish(evidence, each) for each in guesses]
    digits, odds = polished[int(evidence(np.array([each for each, _ in polished])).argmax())]
    slopes, variances = evidence.model(digits)
    shifted = slopes[:3].sum(axis=0) + slopes[7:].sum(axis=0) > slopes[3:7].sum(axis=0)
    return digits, log_softmax(odds, axis=1), (shifted & (variances < 1 - _CLEAR)).sum() >= _CLEAR_SAMPLES


def _guesses(steps: Floats) -> Integers:
    """Take each sample to show the bit, or a weight that falls by the bit at this step or the last."""
    count, width, length = steps.shape
    rows = steps.reshape(-1, length)
    falls = rows - np.roll(rows, -1, axis=0)
    bits = np.concatenate([rows, falls, np.roll(falls, 1, axis=0)], axis=1).T > 0
    return bits.reshape(3, length, count, width) @ (1 << np.arange(width - 1, -1, -1))


def _polish(evidence: Evidence, digits: Integers) -> tuple[Integers, Floats]:
    """Learn what the samples show from the digits, and the digits from that, until they agree."""
    fetches, count = evidence.fetches, len(digits)
    values = np.arange(1 << fetches.width)
    places, odds = fetches.places(count), np.zeros((count, len(values)))
    limbs = (fetches.width * np.arange(count)[::-1]) // fetches.limb
    digits = digits.copy()
    for done in range(_ROUNDS):
        slopes, variances = evidence.model(digits)
        means = fetches.signs(digits) - evidence.signs(digits).reshape(count, fetches.width, -1)
        for place in np.unique(places):
            chosen = np.flatnonzero(places == place)
            options = np.tile(digits, (len(values), 1))
            options[:, chosen] = values[:, None]
            errors = fetches.steps - (fetches.signs(options) - means) @ slopes
            misfits = (errors**2 / variances).sum((2, 3))
            # A digit also shows in the fetches of those above it in its limb. At first these have no say,
            # as they may be wrong themselves, and would hold it to their error.
            shown = limbs[:, None] == limbs[chosen] if done >= _FREE_ROUNDS else np.eye(count)[:, chosen]
            odds[chosen] = -0.5 * (misfits @ shown).T
            digits[chosen] = odds[chosen].argmax(axis=1)
    return digits, odds
