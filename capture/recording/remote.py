"""Simulated capture in other processes: each job carries all that its traces depend on."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..simulator import SimulatorBench
from .batches import Batches, capture_all, split
from .campaign import Campaign
from .captured import Captured, capture_one

# Like `map`, with results in order, wherever the jobs run.
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

_JOB_SAMPLES = 1 << 22
_JOB_TRACES = 32
_JOB_BATCHES = 8  # which take longer than a worker needs to set up


@dataclass(frozen=True)
class _Job:
    campaign: Campaign
    settings: dict[str, Any]  # of the bench
    cycle_limit: int
    indices: range


def _run(job: _Job) -> tuple[list[Captured], list[str]]:
    bench = SimulatorBench.like(job.settings, job.cycle_limit, workers=1)
    bench.program(job.campaign.subject.image)
    one = partial(capture_one, job.campaign, bench)
    captured = capture_all(Batches.of(job.campaign, bench), one, job.indices, bench.workers)
    return [each.in_memory() for each in captured], bench.unmodelled


def capture_remotely(
    campaign: Campaign, bench: SimulatorBench, indices: range, samples: int, map: Map, unmodelled: set[str]
) -> Generator[Captured, None, None]:
    """The traces `indices`, of about `samples` each, in order. What gets through joins `unmodelled`."""
    batches = Batches.of(campaign, bench)
    size = _JOB_BATCHES * batches.size if batches else max(1, min(_JOB_TRACES, _JOB_SAMPLES // samples))
    jobs = (_Job(campaign, bench.settings(), bench.cycle_limit, part) for part in split(indices, size))
    for captured, let_through in map(_run, jobs):
        unmodelled.update(let_through)
        yield from captured
