"""Whether this machine can run the lab, and how to mend it if not."""

import platform
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path

from leaklab.capture import BenchError
from leaklab.firmware import CHIPS, TOOLCHAINS, Spec, ToolchainError, find_toolchain
from leaklab.firmware.cache import cache_folder
from leaklab.firmware.toolchains import Toolchain

from .operations import execute, prepare


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    required: bool  # for the default target, in the simulator
    detail: str


def install_toolchain(name: str, report: Callable[[str], None] = lambda message: None) -> Path:
    """Install a cross compiler unless there is one, and return its path."""
    return find_toolchain(name).install(report)


def _try_toolchain(toolchain: Toolchain) -> str:
    """Finding a compiler is not enough: build with it and run the result."""
    target = next(chip.target for chip in CHIPS.values() if chip.architecture == toolchain.name)
    execute(prepare(target=target, crt=True))
    return f"{toolchain.version()} at {toolchain.compiler()}; RSA builds and runs on {target}"


def _try_extra(package: str, extra: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        raise ImportError(f"not installed; in a checkout, run pip install '.[{extra}]'") from None


def _check(name: str, required: bool, attempt: Callable[[], str]) -> Check:
    try:
        return Check(name, True, required, attempt())
    except (ToolchainError, BenchError, ImportError, OSError) as error:
        return Check(name, False, required, str(error))


def doctor() -> list[Check]:
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("leaklab", "numpy"))
    default = Spec().chip.architecture
    extras = {"hardware": "chipwhisperer", "notebooks": "jupyterlab", "cluster": "distributed"}
    return [
        Check(
            "python", True, True, f"Python {platform.python_version()}, {versions}; cache in {cache_folder()}"
        ),
        *(
            _check(f"{name} toolchain", name == default, partial(_try_toolchain, each))
            for name, each in TOOLCHAINS.items()
        ),
        *(
            _check(f"{extra} extra", False, partial(_try_extra, package, extra))
            for extra, package in extras.items()
        ),
    ]
