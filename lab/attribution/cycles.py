"""From a leaking sample to the cycle that made it leak.

A sample is a weighted sum over several cycles. The runs are made again without noise or mixing, which gives
each cycle's share of the difference between the classes, and the largest that is no chance takes the blame.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab.capture.recording.parallel import ordered_map
from leaklab.capture.simulator import FEATURES, WIRES, PowerModel, Weights
from leaklab.capture.simulator.model import ADC_BITS
from leaklab.traces import Progress, Window, reporting

from .reruns import RUN_COST, Integers, Prepared, Reruns, enough_runs, runs_of

Floats = NDArray[np.float32]

_MOST_ORDER = 3
_CLEAR = 3  # standard errors
_LEAST_SHARE = 0.2  # of a leak's t; a cycle that predicts less is not its cause
_MOST_KEPT = 1 << 24  # terms of all runs, for leaks of higher orders
_FEWEST_KEPT_RUNS = 64
_SAMPLED_COST = 5  # untraced cycles, for one that is sampled and summed
_MIDDLE = 1 << ADC_BITS - 1
_HEAD_ROOM = 2  # times the range of the first run
_TINY = 1e-3


class Blamed(NamedTuple):
    """For each leak."""

    cycles: Integers  # the one to blame, and then those with the next largest shares
    explained: NDArray[np.bool_]  # the model shows such a difference there


def locatable(runs: Reruns, leaks: NDArray[np.void]) -> NDArray[np.void]:
    """As many of the first leaks that have a cycle as memory allows."""
    leaks = leaks[runs.covers(leaks["sample"])][: runs.mix.most_samples]
    most = max(_MOST_KEPT // _FEWEST_KEPT_RUNS // len(runs.mix.offsets), 1)
    return leaks[(leaks["order"] == 1) | (np.cumsum(leaks["order"] > 1) <= most)]


def blamed_cycles(
    runs: Reruns, leaks: NDArray[np.void], labels: NDArray[np.int8], progress: Progress | None = None
) -> Blamed:
    """`leaks` are rows of `TvlaResult.leaks`. Cycles count from the trigger."""
    first, phases = runs.position(leaks["sample"])
    mixed = first[:, None] + runs.mix.offsets
    gains, mixed = runs.mix.gains[phases] * (mixed >= 0)[..., None], np.maximum(mixed, 0)
    cycles = np.unique(mixed)
    where, higher = np.searchsorted(cycles, mixed), leaks["order"] > 1
    cost = RUN_COST + int(cycles[-1] + _SAMPLED_COST * (cycles[-1] - cycles[0]))
    indices = enough_runs(labels, leaks["t"], len(runs.mix.delays) * cost)
    if higher.any():
        indices = runs_of(labels, min(len(indices), max(_MOST_KEPT // where[higher].size, _FEWEST_KEPT_RUNS)))

    sums, terms = np.zeros((2, 2, len(cycles), len(runs.mix.delays))), []
    powers = zip(indices, _powers(runs, cycles, indices), strict=True)
    for index, power in reporting(powers, progress, len(indices)):
        sums[labels[index]] += power, power * power
        terms.append((gains[higher] * power[where[higher]]).sum(axis=2))
    counts = np.maximum(np.bincount(labels[indices], minlength=2), 1)[:, None, None]
    means = sums[:, 0] / counts
    variances = np.maximum(sums[:, 1] / counts - means**2, 0)
    shares = np.abs((gains * (means[0] - means[1])[where]).sum(axis=2))
    errors = (np.abs(gains) * np.sqrt((variances / counts).sum(axis=0))[where]).sum(axis=2)

    noise = runs.model.sigma**2 + (gains**2 * variances.mean(axis=0)[where]).sum(axis=(1, 2))
    unit = np.sqrt(noise * (1 / np.bincount(labels[labels >= 0], minlength=2).clip(1)).sum())
    least = np.where(
        higher, 0, _LEAST_SHARE * np.minimum(np.abs(leaks["t"]) * unit, shares.sum(axis=1) + 4 * unit)
    )
    if higher.any():
        shares[higher], errors[higher] = _moment_shares(
            np.array(terms), labels[indices], leaks["order"][higher]
        )
    clear = (shares > _CLEAR * errors) & (shares > least[:, None])
    # Where the model shows no difference, the cycles whose data weigh most in the sample are the likeliest.
    scores = shares + errors * ~clear + _TINY * np.abs(gains).sum(axis=2)
    ranked = np.argsort(-(scores + clear * scores.max(axis=1, keepdims=True)), axis=1, kind="stable")
    return Blamed(np.take_along_axis(mixed, ranked[:, :_MOST_ORDER], axis=1), clear.any(axis=1))


def _moment_shares(
    terms: Floats, labels: NDArray[np.int8], orders: NDArray[np.int8]
) -> tuple[Floats, Floats]:
    """The shares of the difference in a central moment, and their errors, from runs x leaks x terms."""
    parts = []
    for label in (0, 1):
        own = terms[labels == label] - terms[labels == label].mean(axis=0)
        own *= (own.sum(axis=2) ** (orders - 1))[..., None]
        parts.append((own.mean(axis=0), own.var(axis=0) / len(own)))
    return np.abs(parts[0][0] - parts[1][0]), np.sqrt(parts[0][1] + parts[1][1])


def _powers(runs: Reruns, cycles: Integers, indices: list[int]) -> Iterator[Floats]:
    """For each run, as cycles x delays: the power that a cycle adds so much later, less the first run's."""
    window = Window(int(cycles[0]), int(cycles[-1]) + 1)

    def recorded(run: Prepared, model: PowerModel) -> Floats:
        found, done = np.full(len(cycles), np.nan, np.float32), window.start
        for block in run.started(window, model).samples():
            part = slice(*np.searchsorted(cycles, [done, done + len(block)]))
            found[part] = (block[cycles[part] - done] - model.baseline[0]) / model.pulse[0]
            done += len(block)
        return found

    models, first = [], runs.prepared(indices[0])
    bits = runs.subject.image.arch.widest_wire
    for weights in runs.model.matrix().T[runs.mix.delays]:
        sizes, is_wire = np.abs(weights), np.isin(FEATURES, list(WIRES))
        widest = bits * sizes[is_wire].sum() + 2 * sizes[~is_wire].max()
        rough = np.nan_to_num(recorded(first, _bare(weights, widest)))
        models.append(_bare(weights, min(_HEAD_ROOM * np.abs(rough).max() + widest / 4, widest)))

    def power(index: int) -> Floats:
        run = runs.prepared(index)
        return np.column_stack([recorded(run, model) for model in models])

    usual = np.nan_to_num(power(indices[0]))
    return (np.nan_to_num(each - usual) for each in ordered_map(power, indices, runs.bench.workers))


def _bare(weights: NDArray[np.float64], largest: float) -> PowerModel:
    """Each sample is its own cycle's power, and the ADC spans `largest` either way."""
    table: dict[str, tuple[float, ...]] = {
        name: (weight,) for name, weight in zip(FEATURES, weights.tolist(), strict=True) if weight
    }
    # Not validated, since at some delay no wire may have a weight, which a whole model may not do.
    return PowerModel.model_construct(
        name="bare",
        samples_per_cycle=1,
        pulse=(float((_MIDDLE - 1) / max(largest, _TINY)),),
        baseline=(float(_MIDDLE),),
        noise=0.0,
        weights=Weights.model_construct(assumed={FEATURES[0]: (_TINY,)} | table),
    )
