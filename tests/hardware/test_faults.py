"""The faults of real benches. Each ends in a retry or a clear error, and never in a stored bad trace."""

import threading
from dataclasses import dataclass

import numpy as np
import pytest

from leaklab import execute, open_bench, open_traces, prepare, record
from leaklab.capture import Acquisition, BenchError, Device, Span, trace_of
from leaklab.capture.errors import BadTraceError, DisconnectedError, NoTriggerError, WrongResultError
from leaklab.capture.protocol.device import Field
from leaklab.capture.protocol.simpleserial import LinkError, RefusedError, SimpleSerial
from leaklab.traces import Window
from tests.hardware.benches import bench_on, is_true, trial_of, truth
from tests.hardware.standins.target import IDLE_CODE

ALWAYS = 1000

# A model, and a window that takes it through its buffer or through a stream.
BUFFERED = [("lite", 20_000), ("husky", 20_000), ("nano", 20_000)]
STREAMED = [("pro", 150_000), ("husky", 150_000)]


@pytest.fixture
def run(bus, rsa, tmp_path):
    """Capture three traces, and let `fault(scope)` strike after the first."""

    class Run:
        out = tmp_path / "t.h5"

        def start(self, model, samples, **changes):
            self.scope, self.bench = bench_on(bus, model, rsa, **changes)
            self.samples = samples
            return self

        def capture(self, fault=None, resume=False):
            def progress(done, total):
                if fault and done == self.samples:
                    fault(self.scope)

            options = {"plan": "input", "window": f"0:{self.samples}", "resume": resume}
            record(rsa, self.out, traces=3, bench=self.bench, progress=progress, **options).close()

        def stored(self):
            """How many traces the file has, all of them good."""
            assert not any(type(each).__name__.startswith("Stream") for each in threading.enumerate())
            with open_traces(self.out) as traces:
                assert is_true(traces, rsa, part=slice(self.samples))
                assert set(traces.metadata["cycles"]) == {len(truth(rsa, trial_of(rsa)))}
                return len(traces)

    return Run().start


def setting(name, value):
    return lambda scope: setattr(scope, name, value)


@pytest.mark.parametrize(
    ("model", "phase"), [("lite", "unblind"), ("nano", "unblind"), ("pro", "all"), ("husky", "all")]
)
def test_an_operation_longer_than_the_default_time_outs(bus, model, phase):
    slow = prepare(bits=512)
    _, bench = bench_on(bus, model, slow, retries=0)
    trial, began = trial_of(slow, Span(phase)), bus.clock.now
    window = Window(15_000_000, 15_200_000) if phase == "all" else Window(0, 2000)
    trace = trace_of(bench, trial, Acquisition(window))
    assert bus.clock.now - began > 2.1
    assert (
        len(trace) == window.stop - window.start
        and trace.min() > IDLE_CODE << bench.settings()["adc_bits"] >> 10
    )


def test_an_operation_longer_than_our_time_out(bus, rsa):
    _, bench = bench_on(bus, "lite", rsa, run_timeout=0.03)
    with pytest.raises(LinkError, match="raise run_timeout"):
        execute(rsa, bench)


@pytest.mark.parametrize(("model", "samples"), BUFFERED + STREAMED)
def test_a_missed_trigger(run, caplog, model, samples):
    run = run(model, samples)
    with pytest.raises(NoTriggerError, match="GPIO4"):
        run.capture(setting("missed_triggers", 4))
    assert (run.stored(), run.scope.missed_triggers) == (1, 0)
    caplog.clear()
    run.scope.missed_triggers = 2
    run.capture(resume=True)
    assert run.stored() == 3
    assert caplog.text.count("trying again") == 2


def test_the_scope_alone_gives_plausible_junk_for_a_missed_trigger(bus, vendor):
    """The control: the stand-in has the trap."""
    bus.plug("lite")
    scope = vendor.scope()
    scope.default_setup(verbose=False)
    scope.arm()
    assert scope.capture() is True
    assert len(scope.get_last_trace(as_int=True)) == 5000


@pytest.mark.parametrize(("model", "samples", "times"), [("lite", 30_000, ALWAYS), ("pro", 150_000, 2)])
def test_a_stale_trigger_count(run, model, samples, times):
    run = run(model, samples, retries=0)
    run.capture(setting("stale_counts", times))
    assert run.stored() == 3 and run.scope.stale_counts < times


def test_a_stale_trigger_count_that_a_stream_cannot_allow_for(run):
    run = run("pro", 150_000)
    with pytest.raises(BadTraceError, match="stale"):
        run.capture(setting("stale_counts", ALWAYS))
    assert run.stored() == 1


def test_more_samples_than_the_buffer_holds(run):
    run = run("lite", 60_000, retries=0)
    run.capture()
    assert run.stored() == 3
    assert run.scope.target.runs == 1 + 3 * 3


def test_a_device_with_a_smaller_buffer_than_its_model(bus, short):
    scope = bus.plug("lite", short.image)
    scope.depth = 9000
    bench = open_bench("chipwhisperer", retries=0)
    bench.program(short.image)
    assert np.array_equal(trace_of(bench, trial_of(short), Acquisition()), truth(short, trial_of(short)))


@pytest.mark.parametrize("firmware", [(0, 65, 0), (0, 11, 0)])
def test_an_input_over_64_bytes(bus, firmware):
    """Old scope firmware has smaller serial queues, and cannot say how full they are."""
    large = prepare(bits=2048, op="public")
    bus.plug("lite", large.image).firmware = firmware
    bench = open_bench("chipwhisperer", retries=0)
    assert execute(large, bench).value == pow(large.fixed_case(0).input, large.key.e, large.key.n)
    with pytest.raises(RefusedError, match="bad length"):  # so it arrived whole, and with a good CRC
        SimpleSerial(bench).request(ord("l"), 1, bytes(range(1, 250)))


def test_a_reply_that_overruns_the_serial_buffer(bus, short):
    scope, bench = bench_on(bus, "lite", short)
    scope.target.on_reply = lambda reply: reply * 30
    SimpleSerial(bench).send(ord("v"))
    bus.clock.sleep(1)
    with pytest.raises(LinkError, match="serial buffer"):
        bench.read()


@pytest.mark.parametrize(("model", "samples"), STREAMED)
def test_a_stream_overflow_that_is_only_logged(run, model, samples):
    run = run(model, samples, retries=1)
    with pytest.raises(BadTraceError, match="overflow"):
        run.capture(setting("overflows", 2))
    assert run.stored() == 1
    run.scope.overflows = 1
    run.capture(resume=True)
    assert (run.stored(), run.scope.overflows) == (3, 0)


def test_a_pro_that_hides_an_overflow_in_a_whole_transfer(run):
    """Then the flag is the only sign. On one that stops reading, it rises after good streams too."""
    run = run("pro", 150_000, retries=1)
    run.scope.drains = True
    with pytest.raises(BadTraceError, match="overflow"):
        run.capture(setting("overflows", 2))
    assert run.stored() == 1


def test_a_serial_port_that_sends_nothing(bus, run):
    run, bus.clock.limit = run("lite", 20_000, retries=0), 20
    with pytest.raises(LinkError, match="does not send"):
        run.capture(setting("jammed", True))
    assert run.stored() == 1


@pytest.mark.parametrize("model", ["lite", "husky"])
def test_an_adc_clock_that_stops_while_the_scope_is_armed(bus, run, model):
    """The package would force triggers for ever."""

    def stop(scope):
        scope.target.on_run = lambda pulse: setattr(scope, "adc_runs", False)

    run, bus.clock.limit = run(model, 20_000), 60
    with pytest.raises(NoTriggerError):
        run.capture(stop)
    assert run.stored() == 1


def test_a_nano_that_clips_gets_another_phase(run):
    run = run("nano", 20_000)
    run.scope.clipping_phases = 3
    run.capture()
    assert run.stored() == 3


def test_a_nano_keeps_its_phase_within_a_capture_and_is_not_told_of_a_gain(run):
    run = run("nano", 20_000)
    with pytest.raises(BadTraceError, match=r"clipped.*phase") as caught:
        run.capture(setting("clipping_phases", 1))
    assert "gain_db" not in str(caught.value) and "lower" not in str(caught.value)
    assert run.stored() == 1


def test_a_damaged_transfer(run):
    run = run("lite", 20_000)
    run.capture(setting("bad_transfers", 1))
    assert (run.stored(), run.scope.bad_transfers) == (3, 0)


@pytest.mark.parametrize("model", ["lite", "husky"])
def test_a_clock_that_loses_its_lock(run, model):
    run = run(model, 20_000)
    with pytest.raises(BenchError, match="will not lock"):
        run.capture(setting("locked", False))
    assert run.stored() == 1


@pytest.mark.parametrize("model", ["lite", "husky"])
def test_clipping(bus, short, tmp_path, model):
    _, bench = bench_on(bus, model, short, gain_db=34)
    with pytest.raises(BadTraceError, match=r"clipped.*lower the gain"):
        record(short, tmp_path / "t.h5", bench=bench)
    assert not (tmp_path / "t.h5").exists()
    assert execute(short, bench).cycles  # which needs no samples
    with record(
        short, tmp_path / "t.h5", bench=open_bench("chipwhisperer", gain_db=34, clipping=1)
    ) as traces:
        assert np.max(traces.trace(0)) + 1 == 2 ** traces.attributes["bench"]["adc_bits"]


@pytest.mark.parametrize("direction", ["on_request", "on_reply"])
@pytest.mark.parametrize("frame", range(4))  # key, value, run and fetch, whichever way it goes
def test_a_bad_crc(run, caplog, direction, frame):
    passed = []

    def damage(data):
        passed.append(data)
        return data[:-2] + bytes([data[-2] ^ 1 or 2]) + data[-1:] if len(passed) == frame + 1 else data

    run = run("husky", 150_000)
    run.capture(lambda scope: setattr(scope.target, direction, damage))
    assert run.stored() == 3
    assert caplog.text.count("trying again") == 1


def test_a_bad_crc_every_time(run):
    run = run("lite", 20_000)
    with pytest.raises(LinkError, match="bad CRC") as caught:
        run.capture(lambda scope: setattr(scope.target, "on_reply", lambda reply: b"\3e\1\2\xea\0"))
    assert run.stored() == 1
    assert "tried 4 times" in caught.value.__notes__[0]


@pytest.mark.parametrize("times", [1, ALWAYS])
def test_a_wrong_result(run, rsa, times):
    left = [times]

    def spoil(pulse):
        if left[0]:
            left[0] -= 1
            Device(run.scope.target.sim).load(Field.VALUE, b"wrong")

    run = run("lite", 20_000)
    if times == 1:
        run.capture(lambda scope: setattr(scope.target, "on_run", spoil))
        assert (run.stored(), left) == (3, [0])
    else:
        with pytest.raises(WrongResultError):
            run.capture(lambda scope: setattr(scope.target, "on_run", spoil))
        assert (run.stored(), left) == (1, [ALWAYS - 4])


def test_a_chip_that_lost_its_program_gets_it_again(run):
    run = run("lite", 20_000)
    run.capture(lambda scope: scope.target.flash(lambda at, size: b""))
    assert run.stored() == 3


@pytest.mark.parametrize(("model", "samples"), BUFFERED + STREAMED)
def test_the_usb_cable_pulled_mid_run(run, model, samples):
    def pull(scope):
        scope.target.on_run = lambda pulse: setattr(scope, "plugged", False)

    run = run(model, samples)
    with pytest.raises(DisconnectedError, match="USB cable") as caught:
        run.capture(pull)
    assert "1 of 3 traces are stored" in caught.value.__notes__[-1]
    assert run.stored() == 1
    run.scope.plugged, run.scope.target.on_run = True, None
    run.capture(resume=True)
    assert run.stored() == 3


@pytest.mark.parametrize(("model", "samples"), [("lite", 20_000), ("pro", 150_000)])
def test_the_target_cable_pulled_mid_run(bus, run, model, samples):
    def pull(scope):
        scope.target.on_run = lambda pulse: setattr(scope.target, "connected", False)

    run = run(model, samples)
    with pytest.raises(BenchError, match="20-pin"):
        run.capture(pull)
    assert run.stored() == 1
    assert bus.clock.now < 20


@pytest.mark.parametrize(("model", "samples"), STREAMED)
def test_ctrl_c_ends_the_stream(run, model, samples):
    def interrupt(data):
        if data[1:2] == b"x":
            raise KeyboardInterrupt
        return data

    run = run(model, samples)
    with pytest.raises(KeyboardInterrupt):
        run.capture(lambda scope: setattr(scope.target, "on_request", interrupt))
    assert run.stored() == 1
    run.scope.target.on_request = None
    run.capture(resume=True)
    assert run.stored() == 3


def test_the_run_after_ctrl_c_does_not_read_the_old_answer(run):
    def interrupt(pulse):
        def once():
            run.scope.clock.on_sleep.remove(once)
            raise KeyboardInterrupt

        run.scope.target.on_run = None
        run.scope.clock.on_sleep.append(once)

    run = run("lite", 20_000, retries=0)
    with pytest.raises(KeyboardInterrupt):
        run.capture(lambda scope: setattr(scope.target, "on_run", interrupt))
    run.capture(resume=True)
    assert run.stored() == 3


@dataclass(frozen=True)
class Bare:
    """A subject, and its trial, with the least to do: one command, on whatever is in the target's RAM."""

    image: object
    input: bytes = b""
    output_bytes = 1

    def describe(self, secrets=False):
        return {}

    def trial(self, plan, span, seed, index):
        return Bare(self.image, index.to_bytes(2))

    def prepare(self, bench):
        pass

    def start(self, bench):
        Device(bench).start(Span("unblind"))

    def finish(self, bench):
        Device(bench).wait()
        return self.input[1:]


def test_more_than_10_000_traces(bus, short, tmp_path):
    """The vendor's projects start a new segment there."""
    _, bench = bench_on(bus, "nano", short, retries=0)
    execute(short, bench)
    with record(Bare(short.image), tmp_path / "t.h5", traces=10_010, window="0:50", bench=bench) as traces:
        assert len(traces) == 10_010 and set(traces.lengths) == {50}
        assert [int.from_bytes(bytes(row)) for row in traces.metadata["input"]] == list(range(10_010))
        assert np.min(traces.trace(10_009)) > IDLE_CODE >> 2
