"""Templates for a key's bytes, each of which meets a byte of a known input.

Each byte's template is a regression on the bits of the values that it takes part in (Schindler et al., CHES
2005). Only what varies from trace to trace is compared, so the training need not get the mean trace right,
and may be a simulation.
"""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from leaklab.traces import InputError

from ...keys import aes
from ...keys.rank import RankCurve, curve_runs, key_rank, part_ranks
from ...signal.arrays import Floats, Integers
from ..cpa.models import GUESSES, Hypotheses
from ..ranked import KeyResult
from ..result import Verdict
from .templates import covariance

Bytes = NDArray[np.uint8]

FEWEST_TRACES = 2

_MOST_POINTS = 60  # for one byte
_FALSE_POINT = 1e-6  # the chance that a point is chosen which the byte has no part in
_QUIET = 0.25  # the share of the points, with the least data, that measure the target's noise
_LEAST_NOISE = 0.01  # of the variance that the data give; no model is truer than that
_SHUFFLES, _STANDING_OUT = 200, 5  # the evidence must be so many deviations above that for shuffled inputs


class _Byte(NamedTuple):
    points: Integers
    slopes: Floats  # terms x points
    scatter: Floats  # points x points: the covariance of what the other bytes add


@dataclass(frozen=True)
class KeyTemplates:
    terms: Floats = field(repr=False)  # guesses x input values x the bits that the power follows
    parts: list[_Byte] = field(repr=False)
    variances: Floats = field(repr=False)  # of each point, in training

    @classmethod
    def learn(cls, power: Floats, inputs: Bytes, keys: Bytes, model: Hypotheses) -> "KeyTemplates":
        """From traces x points of power without noise, each with its own random input and key."""
        terms, centred = _terms(model), power - power.mean(axis=0)
        variances, parts = centred.var(axis=0), []
        for values, guesses in zip(inputs.T, keys.T, strict=True):
            known = terms[guesses, values] - terms[guesses, values].mean(axis=0)
            slopes = np.linalg.pinv(known.T @ known, hermitian=True) @ (known.T @ centred)
            share = (slopes * (known.T @ centred)).sum(axis=0) / np.maximum(len(power) * variances, 1e-9)
            clear = np.count_nonzero(len(power) * share > special.chdtri(known.shape[1], _FALSE_POINT))
            points = np.sort(np.argsort(-share, kind="stable")[: min(clear, _MOST_POINTS)])
            rest = centred[:, points] - known @ slopes[:, points]
            parts.append(_Byte(points, slopes[:, points], covariance(rest, len(rest) - known.shape[1])))
        return cls(terms, parts, variances)

    def scores(self, power: Floats, inputs: Bytes, shuffles: int = 0) -> Floats:
        """Log likelihoods as 1 + shuffles x bytes x guesses. A shuffle deals the inputs anew."""
        centred, rng = self._scaled(power), np.random.default_rng(0)
        noise = max(self._noise(centred), _LEAST_NOISE * float(self.variances.mean()))
        orders = [np.arange(len(power)), *(rng.permutation(len(power)) for _ in range(shuffles))]
        found = np.zeros((len(orders), len(self.parts), GUESSES))
        for at, (part, values) in enumerate(zip(self.parts, inputs.T, strict=True)):
            weights = np.linalg.solve(part.scatter + noise * np.eye(len(part.points)), part.slopes.T)
            seen, which, counts = np.unique(values, return_inverse=True, return_counts=True)
            terms = self.terms[:, seen] - (counts @ self.terms[:, seen] / len(values))[:, None]
            energy = ((terms @ (part.slopes @ weights)) * terms).sum(axis=2) @ counts
            projected, by_value = centred[:, part.points] @ weights, np.argsort(which, kind="stable")
            sums = [np.add.reduceat(projected[order[by_value]], counts.cumsum() - counts) for order in orders]
            found[:, at] = np.reshape(sums, (len(orders), -1)) @ terms.reshape(GUESSES, -1).T - energy / 2
        return found

    def _noise(self, centred: Floats) -> float:
        quiet = self.variances <= np.quantile(self.variances, _QUIET)
        return float(
            (centred[:, quiet] ** 2).mean() * len(centred) / (len(centred) - 1) - self.variances[quiet].mean()
        )

    def _scaled(self, power: Floats) -> Floats:
        """Less its mean, and at the gain at which its data vary as the training's do."""
        centred = np.nan_to_num(
            power - np.nan_to_num(power).sum(axis=0) / np.isfinite(power).sum(axis=0).clip(1)
        )
        own = self.variances - self.variances.mean()
        gain = float(own @ centred.var(axis=0, ddof=1) / max(own @ own, 1e-300))
        return centred / gain**0.5 if gain > 0 else centred


def _terms(model: Hypotheses) -> Floats:
    """The bits of the input, of its sum with the guess, and of the intermediate; or a user's prediction."""
    if model.table is None:
        raise InputError(
            f"templates need a value that one byte of the input settles, and {model.name} is none"
        )
    guesses, values = np.indices(model.table.shape, np.uint8)
    known = [values, values ^ guesses] + ([] if model.intermediate is None else [model.intermediate])
    bits = np.unpackbits(np.stack(known, axis=2), axis=2).astype(float)
    return bits if model.intermediate is not None else np.dstack([bits, model.table])


@dataclass(frozen=True, kw_only=True)
class KeyTemplateResult(KeyResult):
    """It claims a key only if a stored ciphertext confirms it."""

    name: ClassVar[str] = "The template attack"

    scores: Floats = field(repr=False)  # bytes x guesses of log likelihoods
    runs: dict[int, list[Floats]] = field(repr=False)  # the same from fewer traces
    training: int  # simulated traces
    right: int | None = None  # bytes; `against` sets this, the rank and the curve

    @property
    def best_guess(self) -> bytes:
        return self.scores.argmax(axis=1).astype(np.uint8).tobytes()

    @property
    def verdict(self) -> Verdict:
        return "recovered" if self.right == len(self.scores) else super().verdict

    def against(self, truth: bytes | ArrayLike) -> "KeyTemplateResult":
        """As the evaluator sees it, who knows the key."""
        key = np.frombuffer(truth, np.uint8) if isinstance(truth, bytes) else np.ravel(truth)
        return replace(
            self,
            right=int((part_ranks(self.scores, key) == 1).sum()),
            rank=key_rank(self.scores, key),
            curve=RankCurve.of(self.runs, key) if self.runs else None,
            wrong=self.key is not None and list(self.key) != key.tolist(),
        )

    def summary(self) -> str:
        tried = f"Templates from {self.training:,} simulated traces, on {self.traces:,} {self.source} traces,"
        text = f"{tried} claim no key. Their best guess is {self.best_guess.hex()}."
        if self.key is not None:
            text = f"{tried} find the key {self.key.hex()}. A stored ciphertext confirms it."
        if self.rank:
            text += f" {self.right} of {len(self.scores)} bytes come first; the key's rank is {self.rank}."
        return text

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "best_guess": self.best_guess.hex(),
            "training_traces": self.training,
            "right": self.right,
        }


def read_key(
    templates: KeyTemplates,
    power: Floats,
    inputs: Bytes,
    pair: tuple[bytes, bytes] | None,
    *,
    source: str,
    training: int,
    curve: bool = False,
) -> KeyTemplateResult:
    """`power` is traces x points, with NaN where one is missing. `pair` is a block of AES, in and out."""
    tables = templates.scores(power, inputs, _SHUFFLES)
    own, *shuffled = special.logsumexp(tables, axis=2).sum(axis=1).tolist()
    shows = own > max(*shuffled, np.mean(shuffled) + _STANDING_OUT * np.std(shuffled))
    sizes = curve_runs(len(power), FEWEST_TRACES) if curve else {}
    return KeyTemplateResult(
        key=pair and aes.proved_key(tables[0], *pair),
        scores=tables[0],
        runs={
            size: [templates.scores(power[rows], inputs[rows])[0] for rows in runs]
            for size, runs in sizes.items()
        },
        traces=len(power),
        source=source,
        training=training,
        leak="the traces follow the templates far better with their own inputs than with shuffled ones"
        if shows
        else None,
        doubt=None
        if shows
        else "the traces follow the templates no better than with shuffled inputs; take more",
    )
