"""A Gaussian model of each class at the points of interest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from leaklab.traces import InputError

from ...signal.arrays import Floats, Integers

METHODS = {"lda": "linear discriminant", "gaussian": "Gaussian templates"}
# A shared covariance can use many points to cancel what they have in common. One for each class cannot.
USUAL_POINTS = {"lda": 300, "gaussian": 20}

_FALSE_ALARM = 1e-4
_RIDGE = 1e-6  # of the overall variance, for points that have no noise


def check_method(method: str) -> str:
    if method.lower() not in METHODS:
        raise InputError(f"the method is {' or '.join(METHODS)}, not {method!r}")
    return method.lower()


class Templates:
    """With `lda` the classes share one covariance, and with `gaussian` each has its own. Both are shrunk."""

    def __init__(self, features: NDArray[Any], labels: Integers, classes: int, method: str) -> None:
        # scikit-learn takes a second to import, and every experiment loads this module.
        from sklearn.covariance import OAS
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        if (fewest := np.bincount(labels, minlength=classes).min()) < 2:
            raise InputError(f"each class needs at least 2 examples to learn from, and one has {fewest}")
        self._centre, std = features.mean(axis=0), features.std(axis=0)
        self._scale = np.where(std > 0, std, 1)
        scaled = self._scaled(features)
        if check_method(method) == "lda":
            priors = np.full(classes, 1 / classes)  # as in a secret, whatever the training had
            self._lda = LinearDiscriminantAnalysis("lsqr", "auto", priors).fit(scaled, labels)
            return
        self._lda = None
        fits = [OAS(store_precision=False).fit(scaled[labels == each]) for each in range(classes)]
        ridge = _RIDGE * np.eye(scaled.shape[1])
        self._gaussians = [stats.multivariate_normal(fit.location_, fit.covariance_ + ridge) for fit in fits]

    def _scaled(self, features: NDArray[Any]) -> Floats:
        return np.asarray((features - self._centre) / self._scale, np.float64)

    def scores(self, features: NDArray[Any]) -> Floats:
        """Log likelihoods, as segments x classes, up to a constant for each segment."""
        scaled = self._scaled(features)
        if self._lda is None:
            return np.column_stack([each.logpdf(scaled) for each in self._gaussians])
        scores = self._lda.decision_function(scaled)
        return scores if scores.ndim == 2 else np.column_stack([np.zeros(len(scores)), scores])


def beats_chance(guessed: Integers, labels: Integers) -> bool:
    """Whether the guesses do better than naming the commonest class every time, beyond luck."""
    chance = np.bincount(labels).max() / len(labels)
    return bool(stats.binom.sf((guessed == labels).sum() - 1, len(labels), chance) < _FALSE_ALARM)
