"""Our multiplication kernels beside the published ones.

Kernels are counted with their return, and without the final subtraction. The papers' methods are written from
their descriptions. Ours of Liu's spend less around the same hybrid step, as they are generated for one size.
On the MSP430 ours write a row's factor once and unroll their additions; operand caching is slower, as it
keeps clear of erratum MPY2.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

from leaklab.capture.kernels import KernelRig
from leaklab.capture.schemes.p256_rig import FieldRig
from leaklab.capture.subject.randomness import stream
from leaklab.firmware import DoesNotFitError
from leaklab.reporting.tables import Table
from leaklab.traces import InputError, Progress, reporting

from .published import KERNEL_RECORDS, KernelRecord

_ROUTINES = {"mul": "multiply", "sqr": "square", "mul_redc": "Montgomery multiply"}
_FIELD_ROUTINES = {"add": "add", "sub": "subtract", "mul": "multiply", "sqr": "square", "invert": "invert"}
_FIELD_RIGS = {"p256": FieldRig}


@dataclass(frozen=True)
class KernelCost:
    target: str
    routine: str
    bits: int
    method: str
    published_cycles: int
    published_by: str
    multiplier: str | None
    cycles: int | None  # of our version of the method
    default_cycles: int | None  # of our default kernels
    source: str = "simulated"


@dataclass(frozen=True)
class KernelCosts:
    rows: tuple[KernelCost, ...]

    def table(self) -> Table:
        def beside(cycles: int | None, row: KernelCost) -> list[str]:
            return [f"{cycles:,}", f"{cycles / row.published_cycles - 1:+.0%}"] if cycles else ["-", ""]

        headers = ["target", "kernel", "method", "by", "published", "our version", "", "our default", ""]
        cells = [
            [
                *(row.target, f"{row.bits}-bit {row.routine}", row.method, row.published_by),
                f"{row.published_cycles:,}",
                *beside(row.cycles, row),
                *beside(row.default_cycles, row),
            ]
            for row in self.rows
        ]
        notes = [
            "A Montgomery figure leaves out the final subtraction; a field figure has its whole reduction."
        ]
        return Table("Kernel cycles (ours simulated)", headers, cells, notes)

    def to_json(self) -> dict[str, Any]:
        return {"source": "simulated", "rows": [asdict(row) for row in self.rows]}


@cache
def _cycles(target: str, multiplier: str | None, routine: str, bits: int, scheme: str | None) -> int | None:
    a, b, n = (stream(0, "kernel", index).getrandbits(bits) | 1 for index in range(3))
    if scheme:
        return _FIELD_RIGS[scheme](target, multiplier).call(routine, a, b).cycles
    try:
        rig = KernelRig(target, multiplier, bits // 8)
    except DoesNotFitError:
        return None
    return int(getattr(rig, routine)(*{"mul": (a, b), "sqr": (a,), "mul_redc": (a, b, n)}[routine]).cycles)


def _measure(record: KernelRecord) -> KernelCost:
    target, routine, bits, method, published, source, multiplier, scheme = record
    ours = _cycles(target, multiplier, routine, bits, scheme) if multiplier else None
    default = _cycles(target, None, routine, bits, scheme)
    name = f"field {_FIELD_ROUTINES[routine]}" if scheme else _ROUTINES[routine]
    return KernelCost(target, name, bits, method, published, source, multiplier, ours, default)


def kernel_costs(
    targets: Sequence[str] = (), progress: Progress | None = None, scheme: str | None = None
) -> KernelCosts:
    records = [record for record in KERNEL_RECORDS if not targets or record.target in targets]
    if scheme in _FIELD_RIGS:
        records = [record for record in records if record.scheme == scheme]
    elif scheme:
        records = [record for record in records if record.scheme is None]
    if not records:
        raise InputError(f"there is no published kernel for {', '.join(targets)}; leave out --target")
    return KernelCosts(tuple(map(_measure, reporting(records, progress, len(records)))))
