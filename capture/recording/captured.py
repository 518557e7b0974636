"""Capturing one trace of a campaign."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from ..bench import Bench
from .annotations import operation_starts, require_simulator
from .campaign import Campaign
from .runs import run_trial

_SPOOL_BYTES = 4 << 20


@dataclass(frozen=True)
class Captured:
    """One finished trace. It waits in a spool, in memory or on disk, so that only whole traces are stored."""

    spool: IO[bytes]
    samples: int
    metadata: dict[str, Any]

    @classmethod
    def of(cls, content: bytes, metadata: dict[str, Any]) -> Self:
        return cls(io.BytesIO(content), len(content) // 2, metadata)

    def blocks(self) -> Iterator[NDArray[np.int16]]:
        with self.spool:
            self.spool.seek(0)
            while content := self.spool.read(_SPOOL_BYTES):
                yield np.frombuffer(content, np.int16)


def capture_one(
    campaign: Campaign,
    bench: Bench,
    index: int,
    folder: Path | None = None,
    on_block: Callable[[int], None] = lambda samples: None,
) -> Captured:
    """Trace number `index`, from a bench that has the subject's image. A long one is spooled in `folder`."""
    trial, acquisition = campaign.trial(index), campaign.acquisition(index)
    spool = SpooledTemporaryFile(_SPOOL_BYTES, dir=str(folder) if folder else None)  # noqa: SIM115

    def keep(block: NDArray[np.int16]) -> None:
        spool.write(block.tobytes())
        on_block(len(block))

    run = run_trial(bench, trial, acquisition, keep)
    metadata: dict[str, Any] = {
        "input": trial.input,
        "output": run.output or bytes(trial.output_bytes),
        "cycles": -1 if run.cycles is None else run.cycles,
    }
    if campaign.plan.has_classes:
        metadata["label"] = campaign.label(index)
    if campaign.annotate:
        metadata |= operation_starts(require_simulator(bench, "annotating"), trial, acquisition)
    return Captured(spool, spool.tell() // 2, metadata)
