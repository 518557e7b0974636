"""The runs behind a recording: for each trace, the same firmware on the same inputs, in the simulator."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leaklab.api.firmware import load_firmware
from leaklab.api.stored import has_settings, stored_campaign, stored_subject
from leaklab.capture import WHOLE, Acquisition, Campaign, Key, SimulatorBench, Subject, Trial
from leaklab.capture.recording.annotations import path_of, started
from leaklab.capture.recording.campaign import secret_column
from leaklab.capture.simulator import FEATURES
from leaklab.capture.subject.fields import Role, hex_bytes
from leaklab.capture.subject.randomness import stream
from leaklab.traces import InputError, TraceSet, Window

from . import exercise

Firmware = Subject[Any] | Path | str | None
Given = Mapping[str, str | bytes | ArrayLike]  # hex or bytes for all traces, or an array with a row a trace

# What recordings call all the fields of a role together.
_COLUMNS: dict[Role, tuple[str, ...]] = {
    "random": ("input", "plaintext", "textin", "pt"),
    "secret": ("key", "keylist", "knownkey"),
    "mask": ("mask",),
}
_OUTPUTS = ("output", "ciphertext", "textout", "ct")


@dataclass(frozen=True)
class RecordedRuns:
    subject: Subject[Any]
    count: int
    columns: Mapping[str, NDArray[np.uint8]] = field(default_factory=dict)  # by field, a row a trace
    campaign: Campaign | None = None  # of our own captures; it gives the fields that have no column
    unknown: tuple[str, ...] = ()  # fields that nothing gives, and that are made up

    def __len__(self) -> int:
        return self.count

    def values(self, row: int) -> dict[str, bytes]:
        """By field, for a user's firmware."""
        if self.campaign:
            values, _ = self.subject.values(self.campaign.plan, self.campaign.seed, row)
        else:
            values = self.subject.varied(self.subject.fixed(0), ["mask"], stream(0, "trial", row))
        return {**values, **{name: column[row].tobytes() for name, column in self.columns.items()}}

    def trial(self, row: int) -> Trial:
        if self.campaign and not self.columns:
            return self.campaign.trial(row)
        span = self.campaign.span if self.campaign else WHOLE
        return self.subject.trial_in(span, self.values(row), stream(0, "trial", row))

    @cached_property
    def bench(self) -> SimulatorBench:
        bench = SimulatorBench(workers=1)
        bench.program(self.subject.image)
        return bench

    def features(self, trial: Trial, cycles: Window) -> NDArray[np.uint8]:
        """Cycles x FEATURES, counted from the trigger. They end early if the trigger falls."""
        bench = started(self.bench, trial, Acquisition(cycles))
        return np.concatenate([np.empty((0, len(FEATURES)), np.uint8), *bench.features()])

    def instructions(self, trial: Trial, cycles: Window) -> NDArray[np.uint32]:
        blocks = path_of(self.bench, trial, Acquisition(cycles))
        return np.concatenate([np.empty(0, np.uint32), *(block.instruction for block in blocks)])


def recorded_runs(
    traces: TraceSet,
    firmware: Firmware = None,
    values: Given | None = None,
    key: Key | Path | str | None = None,
    *,
    roles: Given | None = None,
) -> RecordedRuns:
    """A field's bytes come from `values`, or else from the file, or else from the firmware's config.

    `roles` gives all the fields of a role together, in their order. A file that `capture` made needs no
    `firmware`; `key` is for our own, if the file cannot give it.
    """
    subject = _subject(traces, firmware, key)
    campaign = _own_campaign(traces, subject)
    if subject.has_data_fields:
        return _of_fields(traces, subject, values or {}, roles or {}, campaign)
    if values or roles:
        raise InputError("--field and --input are for your own firmware; add --firmware")
    if campaign is None:
        raise InputError(
            "the traces are not the runs that their settings describe: the key is another, or traces were "
            "taken out; give the key with --key, and the file as it was captured"
        )
    return RecordedRuns(subject, len(traces), campaign=campaign)


def recorded_outputs(traces: TraceSet) -> NDArray[np.uint8] | None:
    """What the chip answered, if the file has it."""
    column = _column(traces, _OUTPUTS)
    return None if column is None else _as_bytes(column)


def _subject(traces: TraceSet, firmware: Firmware, key: Key | Path | str | None) -> Subject[Any]:
    stored = traces.attributes
    if firmware is None and not has_settings(traces):
        raise InputError("the traces do not say which program they are of; name its config with --firmware")
    if firmware is None and stored.get("firmware_config") == exercise.NAME:
        return exercise.exercise(stored["target"])
    if isinstance(firmware, Path | str) and (
        Path(firmware).suffix.lower() == ".toml" or not has_settings(traces)
    ):
        return load_firmware(firmware, stored.get("masks") is not False)  # which may be for another chip
    return stored_subject(traces, firmware, key)


def _own_campaign(traces: TraceSet, subject: Subject[Any]) -> Campaign | None:
    """That of the file's settings, if it gives this subject the inputs that the file holds."""
    if not has_settings(traces) or "input" not in traces.metadata:
        return None
    campaign, last = stored_campaign(traces, subject), len(traces) - 1
    try:
        inputs = {row: campaign.trial(row).input for row in (0, min(1, last), last)}
    except InputError:  # the plan or the span is another firmware's
        return None
    same_key = subject.describe().get("public_key") == traces.attributes.get("public_key")
    same_inputs = all(each == traces.metadata["input"][row].tobytes() for row, each in inputs.items())
    return campaign if same_key and same_inputs else None


def _of_fields(
    traces: TraceSet, subject: Subject[Any], values: Given, roles: Given, campaign: Campaign | None
) -> RecordedRuns:
    fields, named = subject.data_fields, subject.named
    columns: dict[str, NDArray[np.uint8]] = {}

    def take(names: list[str], column: Any, what: str) -> None:
        if column is not None and set(names) - set(columns):
            rows = _rows_of(subject, names, column, len(traces), what)
            parts = np.split(rows, np.cumsum([fields[name].size for name in names])[:-1], axis=1)
            columns.update(dict(zip(names, parts, strict=True)) | columns)

    for name, value in values.items():
        if name not in fields:
            raise InputError(f"{subject} has no field {name!r}; its fields are {', '.join(fields) or 'none'}")
        take([name], value, "the value given")
    for role in _COLUMNS:
        if role in roles and not named(role):
            raise InputError(f"{subject} has no field whose role is {role}; give its fields with --field")
        take(named(role), roles.get(role), "the value given")
    for name in named("secret", "fixed", "random", "mask"):
        # Our own column `input` is all the random fields, even if one of them has that name.
        names = [secret_column(name)] if has_settings(traces) else [name, secret_column(name)]
        take([name], _column(traces, names), f"the file's {name}")
    for role in () if campaign else _COLUMNS:
        take(named(role), _column(traces, _COLUMNS[role]), f"the file's {role} data")
    lacking = (name for name, each in fields.items() if name not in columns and each.value is None)
    unknown = () if campaign else tuple(name for name in lacking if fields[name].role != "output")
    return RecordedRuns(subject, len(traces), columns, campaign, unknown)


def _column(traces: TraceSet, names: tuple[str, ...] | list[str]) -> NDArray[Any] | None:
    present = {name.lower(): column for name, column in traces.metadata.items()}
    spellings = (name.lower() + plural for name in names for plural in ("", "s"))
    return next((np.asarray(present[name]) for name in spellings if name in present), None)


def _as_bytes(column: NDArray[Any]) -> NDArray[np.uint8] | None:
    """A row of bytes a trace, from whole numbers of any type, or from hex."""
    if column.dtype.kind in "SU":
        try:
            return np.array([list(bytes.fromhex(text)) for text in column.astype(str).ravel()], np.uint8)
        except ValueError:
            return None
    if column.dtype.kind not in "biuf" or not column.size or not np.isin(column, np.arange(256)).all():
        return None
    return column.astype(np.uint8).reshape(len(np.atleast_1d(column)), -1)


def _rows_of(
    subject: Subject[Any], names: list[str], column: Any, count: int, what: str
) -> NDArray[np.uint8]:
    """The bytes of these fields, a row a trace. One row stands for all traces."""
    size, wanted = sum(subject.data_fields[name].size for name in names), " and ".join(names)
    if isinstance(column, str):
        try:
            column = hex_bytes(column, size, f"the value of {wanted}, which is no file,")
        except ValueError as error:
            raise InputError(str(error)) from None
    rows = _as_bytes(np.frombuffer(column, np.uint8) if isinstance(column, bytes) else np.asarray(column))
    if rows is None:
        raise InputError(f"{what} is not bytes, so it cannot be {wanted}; give that with --field NAME=HEX")
    if rows.size == size or (size == 1 and rows.size == count):
        rows = rows.reshape(-1, size)
    if rows.shape not in ((count, size), (1, size)):
        raise InputError(
            f"{what} has {len(rows):,} rows of {rows.shape[1]:,} bytes, and {wanted} of {subject} takes "
            f"{count:,} of {size:,}; check --firmware, or give each field with --field NAME=HEX or NAME=FILE"
        )
    return np.broadcast_to(rows, (count, size))
