"""MATLAB's .mat. Version 7.3 is HDF5; SciPy reads 5 to 7."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py

from ..errors import InputError, damaged
from ..limits import MAX_ARRAYS, allowed_expansion
from ..scratch import temporary_folder
from ..store.datasets import check_dataset, list_datasets, open_hdf5
from . import matlab_unpack
from .arrays import UNREAD, Array, from_arrays, sliceable
from .contents import Contents
from .matlab4 import is_version_4, read_version_4
from .npy import npy_array
from .over_range import clamped
from .tree import Folder, open_region


def read(path: Path, stack: ExitStack) -> Contents:
    region = open_region(path, stack)
    if h5py.is_hdf5(path):
        arrays = _version_7_3(path, stack)
    else:
        arrays = read_version_4(region) if is_version_4(region) else _version_5(path, stack)
    if {"Tinterval", "Tstart", "T"} & {*arrays}:  # PicoScope, whose channels are A to H
        for name in {*arrays} & {*"ABCDEFGH"}:
            arrays[name] = replace(arrays[name], finish=partial(clamped, path))
    return from_arrays(path, "MATLAB", arrays)


def _version_7_3(path: Path, stack: ExitStack) -> dict[str, Array]:
    arrays = {}
    for name, dataset in list_datasets(path, stack.enter_context(open_hdf5(path))).items():
        is_data = not {"MATLAB_empty", "MATLAB_object_decode"} & {*dataset.attrs}
        is_text = dataset.attrs.get("MATLAB_int_decode") == 2
        if name.startswith("#"):
            continue
        if is_data and not is_text and dataset.ndim == 2 and dataset.dtype.kind in "biuf":
            arrays[name] = sliceable(dataset, partial(check_dataset, path, dataset)).transposed()
        else:
            arrays[name] = UNREAD
    return arrays


def _version_5(path: Path, stack: ExitStack) -> dict[str, Array]:
    """SciPy's parser can crash on damage and unpacks any bomb, so it gets a process with capped memory."""
    folder = Folder(stack.enter_context(temporary_folder()), stack)
    limits = (allowed_expansion(path.stat().st_size), MAX_ARRAYS)
    child = subprocess.run(
        [sys.executable, "-P", matlab_unpack.__file__, path.absolute(), folder.path, *map(str, limits)],
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        check=False,
    )
    if child.returncode < 0:
        raise damaged(path, "it crashes the MATLAB reader")
    if child.returncode:
        raise OSError(f"cannot unpack {path}: {child.stderr.decode(errors='replace').splitlines()[-1]}")
    answer = json.loads(child.stdout)
    if "errno" in answer:
        raise OSError(answer["errno"], os.strerror(answer["errno"]))
    if "too_large" in answer:
        raise InputError(
            f"{path} claims far more data than it stores: it is damaged or a decompression bomb. "
            "If you trust it, save it again without compression"
        )
    if "damage" in answer:
        raise damaged(path, answer["damage"])
    arrays = {name: npy_array(folder, f"{number}.npy") for number, name in enumerate(answer["names"])}
    return arrays | dict.fromkeys(answer["unread"], UNREAD)
