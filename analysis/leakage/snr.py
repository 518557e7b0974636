"""Where, and how strongly, an intermediate value shows in a set of traces."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from leaklab.traces import InputError, Progress, Window

from ..statistics.checks import require_finite
from ..statistics.moments import Moments
from ..statistics.snr import signal_to_noise
from .envelope import WHOLE_UP_TO, Envelope
from .reading import Traces, batches, column_blocks, common_part, locate, opened, subject_of
from .scan import BLOCK_COLUMNS
from .values import whole_numbers

MOST_CLASSES = 1 << 16
_ALPHA = 1e-5
_CELLS = 1 << 22  # classes x samples in one block


@dataclass(frozen=True)
class SnrResult:
    source: str
    subject: dict[str, str]
    traces: int
    classes: int
    samples: int
    max_snr: float
    at: int
    floor: float  # what noise alone gives on average
    threshold: float  # what Gaussian noise passes, at any sample, once in 100,000 sets
    above: int  # samples past the threshold
    snr: NDArray[np.float64] | None = field(repr=False)  # up to 2^21 samples
    envelope: Envelope = field(repr=False)

    def summary(self) -> str:
        return (
            f"The largest SNR in {self.traces:,} {self.source} traces with {self.classes} values is "
            f"{self.max_snr:.4g}, at sample {self.at}; noise alone gives about {self.floor:.3g}, and "
            f"{self.above:,} of {self.samples:,} samples exceed its limit of {self.threshold:.3g}."
        )

    def to_json(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if name not in ("snr", "envelope")}
        return {**plain, "summary": self.summary()}


def snr(
    traces: Traces,
    values: ArrayLike,
    *,
    window: Window | str | None = None,
    channel: str | None = None,
    progress: Progress | None = None,
) -> SnrResult:
    """The SNR of each sample, with traces grouped by their `values`. Masked values leave their traces out."""
    with opened([locate(traces)], channel) as sets:
        numbers = whole_numbers(values)
        if numbers.shape != (len(sets[0]),):
            raise InputError(
                f"expected one value for each of {len(sets[0])} traces, not shape {numbers.shape}"
            )
        used = ~np.ma.getmaskarray(np.ma.asarray(values))
        count, kinds = int(used.sum()), np.unique(numbers[used])
        if not 2 <= len(kinds) <= min(count - 3, MOST_CLASSES):
            raise InputError(
                f"{count} traces have {len(kinds)} values; the SNR needs 2 to {MOST_CLASSES:,} values "
                "and several traces for each, so take more traces or group them by --weight"
            )
        groups = np.searchsorted(kinds, numbers).astype(np.int64)
        columns = common_part(sets[0].lengths[used], window)
        total = columns.stop - columns.start
        # For Gaussian noise, noise / (signal + noise) follows a beta law.
        threshold = 1 / special.betaincinv((count - len(kinds)) / 2, (len(kinds) - 1) / 2, _ALPHA / total) - 1

        envelopes, whole, peak, above, done = [], [], (-1.0, 0), 0, 0
        for block in column_blocks(columns, min(_CELLS // len(kinds), BLOCK_COLUMNS)):
            moments = Moments(len(kinds), 2, block.stop - block.start)
            for rows, batch in batches(sets, used, block):
                moments.update(batch, groups[rows])
                done += batch.size
                if progress:
                    progress(done, count * total)
            ratio = signal_to_noise(moments, step=float(sets[0].samples.dtype.kind != "f"))
            require_finite(ratio, block.start)
            envelopes.append(
                Envelope.of(ratio[None], np.full((1, len(ratio)), threshold), block.start, total)
            )
            whole += [ratio] if total <= WHOLE_UP_TO else []
            above += int(np.count_nonzero(ratio > threshold))
            if ratio.max() > peak[0]:
                peak = float(ratio.max()), block.start + int(ratio.argmax())

        return SnrResult(
            source=sets[0].source,
            subject=subject_of(sets),
            traces=count,
            classes=len(kinds),
            samples=total,
            max_snr=peak[0],
            at=peak[1],
            floor=(len(kinds) - 1) / (count - len(kinds) - 2),
            threshold=float(threshold),
            above=above,
            snr=np.concatenate(whole) if whole else None,
            envelope=Envelope.join(envelopes),
        )
