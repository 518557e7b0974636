"""First guesses at which segments between motifs are squares and which multiplications."""

from collections.abc import Iterator

import numpy as np

from ...segmentation.segments import Segments, Shape, spans
from ...signal.arrays import Flags, Floats
from ...statistics.otsu import otsu_split

_SAMPLE = 120
_GUESSES = 2
_ODD = 6
_SHARP = 15.0
_COMPONENTS = 8
_WEAKEST = 2.5  # standard deviations between two groups; cutting plain noise in two gives 2.7


def guess_classes(segments: Segments, shape: Shape) -> list[Flags]:
    """Clear divisions of the segments in which one group, marked True, hardly ever comes twice in a row."""
    found: list[tuple[float, float, Flags]] = []
    for values, floor in _measures(segments, shape):
        for multiplies, distance in _divisions(values, floor):
            share = multiplies.mean()
            repeats = np.sum(multiplies[1:] & multiplies[:-1] & segments.linked) / multiplies.sum()
            if repeats <= 0.6 * share and share <= 0.67:  # by chance, `repeats` would equal `share`
                found.append(
                    (min(distance, 6) * np.sqrt(share) * (1 - repeats / share) ** 2, distance, multiplies)
                )
    best: list[Flags] = []
    for _, _, multiplies in sorted(found, key=lambda each: -each[0]):
        if len(best) < _GUESSES and _new(multiplies, best):
            best.append(multiplies)
    # A rare class, as in an exponent of nearly all zeros, scores low but stands far apart.
    _, distance, sharpest = max(found, key=lambda each: each[1], default=(0, 0, None))
    if sharpest is not None and distance > _SHARP and _new(sharpest, best):
        best.append(sharpest)
    return best


def _new(multiplies: Flags, others: list[Flags]) -> bool:
    return all(np.sum(multiplies != other) > 0.3 * max(other.sum(), multiplies.sum()) for other in others)


def _divisions(values: Floats, floor: float) -> Iterator[tuple[Flags, float]]:
    """Each of the two groups in the values. A very small group may be strays, so look again without it."""
    rest = np.arange(len(values))
    for _ in range(3):
        upper, distance = otsu_split(values[rest], floor)
        for group in (upper, ~upper) if distance >= _WEAKEST else ():
            yield np.isin(np.arange(len(values)), rest[group]), distance
        larger = upper if upper.mean() > 0.5 else ~upper
        if np.sum(~larger) > max(1, 0.15 * len(rest)) or larger.sum() < 3 or larger.all():
            return
        rest = rest[larger]


def _measures(segments: Segments, shape: Shape) -> Iterator[tuple[Floats, float]]:
    """Numbers, one for each segment, that might tell the classes apart, each with its least error."""
    yield segments.lengths, 0.3
    match = shape.fit(segments)
    times = spans(match, 17)[0]
    tamed = np.clip(times, *np.quantile(times, [0.1, 0.9], axis=0))
    tamed -= tamed.mean(axis=0)
    alternation = (tamed[1:] * tamed[:-1]).mean(axis=0) / (tamed.var(axis=0) + 0.5)
    yield from ((times[:, span], 0.5) for span in np.argsort(alternation)[:6])

    rows = np.nan_to_num(match.errors)
    rows -= np.median(rows, axis=0)
    yield rows @ np.linalg.eigh(rows.T @ rows)[1][:, -1], 0.0
    if len(rows) < 10:
        return
    limit = 3 * np.quantile(np.abs(rows), 0.75, axis=0)  # so that no stray takes over a component
    rows = np.clip(rows, -limit, limit)
    rows -= rows.mean(axis=0)
    # The classes may differ in one spot only, while the data stir up all the rest.
    width = max(4, len(shape) // 4)
    spots = (np.roll(rows, -at, axis=1)[:, :width] for at in range(0, len(shape), width // 2))
    for part in (rows, *spots):
        yield from ((each, 0.0) for each in _components(part))


def _components(rows: Floats) -> tuple[Floats, Floats]:
    """The strongest way in which rows differ, and the way in which they differ most from their neighbours."""
    axes = np.linalg.eigh(rows.T @ rows)[1]
    components = rows @ axes[:, -min(_COMPONENTS, len(rows) // 5) :]
    components /= components.std(axis=0) + 1e-12
    # Noise and drift make neighbours alike, if anything. Only the grammar makes them differ.
    lagged = components[1:].T @ components[:-1]
    return components[:, -1], components @ np.linalg.eigh(lagged + lagged.T)[1][:, 0]


def sample(segments: Segments) -> Segments:
    """Segments to learn from: many in a row, and the odd ones out, which may be a rare class."""
    if len(segments) <= _SAMPLE + 2 * _ODD:
        return segments
    rows = segments.rows(64)
    oddness = (
        np.abs(segments.lengths - np.median(segments.lengths)),
        ((rows - rows.mean(axis=0)) ** 2).sum(axis=1),
    )
    middle = np.arange(_SAMPLE) + (len(segments) - _SAMPLE) // 2
    return segments[np.unique(np.concatenate([middle, *(np.argsort(each)[-_ODD:] for each in oddness)]))]
