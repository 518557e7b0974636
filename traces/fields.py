"""Text that describes a trace: words for its class, and hex for its bytes."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .limits import MAX_METADATA_BYTES, check_count
from .metadata import field_from_rows

LABEL_NAMES = ("label", "labels")
BYTE_NAMES = ("plaintext", "ciphertext", "key", "input", "output", "textin", "textout", "mask", "nonce", "iv")
CLASS_WORDS = {"fixed": 0, "random": 1, "false": 0, "true": 1}

_HEX = re.compile(r"(0x)?((?:[0-9a-f]{2}[ :]?)+)", re.IGNORECASE)


def text_field(name: str, texts: Sequence[str]) -> NDArray[np.str_]:
    size = 4 * len(texts) * max(map(len, texts), default=0)
    check_count(name, size, MAX_METADATA_BYTES, "bytes of metadata")
    return np.array(texts, np.str_)


def as_classes(labels: NDArray[Any]) -> NDArray[Any]:
    """Labels in words as 0 and 1. Any others stay as they are."""
    if labels.dtype.kind not in "SU":
        return labels
    words, places = np.unique(labels, return_inverse=True)
    texts = (word.decode(errors="replace") if isinstance(word, bytes) else word for word in words.tolist())
    classes = [{**CLASS_WORDS, "0": 0, "1": 1}.get(text.strip().lower()) for text in texts]
    return labels if None in classes else np.array(classes, np.int64)[places].reshape(labels.shape)


def parse_field(name: str, cells: Sequence[str]) -> NDArray[Any]:
    """A column of a table as bytes, numbers or else text."""
    if name != "label" and all(map(_HEX.fullmatch, cells)) and _means_hex(name, cells):
        rows = (bytes.fromhex(re.sub("^0[xX]|:", "", cell)) for cell in cells)
        return field_from_rows([np.frombuffer(row, np.uint8) for row in rows])
    if all(re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,17})", cell) for cell in cells):
        return np.array(list(map(int, cells)), np.int64)
    if all(
        re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,14})([.,][0-9]+)?([eE][-+]?[0-9]{1,2})?", each) for each in cells
    ):
        numbers = np.array([float(cell.replace(",", ".")) for cell in cells])
        is_class = name == "label" and np.isin(numbers, (0, 1)).all()
        return numbers.astype(np.int64) if is_class else numbers
    texts = text_field(f"the column {name!r}", cells)
    return as_classes(texts) if name == "label" else texts


def _means_hex(name: str, cells: Sequence[str]) -> bool:
    """Digits alone are a decimal number, unless there are too many, or zeros lead a value of bytes."""
    if not all(map(str.isdecimal, cells)):
        return ":" not in cells[0] or len(cells[0]) > len("12:00:00")
    padded = name.lower().removesuffix("s") in BYTE_NAMES and any(cell[0] == "0" for cell in cells)
    return len(set(map(len, cells))) == 1 and (padded or len(cells[0]) > 18)
