"""Zip archives and folders, which are told apart by the files in them."""

from contextlib import ExitStack
from pathlib import Path

from ..errors import InputError
from ..selection import Selection
from . import chipwhisperer, folder, npz, zarr
from .contents import Contents
from .tree import Archive, Folder, Tree


def read(path: Path, stack: ExitStack, options: Selection) -> Contents:
    tree: Tree = Folder(path, stack) if path.is_dir() else Archive(path, stack)
    if contents := chipwhisperer.find(tree) or zarr.find(tree):
        return contents
    if isinstance(tree, Folder):
        if contents := folder.find(tree, stack, options):
            return contents
        raise InputError(
            f"{path} holds no ChipWhisperer project, no Zarr arrays and no numbered files of traces; "
            "name one file in it"
        )
    if any(name.lower().endswith(".npy") for name in tree.names):
        return npz.read(tree)
    raise InputError(f"{path} holds no ChipWhisperer project and no arrays; unpack it, and name the folder")
