"""Spoilt sets: with a leak in them they never pass, and what is merely noisy still does."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leaklab.analysis import tvla
from leaklab.traces import TraceSet
from tests.analysis.leakage.sets import FAULTS, NOISES, recording, shifted
from tests.analysis.statistics.oracle import noise


@pytest.mark.parametrize("kind", NOISES)
def test_unspoilt_noise_passes(kind):
    for seed, (counts, samples) in enumerate([((200, 200), 600), ((12, 12), 3000), ((50, 500), 4)]):
        generator = np.random.default_rng(seed)
        traces = NOISES[kind](generator, (sum(counts), samples))
        result = tvla(traces, generator.permutation(np.repeat([0, 1], counts)), order=1 + seed)
        assert result.verdict == "pass", result.summary()
        assert "--order" not in " ".join(result.notes)


@pytest.mark.parametrize("kind", NOISES)
def test_a_leak_shows_in_any_noise(kind):
    assert tvla(*recording(noise=kind, leak=5)).verdict == "leak"


@pytest.mark.parametrize("deviation", [0.3, 1, 2])
@pytest.mark.parametrize(
    "unit",
    [
        lambda codes: codes * 0.0039 + 1.2,
        lambda codes: (codes * 0.0039 + 1.2).astype(np.float32),
        lambda codes: np.round(codes / 256, 4),
    ],
)
def test_volts_are_judged_like_their_codes(unit, deviation):
    values, labels = noise(200, 900, deviation=deviation)
    generator = np.random.default_rng(1)
    codes = np.rint(values + generator.normal(0, 10, 900) + generator.normal(0, 2, (200, 1))).astype(np.int16)
    codes[17, 400:450] += 90
    for traces in (codes, unit(codes)):
        result = tvla(traces, labels)
        assert (result.verdict, result.left_out) == ("pass", (17,))


shares = st.sampled_from([0.002, 0.01, 0.05, 0.2, 0.45])


@settings(max_examples=120)
@given(
    seed=st.integers(0, 10**6),
    kind=st.sampled_from(list(NOISES)),
    leak=st.sampled_from(["narrow", "thin", "duration"]),
    faults=st.dictionaries(st.sampled_from(FAULTS), shares),
    short=st.none() | shares,
    clipped=st.sampled_from([0, 0, 0.02, 0.5, 0.95]),
    shift=st.sampled_from([0, 0, 1, 8, 100]),
    drift=st.sampled_from([0, 0, 3, 100]),
    in_turn=st.booleans(),
    dtype=st.sampled_from(["f8", "f4", "i2"]),
)
def test_no_mixture_of_spoiling_makes_a_leak_pass(
    seed, kind, leak, faults, short, clipped, shift, drift, in_turn, dtype
):
    generator = np.random.default_rng(seed)
    traces, labels = recording(400, leak=10 * (leak == "narrow"), seed=seed, noise=kind)
    cycles = np.full(400, 600)
    if leak == "thin":
        traces += np.quantile(np.abs(traces - np.median(traces, axis=0)), 0.8) * labels[:, None]
    elif leak == "duration":
        cycles[np.flatnonzero(labels)[: generator.integers(1, 9)]] += 40
    if in_turn:
        order = np.argsort(labels, kind="stable")
        traces, labels, cycles = traces[order], labels[order], cycles[order]
    traces = shifted(traces, shift, seed) + drift * np.linspace(0, 1, 400)[:, None]
    if clipped:
        traces = np.minimum(traces, np.quantile(traces, 1 - clipped))
    for fault, share in faults.items():
        fault(traces, generator.choice(400, 1 + int(400 * share), replace=False))
    if dtype == "i2":
        traces = np.rint(traces.clip(-32768, 32767))
    lengths = np.where(generator.random(400) < (short or 0), generator.integers(1, 600, 400), 600)
    result = tvla(TraceSet(traces.astype(dtype), lengths, metadata={"cycles": cycles}), labels)
    assert result.verdict != "pass"
    json.dumps(result.to_json(), allow_nan=False)
