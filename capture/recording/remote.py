"""Simulated capture in other processes: each job carries all that its traces depend on."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any

from ..simulator import LeakageModel, SimulatorBench
from .campaign import Campaign
from .captured import Captured, capture_one

# Like `map`, with results in order, wherever the jobs run.
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

_JOB_SAMPLES = 1 << 22
_JOB_TRACES = 32


@dataclass(frozen=True)
class _Job:
    campaign: Campaign
    model: LeakageModel
    cycle_limit: int
    indices: range


def _run(job: _Job) -> list[tuple[bytes, dict[str, Any]]]:
    bench = SimulatorBench(job.model, job.cycle_limit)
    bench.program(job.campaign.subject.image)
    captured = (capture_one(job.campaign, bench, index) for index in job.indices)
    return [(b"".join(block.tobytes() for block in each.blocks()), each.metadata) for each in captured]


def capture_remotely(
    campaign: Campaign, bench: SimulatorBench, indices: range, samples: int, map: Map
) -> Generator[Captured, None, None]:
    """The traces `indices`, of about `samples` each, in order."""
    size = max(1, min(_JOB_TRACES, _JOB_SAMPLES // samples))
    parts = (indices[first : first + size] for first in range(0, len(indices), size))
    for traces in map(_run, (_Job(campaign, bench.model, bench.cycle_limit, part) for part in parts)):
        yield from (Captured.of(content, metadata) for content, metadata in traces)
