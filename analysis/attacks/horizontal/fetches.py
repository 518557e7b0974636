"""The fetch of a digit from the exponent, and what its samples may show.

A fetch is a short loop that shifts the bits, one a step, out of a limb and into the digit. A sample of a step
shows at best the weight of one of those two words, or the bits in it that change. Nothing is assumed about
which sample shows what, but that it is the same in every step.
"""

from dataclasses import dataclass

import numpy as np

from ...segmentation.window_loop import WindowLoop
from ...signal.arrays import Floats, Integers
from ...signal.changes import change_point
from ...signal.matching import correlations, window_sums
from ...signal.samples import LEAST_VARIANCE, Samples, UnreadableError

_LIMBS = (8, 16)
_LONGEST = 2048  # samples of a fetch
_SHORTEST_STEP = 6
_WEIGHTS = np.array([value.bit_count() for value in range(1 << 16)], np.float32)

# Each sign is a blend of: the limb's weight before and after a step, and its bits that change;
# the digit's weight so far, its bits that change as it is doubled, and those that change in the whole step.
_BLENDS = np.array(
    [
        *np.eye(6),
        [1, -1, 0, 0, 0, 0],  # the bit itself
        [1, 0, 1, 0, 0, 0],
        [0, 1, 1, 0, 0, 0],
        [3, 0, 1, 0, 0, 0],
        [0, 3, 1, 0, 0, 0],
        [1, 0, 3, 0, 0, 0],
    ],
    np.float32,
).T


@dataclass(frozen=True)
class Fetches:
    limb: int  # bits
    steps: Floats  # digits below the top x steps x samples, less the mean of their place in the limb
    top: Floats | None  # steps x samples of the top digit, if it is as wide as the others

    @property
    def width(self) -> int:
        return self.steps.shape[1]

    @property
    def top_bits(self) -> int:
        """The exponent is a whole number of limbs, and the top digit has what the others leave."""
        return min(self.width, -self.width * len(self.steps) % self.limb or self.width)

    def places(self, count: int) -> Integers:
        """For each of the last `count` digits, how many bits of its limb lie below it."""
        return self.width * np.arange(count - 1, -1, -1) % self.limb

    def signs(self, digits: Integers) -> Floats:
        """What may show in the fetches of the digits (..., count), as (..., count, steps, signs)."""
        width, count, steps = self.width, digits.shape[-1], np.arange(self.width)
        ahead = np.concatenate([digits, np.zeros((*digits.shape[:-1], 16), int)], axis=-1)
        depth = -(-(width + 16) // width)
        stream = np.zeros(digits.shape, np.int64)
        for later in range(depth):
            stream = stream << width | ahead[..., later : later + count]
        left = (self.places(count)[:, None] + width - 1 - steps) % self.limb + 1
        rest = (stream[..., None] >> (depth * width - 16 - steps)) & (0xFFFF << (16 - left)) & 0xFFFF
        shifted, digit = (rest << 1) & 0xFFFF, digits[..., None] >> (width - 1 - steps)
        words = [rest, shifted, rest ^ shifted, digit, (digit >> 1) ^ (digit & ~1), (digit >> 1) ^ digit]
        return _WEIGHTS[np.stack(words, axis=-1)] @ _BLENDS


def read_fetches(samples: Samples, loop: WindowLoop) -> Fetches:
    width, lengths = loop.width, loop.multiplications - loop.fetches
    longer = lengths > (lengths.min() + lengths.max()) / 2 + 2
    limb = min(_LIMBS, key=lambda bits: abs(width / bits - longer.mean()))
    length = min(int(lengths.min()), _LONGEST)
    if length < _SHORTEST_STEP * (width + 1):
        raise UnreadableError("its digits are fetched in too few samples to show their values")
    extras = np.where(longer, lengths - lengths.min(), 0)
    raw = samples.rows(loop.fetches, length + int(extras.max()))
    usual = raw[~longer, :length].mean(axis=0)
    columns = _steps(usual, width)
    places = width * np.arange(len(raw)) % limb
    # For each place in the limb, the samples of the steps: loading a new limb comes in between.
    kept = {
        place: _without_load(raw[places == place].mean(axis=0), extras[places == place][0], usual)[columns]
        for place in np.unique(places).tolist()
    }
    steps = np.array([row[kept[place]] for row, place in zip(raw, places.tolist(), strict=True)])

    peers = places == -width % limb  # fetches at the same place in their limb as the top digit's
    top = None
    if peers.any() and width * (len(steps) + 1) % limb == 0:
        start = int(loop.table_multiplications[-1]) + loop.multiplication - 64
        segment = samples.piece(start, int(loop.squares[0, 0]) - start + raw.shape[1])
        shape = raw[peers, : columns.max() + extras.max()].mean(axis=0)
        at = correlations(segment[: len(segment) - raw.shape[1] + len(shape)], shape, LEAST_VARIANCE).argmax()
        top = segment[at + kept[-width % limb]] - steps[peers].mean(axis=0)
    for place in np.unique(places):
        steps[places == place] -= steps[places == place].mean(axis=0)
    std = steps.std(axis=(0, 1)) + 1e-6
    return Fetches(limb, steps / std, None if top is None else top / std)


def _steps(usual: Floats, width: int) -> Integers:
    """The samples of each step, from where the average fetch first repeats itself `width` times."""
    best, found = np.inf, (0, 0)
    for step in range(_SHORTEST_STEP, len(usual) // width + 1):
        span = (width - 1) * step
        totals = window_sums((usual[step:] - usual[:-step]) ** 2, span)
        misfits = totals[: min(step, len(usual) - width * step) + 1] / span
        if misfits.min() < 0.6 * best:  # a longer loop, later on, may repeat a little more exactly
            best, found = misfits.min(), (int(misfits.argmin()), step)
        elif best < 0.1 * usual.var():
            break
    start, step = found
    return start + np.arange(width * step).reshape(width, step)


def _without_load(fetch: Floats, extra: int, usual: Floats) -> Integers:
    """The samples of a fetch, but for the `extra` ones that a usual fetch lacks."""
    early, late = fetch[: len(usual)], fetch[extra : extra + len(usual)]
    cut = change_point((early - usual) ** 2 - (late - usual) ** 2)
    return np.arange(len(usual)) + extra * (np.arange(len(usual)) >= cut)
