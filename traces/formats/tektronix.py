"""Tektronix's .wfm, through its own library, which reads a file whole. FastFrame is one trace a frame."""

import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..samples import Lazy
from ..traceset import TraceSet
from .contents import Contents, imported, left_out, rate_of
from .spool import Spool
from .tree import open_region


def read(path: Path, stack: ExitStack) -> Contents:
    _check_header(path)
    try:
        import tm_data_types
    except ImportError:
        raise InputError(
            f"{path} needs Tektronix's library; in a checkout, run pip install '.[tektronix]'"
        ) from None
    with warnings.catch_warnings(action="ignore"):  # about settings that it does not know
        waveform: Any = tm_data_types.read_file(str(path))
    if not isinstance(waveform, tm_data_types.AnalogWaveform):
        raise InputError(f"{path} holds a digital or IQ waveform; save an analog channel")
    frames = np.atleast_2d(
        np.asarray(waveform.all_frames if waveform.is_fastframe else waveform.y_axis_values)
    )
    summary = getattr(waveform, "summary_frame_index", None)
    notes = left_out("frames", [] if summary is None else ["the summary"])
    frames = frames if summary is None else np.delete(frames, summary, axis=0)
    codes = Spool(path, stack).keep(TraceSet.from_array(frames))
    gain, offset = float(waveform.y_axis_spacing), float(waveform.y_axis_offset)
    volts = Lazy(codes.shape, np.dtype(float), lambda rows, columns: codes[rows, columns] * gain + offset)
    rate, unit = rate_of(float(waveform.x_axis_spacing)), _text(waveform.y_axis_units)
    return Contents(
        "Tektronix waveform",
        {"traces": lambda: replace(imported(path, volts, sample_rate=rate, unit=unit), notes=notes)},
        others={"codes": lambda: imported(path, codes, sample_rate=rate, gain=gain, offset=offset)},
    )


def _check_header(path: Path) -> None:
    """The library takes a file that is cut short, and reads big-endian samples as little-endian ones."""
    with ExitStack() as stack:
        region = open_region(path, stack)
        if region.read(0, min(7, region.size)) != b"\x0f\x0f:WFM#":
            raise InputError(f"{path} is not a little-endian Tektronix waveform; export it as CSV")
        region.require(15, int.from_bytes(region.read(11, 4), "little"))


def _text(unit: bytes | str) -> str:
    return (unit.decode("ascii", "replace") if isinstance(unit, bytes) else unit).partition("\0")[0]
