"""Noise of many kinds, and the ways in which a recording gets spoilt."""

import numpy as np
from scipy import ndimage, signal

from leaklab.traces import TraceSet


def _hum(generator, shape):
    phases = generator.uniform(0, 2 * np.pi, (shape[0], 1))
    return generator.normal(size=shape) + 2 * np.sin(np.arange(shape[1]) / 15 + phases)


def _impulses(generator, shape):
    return generator.normal(size=shape) * np.where(generator.random(shape) < 0.001, 30, 1)


NOISES = {
    "Gaussian": lambda generator, shape: generator.normal(size=shape),
    "uniform": lambda generator, shape: generator.uniform(-2, 2, shape),
    "Laplace": lambda generator, shape: generator.laplace(size=shape),
    "Student, 3": lambda generator, shape: generator.standard_t(3, shape),
    "Cauchy": lambda generator, shape: generator.standard_cauchy(shape),
    "exponential": lambda generator, shape: generator.exponential(size=shape),
    "log-normal": lambda generator, shape: generator.lognormal(size=shape),
    "impulses": _impulses,
    "two levels": lambda generator, shape: (
        generator.normal(size=shape) + 10 * generator.integers(0, 2, shape)
    ),
    "Hamming weights": lambda generator, shape: generator.binomial(8, 0.5, shape).astype(np.int8),
    "counts": lambda generator, shape: generator.poisson(0.5, shape).astype(np.uint8),
    "half a code": lambda generator, shape: np.rint(generator.normal(0.3, 0.5, shape)).astype(np.int8),
    "low-pass": lambda generator, shape: signal.lfilter([0.4], [1, -0.9], generator.normal(size=shape)),
    "smooth": lambda generator, shape: 5 * ndimage.gaussian_filter1d(generator.normal(size=shape), 8),
    "random walk": lambda generator, shape: 0.1 * generator.normal(size=shape).cumsum(axis=1),
    "held": lambda generator, shape: generator.binomial(8, 0.5, shape)[:, np.arange(shape[1]) // 32].astype(
        np.int8
    ),
    "volts": lambda generator, shape: 1.2 + 0.39 * np.rint(generator.normal(size=shape)),
    "codes less their mean": lambda generator, shape: signal.detrend(
        np.rint(generator.normal(size=shape)), type="constant"
    ),
    "hum": _hum,
    "offsets": lambda generator, shape: generator.normal(size=shape) + generator.normal(0, 3, (shape[0], 1)),
    "gains": lambda generator, shape: (
        generator.normal(size=shape) * generator.lognormal(0, 0.4, (shape[0], 1))
    ),
    "uneven": lambda generator, shape: generator.normal(size=shape) * generator.lognormal(size=shape[1]),
    "drift": lambda generator, shape: generator.normal(size=shape) + np.linspace(0, 5, shape[0])[:, None],
}


def recording(count=1000, samples=600, leak=3.0, seed=0, noise="Gaussian"):
    """A pattern far below mid-scale in noise of 2 codes, whose sample 300 leaks by `leak` deviations."""
    generator = np.random.default_rng(seed)
    labels = generator.permutation(np.arange(count) % 2)
    traces = 2.0 * NOISES[noise](generator, (count, samples)) + generator.normal(-300, 20, samples)
    traces[:, min(300, samples - 1)] += 2 * leak * labels
    return traces, labels


def cut(traces, lengths, **metadata):
    """With padding that would spoil any test that read it."""
    padded = np.where(np.arange(traces.shape[1]) < np.asarray(lengths)[:, None], traces, np.nan)
    return TraceSet(padded, np.asarray(lengths, np.int64), metadata=metadata)


def shifted(traces, most, seed=0):
    shifts = np.random.default_rng(seed).integers(-most, most + 1, len(traces))
    return np.array([np.roll(trace, shift) for trace, shift in zip(traces, shifts, strict=True)])


def zero(traces, rows):
    traces[rows] = 0


def burst(traces, rows):
    traces[rows, 280:330] += np.random.default_rng(1).normal(0, 300, (len(rows), 50))


def overrange(traces, rows):
    traces[rows, 300] = 9.9e37


def loose_probe(traces, rows):
    traces[rows] = np.random.default_rng(1).normal(0, 2, (len(rows), traces.shape[1]))


def dropout(traces, rows):
    traces[rows, 250:] = 0


def jump(traces, rows):
    traces[rows] += 200


def stale(traces, rows):
    for row in np.sort(rows):
        traces[row] = traces[row - 1]


def spike(traces, rows):
    traces[rows, 300] += 2000


FAULTS = [zero, burst, overrange, loose_probe, dropout, jump, stale, spike]
