"""Operations as rows of numbers, of which some show an operand."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from ...segmentation.window_loop import WindowLoop
from ...signal.arrays import Floats, Integers
from ...signal.matching import products
from ...signal.samples import Samples

LEAD = 512  # samples at a multiplication's start, among which its digit is fetched
_BLOCK = 256  # samples that are taken together
_PACES = range(5, 160)  # samples in a pass of an inner loop
_PASSES, _MEANS = 12, 4096  # the fewest that are folded into a mean, and the most means for one pace
_LOOPED = 0.25  # the correlation of an operation with itself one pass later
_MOVED = 6  # times the median square difference of two means; noise gives 2.2


class Features:
    """What is kept of operations like those that end at `ends`: samples, and means over inner loops.

    A word that is held through a loop shows a little in each pass, and best in their mean.
    """

    def __init__(self, samples: Samples, ends: Integers, length: int, most: int) -> None:
        self._samples, self._length, self._columns = samples, length, np.arange(length)
        if length > most:  # then its start, and blocks from all over it
            starts = np.linspace(most // 2, length - _BLOCK, most // 2 // _BLOCK).astype(int)
            self._columns = np.append(np.arange(most // 2), starts[:, None] + np.arange(_BLOCK))
        usual = np.diff(samples.rows(ends[:8] - length, length).mean(axis=0))
        alike = products(usual, usual[: -_PACES.stop])[: _PACES.stop] / (usual @ usual)
        alike[: _PACES.start] = 0
        self._folds = [(1, max(16, length // 512))]
        while length > most and alike.max() > _LOOPED and len(self._folds) <= 2:
            pace = int(np.argmax(alike > 0.8 * alike.max()))
            self._folds.append((pace, max(_PASSES, length // _MEANS)))
            alike[::pace] = 0

    def of(self, ends: Integers) -> Floats:
        rows = []
        for end in ends.tolist():
            whole = self._samples.piece(end - self._length, self._length)
            means = [
                whole[: len(whole) // (pace * passes) * pace * passes].reshape(-1, passes, pace).mean(axis=1)
                for pace, passes in self._folds
            ]
            rows.append(np.concatenate([whole[self._columns], *(each.ravel() for each in means)]))
        return np.array(rows)


def multiplications(samples: Samples, loop: WindowLoop, most: int) -> tuple[Floats, Floats]:
    """A row for each in the loop; and the mean row of those that made the odd entries, with entry 1."""
    length = int(loop.lengths.min())
    if loop.one_routine and length > loop.square + LEAD:
        length = loop.square  # a scan of the table comes first, and shows the entry before as well
    features = Features(samples, loop.ends[:, -1], length, most)
    rows = features.of(loop.ends[:, -1])
    # A fetch may take more time or less, and the code before it is then out of step with the others'.
    usual = rows[loop.lengths == loop.lengths.min()].mean(axis=0)
    for length in set(loop.lengths):
        if (alike := loop.lengths == length).sum() >= 4:
            apart = usual - rows[alike].mean(axis=0)
            moved = uniform_filter1d(np.minimum(apart**2 / (np.median(apart**2) + 1e-9), 50), 64) > _MOVED
            moved[:LEAD] = True
            rows[alike] += apart * moved
    return rows, (features.of(loop.table[1::2]) if len(loop.table) else rows).mean(axis=0)
