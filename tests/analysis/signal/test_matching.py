"""Sliding matches, change points and key enumeration, each against a naive oracle."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from leaklab.analysis.keys.enumeration import cheapest_first
from leaklab.analysis.signal.changes import best_interval
from leaklab.analysis.signal.matching import correlations, locate, products


@pytest.mark.parametrize(("length", "width"), [(9, 9), (40, 31), (700, 16), (701, 33), (70_000, 5)])
def test_each_way_of_sliding_equals_the_formula(length, width):
    rng = np.random.default_rng(0)
    signal, template = rng.normal(3, 2, length), rng.normal(1, 1, width)
    windows = sliding_window_view(signal, width)
    np.testing.assert_allclose(products(signal, template), windows @ template, atol=1e-9)
    centred, own = windows - windows.mean(axis=1, keepdims=True), template - template.mean()
    pearson = centred @ own / np.linalg.norm(centred, axis=1) / np.linalg.norm(own)
    np.testing.assert_allclose(correlations(signal, template, 0), pearson, atol=1e-7)


def test_what_is_flat_matches_nothing():
    ramp = np.arange(8.0)
    assert not correlations(np.zeros(50), ramp, 0).any() and not correlations(ramp, np.ones(3), 0).any()
    assert np.abs(correlations(1e-9 * np.arange(50.0), ramp, 1e-3)).max() < 1e-6


@pytest.mark.parametrize("start", [0, 7, 450, 900])
def test_a_template_is_located_up_to_the_ends(start):
    trace = np.random.default_rng(0).integers(0, 1024, 1000).astype(np.int16)
    assert [locate(trace, trace[start : start + 100], start + off, 20) for off in (-20, 0, 20)] == [start] * 3


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=12))
def test_the_best_interval_has_the_largest_sum(gains):
    start, stop = best_interval(np.array(gains, float))
    assert sum(gains[start:stop]) == max(sum(gains[a:b]) for a, b in product(range(13), repeat=2))


@given(st.lists(st.lists(st.integers(0, 6), max_size=3), max_size=5))
def test_every_key_comes_once_and_the_cheapest_first(costs):
    places = [[(cost, (at, rank)) for rank, cost in enumerate(each)] for at, each in enumerate(costs)]
    found = list(cheapest_first((), places, lambda changes, change: (*changes, change)))
    options = ([None, *(change for _, change in place)] for place in places)
    assert sorted(map(sorted, found)) == sorted([*filter(None, each)] for each in product(*options))
    totals = [sum(costs[at][rank] for at, rank in changes) for changes in found]
    assert totals == sorted(totals)


@pytest.mark.parametrize("width", [1, 255, 256, 3000])
def test_a_long_signal_is_matched_in_blocks_without_seams(width):
    signal, template = np.split(np.random.default_rng(width).normal(size=70_001 + width), [70_001])
    np.testing.assert_allclose(products(signal, template), np.correlate(signal, template), atol=1e-9)
