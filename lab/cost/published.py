"""Figures from the papers. docs/methods.md has the full references."""

from collections.abc import Sequence
from typing import NamedTuple

from leaklab.firmware import Spec
from leaklab.traces import InputError


class Record(NamedTuple):
    """A whole operation."""

    spec: Spec
    cycles: int
    source: str
    ram_bytes: int | None = None
    flash_bytes: int | None = None


class KernelRecord(NamedTuple):
    target: str
    routine: str  # a method of KernelRig, or a routine of the scheme's own
    bits: int
    method: str
    cycles: int
    source: str
    multiplier: str | None  # our version of the method, if we have one
    scheme: str | None = None  # None for the kernels that all schemes share


_LIU, _GULEN, _ALKHODARY = "Liu 2010", "Gulen 2023", "Alkhodary 2016"
_PARK = "Park 2020"
_GULEN_CHIPS = ("msp430f1611", "msp430f2618", "msp430f5529")

RECORDS = (
    Record(Spec(target="atmega128", variant="constant-time", bits=1024, crt=True), 75_680_000, _LIU),
    Record(Spec(target="atmega128", variant="blinded", bits=1024, crt=True), 84_800_000, _LIU),
    Record(
        Spec(target="atmega128", variant="constant-time", bits=2048, crt=True),
        667_000_000,
        "Gura 2004",
        1800,
        7700,
    ),
    *(
        Record(Spec(target=target, variant="blinded", bits=2048, crt=True), cycles, _GULEN, 3800, 13_000)
        for target, cycles in zip(_GULEN_CHIPS, (279_832_016, 258_098_168, 189_361_044), strict=True)
    ),
    *(
        Record(
            Spec(target=target, variant="constant-time", bits=2048, op="public"), cycles, _GULEN, 1500, 8200
        )
        for target, cycles in zip(_GULEN_CHIPS, (5_387_125, 4_981_913, 3_722_815), strict=True)
    ),
    *(
        Record(Spec(scheme="p256", target="atmega128", variant=variant), 20_980_000, _PARK, None, 17_776)
        for variant in ("co-z-ladder", "constant-time")
    ),
    *(
        Record(Spec(scheme="paillier", op="public", target=target, bits=1024), cycles, _ALKHODARY)
        for target, cycles in (("msp430f149", 988_477_160), ("msp430f5529", 817_124_938))
    ),
)

_LIU_MONTGOMERY = {
    "HSOS": (18_655, 65_649, 141_585, 246_462),
    "HFIPS": (19_727, 70_592, 153_007, 266_975),
    "HKCM": (20_994, 66_142, 135_901, 232_450),
}
_PARK_FIELD = {"add": 390, "sub": 390, "mul": 5355, "sqr": 3691, "invert": 1_031_682}
_GULEN_PRODUCTS = {"mul": (110_733, 102_167, 73_066), "sqr": (84_720, 78_479, 63_968)}

KERNEL_RECORDS = (
    KernelRecord("atmega128", "mul", 160, "product scanning", 3805, _LIU, "product-scanning"),
    KernelRecord("atmega128", "mul", 160, "hybrid", 2865, _LIU, "hybrid"),
    *(
        KernelRecord("atmega128", "mul", bits, "Karatsuba", cycles, "Hutter, Schwabe", None)
        for bits, cycles in ((128, 1369), (192, 2987), (256, 4961))
    ),
    *(
        KernelRecord("atmega128", "mul_redc", bits, method, cycles, _LIU, method.lower())
        for method, figures in _LIU_MONTGOMERY.items()
        for bits, cycles in zip((256, 512, 768, 1024), figures, strict=True)
    ),
    *(
        KernelRecord(target, routine, 2048, "subtractive Karatsuba", cycles, _GULEN, "gulen")
        for routine, figures in _GULEN_PRODUCTS.items()
        for target, cycles in zip(_GULEN_CHIPS, figures, strict=True)
    ),
    KernelRecord("msp430f149", "mul", 2048, "operand scanning", 526_956, _ALKHODARY, "operand-scanning"),
    KernelRecord("msp430f149", "mul", 2048, "additive Karatsuba", 192_000, _ALKHODARY, "additive-karatsuba"),
    KernelRecord(
        "msp430f149", "mul", 2048, "subtractive Karatsuba", 124_135, _ALKHODARY, "subtractive-karatsuba"
    ),
    KernelRecord("msp430f149", "mul", 256, "operand caching", 3761, _ALKHODARY, "operand-caching"),
    KernelRecord("msp430f5529", "mul", 256, "operand caching", 2425, _ALKHODARY, "operand-caching"),
    *(
        KernelRecord("atmega128", routine, 256, "range-shifted", cycles, _PARK, "fast", "p256")
        for routine, cycles in _PARK_FIELD.items()
    ),
)


def published_specs(targets: Sequence[str] = (), scheme: str | None = None) -> list[Spec]:
    """The operations that have a published figure, on any chip and of any scheme unless they are given."""
    specs = [record.spec for record in RECORDS if scheme in (None, record.spec.scheme)]
    if not (specs := [spec for spec in specs if not targets or spec.target in targets]):
        raise InputError(f"there is no published operation for {', '.join(targets)}; leave out --target")
    return specs


def record_for(spec: Spec) -> Record | None:
    """The published figure for the same job on the same chip, whatever the kernels and switches."""

    def job(each: Spec) -> tuple[object, ...]:
        return each.scheme, each.op, each.bits, each.crt, each.target, each.variant

    return next((record for record in RECORDS if job(record.spec) == job(spec)), None)
