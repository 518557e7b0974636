"""Generators of the assembly kernels, one folder for each architecture."""

from .multiplier import Kernels, Multiplier

__all__ = ["PORTABLE", "Kernels", "Multiplier"]

PORTABLE = Multiplier(
    "portable",
    "the C twins alone, with no assembly",
    lambda chip, size: Kernels("", operand_bytes=size + size % 2, inverse_bytes=2),
)
