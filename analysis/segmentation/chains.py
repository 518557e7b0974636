"""A hidden Markov model of a trace: a chain of states for each kind of operation, and a background."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter, uniform_filter1d

from leaklab.analysis import _native

from ..signal.arrays import Floats, Integers
from ..signal.decimation import Signal

# In nats: staying in a state, advancing by 1, 2 or 3, and passing to or from the background.
_TOLLS = np.array([2.0, 0.0, 2.0, 5.0, 25.0], np.float32)
_CEILING = 8.0  # of one frame's cost: four standard deviations
_LEAST_STD = 0.15  # of the frames' own; a state that is sharper lets the data break a run
_TRAINING = 64  # operations
_ROUNDS = 2
_HANDICAP = 0.4


@dataclass(frozen=True)
class Frames:
    """A signal without its drift, and what each frame costs if it is mere noise about the local mean."""

    values: Signal
    background: Signal

    @classmethod
    def of(cls, values: Floats, period: int) -> "Frames":
        block = max(1, period // 8)
        drift = median_filter(uniform_filter1d(values, block)[block // 2 :: block], 13, mode="reflect")
        drift = np.interp(np.arange(len(values)), block * np.arange(len(drift)) + block // 2, drift)
        values = (values - drift).astype(np.float32)
        values /= values.std() + 1e-20
        errors = (values - uniform_filter1d(values, period)) ** 2
        variance = np.maximum(uniform_filter1d(errors, period), 0) + _LEAST_STD**2 / 4
        return cls(values, (np.log(variance) + errors / variance) / 2)

    def __getitem__(self, part: slice) -> "Frames":
        return Frames(self.values[part], self.background[part])

    def shape_of(self, starts: Floats, stops: Floats) -> tuple[Floats, float]:
        """The mean of these pieces, each stretched to their usual length; and their spread about it."""
        starts, lengths = starts[: 4 * _TRAINING], (stops - starts)[: 4 * _TRAINING]
        places = starts[:, None] + lengths[:, None] * np.linspace(0, 1, round(np.median(lengths)), False)
        rows = np.interp(places, np.arange(len(self.values)), self.values)
        return rows.mean(axis=0), 1.2 * np.sqrt(rows.var(axis=0).mean())


@dataclass(frozen=True)
class Chains:
    means: Signal  # of all states, chain after chain
    stds: Signal
    lengths: NDArray[np.int64]

    @classmethod
    def of(cls, shapes: list[Floats], std: float) -> "Chains":
        means = np.concatenate(shapes).astype(np.float32)
        return cls(means, np.full_like(means, max(std, _LEAST_STD)), np.array([len(each) for each in shapes]))

    @property
    def firsts(self) -> Integers:
        return np.cumsum(self.lengths) - self.lengths

    def apart(self) -> list["Chains"]:
        """Each by itself."""
        means, stds = (np.split(each, self.firsts[1:]) for each in (self.means, self.stds))
        return [Chains(*each, np.array([len(each[0])])) for each in zip(means, stds, strict=True)]

    def trained(self, frames: Frames, middle: float, period: float) -> tuple["Chains", Frames]:
        """On the operations about this frame. Unusual data must not end a run, so in the frames that it
        gives, the background has to win by a part of what the chains usually do."""
        chains, reach = self, round(_TRAINING / 2 * period)
        excerpt = frames[max(0, round(middle) - reach) : round(middle) + reach]
        for _ in range(_ROUNDS):
            chains = chains.refitted(excerpt, chains.follow(excerpt))
        handicap = _HANDICAP * max(0, float(np.mean(chains.gains(excerpt, chains.follow(excerpt)))))
        return chains, Frames(frames.values, frames.background + handicap)

    def follow(self, frames: Frames) -> Integers:
        """Each frame's state on the likeliest path; -1 for the background."""
        return _native.follow_chains(
            frames.values, frames.background, self.means, self.stds, self.lengths, _TOLLS, _CEILING
        )

    def refitted(self, frames: Frames, path: Integers) -> "Chains":
        """Each state from the frames that the path gives it, leaning on the others where they are few."""
        states, values = path[path >= 0], frames.values[path >= 0]
        counts = np.bincount(states, minlength=len(self.means))
        means = (np.bincount(states, values, len(counts)) + self.means) / (counts + 1)
        squares = np.bincount(states, (values - means[states]) ** 2, len(counts))
        variance = (squares + 8 * squares.sum() / max(1, len(states) - len(counts))) / (counts + 7)
        stds = np.sqrt(uniform_filter1d(variance, 3) + _LEAST_STD**2)
        return Chains(means.astype(np.float32), stds.astype(np.float32), self.lengths)

    def gains(self, frames: Frames, path: Integers) -> Floats:
        """Each frame's log likelihood on the path, less that in the background."""
        errors = np.minimum(((frames.values - self.means[path]) / self.stds[path]) ** 2 / 2, _CEILING)
        moves = np.diff(path, prepend=path[0] - 1)
        tolls = _TOLLS[np.where((moves >= 0) & (moves <= 3), moves, 1)]
        return np.where(path >= 0, frames.background - errors - np.log(self.stds[path]) - tolls, 0)
