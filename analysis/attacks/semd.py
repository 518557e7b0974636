"""Single exponent, multiple data: the victim's average trace against that of one known exponent."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain, islice
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import InputError, NotApplicableError, Progress

from ..keys.exponent import confirmed_exponent, with_open_top
from ..keys.target import PublicFacts
from ..segmentation.tracking import passes_in
from ..signal.arrays import Floats, Integers
from ..signal.matching import excerpt, locate
from .exponentiation.recovery import Recovery, checkpoints

LIMIT = 128  # traces of each exponent

Pair = tuple[NDArray[Any], NDArray[Any]]  # a trace of the secret exponent, and one of the known

_PATIENCE = 16  # pairs, by which the victim's passes must differ among themselves
_LEAST_RATIO = 6.0  # of the variance between digits to that within, for a sample to count
_MANY_POINTS, _SURE_RATIO = 30, 20.0  # noise brings a few samples past the least ratio, and none this far
# Shares of the known exponent's variation that the victim's passes keep. Blinding leaves one over the pairs.
_HIDDEN, _SHOWN = 0.25, 0.5


@dataclass(frozen=True)
class SemdResult(Recovery):
    name = "SEMD"

    # One operation of the victim less the known exponent's best match, and less its worst.
    differences: Floats = field(repr=False)

    @property
    def readings(self) -> list[int]:
        digits, values = self.scores.argmax(axis=1).tolist(), self.scores.shape[1]
        return [*super().readings, reduce(lambda top, digit: top * values + digit, digits)]


def known_exponent(facts: PublicFacts) -> int:
    """An odd exponent to run for comparison: all ones, or for a window every digit about equally often."""
    bits, width = facts.n.bit_length(), facts.window_bits
    if width is None:
        return (1 << bits) - 1
    rng, values, passes = Random(0), range(2**width), (bits - 1) // width
    digits = [digit for _ in range(0, passes, len(values)) for digit in rng.sample(values, len(values))]
    return sum(digit << width * place for place, digit in enumerate([1, *digits[: passes - 1], 1]))


def semd(
    pairs: Iterable[Pair],
    facts: PublicFacts,
    *,
    limit: int = LIMIT,
    source: str = "imported",
    progress: Progress | None = None,
) -> SemdResult:
    """Recover the exponent from at most `limit` pairs of whole traces of the core phase.

    A pair is one input, which need not be known, run with the secret and then with `known_exponent(facts)`.
    """
    if facts.e is None or facts.loop != "left-to-right":
        raise NotApplicableError(
            "SEMD needs the public exponent e, and a loop that runs left to right or in a window"
        )
    if facts.window_bits and facts.n.bit_length() / facts.window_bits < 1.5 * 2**facts.window_bits:
        raise NotApplicableError(
            "SEMD needs a known exponent in which most digits come twice, and this window is too wide"
        )
    pairs = islice(pairs, max(limit, 0))
    first = next(pairs, None)
    if first is None:
        raise InputError("SEMD needs traces of both exponents")
    comparison = (_Binary if facts.window_bits is None else _Windowed)(first, facts)
    for used in map(len, checkpoints(map(comparison.add, chain([first], pairs)), 1, limit, 2, progress)):
        scores = comparison.scores()
        found = confirmed_exponent(scores, facts)
        share = comparison.share_shown() if used >= min(_PATIENCE, limit) and not found else None
        if found or (share is not None and share < _HIDDEN):
            break
    if progress:
        progress(1, 1)
    reason = "no exponent near the best matches fits the public key; more traces may help"
    leak = doubt = None
    if found:
        reason = ""
    elif share is None:
        doubt = "not even the known exponent's digits show in its averaged traces"
    elif share < _HIDDEN:
        reason = "the victim's averaged passes all look alike, as when the exponent is blinded"
    elif share > _SHOWN and used >= _PATIENCE and facts.window_bits:  # a loop misread as binary agrees too
        leak = "the victim's averaged passes differ by their digits"
    else:
        doubt = "the averaged traces neither give the exponent nor show that it is hidden"
    return SemdResult(
        found, reason, 2 * used, source, scores, comparison.differences(), leak=leak, doubt=doubt
    )


class _Windowed:
    """Passes with equal digits multiply by the same entry, from the same address. Averaging shows that."""

    def __init__(self, first: Pair, facts: PublicFacts) -> None:
        self._passes, self._count = passes_in(first[0], facts), 0
        self._digits = np.trim_zeros(np.array(facts.digits_of(known_exponent(facts))), "f")[1:]
        self._values = range(2**facts.digit_bits)
        self._sums = np.zeros((2, facts.passes, self._passes.length), np.float32)

    def add(self, pair: Pair) -> None:
        for total, trace in zip(self._sums, pair, strict=True):
            total += self._passes.cut(trace)
        self._count += 1

    def _compared(self) -> tuple[Floats, Floats, Floats, Integers]:
        """The victim's passes, each digit's known pass, each sample's noise, and the samples that count."""
        secret, known = self._sums[0] / self._count, self._sums[1, -len(self._digits) :] / self._count
        means = np.array([known[self._digits == value].mean(axis=0) for value in self._values])
        noise = np.square(known - means[self._digits]).sum(axis=0) / (len(known) - len(means))
        noise = np.maximum(noise, 1.5 * np.quantile(noise, 0.1) + 1e-12)  # few passes often understate it
        ratio = means.var(axis=0, ddof=1) / noise * len(known) / len(means)
        return secret, means, noise, np.flatnonzero(ratio >= min(_LEAST_RATIO, ratio.max()))

    def scores(self) -> Floats:
        secret, means, noise, points = self._compared()
        distances = [np.square(secret[:, points] - mean[points]) @ (1 / noise[points]) for mean in means]
        return with_open_top(-np.array(distances, np.float64).T / 2)

    def share_shown(self) -> float | None:
        """How much the victim's passes vary beyond noise, where the known ones do. None if those do not."""
        secret, means, noise, points = self._compared()
        known, shown = (each[:, points].var(axis=0, ddof=1) / noise[points] for each in (means, secret))
        if len(points) < _MANY_POINTS and known.max() * len(self._digits) / len(means) < _SURE_RATIO:
            return None
        return float((shown - 1) @ known / (known @ known))

    def differences(self) -> Floats:
        secret, means, *_ = self._compared()
        middle = len(secret) // 2
        best_and_worst = means[np.argsort(-self.scores()[middle + 1])[[0, -1]]]
        return (secret[middle] - best_and_worst)[:, -self._passes.operation :]


class _Binary:
    """Each of the victim's operations is held against the known exponent's first square and product."""

    def __init__(self, first: Pair, facts: PublicFacts) -> None:
        self._facts = facts
        self._operation = size = len(first[1]) // (2 * facts.n.bit_length() - 2)
        self._starts = (size // 4, size + size // 4)
        self._first = [excerpt(first[1], start, size // 2) for start in self._starts]
        self._known, self._count = np.zeros((2, size // 2)), 0
        self._votes = np.zeros(facts.passes + 1)  # from the top

    def add(self, pair: Pair) -> None:
        secret, known = pair
        self._count += 1
        for total, template, start in zip(self._known, self._first, self._starts, strict=True):
            total += excerpt(known, locate(known, template, start, self._operation // 3), len(template))
        margins = np.array(list(self._margins(secret)))
        # A bit is 1 if a multiplication follows its square. The last square is followed by nothing.
        bits = np.append(margins[1:], -np.abs(margins).mean())[margins < 0][-self._facts.passes :]
        top = self._facts.passes - len(bits)
        self._votes += np.concatenate([np.full(top, -1.0), [1.0], bits / np.abs(margins).mean()])

    def _margins(self, trace: NDArray[Any]) -> Iterator[float]:
        """For each operation, by how much it is nearer to the multiplication than to the square."""
        templates, reach, expected = self._known / self._count, self._operation // 3, self._starts[0]
        while expected + reach < len(trace):
            places = [locate(trace, each, expected, reach) for each in templates]
            gaps = np.array([excerpt(trace, place, templates.shape[1]) for place in places]) - templates
            distances = np.square(gaps).mean(axis=1)
            if expected < len(trace) // 2:
                self._differences = gaps[np.argsort(distances)]
            yield float(distances[0] - distances[1])
            expected = places[int(distances.argmin())] + self._operation

    def scores(self) -> Floats:
        return np.column_stack([np.zeros(len(self._votes)), self._votes / self._count])

    def share_shown(self) -> float | None:
        """How far the victim's traces agree on its bits."""
        return float(np.square(self._votes / self._count).mean())

    def differences(self) -> Floats:
        return self._differences
