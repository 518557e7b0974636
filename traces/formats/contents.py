"""What a reader returns: the channels that a file holds."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..limits import MAX_TRACES, check_count
from ..traceset import Samples, TraceSet

Opener = Callable[[], TraceSet]

GUESSED_LAYOUT = "guessed_layout"


@dataclass(frozen=True)
class Contents:
    format: str
    channels: Mapping[str, Opener]  # what could be the traces
    default: str | None = None  # the obvious one of several
    others: Mapping[str, Opener] = field(default_factory=dict)  # unlikely arrays, opened only by name
    guessed: bool = False  # the one channel is `rows` or `columns`, by nothing but the table's shape
    aliases: Mapping[str, str] = field(default_factory=dict)  # shorter names of channels

    @classmethod
    def single(cls, format: str, traces: TraceSet, name: str = "traces") -> "Contents":
        return cls(format, {name: lambda: traces})


def imported(
    path: Path | str, samples: Samples, metadata: Mapping[str, NDArray[Any]] | None = None, **attributes: Any
) -> TraceSet:
    """Traces of equal length. Attributes that the file leaves empty are dropped."""
    count, width = samples.shape
    check_count(path, count, MAX_TRACES, "traces")
    known = {name: value for name, value in attributes.items() if value is not None and value != ""}
    return TraceSet(samples, np.full(count, width, np.int64), "imported", metadata or {}, known)


def listed(names: Iterable[str]) -> str:
    shown = [repr(name[:100]) for name in dict.fromkeys(names)]
    return ", ".join(shown[:20]) + (f" and {len(shown) - 20:,} more" if len(shown) > 20 else "")


def left_out(kind: str, names: Iterable[str]) -> tuple[str, ...]:
    """The note on what a file holds and its set does not, if there is any such thing."""
    return (f"{kind} left out: {text}",) if (text := listed(names)) else ()


def rate_of(interval: float | None) -> float | None:
    """Samples a second, if `interval` is a usable number of seconds."""
    return float(f"{1 / interval:.7g}") if interval is not None and 1e-18 < interval < 1e9 else None


def time_step(values: NDArray[Any]) -> float | None:
    """The step of values that rise evenly, as a time axis does even when printed with few digits."""
    if len(values) < 3 or not np.isfinite(values).all():
        return None
    with np.errstate(all="ignore"):
        times = values.astype(np.float64)
        span = times[-1] - times[0]
        error = np.abs(times - np.linspace(times[0], times[-1], len(times))).max()
        even = span > 0 and error <= 0.02 * span and (np.diff(times) >= 0).all()
    return float(span / (len(times) - 1)) if even else None
