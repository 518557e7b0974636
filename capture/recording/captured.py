"""Finished traces on their way to a file or a test, and capturing one at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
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
    """Traces that follow one another. A long one waits in a spool, so that only whole traces are stored."""

    samples: NDArray[np.int16] | IO[bytes]  # of one trace after the other
    lengths: NDArray[np.int64]
    metadata: dict[str, NDArray[Any]]  # one row a trace

    def __len__(self) -> int:
        return len(self.lengths)

    def in_memory(self) -> Self:
        return replace(self, samples=np.concatenate([np.empty(0, np.int16), *self.blocks()]))

    def equals(self, parts: Sequence[Self]) -> bool:
        """Whether it is all of `parts` in turn. Both are in memory."""

        def arrays(each: Self) -> dict[str, Any]:
            return {"the samples": each.samples, "the lengths": each.lengths, **each.metadata}

        own, others = arrays(self), [arrays(part) for part in parts]
        return own.keys() == others[0].keys() and all(
            np.array_equal(rows, np.concatenate([other[name] for other in others]))
            for name, rows in own.items()
        )

    def padded(self) -> NDArray[np.int16]:
        """Traces x samples, with zeros behind the shorter ones."""
        flat = self.samples if isinstance(self.samples, np.ndarray) else np.concatenate(list(self.blocks()))
        width = int(self.lengths.max())
        if len(flat) == len(self) * width:
            return flat.reshape(len(self), width)
        rows = np.zeros((len(self), width), np.int16)
        rows[np.arange(width) < self.lengths[:, None]] = flat
        return rows

    def blocks(self) -> Iterator[NDArray[np.int16]]:
        if isinstance(self.samples, np.ndarray):
            yield self.samples
            return
        with self.samples as spool:
            spool.seek(0)
            while content := spool.read(_SPOOL_BYTES):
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
    metadata |= campaign.secrets(index)
    if campaign.annotate:
        metadata |= operation_starts(require_simulator(bench, "annotating"), trial, acquisition)
    rows = {
        name: (np.frombuffer(value, np.uint8) if isinstance(value, bytes) else np.array(value))[None]
        for name, value in metadata.items()
    }
    return Captured(spool, np.array([spool.tell() // 2]), rows)
