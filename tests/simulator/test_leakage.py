import math
import tomllib

import numpy as np
import pytest
from pydantic import ValidationError
from scipy import signal, stats

from leaklab.capture import Acquisition, LeakageModel
from leaklab.capture.simulator import FEATURES, Levels, _native
from leaklab.capture.simulator.recording import Recording
from leaklab.firmware import Spec
from leaklab.traces import InputError, Window
from tests.simulator.programs import WORKER, assemble, bench_for, compile_c, rsa_trial, trace

# Nothing between the power of a cycle and its sample.
BARE = {"noise": 0, "bandwidth": 100, "offset": 0}
NO_WEIGHTS = dict.fromkeys(["register_distance", "data_weight", "data_distance", "address_distance"], 0)
NO_LEVELS = Levels(**dict.fromkeys(Levels.model_fields, 0))


def worker(target="cw308-xmega", **model):
    return bench_for(compile_c(target, WORKER), LeakageModel(**model))


def samples_of(target, text, **model):
    stack = "" if target == "cw308-xmega" else "mov #0x2000, sp;"
    halt = "rjmp .-2" if target == "cw308-xmega" else "9: jmp 9b"
    image = assemble(target, f"{stack} {halt}; f: {text}; ret".replace(";", "\n"))
    bench = bench_for(image, LeakageModel(**BARE | {"gain": 1} | model))
    bench.arm(Acquisition())
    bench.begin_call("f")
    return np.concatenate(list(bench.samples())).tolist()


AVR = "ldi r18, 0x0f; ldi r19, 0x37; sts 0x2003, r18; lds r19, 0x2003; sts 0x2104, r19; mul r18, r19; nop"
MSP = "mov #0x0f0f, r12; mov r12, &0x1c06; add &0x1c06, r12; mov r12, &0x4c8; nop"


@pytest.mark.parametrize(
    ("target", "text", "term", "expected"),
    [
        ("cw308-xmega", AVR, "register_distance", [4, 5, 0, 0, 0, 0, 3, 0, 0, 0, 4, 0]),
        ("cw308-xmega", AVR, "data_weight", [0, 0, 0, 4, 0, 0, 4, 0, 4, 0, 0, 0]),
        ("cw308-xmega", AVR, "data_distance", [0, 0, 0, 4, 0, 0, 0, 0, 0, 0, 0, 0]),
        ("cw308-xmega", AVR, "address_distance", [0, 0, 0, 3, 0, 0, 0, 0, 4, 0, 0, 0]),
        ("cw308-msp430", MSP, "register_distance", [0, 8, 0, 0, 0, 0, 0, 4, 0, 0, 0, 0]),
        ("cw308-msp430", MSP, "data_weight", [0, 0, 0, 0, 8, 0, 0, 8, 0, 0, 8, 0]),
        ("cw308-msp430", MSP, "data_distance", [0, 0, 0, 0, 8, 0, 0, 0, 0, 0, 4, 0]),
        ("cw308-msp430", MSP, "address_distance", [0, 0, 0, 0, 5, 0, 0, 0, 0, 0, 7, 0]),
    ],
)
def test_each_term_counts_its_bits(target, text, term, expected):
    assert samples_of(target, text, levels=NO_LEVELS, **NO_WEIGHTS | {term: 1})[:12] == expected


def test_each_activity_has_its_level():
    levels = Levels(idle=1, alu=2, branch=3, multiply=4, load=5, store=6)
    avr, msp = (
        samples_of(*case, levels=levels, **NO_WEIGHTS)
        for case in (("cw308-xmega", AVR), ("cw308-msp430", MSP))
    )
    assert avr == [2, 2, 2, 6, 2, 2, 5, 2, 6, 4, 4, 1, 5, 5, 5, 3, 3]
    assert msp == [2, 2, 2, 2, 6, 2, 2, 5, 2, 2, 4, 1, 3, 5, 3, 3]


@pytest.mark.parametrize("rate", [1, 4])
@pytest.mark.parametrize("bandwidth", [0.02, 0.25])
def test_the_filter_is_a_single_pole(rate, bandwidth):
    power = trace(worker(**BARE)).repeat(rate)
    pole = math.exp(-2 * math.pi * bandwidth / rate)
    expected = signal.lfilter([1 - pole], [1, -pole], power)
    found = trace(worker(**BARE | {"bandwidth": bandwidth}), samples_per_cycle=rate)
    assert np.abs(found - expected)[300:].max() < 0.8


@pytest.mark.parametrize("cycles", [7, 5000])
def test_a_slow_sample_is_the_mean_of_its_cycles(cycles):
    bench = worker(**BARE)
    power = trace(bench, b"\x10")
    means = power[: len(power) // cycles * cycles].reshape(-1, cycles).mean(axis=1)
    assert np.abs(trace(bench, b"\x10", samples_per_cycle=1 / cycles) - means).max() <= 0.51


def test_noise_is_white_and_gaussian_and_follows_the_seed():
    bench = worker(levels=NO_LEVELS, **NO_WEIGHTS, noise=80, gain=1, offset=512)
    first, again, other = (trace(bench, b"\xff", seed=seed) - 512.0 for seed in (1, 1, 2))
    error = 5 / math.sqrt(len(first))
    assert np.array_equal(first, again)
    assert abs(first.mean()) < 80 * error
    assert first.std() == pytest.approx(80, rel=error)
    edges = np.arange(-320, 321, 8) + 0.5
    observed = np.bincount(np.searchsorted(edges, first))
    assert (
        stats.chisquare(observed, np.diff([0, *stats.norm.cdf(edges, 0, 80), 1]) * len(first)).pvalue > 1e-4
    )
    for lag in (1, 2, 16, 1024, 2048):
        assert abs(np.corrcoef(first[lag:], first[:-lag])[0, 1]) < error
        assert abs(np.corrcoef(first[lag:] ** 2, first[:-lag] ** 2)[0, 1]) < error
    assert abs(np.corrcoef(first, other)[0, 1]) < error


@pytest.mark.parametrize("rate", [1, 3, 1 / 10])
def test_a_window_is_a_slice_of_the_whole_trace(board, rate):
    bench = worker(board, jitter=30, bandwidth=0.05)
    settings = {"samples_per_cycle": rate, "seed": 2**64 - 1}
    whole = trace(bench, b"\x10", **settings)
    for start, stop in ((0, 1), (1, 50), (2047, 2049), (4001, 7000), (len(whole) - 5, None), (10**17, None)):
        assert np.array_equal(
            trace(bench, b"\x10", window=Window(start, stop), **settings), whole[start:stop]
        )


def test_jitter_delays_the_start():
    whole, late = trace(worker(**BARE)), worker(**BARE, jitter=3)
    traces = [trace(late, seed=seed) for seed in range(30)]
    assert {len(whole) - len(each) for each in traces} == {0, 1, 2, 3}
    assert all(np.array_equal(each, whole[-len(each) :]) for each in traces)


def test_the_adc_clips():
    samples = trace(worker(gain=100, offset=-1500))
    assert (samples.min(), samples.max()) == (0, 1023)


def test_the_classic_model_does_not_clip(board):
    image, trial = rsa_trial(Spec(target=board))
    bench = bench_for(image)
    trial.prepare(bench)
    bench.arm(Acquisition())
    trial.start(bench)
    samples = np.concatenate(list(bench.samples()))
    assert samples.min() > 0
    assert samples.max() < 1023


@pytest.mark.parametrize("rate", [1, 2, 1 / 3])
@pytest.mark.parametrize("model", [{}, {"data_weight": 0, "register_distance": 40, "gain": 1}])
def test_every_instruction_set_gives_the_same_samples(board, rate, model):
    bench = worker(board, **model)
    expected = trace(bench, b"\x20", samples_per_cycle=rate)
    bench.write(b"\x20")
    assert bench.machine.run(10**6) == _native.Stop.rise
    for n in range(len(_native.INSTRUCTION_SETS)):
        scope = Recording(bench.model, Acquisition(samples_per_cycle=rate)).scope(bench.cycles, n)
        assert np.array_equal(scope.record(bench.machine.fork(), 10**6), expected)


def features_of(bench, acquisition):
    bench = bench.fork()
    bench.write(b"\x10")
    assert bench.machine.run(10**6) == _native.Stop.rise
    return Recording(bench.model, acquisition).features(bench.cycles).record(bench.machine, 10**6)


@pytest.mark.parametrize("rate", [1, 4])
def test_samples_are_the_filtered_sum_of_weighted_features(board, rate):
    levels = Levels(idle=3, alu=7.5, branch=11, multiply=19, load=23.25, store=29)
    weights = {"register_distance": 0.75, "data_weight": 1.5, "data_distance": 0.25, "address_distance": 2}
    bench = worker(board, levels=levels, **weights, noise=0, bandwidth=0.1, gain=5)
    features = features_of(bench, Acquisition())
    assert features.shape[1] == len(FEATURES)
    assert (features[:, : len(Levels.model_fields)].sum(axis=1) == 1).all()

    power = (features @ np.array(list(bench.model.weights().values()))).repeat(rate)
    pole = math.exp(-2 * math.pi * 0.1 / rate)
    filtered = signal.lfilter([1 - pole], [1, -pole], power - levels.alu) + levels.alu
    found = trace(bench, b"\x10", samples_per_cycle=rate)
    assert len(found) == len(power) > 4000
    assert np.abs(found - (5 * filtered + 128)).max() < 0.7  # rounding, and the filter's tail
    assert np.array_equal(features_of(bench, Acquisition(Window(2000, 2100))), features[2000:2100])


def test_the_address_weight_is_that_of_the_address_in_the_path(board):
    bench = worker(board)
    weights = features_of(bench, Acquisition())[:, FEATURES.index("address_weight")]
    bench.arm(Acquisition())
    bench.write(b"\x10")
    addresses = np.concatenate([block.data for block in bench.path()]).tolist()
    assert weights.any()
    assert weights.tolist() == [0 if each == _native.NO_ADDRESS else each.bit_count() for each in addresses]


def test_a_model_reads_from_toml():
    model = LeakageModel(**tomllib.loads("noise = 4\n[levels]\nload = 30"))
    assert (model.noise, model.levels.load, model.levels.alu) == (4, 30, Levels().alu)


@pytest.mark.parametrize("fields", [{"nois": 1}, {"noise": -1}, {"gain": math.nan}, {"levels": {"ld": 1}}])
def test_bad_models_are_refused(fields):
    with pytest.raises(ValidationError):
        LeakageModel(**fields)


@pytest.mark.parametrize("rate", [0, -1, 1.5, 0.3, 1000, math.nan])
def test_odd_rates_are_refused(rate):
    with pytest.raises(InputError, match="samples a cycle"):
        worker().arm(Acquisition(samples_per_cycle=rate))
