"""Storing traces as they come, so that none is lost however the process ends."""

import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, get_args

import h5py
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import NO_ROOM, InputError, WriteError, cause_of, reading, writing
from ..output import check_output
from ..samples import guarded
from ..scratch import scratch_folder
from ..traceset import Source, TraceSet
from .attributes import PLANNED, UNMODELLED, differences, encode_attributes
from .datasets import open_hdf5
from .journal import append_record, read_store, with_amendments, write_all
from .layout import is_ours, write_hdf5, write_head


class TraceWriter:
    """Writes a trace file. Once `append` returns, that trace survives a kill, Ctrl-C or a full disk.

    Traces go to a journal at the end of the file. Closing packs them into HDF5 in a copy, which then
    replaces the file. `resume` continues a file with the same attributes, or starts one; it wins over
    `force`, which replaces a file as soon as the first new trace is stored. A `with` block that fails
    before that trace leaves the file as it was.
    """

    def __init__(
        self, path: str | Path, attributes: Mapping[str, Any], *, force: bool = False, resume: bool = False
    ) -> None:
        if attributes.get("source") not in get_args(Source):
            raise InputError(f"the attribute `source` must be one of {', '.join(get_args(Source))}")
        self.path = Path(path)
        self._target = self.path.resolve()
        self._force = force
        self._planned = attributes.get(PLANNED)
        self.planned_before: int | None = None  # by the capture that is being resumed
        self.unmodelled: list[Any] | None = attributes.get(UNMODELLED)  # stored with the traces that follow
        self._dtype: np.dtype[Any] | None = None
        self.fields: set[str] = set()  # the metadata that every trace needs
        self._stored = (0, 0)  # traces and bytes, in one value so that Ctrl-C cannot come between them
        empty = replace(TraceSet.from_array(np.empty((0, 0)), attributes["source"]), attributes=attributes)
        with ExitStack() as stack:
            check_output(self.path, force or resume)
            place = self._target if self.path.is_symlink() else self.path
            self._scratch = stack.enter_context(scratch_folder(place)).absolute() / self.path.name
            resuming = resume and self.path.exists()
            if resuming:
                self._resume(empty)
            with writing(self.path):
                self._target.with_name(f".{self._target.name}.part").unlink(missing_ok=True)  # version 0.1's
                opened, mode = (self._target, "r+b") if resuming else (self._scratch, "x+b")
                self._file = stack.enter_context(opened.open(mode, buffering=0))
            if not resuming:
                self._start(empty)
            self._found, self._touched = len(self), False
            self._resources = stack.pop_all()

    def __len__(self) -> int:
        return self._stored[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self.close()
            return
        with suppress(OSError):  # the journal stays readable, and the first error is the one to tell
            self._close(pack=len(self) > self._found)

    def append(self, blocks: Iterable[ArrayLike], metadata: Mapping[str, Any]) -> None:
        """Store one trace, given as 1-D blocks. `metadata` is read after the last block."""
        self._store(blocks, metadata, None)

    def extend(self, blocks: Iterable[ArrayLike], lengths: ArrayLike, metadata: Mapping[str, Any]) -> None:
        """Store several traces, all or none. The blocks hold them in turn; `metadata` has a row each."""
        sizes = np.asarray(lengths, np.int64)
        if sizes.ndim != 1 or not len(sizes) or sizes.min() < 1:
            raise InputError("a batch needs at least one trace, and a trace at least one sample")
        if any(np.shape(rows)[:1] != sizes.shape for rows in metadata.values()):
            raise InputError(f"the metadata of {len(sizes):,} traces needs as many rows")
        self._store(blocks, metadata, sizes)

    def _store(
        self, blocks: Iterable[ArrayLike], metadata: Mapping[str, Any], lengths: NDArray[np.int64] | None
    ) -> None:
        count, end = self._stored
        descriptor = self._file.fileno()
        if not count:
            self._dtype = None
        self._touched = True
        os.ftruncate(descriptor, end)  # drops what a failed append left
        try:
            end = append_record(
                descriptor,
                end,
                self._checked(blocks, lengths),
                self._rows(metadata),
                self._amended(),
                lengths,
            )
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            raise self._explained(error) from error
        if not count and self._scratch.exists():
            check_output(self.path, self._force)
            self._scratch.replace(self._target)
        self._stored = (count + (1 if lengths is None else len(lengths)), end)

    def _amended(self) -> dict[str, Any]:
        return {PLANNED: self._planned, **({} if self.unmodelled is None else {UNMODELLED: self.unmodelled})}

    def close(self) -> None:
        self._close(pack=len(self) > 0)

    def _close(self, pack: bool) -> None:
        if self._file.closed:
            return
        with self._resources:
            if pack or self._touched:
                os.ftruncate(self._file.fileno(), self._stored[1])
            if pack:
                try:
                    self._pack()
                except OSError as error:
                    raise self._explained(error) from error

    def _start(self, empty: TraceSet) -> None:
        head = io.BytesIO()
        write_head(head, empty)
        try:
            self._stored = (0, write_all(self._file.fileno(), head.getvalue(), 0))
        except OSError as error:
            raise self._explained(error) from error

    def _resume(self, wanted: TraceSet) -> None:
        foreign = InputError(f"cannot resume {self.path}: leaklab did not write it; choose another name")
        if not h5py.is_hdf5(self.path):
            raise foreign
        with reading(self.path), open_hdf5(self.path) as file:
            if not is_ours(file):
                raise foreign
            traces, _, end = read_store(self.path, file)
        if changed := "; ".join(differences(traces.attributes, json.loads(encode_attributes(wanted)))):
            raise InputError(
                f"cannot resume {self.path}, which was made with other settings: {changed}. "
                "Use the same settings, or choose another name"
            )
        self.planned_before = traces.attributes.get(PLANNED)
        self.unmodelled = traces.attributes.get(UNMODELLED, self.unmodelled)
        if self._planned is None:
            self._planned = self.planned_before
        elif self._planned != self.planned_before and self._planned < len(traces):
            raise InputError(
                f"{self.path} already has {len(traces):,} traces, more than the {self._planned:,} asked for; "
                f"resume it with --traces {max(len(traces), self.planned_before or 0)}"
            )
        self._stored, self._dtype, self.fields = (len(traces), end), traces.samples.dtype, {*traces.metadata}

    def _checked(
        self, blocks: Iterable[ArrayLike], lengths: NDArray[np.int64] | None
    ) -> Iterator[NDArray[Any]]:
        samples = 0
        for block in map(np.asarray, blocks):
            if block.ndim != 1 or block.dtype.kind not in "iuf":
                raise InputError(f"a block must be a 1-D array of numbers, not {block.ndim}-D {block.dtype}")
            if block.size:
                self._dtype = block.dtype if self._dtype is None else self._dtype
                if block.dtype != self._dtype:
                    raise InputError(f"{self.path} holds {self._dtype} samples, and these are {block.dtype}")
                samples += block.size
                yield np.ascontiguousarray(block)
        if lengths is not None and samples != lengths.sum():
            raise InputError(
                f"the lengths add up to {lengths.sum():,} samples, and the blocks to {samples:,}"
            )

    def _rows(self, metadata: Mapping[str, Any]) -> Iterator[tuple[str, NDArray[Any]]]:
        if len(self) and {*metadata} != self.fields:
            raise InputError(f"every trace needs the metadata {sorted(self.fields)}, not {sorted(metadata)}")
        self.fields = {*metadata}
        for name, value in metadata.items():
            row = np.frombuffer(value, np.uint8) if isinstance(value, bytes | bytearray) else np.array(value)
            if row.dtype.kind not in "biuf" or not name.isidentifier():
                raise InputError(f"the metadata {name!r} needs a plain name, and bytes or 64-bit numbers")
            yield name, row

    def _pack(self) -> None:
        with open_hdf5(self._target) as file:
            traces, start, end = read_store(self.path, file)
            attributes = with_amendments(traces.attributes, self._amended())
            if end > start or attributes != traces.attributes:
                samples = guarded(traces.samples, self.path)
                write_hdf5(self._scratch, replace(traces, samples=samples, attributes=attributes))
                self._scratch.chmod(self._target.stat().st_mode)
                self._scratch.replace(self._target)

    def _explained(self, error: OSError) -> OSError:
        kept = (
            f"The traces stored so far ({len(self):,}) are safe; make room and pass --resume"
            if len(self)
            else "Make room"
        )
        return WriteError(error.errno, f"cannot write {self.path}: {cause_of(error)}. {kept}")
