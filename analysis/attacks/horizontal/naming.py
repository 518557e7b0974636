"""Names for the clusters: the search for those that best explain some `cues`, and what each is worth."""

from collections.abc import Iterable
from itertools import tee

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...signal.arrays import Floats, Integers

_SHOWN = 0.7  # the chance that a thing has one of its causes
_BEAMS = (128, 2048)  # namings; the wider only if the other finds nothing
_WIDE, _NARROW = 10, 32  # clusters after which the causes are plain, and the namings that are then enough
_BEHIND = 20  # log odds at which a naming is dropped
_TRUST = 0.9  # of the log odds, as no model is exact
_SOUND = 6  # log odds over what wrong namings reach in the benchmark


def name(
    accounts: Iterable[Floats], guides: list[Floats], hints: Floats, sizes: Integers, proved: bool
) -> tuple[Integers, Floats] | None:
    """The best naming, and the one of the `accounts` of the words that bears it out; or None if that is no
    more than chance. `guides` are more cues, which add to any account, but may also mislead the search.
    If something else has `proved` that a naming exists, the best is taken as it is."""
    chance, at = np.log(len(hints) - np.arange(np.count_nonzero(sizes))).sum(), np.arange(len(hints))
    best, found = -np.inf if proved else _SOUND, None
    for width, again in zip(_BEAMS, tee(accounts), strict=True):
        for cues in ([words, *guides] for words in again):
            for count in range(len(cues), 0, -1):
                names = search(cues[:count], hints, sizes, width)[0][0]
                for _ in range(2):
                    names = linear_sum_assignment(-hints - sum(evidence(cue, names) for cue in cues))[1]
                odds = [_explained(_ratios(cue[at, names].sum(axis=0)).sum(axis=1)).sum() for cue in cues]
                # A guide cannot tell a naming from its mirror images, so the rest must agree in part.
                score = hints[at, names].sum() + min(sum(odds) - 1.5 * chance, odds[0] - 0.5 * chance)
                score = min(score, sum(odds) - 2 * np.log(cues[0].shape[3]))  # few entries fit some cause
                if score > best:
                    best, found = score, (names, cues[0])
                if proved or score > 2 * _SOUND:
                    return found
        if found:
            break
    return found


def search(cues: list[Floats], hints: Floats, sizes: Integers, width: int) -> tuple[Integers, Floats]:
    """The best namings and their log odds, by a beam search. `hints` are log odds from elsewhere, for
    clusters x entries. The hinted and the largest clusters say most, and are named first."""
    order = np.lexsort([-sizes, hints.max(axis=1) < 4, sizes == 0])
    names, hinted = np.zeros((1, 0), int), np.zeros(1)
    states = [_ratios(0 * cue[0, 0, :, None]) for cue in cues]  # things x namings x causes
    for cluster in order:
        scores, ratios = (
            hinted[:, None] + hints[cluster],
            [np.exp(cue[cluster]).swapaxes(0, 1) for cue in cues],
        )
        for state, ratio in zip(states, ratios, strict=True):
            scores += _explained(state @ ratio.swapaxes(1, 2)).sum(axis=0)
        np.put_along_axis(scores, names, -np.inf, axis=1)
        if sizes[cluster]:
            best = np.argsort(-scores, axis=None)[: _NARROW if cues and names.shape[1] >= _WIDE else width]
            parents, picks = np.divmod(best[scores.flat[best] > scores.max() - _BEHIND], len(hints))
        else:  # any name that is left will do
            parents, picks = np.arange(len(scores)), scores.argmax(axis=1)
        names, hinted = np.column_stack([names[parents], picks]), hinted[parents] + hints[cluster, picks]
        states = [
            (state.take(parents, axis=1) * ratio.take(picks, axis=1)).clip(1e-20, 1e30)
            for state, ratio in zip(states, ratios, strict=True)
        ]
    return names[:, np.argsort(order)], scores[parents, picks]


def evidence(cue: Floats, names: Integers) -> Floats:
    """The log odds of each cluster being each entry. The causes are those that the other clusters show under
    these names, or a wrong name would vouch for itself."""
    own = cue[np.arange(len(names)), names]
    others = _ratios(own.sum(axis=0) - own)
    named = np.einsum("cetk,ctk->cet", np.exp(cue), others)
    return _TRUST * (_explained(named) - _explained(others.sum(axis=2))[:, None]).sum(axis=2)


def _ratios(odds: Floats) -> Floats:
    """The causes' likelihood ratios times their priors, kept within what a float of 32 bits can hold."""
    return np.exp(odds.clip(-40, 60)) / odds.shape[-1]


def _explained(ratios: Floats) -> Floats:
    """The log odds for a thing, from the sum of its causes' `_ratios`."""
    return np.log(_SHOWN * ratios + (1 - _SHOWN))
