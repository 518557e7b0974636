"""A simulated campaign as a set of traces with no file. Whatever is read of it is simulated then."""

from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import Progress, TraceSet
from leaklab.traces.samples import Lazy
from leaklab.traces.store.attributes import UNMODELLED

from ..errors import BenchError
from ..simulator import SimulatorBench
from .batches import Batches, capture_all
from .campaign import Campaign
from .captured import Captured, capture_one
from .settling import check_window, settle

# A test reads a set a few times, and a block of this many columns at a time. A longer trace would be
# simulated once more for each block.
_LONGEST = 1 << 16
# Testing a sample takes about as long as simulating this many cycles, which are then not worth a file.
_CYCLES_A_SAMPLE, _FREE_CYCLES = 8, 4096


def streamed(campaign: Campaign, bench: SimulatorBench, progress: Progress | None = None) -> TraceSet | None:
    """The traces that `capture` would store, with only the metadata that a test needs: labels and cycles.

    None if a file serves better, as the trials cannot run in batches or are too costly to run again.
    """
    bench.program(campaign.subject.image)
    batches = Batches.of(campaign, bench)
    if (
        not batches
        or batches.samples > _LONGEST
        or batches.cycles > _FREE_CYCLES + _CYCLES_A_SAMPLE * batches.samples
    ):
        return None
    settled = settle(campaign, bench)
    campaign = settled.campaign
    one = partial(capture_one, campaign, bench)

    # Every run is made once without its samples, so that all faults and lengths are known from the start.
    lengths, cycles, labels = np.zeros((3, campaign.traces), np.int64)
    done = 0
    with closing(capture_all(batches, one, range(campaign.traces), bench.workers, samples=False)) as results:
        for captured in map(Captured.in_memory, results):
            check_window(campaign, captured, done)
            rows = slice(done, done := done + len(captured))
            lengths[rows], cycles[rows] = captured.lengths, captured.metadata["cycles"]
            labels[rows] = captured.metadata.get("label", 0)
            if progress:
                progress(done, campaign.traces)

    def read(rows: slice, columns: slice) -> NDArray[Any]:
        block, done = np.zeros((rows.stop - rows.start, columns.stop - columns.start), np.int16), 0
        with closing(capture_all(batches, one, range(rows.start, rows.stop), bench.workers)) as results:
            for captured in results:
                if not np.array_equal(captured.lengths, lengths[rows][done : done + len(captured)]):
                    raise BenchError(
                        "a simulated run did not come out the same twice, which is leaklab's fault"
                    )
                part = captured.padded()[:, columns]
                block[done : done + len(part), : part.shape[1]] = part
                done += len(part)
        return block

    attributes = dict(settled.attributes)
    if let_through := sorted(bench.unmodelled):
        attributes[UNMODELLED] = let_through
    metadata = {"cycles": cycles, "label": labels} if campaign.plan.has_classes else {"cycles": cycles}
    samples = Lazy((campaign.traces, int(lengths.max())), np.dtype(np.int16), read)
    return TraceSet(samples, lengths, "simulated", metadata, attributes)
