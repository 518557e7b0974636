"""Maps the top-level folders into the `leaklab` package and builds the native modules."""

import os
from pathlib import Path

from pybind11.setup_helpers import ParallelCompile, Pybind11Extension
from setuptools import find_packages, setup

FOLDERS = {
    "leaklab": "lab",
    **{f"leaklab.{name}": name for name in ("firmware", "traces", "capture", "analysis", "configs")},
}

# No fused multiply-add: a seed must give the same samples whichever instruction set is picked at run time.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-Wall", "-Wextra"]
if os.environ.get("LEAKLAB_WERROR"):
    FLAGS.append("-Werror")


def native(module: str, folder: str) -> Pybind11Extension:
    return Pybind11Extension(
        module,
        sources=sorted(map(str, Path(folder).rglob("*.cpp"))),
        depends=sorted(map(str, Path(folder).rglob("*.hpp"))),
        include_dirs=[folder],
        cxx_std=17,
        extra_compile_args=FLAGS,
    )


NATIVE = {
    "leaklab.capture.simulator._native": "capture/simulator/native",
    "leaklab.analysis._native": "analysis/native",
}

# For a second editable install of one checkout, which shares the modules that the first has built.
skip_native = os.environ.get("LEAKLAB_SKIP_NATIVE")

ParallelCompile().install()
setup(
    package_dir=FOLDERS,
    packages=[
        package
        for name, folder in FOLDERS.items()
        for package in (name, *(f"{name}.{inner}" for inner in find_packages(folder)))
    ],
    include_package_data=False,
    package_data={
        "": [
            "*.pyi",
            "py.typed",
        ],
        "leaklab.firmware": ["src/**/*"],
        "leaklab.firmware.toolchains": ["runtime/**/*"],
        "leaklab.traces": ["recorded/*"],
        "leaklab.reporting": ["*.html"],
        "leaklab.configs": ["*/*.toml"],
    },
    ext_modules=[] if skip_native else [native(name, folder) for name, folder in NATIVE.items()],
)
