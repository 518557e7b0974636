"""One class of operation, and the two signs by which the other class gives itself away: looks and timing."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from ...segmentation.segments import Match, Segments, Shape, spans
from ...signal.arrays import Flags, Floats

_SMOOTHING = 5  # points over which variances and weights are averaged
_TAILS = 8  # degrees of freedom of the Student distribution that measurements are taken to follow
_AMPLE = 12.0  # a separation beyond which a shorter span is worth more than a sharper one
_USEFUL = 2.5  # the separation below which a sign is ignored, if the other is better


@dataclass(frozen=True)
class Scale:
    """A measurement's usual value for this class and for the other, and its standard deviation about them."""

    own: float
    other: float
    std: float

    @classmethod
    def learn(cls, own: Floats, other: Floats, floor: float) -> "Scale":
        return cls(*(float(each) for each in _scales(own, other, floor)))

    @property
    def separation(self) -> float:
        return abs(self.other - self.own) / self.std

    @property
    def range(self) -> tuple[float, float]:
        return min(self.own, self.other), max(self.own, self.other)

    def odds(self, values: Floats) -> Floats:
        """The log odds of this class."""
        inner = np.clip(values, *self.range)
        own, other = (
            np.log1p(((inner - centre) / self.std) ** 2 / _TAILS) for centre in (self.own, self.other)
        )
        return (_TAILS + 1) / 2 * (other - own)


def _scales(own: Floats, other: Floats, floor: float) -> tuple[Floats, Floats, Floats]:
    """For each column, the two medians and a standard deviation that a few strays do not move."""
    centres = np.median(own, axis=0), np.median(other, axis=0)
    errors = np.abs(np.concatenate([own - centres[0], other - centres[1]]))
    # Of all the columns, some agree by chance when the rows are few.
    return *centres, np.hypot(np.quantile(errors, 0.87, axis=0) / 1.5, floor * (1 + 4 / len(errors)))


@dataclass(frozen=True)
class Signs:
    """What one class makes of some segments."""

    odds: Floats  # log odds of this class against the other
    telling_misfit: Floats  # mean squared error where the classes differ; about 1 for this class
    misfit: Floats  # the same all over
    mistimed: Flags


@dataclass(frozen=True)
class ClassModel:
    shape: Shape
    examples: Floats  # the starts of those that it was learnt from
    variance: Floats  # of its own operations at each point
    filter: Floats  # errors weighted by it sum to about 0 for this class and 1 for the other
    looks: Scale  # of that sum
    span: tuple[int, int]  # the points between which the other class takes the most different time
    timing: Scale  # of that time
    telling: Floats  # how much each point says about the class; they sum to 1
    overlap: float  # the share of points at which the other class fits too

    @classmethod
    def learn(cls, shape: Shape, own: Segments, other: Segments) -> "ClassModel":
        count = len(own)
        match = shape.match(own.level, np.append(own.starts, other.starts), np.append(own.stops, other.stops))
        errors = np.nan_to_num(match.errors)
        variance = _variance(errors[:count], shape.noise)
        departure = errors[count:].mean(axis=0)
        other_variance = _variance(errors[count:] - departure, shape.noise)
        # Keep only what stands above the error of the two means.
        power = uniform_filter1d(departure**2, 3)
        error = variance / count + other_variance / len(other)
        weights = departure / (variance + other_variance) * power / (power + 4 * error)
        gain = weights @ departure + 1e-12
        telling = uniform_filter1d(weights * departure, _SMOOTHING) / gain
        weights /= gain
        leans = errors @ weights
        # A few examples always lie close to a filter that was made from them.
        floor = max(0.08, np.sqrt(weights**2 @ variance * (1 + 4 / min(count, len(other)))))
        looks = Scale.learn(leans[:count], leans[count:], floor)

        times, pairs = spans(match, 25)
        floor = 0.3 + 0.002 * len(shape)
        centre, other_centre, stds = _scales(times[:count], times[count:], floor)
        tight = 1 - 0.3 * (pairs[:, 1] - pairs[:, 0]) / len(shape)
        separations = np.abs(other_centre - centre) / stds
        best = int((separations / np.hypot(1, separations / _AMPLE) * tight).argmax())
        timing = Scale.learn(times[:count, best], times[count:, best], floor)
        first, last = map(int, pairs[best])

        telling = np.maximum(telling, 0) * looks.separation**2 + 1e-12
        telling[first:last] += min(timing.separation, _AMPLE / 2) ** 2 / (last - first)
        allowed = max(0.15 * shape.mean.var(), 0.5 * variance.mean())
        overlap = float(np.mean(uniform_filter1d(departure**2, len(shape) // 10 + 1) < allowed))
        telling /= telling.sum()
        return cls(shape, own.starts, variance, weights, looks, (first, last), timing, telling, overlap)

    @property
    def separation(self) -> float:
        return math.hypot(*(scale.separation for scale in self._useful() if scale))

    @property
    def strength(self) -> float:
        """The variance of the shape over that of the noise."""
        return float(self.shape.mean.var() / self.variance.mean())

    @property
    def narrow(self) -> bool:
        """Whether a small part of the operation tells nearly all."""
        return bool(np.sort(self.telling)[-len(self.telling) // 5 :].sum() > 0.8)

    def _useful(self) -> tuple[Scale | None, Scale | None]:
        least = min(_USEFUL, max(self.looks.separation, self.timing.separation))
        looks, timing = (scale if scale.separation >= least else None for scale in (self.looks, self.timing))
        return looks, timing

    def signs(self, match: Match) -> Signs:
        inside, errors = ~np.isnan(match.errors), np.nan_to_num(match.errors)
        count, own = len(self.examples), np.isin(match.positions[:, 0], self.examples)
        errors[own] *= count / max(1, count - 1)  # as if each example had been left out of its own shape
        misfits = [
            np.where(
                own & (count == 1),
                1,
                (errors**2 / self.variance @ weights + 1e-9) / (inside @ weights + 1e-12),
            )
            for weights in (self.telling, np.ones(len(self.shape)))
        ]
        first, last = self.span
        times = match.positions[:, last] - match.positions[:, first]
        if last <= first:  # the span runs over the end of a turned shape
            times += match.positions[:, -1] - match.positions[:, 0]
        looks, timing = self._useful()
        odds, mistimed = np.zeros(len(errors)), np.zeros(len(errors), bool)
        if looks:
            odds += looks.odds(errors @ self.filter / np.maximum(inside @ self.telling, 0.3))
        if timing:
            mistimed = np.abs(times - timing.own) > max(5 * timing.std, abs(timing.other - timing.own))
            # A time that suits neither class is an interrupt's doing, and says nothing.
            beyond = np.abs(times - np.clip(times, *timing.range))
            odds += timing.odds(times) * (beyond < max(4, 0.6 * timing.separation) * timing.std)
        return Signs(odds, misfits[0], misfits[1], mistimed)

    def turned(self, points: int) -> "ClassModel":
        """The same class, for operations that are taken to begin so many points later."""
        length = len(self.shape)
        first, last = ((point - points) % length for point in self.span)
        return replace(
            self,
            shape=replace(self.shape, mean=np.roll(self.shape.mean, -points)),
            examples=np.empty(0),
            span=(first, last or length),
            **{name: np.roll(getattr(self, name), -points) for name in ("variance", "filter", "telling")},
        )


def _variance(errors: Floats, noise: float) -> Floats:
    """Of one more operation about the mean of these, leaning on the general noise where they are few."""
    count = len(errors)
    squares = (errors**2).sum(axis=0) * (count + 1) / count
    return uniform_filter1d((squares + 2 * noise) / (count + 1), _SMOOTHING)
