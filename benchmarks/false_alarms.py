"""How often TVLA fails pure noise, and how often it finds a leak: `python -m benchmarks.false_alarms`.

A rate of 1e-5 cannot be counted, so noise is also tested at alpha = 0.1, where a rule that holds its alpha
fails about one set in ten, or fewer. A scenario draws its noise once, and each set shuffles the labels.
"Student alone" counts the sets that Student's threshold at Welch's degrees of freedom would fail.
"""

import argparse
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import special

from leaklab.analysis import tvla
from leaklab.analysis.statistics.moments import Moments

from .columns import print_columns

GENERATOR = np.random.default_rng(1)
Shape = tuple[int, int]

NOISES: dict[str, Callable[[Shape], NDArray]] = {
    "Gaussian": lambda shape: GENERATOR.standard_normal(shape, np.float32),
    "coarse codes": lambda shape: np.rint(GENERATOR.normal(0.3, 0.5, shape)).astype(np.int8),
    "Hamming weights": lambda shape: GENERATOR.binomial(8, 0.5, shape).astype(np.int8),
    "Laplace": lambda shape: GENERATOR.laplace(size=shape).astype(np.float32),
    "two levels": lambda shape: 10 * GENERATOR.integers(0, 2, shape) + GENERATOR.normal(size=shape),
    "exponential": lambda shape: GENERATOR.standard_exponential(shape, np.float32),
}
CLASSES = [(12, 12), (100, 100), (12, 100)]


def plain_fails(traces: NDArray, labels: NDArray, alpha: float) -> list[bool]:
    """For a test up to order 1, 2 and 3."""
    moments = Moments(2, 6, traces.shape[1])
    moments.update(traces, labels)
    least = []
    for order in (1, 2, 3):
        t, errors = moments.welch(order, float(traces.dtype.kind != "f"), with_errors=True)
        t, errors = t[abs(t) > 4.5], errors[:, abs(t) > 4.5]
        freedom = 1 / ((errors / errors.sum(axis=0)) ** 2 / (moments.counts[:, None] - 1)).sum(axis=0)
        least.append(2 * special.stdtr(freedom, -abs(t)).min(initial=1))
    return [min(least[:order]) < alpha / traces.shape[1] / order for order in (1, 2, 3)]


def fails(traces: NDArray, labels: NDArray, alpha: float) -> list[bool]:
    return [tvla(traces, labels, order=order, alpha=alpha).verdict != "pass" for order in (1, 2, 3)]


def count_failures(traces: NDArray, counts: Shape, sets: int) -> list[str]:
    failed = np.zeros((3, 3), int)
    for _ in range(sets):
        labels = GENERATOR.permutation(np.repeat([0, 1], counts))
        failed += [fails(traces, labels, 0.1), fails(traces, labels, 1e-5), plain_fails(traces, labels, 1e-5)]
    return ["/".join(map(str, row)) for row in failed]


def false_alarms(sets: int, samples: int) -> None:
    print(f"Sets that did not pass, out of {sets} of {samples:,} samples, at --order 1/2/3")
    rows = (
        [name, "{}+{}".format(*counts), *count_failures(noise((sum(counts), samples)), counts, sets)]
        for name, noise in NOISES.items()
        for counts in CLASSES
    )
    print_columns(("noise", "classes", "alpha 0.1", "alpha 1e-5", "Student alone, 1e-5"), rows)


def masked_leak(order: int, count: int, secret_is_fixed: bool, columns: int) -> NDArray:
    """The sum of `order` shares of one bit, in noise of deviation 0.5: lower moments hide it."""
    shares = GENERATOR.integers(0, 2, (order, count, columns))
    if secret_is_fixed:
        shares[0] = shares[1:].sum(axis=0) % 2
    return shares.sum(axis=0) + GENERATOR.normal(0, 0.5, (count, columns))


def power(samples: int, trials: int = 400) -> None:
    """Each column is a trial, judged as strictly as one sample of a trace of `samples`."""
    sizes = (30, 100, 300, 1000, 3000, 10_000)

    def found(order: int, size: int) -> str:
        fixed, random = (masked_leak(order, size, each, trials) for each in (True, False))
        result = tvla(fixed, random=random, order=order, alpha=1e-5 * trials / samples)
        return f"{result.orders[-1].leaking / trials:.0%}"

    print(f"\nShare of {trials} masked bits found among {samples:,} samples, by traces in a class")
    rows = ([order, *(found(order, size) for size in sizes)] for order in (1, 2, 3))
    print_columns(("order", *map(str, sizes)), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=50)
    parser.add_argument("--samples", type=int, default=5000)
    options = parser.parse_args()
    false_alarms(options.sets, options.samples)
    power(options.samples)
