"""A scope that the user hands over may be in any state. It gives true traces, and is given back as it was."""

from operator import attrgetter

import numpy as np
import pytest

from leaklab import InputError, execute, open_bench, record
from leaklab.capture import Acquisition, Campaign, Device, trace_of
from leaklab.capture.errors import BadTraceError, DisconnectedError
from leaklab.capture.protocol.device import Field
from leaklab.traces import Window
from tests.hardware.benches import is_true, kept, trial_of, truth

COMMON = {
    "gain.db": 20,
    "adc.samples": 1234,
    "adc.offset": 77,
    "adc.timeout": 0.001,
    "adc.basic_mode": "low",
    "io.tio1": "high_z",
    "io.tio2": "gpio_low",
    "io.tio4": "gpio_high",
    "io.nrst": "low",
    "io.pdic": "high",
    "io.target_pwr": False,
    "io.glitch_lp": True,
    "io.glitch_hp": True,
}
STATES = [
    ("lite", {**COMMON, "clock.clkgen_freq": 10e6, "io.hs2": None, "adc.presamples": 100}),
    ("lite", {"adc.decimate": 9, "adc.fifo_fill_mode": "segment", "trigger.triggers": "tio1 OR nrst"}),
    ("pro", {**COMMON, "adc.stream_mode": True, "trigger.module": "SAD", "io.hs2": "glitch"}),
    ("husky", {**COMMON, "adc.presamples": 100, "adc.segments": 3, "trigger.module": "edge_counter"}),
    ("husky", {"adc.decimate": 9, "adc.bits_per_sample": 8, "adc.test_mode": True, "io.hs2": "glitch"}),
    ("husky", {"ADS4128.mode": "test ramp", "adc.lo_gain_errors_disabled": True, "adc.stream_mode": True}),
    ("husky", {"adc.segment_cycles": 50, "adc.segment_cycle_counter_en": True}),
    ("husky", {"trigger.sequencer_enabled": True, "userio.mode": "target_debug_swd"}),
    ("nano", {"adc.samples": 7, "glitch.repeat": 5}),
]


@pytest.fixture
def set_up(bus, vendor, short):
    def plug(model):
        standin = bus.plug(model, short.image)
        standin.target.image = short.image
        scope = vendor.scope()
        scope.default_setup(*([] if model == "nano" else [False]))
        return standin, scope

    return plug


def change(scope, state):
    for path, value in state.items():
        part, name = path.split(".")
        setattr(getattr(scope, part), name, value)


def gives_true_traces(bench, model, operation, multiple=4):
    bench.program(operation.image)
    trial, bits = trial_of(operation), bench.settings()["adc_bits"]
    trace = trace_of(bench, trial, Acquisition(Window(0, 3000)))
    return np.array_equal(trace, truth(operation, trial, bits, multiple)[kept(model, multiple, 0, 3000)])


@pytest.mark.parametrize(("model", "state"), STATES)
def test_any_state(set_up, short, model, state):
    _, scope = set_up(model)
    change(scope, state)
    paths = [*state, "adc.samples"]
    before = attrgetter(*paths)(scope)
    with open_bench(scope, retries=0, programmer="none") as bench:
        assert gives_true_traces(bench, model, short, 1 if model == "nano" else 4)
    assert attrgetter(*paths)(scope) == before


def test_it_keeps_its_clock_and_the_users_serial_settings(set_up, vendor, short, tmp_path):
    standin, scope = set_up("lite")
    scope.clock.clkgen_freq = 10e6
    vendor.target(scope).baud = 9600
    with record(short, tmp_path / "t.h5", bench=scope) as traces:
        assert is_true(traces, short, part=kept("lite", 4), multiple=4)
        assert traces.attributes["sample_rate"] == pytest.approx(10e6, rel=0.01)
    assert (standin.baud, standin.multiple) == (9600, 4)


@pytest.mark.parametrize(
    ("model", "streamed"), [("lite", False), ("husky", False), ("pro", True), ("husky", True)]
)
def test_one_that_was_armed_and_never_read(set_up, short, model, streamed):
    """Arming it again does nothing, and its buffer still has the old samples."""
    _, scope = set_up(model)
    if streamed:
        scope.adc.stream_mode = True
    scope.arm()
    if not streamed:
        scope.sc.triggerNow()
    assert gives_true_traces(open_bench(scope, retries=0), model, short)


def test_one_that_is_changed_between_two_captures(set_up, short):
    _, scope = set_up("husky")
    with open_bench(scope, retries=0) as bench:
        assert gives_true_traces(bench, "husky", short)
        change(scope, {"adc.test_mode": True, "clock.clkgen_freq": 10e6, "clock.adc_mul": 2})
        assert gives_true_traces(bench, "husky", short, 2)
        assert bench.clock_hz == pytest.approx(10e6, rel=0.01)
    assert scope.adc.test_mode


@pytest.mark.parametrize("damaged", [0, 1])
def test_a_board_with_other_wiring_keeps_it(set_up, short, damaged):
    """Even if its first run fails for another reason."""
    standin, scope = set_up("lite")
    standin.target.sends, standin.target.receives, standin.target.triggers = 2, 1, 3
    change(scope, {"io.tio1": "serial_tx", "io.tio2": "serial_rx", "trigger.triggers": "tio3"})

    def damage(pulse):
        if standin.target.runs <= damaged:
            Device(standin.target.sim).load(Field.VALUE, b"wrong")

    standin.target.on_run = damage
    assert gives_true_traces(open_bench(scope, retries=damaged), "lite", short)


@pytest.mark.parametrize(
    "pins", [{"io.tio1": "serial_tx", "io.tio2": "serial_rx"}, {"trigger.triggers": "tio3"}]
)
def test_pins_that_do_not_suit_the_board_give_way_to_ours(set_up, short, caplog, pins):
    _, scope = set_up("lite")
    change(scope, pins)
    with open_bench(scope, retries=1, reply_timeout=0.1) as bench:
        assert gives_true_traces(bench, "lite", short) and gives_true_traces(bench, "lite", short)
    assert caplog.text.count("trying the usual pins") == 1
    assert all(attrgetter(path)(scope) == value for path, value in pins.items())


def test_a_husky_whose_multiple_was_cut_without_a_word(set_up, short):
    """Above 300 MHz the package takes a smaller multiple, and goes on reporting the one asked for."""
    _, scope = set_up("husky")
    scope.clock.adc_mul = 50
    assert execute(short, scope).cycles == execute(short).cycles


def test_a_target_with_its_own_clock(set_up, short):
    standin, scope = set_up("lite")
    scope.clock.adc_src = "extclk_x4"
    assert scope.clock.adc_freq == 0  # which the package remembers
    standin.target.own_hz = 7.37e6
    assert gives_true_traces(open_bench(scope, retries=0), "lite", short)


def test_a_nano_on_the_targets_clock_takes_one_sample_a_cycle(set_up, short):
    standin, scope = set_up("nano")
    standin.target.own_hz = 7.5e6
    change(scope, {"adc.clk_freq": 15e6, "adc.clk_src": "ext"})
    assert gives_true_traces(open_bench(scope, retries=0, programmer="none"), "nano", short, 1)


def test_the_largest_step_is_in_its_adc_clocks(set_up, short):
    _, scope = set_up("lite")
    campaign, _ = open_bench(scope).cover(Campaign(short), lambda campaign: 182_600_000)
    assert campaign.samples_per_cycle == 1 / 2039  # the largest prime up to 8,192 / 4


@pytest.mark.parametrize("model", ["lite", "husky", "nano"])
def test_one_that_was_never_set_up(bus, vendor, model):
    bus.plug(model)
    with pytest.raises(InputError, match="default_setup"):
        open_bench(vendor.scope())


@pytest.mark.parametrize("model", ["lite", "nano"])
def test_one_that_was_disconnected(set_up, model):
    _, scope = set_up(model)
    scope.dis()
    with pytest.raises(DisconnectedError, match="is not connected"):
        open_bench(scope)


def test_its_gain_is_its_own(set_up, short, caplog):
    _, scope = set_up("lite")
    scope.gain.db = 34
    bench = open_bench(scope, gain_db=20, retries=0)
    assert "keeps its own gain_db" in caplog.text
    with pytest.raises(BadTraceError, match=r"lower the gain \(scope.gain.db\)"):
        gives_true_traces(bench, "lite", short)
