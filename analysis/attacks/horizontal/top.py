"""The top digit. It has no multiplication: its table entry is copied, and squared at once."""

import numpy as np
from scipy.special import log_softmax

from ...segmentation.window_loop import WindowLoop
from ...signal.arrays import Floats, Integers
from ...signal.samples import Samples, standardised
from .evidence import Evidence

_SQUARE = 1 << 14  # samples of a square that are compared
_CERTAIN = 40.0  # log odds
_TRUST = 0.8


def top_by_fetch(evidence: Evidence, digits: Integers) -> Floats:
    """The log probability of each value, from its fetch alone, given the `digits` below it."""
    count = 1 << evidence.fetches.top_bits
    # A blinded exponent is about r n, for a random r, and n is somewhat short of a power of two.
    prior = np.log(np.minimum(1, 2.1 - 2 * np.arange(count) / count))
    return log_softmax(prior + _TRUST * _by_fetch(evidence, digits, count))


def top_by_entry(samples: Samples, loop: WindowLoop, by_fetch: Floats, by_words: Floats) -> Floats:
    """The same, with what the first square shows of the entry. `by_words` is log odds from `words`."""
    odds = _by_squares(samples, loop) + _TRUST * by_words.clip(-_CERTAIN / 2, _CERTAIN / 2)
    return log_softmax(by_fetch + odds[: len(by_fetch)])


def _by_squares(samples: Samples, loop: WindowLoop) -> Floats:
    """The lower half of the table was squared while it was built. If the top digit is there, the first square
    repeats one of those from end to end. Entry 0 is one, and its squares repeat each other."""
    length, table = min(loop.square, _SQUARE), len(loop.table_squares)
    rows = standardised(samples.rows([*loop.table_squares, *loop.squares.ravel()[:96]], length))
    blocks = rows[:, : length // 32 * 32].reshape(len(rows), 32, -1).transpose(1, 0, 2)
    # The median is not moved by a few loud bits that two squares happen to share.
    similarity = np.median(blocks @ blocks.transpose(0, 2, 1), axis=0)
    chance = similarity[np.triu_indices(len(rows), 1)]
    centre = np.median(chance)
    scores = np.append(similarity[table, table + 1], similarity[table, :table]) - centre
    scores /= 1.5 * np.median(np.abs(chance - centre)) + 1e-9
    expected = max(scores.max(), 6)
    odds = (expected * scores - expected**2 / 2).clip(-_CERTAIN, _CERTAIN)
    return np.append(odds, np.zeros(table + 1))


def _by_fetch(evidence: Evidence, digits: Integers, count: int) -> Floats:
    """The top digit is fetched by the same code as the others, which are known by now."""
    fetches = evidence.fetches
    if fetches.top is None:
        return np.zeros(count)
    slopes, variances = evidence.model(digits)
    options = fetches.signs(np.array([[top, *digits] for top in range(count)]))
    places = fetches.places(len(digits) + 1)
    options = options[:, 0] - options[0, 1:][places[1:] == places[0]].mean(axis=0)
    # Student's t, as the code before and after this one fetch is not the loop's.
    return -10 * np.log1p((fetches.top - options @ slopes) ** 2 / variances / 20).sum(axis=(1, 2))
