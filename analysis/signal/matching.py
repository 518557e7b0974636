"""Sliding a template along a signal. Each score has a value for every place at which the template fits."""

from typing import Any

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from .arrays import Floats

_DIRECT = 1 << 9  # places; at fewer, plain sums take less time than three transforms
_IN_BLOCKS = 1 << 16  # samples; past these, blocks keep the transforms of a short template in the cache


def products(signal: Floats, template: Floats) -> Floats:
    """The sums of products."""
    places = len(signal) - len(template) + 1
    if places < min(_DIRECT, len(template)):
        return np.correlate(signal, template)
    if len(signal) > max(_IN_BLOCKS, 8 * len(template)):
        size = 8 << len(template).bit_length()
        hop = size - len(template) + 1
        blocks = sliding_window_view(np.pad(signal, (0, -places % hop)), size)[::hop]
        return row_products(blocks, template).ravel()[:places]
    return row_products(signal, template)


def row_products(rows: Floats, templates: Floats) -> Floats:
    """Of each row with its own template, or with one for all."""
    size = scipy.fft.next_fast_len(rows.shape[-1], real=True)
    spectra = scipy.fft.rfft(rows, size) * scipy.fft.rfft(templates, size).conj()
    return scipy.fft.irfft(spectra, size)[..., : rows.shape[-1] - templates.shape[-1] + 1]


def window_sums(values: Floats, width: int) -> Floats:
    totals = np.cumsum(np.append(0, values), dtype=np.float64)
    return totals[width:] - totals[:-width]


def energies(signal: Floats, width: int) -> Floats:
    """The sum of squares of each window, about its own mean."""
    inside = slice(width // 2, len(signal) - (width - 1) // 2)
    mean, square = (uniform_filter1d(each, width)[inside] for each in (signal, signal**2))
    return width * np.maximum(square - mean**2, 0)


def correlations(signal: Floats, template: Floats, least_variance: float) -> Floats:
    """Pearson's r. A window is taken to vary by `least_variance` or more, so a flat one matches nothing."""
    template, width = template - template.mean(), len(template)
    energy = np.maximum(energies(signal, width), least_variance * width)
    scale = np.sqrt(energy * (template @ template))
    return products(signal, template) / np.where(scale > 0, scale, 1)


def distances(snippets: Floats, signal: Floats) -> Floats:
    """The mean squared difference of each of many short snippets from the signal, at each place."""
    windows = np.ascontiguousarray(sliding_window_view(signal, snippets.shape[1]).T)
    return ((snippets**2).sum(axis=1)[:, None] - 2 * snippets @ windows + (windows**2).sum(axis=0)) / len(
        windows
    )


def excerpt(trace: NDArray[Any], start: int, length: int) -> NDArray[np.float32]:
    """Where it overruns the trace, the nearest sample is repeated."""
    if 0 <= start <= len(trace) - length:
        return trace[start : start + length].astype(np.float32)
    return trace.take(np.arange(start, start + length), mode="clip").astype(np.float32)


def matches_near(trace: NDArray[Any], template: NDArray[Any], near: int, reach: int) -> Floats:
    """The products with the template less its mean, for each start from `near - reach` to `near + reach`."""
    centred = np.asarray(template - template.mean(), np.float32)
    return products(excerpt(trace, near - reach, len(template) + 2 * reach), centred)


def locate(trace: NDArray[Any], template: NDArray[Any], near: int, reach: int) -> int:
    """The best of those starts."""
    return near - reach + int(matches_near(trace, template, near, reach).argmax())
