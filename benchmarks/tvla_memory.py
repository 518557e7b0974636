"""Peak memory and time of `leaklab tvla`, by default on 10 GB: `python benchmarks/tvla_memory.py`.

It writes one set at a time, with a leak planted in the last sample, and deletes it afterwards.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

from leaklab.traces.store.layout import chunk_shape

PIECE = 1 << 22  # values written at once


def write_set(path: Path, count: int, width: int) -> None:
    """Rows are cut from one pool of noise at random places, which is far quicker than drawing them all."""
    generator = np.random.default_rng(1)
    pool = generator.normal(512, 8, 2 * PIECE).astype(np.int16)
    labels = generator.permutation(np.arange(count, dtype=np.uint8) % 2)
    rows, columns = max(1, PIECE // width), min(width, PIECE)
    with h5py.File(path, "w") as file:
        file["metadata/label"] = labels
        traces = file.create_dataset("traces", (count, width), np.int16, chunks=chunk_shape(count, width))
        for row in range(0, count, rows):
            for column in range(0, width, columns):
                cuts = np.lib.stride_tricks.sliding_window_view(pool, min(columns, width - column))
                piece = cuts[generator.integers(0, PIECE, min(rows, count - row))]
                if column + columns >= width:
                    piece[:, -1] += 200 * labels[row : row + rows]
                traces[row : row + rows, column : column + columns] = piece


def measure(path: Path, order: int) -> str:
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("leaklab"), "tvla", path, "--order", str(order), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        result = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return (
        f"{usage.ru_maxrss / 1024:.0f} MB, {time.perf_counter() - start:.1f} s "
        f"({usage.ru_utime + usage.ru_stime:.1f} s of CPU); "
        f"{result['leaking']} sample leaks, at {result['at']:,}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--gigabytes", type=float, default=10)
    options = parser.parse_args()
    values = int(options.gigabytes * 1e9 / 2)
    for count, width in [(values // 5000, 5000), (50, values // 50)]:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            path = Path(folder, "set.h5")
            write_set(path, count, width)
            for order in (1, 3):
                print(f"{count:,} x {width:,}, order {order}: {measure(path, order)}", flush=True)


if __name__ == "__main__":
    main()
