"""Firmware sources, chip descriptions, toolchains and the builder."""

from .arch import ARCHITECTURES, Architecture, architecture_of
from .builder import Firmware, build, build_kernels
from .chips import BAUD, CHIPS, CLOCK_HZ, Chip, find_chip
from .errors import DoesNotFitError, SpecError, ToolchainError
from .image import Image
from .schemes import SCHEMES
from .spec import Spec
from .toolchains import TOOLCHAINS, find_toolchain

__all__ = [
    "ARCHITECTURES",
    "BAUD",
    "CHIPS",
    "CLOCK_HZ",
    "SCHEMES",
    "TOOLCHAINS",
    "Architecture",
    "Chip",
    "DoesNotFitError",
    "Firmware",
    "Image",
    "Spec",
    "SpecError",
    "ToolchainError",
    "architecture_of",
    "build",
    "build_kernels",
    "find_chip",
    "find_toolchain",
]
