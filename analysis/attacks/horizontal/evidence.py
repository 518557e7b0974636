"""How well a reading of the digits explains their fetches.

Under the right reading, many samples rise with some sign of the digits; under a wrong one, few do. The
evidence is summed over all that each sample might show, so no model is chosen first.
"""

import numpy as np

from ...signal.arrays import Floats, Integers
from .fetches import Fetches

_SHOWING = 0.5  # the prior of a sample showing any sign


class Evidence:
    def __init__(self, fetches: Fetches) -> None:
        self.fetches = fetches
        self.rows = fetches.steps.reshape(-1, fetches.steps.shape[-1])  # one for each bit
        places = np.unique(fetches.places(len(fetches.steps)), return_inverse=True)[1]
        self._places = np.eye(places.max() + 1, dtype=np.float32)[places]
        self._freedom = len(self.rows) - self._places.shape[1] * fetches.width

    def __call__(self, readings: Integers) -> Floats:
        """For each row of digits, the log odds against fetches that show nothing."""
        batches = np.array_split(readings, 1 + readings.size // 4096)
        return np.concatenate([self.weigh(self.correlations(self.signs(each)))[0] for each in batches])

    def signs(self, digits: Integers) -> Floats:
        """(..., bits, signs), less the mean of their place in the limb as the samples are."""
        signs = self.fetches.signs(digits).reshape(*digits.shape, -1)
        signs -= self._places @ ((self._places / self._places.sum(axis=0)).T @ signs)
        return signs.reshape(*digits.shape[:-1], len(self.rows), -1)

    def correlations(self, signs: Floats) -> Floats:
        sizes = np.sqrt(len(self.rows) * np.einsum("...ij,...ij->...j", signs, signs)) + 1e-6
        return signs.swapaxes(-1, -2) @ self.rows / sizes[..., None]

    def weigh(self, correlations: Floats) -> tuple[Floats, Floats]:
        """The log odds for correlations (..., signs, samples), and the slope to expect of each.

        This is Zellner's Bayes factor for a regression, with no negative slopes: work costs power.
        """
        correlations = correlations.clip(0, 1)
        prior = np.log(_SHOWING / correlations.shape[-2] / np.sqrt(1 + self._freedom / 20))
        odds = np.float32(prior) - np.float32(self._freedom / 2) * np.log1p(-0.97 * correlations**2)
        top = odds.max(axis=-2, keepdims=True).clip(0)
        chances = np.exp(np.maximum(odds - top, -30))
        totals = chances.sum(axis=-2, keepdims=True) + (1 - _SHOWING) * np.exp(-top)
        return (np.log(totals) + top).sum(axis=(-1, -2)), correlations * chances / totals

    def model(self, digits: Integers) -> tuple[Floats, Floats]:
        """Given the digits: each sample's slope in each sign, and the variance that is left."""
        signs = self.signs(digits)
        slopes = self.weigh(self.correlations(signs))[1] / (signs.std(axis=0)[:, None] + 1e-6)
        return slopes, (self.rows - signs @ slopes).var(axis=0) + 0.02
