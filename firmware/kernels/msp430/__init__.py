"""Multipliers for the MSP430. docs/firmware.md lists them."""

from ..multiplier import Multiplier
from . import ours, papers

MULTIPLIERS = (
    Multiplier("fast", "unrolled, with Karatsuba in product, square and reduction", ours.fast),
    Multiplier("medium", "Karatsuba in product and square only: half the scratch", ours.medium),
    Multiplier("lean", "unrolled schoolbook: no scratch", ours.lean),
    Multiplier("compact", "looped product scanning: little flash, no scratch", ours.compact),
    Multiplier("operand-scanning", "the schoolbook method, row by row", papers.operand_scanning),
    Multiplier("product-scanning", "Comba's method, column by column", papers.product_scanning),
    Multiplier("operand-caching", "Hutter and Wenger's method on blocks of 256 bits", papers.operand_caching),
    Multiplier("additive-karatsuba", "Alkhodary's Karatsuba over operand caching", papers.additive_karatsuba),
    Multiplier(
        "subtractive-karatsuba", "Gulen and Baktir's product and square", papers.subtractive_karatsuba
    ),
    Multiplier("gulen", "subtractive Karatsuba, and reduction by two whole products", papers.gulen),
)

DEFAULTS = ("fast", "medium", "lean", "compact")
