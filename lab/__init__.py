"""leaklab: a side-channel evaluation lab for public-key code on small microcontrollers."""

from importlib import import_module
from typing import Any

# Each name is imported from its module on first use, so that the command line starts at once.
_EXPORTS = {
    "Spec": "firmware",
    "build": "firmware",
    "InputError": "traces",
    "open_traces": "traces",
    "generate_key": "capture",
    "read_key": "capture",
    "write_key": "capture",
    "open_bench": "benches",
    "prepare": "operations",
    "execute": "operations",
    "record": "operations",
    "save_image": "operations",
    "mesd": "twin",
    "subtraction": "attacks.runs",
    "zemd": "attacks.runs",
    "semd": "attacks.runs",
    "template": "attacks.runs",
    "report": "reporting.page",
    "tvla_on_cluster": "cluster",
    "inject_fault": "faults",
    "load_firmware": "custom",
    "run_audit": "audit",
    "run_gate": "gate",
    "locate_leaks": "culprits",
    "check_in_step": "culprits",
    "load_experiment": "experiments.config",
    "run_experiment": "experiments.runner",
    "demo": "experiments.runner",
    "catalogue": "inventory",
    "doctor": "health",
    "install_toolchain": "health",
    "overhead": "cost.overhead",
    "against_records": "cost.overhead",
    "plot_overhead": "cost.chart",
    "kernel_costs": "cost.kernels",
    "profile": "cost.profile",
}

__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_EXPORTS})
