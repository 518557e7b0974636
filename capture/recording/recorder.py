"""The capture loop: runs a campaign on a bench and stores its traces."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from leaklab.firmware import CLOCK_HZ
from leaklab.traces import InputError, Progress, TraceWriter, check_output
from leaklab.traces.errors import NO_ROOM, writing
from leaklab.traces.store.attributes import OPERATION_CYCLES

from ..bench import Bench
from ..board import Board
from ..errors import BenchError, NoTriggerError
from ..schemes.operation import Operation
from ..simulator import SimulatorBench
from .annotations import require_simulator
from .campaign import Campaign
from .captured import Captured, capture_one
from .duration import operation_cycles
from .parallel import ordered_map
from .remote import Map, capture_remotely
from .runs import run_trial, samples_in

_log = logging.getLogger(__name__)


def settle(campaign: Campaign, bench: Bench) -> tuple[Campaign, int]:
    """Program the bench, and return the campaign with its rate fixed and the samples to expect of a trace."""
    bench.program(campaign.subject.image)

    def cycles_of(campaign: Campaign) -> int:
        return run_trial(bench, campaign.trial(0)).cycles or 0

    if isinstance(bench, Board):
        campaign, cycles = bench.cover(campaign, cycles_of)
    elif campaign.window.stop is not None:
        return campaign, campaign.window.stop - campaign.window.start
    else:
        cycles = cycles_of(campaign)
        campaign = campaign.fitted_to(cycles)
    return campaign, max(1, samples_in(campaign.window, cycles, campaign.samples_per_cycle or 1))


def capture(
    campaign: Campaign,
    bench: Bench,
    out: Path,
    *,
    resume: bool = False,
    force: bool = False,
    map: Map | None = None,
    progress: Progress | None = None,
) -> None:
    """Record the campaign into `out`. With `resume`, only the traces that the file lacks.

    `map` runs a simulated capture's jobs elsewhere, such as on a cluster.
    """
    if out.suffix.lower() not in (".h5", ".hdf5"):
        raise InputError(f"a capture is stored as HDF5: end {out} in .h5, and `convert` it afterwards")
    check_output(out, force or resume)
    if campaign.annotate:
        require_simulator(bench, "annotating")
    if map and not isinstance(bench, SimulatorBench):
        raise InputError("only a simulated capture can be spread over a cluster")
    try:
        campaign, expected = settle(campaign, bench)
        attributes = {"source": bench.source, **campaign.describe(), "bench": bench.settings()}
        clock_hz = bench.clock_hz if isinstance(bench, Board) else CLOCK_HZ
        attributes["sample_rate"] = clock_hz * attributes["samples_per_cycle"]
        partly = isinstance(campaign.subject, Operation) or (
            campaign.window.stop and bench.source == "simulated"
        )
        if campaign.plan.has_classes and partly and (cycles := operation_cycles(campaign)):
            attributes[OPERATION_CYCLES] = cycles
        writer = TraceWriter(out, attributes, force=force, resume=resume)
        with _telling_what_is_stored(writer, campaign.traces), writer, _spooling(out):
            _check_count(writer, campaign.traces, force)
            _fill(writer, campaign, bench, _Meter(len(writer), campaign.traces, expected, progress), map)
    except NoTriggerError:
        if campaign.span.iterations and bench.source == "simulated":
            raise InputError(
                f"the iterations {campaign.span.iterations} lie past the end of the loop"
            ) from None
        raise


def _check_count(writer: TraceWriter, wanted: int, force: bool) -> None:
    """Fewer traces than were planned make a finished file, which the gate trusts: never by an oversight."""
    stored, planned = len(writer), writer.planned_before or 0
    if stored > wanted:
        raise InputError(f"{writer.path} already has {stored:,} traces, more than the {wanted:,} asked for")
    if wanted >= planned:
        return
    unfinished = f"{writer.path} has {stored:,} of {planned:,} traces; resume it with --traces {planned}"
    if wanted == 1:  # which is also what no count at all means
        raise InputError(unfinished)
    if wanted == stored and not force:
        raise InputError(f"{unfinished}, or add --force to call it finished as it is")
    _log.warning("%s was planned with %s traces, and now ends at %s", writer.path, planned, wanted)


@contextmanager
def _spooling(out: Path) -> Iterator[None]:
    """A long trace waits in a nameless file beside `out`. Other system errors are the bench's."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        with writing(out):
            raise


@contextmanager
def _telling_what_is_stored(writer: TraceWriter, planned: int) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, BenchError, OSError) as error:
        if not len(writer):
            error.add_note("No trace was stored")
        elif "--resume" not in str(error):
            error.add_note(
                f"{len(writer):,} of {planned:,} traces are stored in {writer.path}; "
                "run the same command with --resume to go on"
            )
        raise


class _Meter:
    """Counts the samples of all workers for the progress report, and stops the workers once it is closed."""

    def __init__(self, stored: int, traces: int, samples: int, progress: Progress | None) -> None:
        self.samples = samples
        self._done, self._total = stored * samples, traces * samples
        self._progress = progress or (lambda done, total: None)
        self._lock = threading.Lock()
        self._closed = False

    def add(self, samples: int) -> None:
        with self._lock:
            if self._closed:
                raise InterruptedError
            self._done += samples
            self._progress(min(self._done, self._total), self._total)

    def complete(self) -> None:
        self.add(self._total)

    def close(self) -> None:
        with self._lock:
            self._closed = True


def _fill(writer: TraceWriter, campaign: Campaign, bench: Bench, meter: _Meter, map: Map | None) -> None:
    indices = range(len(writer), campaign.traces)
    if map and isinstance(bench, SimulatorBench):
        results = capture_remotely(campaign, bench, indices, meter.samples, map)
    else:
        one = partial(capture_one, campaign, bench, folder=writer.path.parent, on_block=meter.add)
        results = ordered_map(one, indices, bench.workers)
    began = reported = time.monotonic()
    with closing(meter), closing(results):
        for index, captured in zip(indices, results, strict=True):
            _check_window(campaign, captured, index)
            writer.append(captured.blocks(), captured.metadata)
            if map:
                meter.add(captured.samples)
            now = time.monotonic()
            pause = min(max(now - began, 1) / 2, 30)  # twice a second, slowing to twice a minute
            if now - reported >= pause:
                _log.info("stored %s of %s traces", f"{len(writer):,}", f"{campaign.traces:,}")
                reported = now
        meter.complete()


def _check_window(campaign: Campaign, captured: Captured, index: int) -> None:
    """The first run must fill the window. A later one may end sooner: that is a timing leak, to be kept."""
    window = campaign.window
    least = window.stop - window.start if window.stop and index == 0 else 1
    if captured.samples < least:
        length = int(captured.metadata["cycles"] * (campaign.samples_per_cycle or 1))
        raise InputError(
            f"the window {window} runs past the end of phase {campaign.span.phase}, "
            f"which has {length} samples in trace {index}"
        )
