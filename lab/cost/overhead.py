"""Cycles, time, flash and RAM over variants, key sizes and chips."""

import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from leaklab.api.operations import Execution, execute
from leaklab.capture import Operation, generate_key
from leaklab.capture.recording.parallel import ordered_map
from leaklab.firmware import SCHEMES, DoesNotFitError, Spec, build
from leaklab.firmware.names import look_up
from leaklab.reporting.tables import Table
from leaklab.traces import Progress, reporting

from .published import published_specs, record_for


@dataclass(frozen=True)
class Cost:
    """One image. The figures are None if it does not fit its chip, and `note` then has the sizes."""

    operation: str
    target: str
    bits: int
    variant: str
    multiplier: str | None = None
    cycles: int | None = None
    seconds: float | None = None
    added: float | None = None  # the share of cycles that it adds to the row above, for the same chip and job
    flash_bytes: int | None = None
    ram_bytes: int | None = None
    published_cycles: int | None = None
    published_flash_bytes: int | None = None
    published_ram_bytes: int | None = None
    published_by: str | None = None
    source: str = "simulated"
    note: str = ""


@dataclass(frozen=True)
class Overhead:
    rows: tuple[Cost, ...]

    @property
    def source(self) -> str:
        return self.rows[0].source

    def table(self) -> Table:
        def number(value: int | None) -> str:
            return "-" if value is None else f"{value:,}"

        columns: dict[str, Callable[[Cost], str]] = {
            "operation": lambda row: row.operation,
            "target": lambda row: row.target,
            "variant": lambda row: row.variant,
            "cycles": lambda row: number(row.cycles),
            "added": lambda row: "" if row.added is None else f"{row.added:+.1%}",
            "time": lambda row: "-" if row.seconds is None else f"{row.seconds:.2f} s",
            "flash": lambda row: number(row.flash_bytes),
            "RAM": lambda row: number(row.ram_bytes),
        }
        if any(row.published_cycles for row in self.rows):
            columns |= {
                "published": lambda row: number(row.published_cycles),
                "its flash": lambda row: number(row.published_flash_bytes),
                "its RAM": lambda row: number(row.published_ram_bytes),
                "by": lambda row: row.published_by or "",
            }
        notes = [
            "Time is at 7.37 MHz; flash and RAM are in bytes; 'added' compares with the row above.",
            *(row.note for row in self.rows if row.note),
        ]
        cells = [[show(row) for show in columns.values()] for row in self.rows]
        return Table(f"Cost of one operation ({self.source})", list(columns), cells, notes)

    def to_json(self) -> dict[str, Any]:
        return {"source": self.source, "rows": [asdict(row) for row in self.rows]}


def _described(spec: Spec) -> Cost:
    row = Cost(spec.job, spec.target, spec.bits, spec.label)
    if not (record := record_for(spec)):
        return row
    return replace(
        row,
        published_cycles=record.cycles,
        published_flash_bytes=record.flash_bytes,
        published_ram_bytes=record.ram_bytes,
        published_by=record.source,
    )


def figures_of(done: Execution | None) -> dict[str, Any]:
    return {name: getattr(done, name, None) for name in ("cycles", "seconds", "flash_bytes", "ram_bytes")}


def _measure(spec: Spec, key: Any, seed: int) -> Cost:
    try:
        firmware = build(spec)
    except DoesNotFitError as error:
        return replace(_described(spec), note=f"{error.sizes}.")
    done = execute(Operation(firmware, key), seed=seed)
    return replace(_described(spec), multiplier=firmware.multiplier, source=done.source, **figures_of(done))


def measure(specs: Sequence[Spec], seed: int = 0, progress: Progress | None = None) -> Overhead:
    """Run each image once. Images of one size share a key and an input, both made from the seed."""
    keys = {
        size: generate_key(size[0], seed, size[1]) for size in {(spec.bits, spec.scheme) for spec in specs}
    }
    rows: list[Cost] = []
    workers = os.cpu_count() or 1
    costs = ordered_map(lambda spec: _measure(spec, keys[spec.bits, spec.scheme], seed), specs, workers)
    for row in reporting(costs, progress, len(specs)):
        above = (
            rows[-1]
            if rows and (rows[-1].operation, rows[-1].target) == (row.operation, row.target)
            else None
        )
        if above and above.cycles and row.cycles:
            row = replace(row, added=row.cycles / above.cycles - 1)
        rows.append(row)
    return Overhead(tuple(rows))


def overhead(*, seed: int = 0, progress: Progress | None = None, **choices: Any) -> Overhead:
    """Compare every combination of `choices`, which are those of `Spec`, each one value or a list.

    Without `variant` all are compared, and without `bits` the scheme's usual sizes.
    """
    scheme = look_up("scheme", choices.pop("scheme", Spec.scheme), SCHEMES)
    axes: dict[str, Any] = {
        "op": Spec.op,
        "crt": Spec.crt,
        "target": Spec.target,
        "bits": scheme.usual_bits,
        "variant": scheme.variants,
    }
    axes |= {name: value for name, value in choices.items() if value is not None}
    lists = [
        list(each) if isinstance(each, Iterable) and not isinstance(each, str) else [each]
        for each in axes.values()
    ]
    specs = [
        Spec(scheme=scheme.name, **dict(zip(axes, values, strict=True)))
        for values in itertools.product(*lists)
    ]
    return measure(list(dict.fromkeys(specs)), seed, progress)


def against_records(targets: Sequence[str] = (), seed: int = 0, progress: Progress | None = None) -> Overhead:
    """Our figure for every whole operation that has a published one, on `targets` or on any chip."""
    return measure(published_specs(targets), seed, progress)
