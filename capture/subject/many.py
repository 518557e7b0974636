"""The values of many runs of a user's firmware at once. Row i is what `Subject.values` gives for run i."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from .custom import CustomFirmware
from .fields import Fields
from .plans import Plan
from .streams import Indices, Rows, random_numbers, random_words


def labels_of(plan: Plan, seed: int, indices: range) -> NDArray[np.int64]:
    if not plan.has_classes:
        return np.zeros(len(indices), np.int64)
    pairs = np.arange(indices.start // 2, (indices.stop + 1) // 2)
    first = random_words(seed, "order", pairs, 1).astype(np.int64)
    return np.column_stack([first, 1 - first]).reshape(-1)[indices.start % 2 :][: len(indices)]


def values_of(
    subject: CustomFirmware, plan: Plan, seed: int, indices: Indices, labels: Indices
) -> dict[str, Rows]:
    fields = subject.config.fields
    values = {name: repeated(value, len(indices)) for name, value in subject.fixed(seed).items()}
    for label in range(len(plan.classes)):
        rows, draws = np.flatnonzero(labels == label), subject.draws(plan, label)
        ranges = [range(len(among)) if isinstance(among, list) else among for _, among in draws]
        drawn = random_numbers(seed, "trial", indices[rows], ranges) if draws else []
        for (name, among), numbers in zip(draws, drawn, strict=True):
            if isinstance(among, list):
                values[name][rows] = np.vstack([repeated(each, 1) for each in among])[numbers[:, 0]]
                continue
            padded = np.pad(numbers, ((0, 0), (0, fields[name].size - numbers.shape[1])))
            values[name][rows] = padded if fields[name].order == "little" else padded[:, ::-1]
    return values


def masked_rows(fields: Fields, values: Mapping[str, Rows]) -> dict[str, Rows]:
    return {
        name: values[name] ^ values[field.masked_by] if field.masked_by else values[name]
        for name, field in fields.items()
    }


def repeated(value: bytes | bytearray, count: int) -> Rows:
    return np.tile(np.frombuffer(value, np.uint8), (count, 1))


def side_by_side(parts: Iterable[Rows], count: int) -> Rows:
    return np.hstack([np.empty((count, 0), np.uint8), *parts])
