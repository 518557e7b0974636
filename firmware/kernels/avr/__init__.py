"""Multipliers for the 8-bit AVR cores. docs/firmware.md lists them."""

from ..multiplier import Multiplier
from . import compact, fast, published

MULTIPLIERS = (
    Multiplier("fast", "unrolled blocks, with Karatsuba in product, square and reduction", fast.generate),
    Multiplier("compact", "looped strips of four bytes: little flash, no scratch", compact.generate),
    Multiplier("product-scanning", "Comba's columns, a byte at a time", published.product_scanning),
    Multiplier("hybrid", "Liu's hybrid product, with a byte-wise reduction", published.hybrid),
    Multiplier("hsos", "Liu's hybrid product, then a hybrid reduction", published.hsos),
    Multiplier("hfips", "Liu's hybrid product and reduction, interleaved", published.hfips),
    Multiplier("hkcm", "Liu's HSOS with one level of Karatsuba in the product", published.hkcm),
)

DEFAULTS = ("fast", "compact")
