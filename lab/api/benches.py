"""Choosing a bench by name or config."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from leaklab.capture import Bench, LeakageModel, SimulatorBench
from leaklab.capture.hardware import ChipWhispererBench, ChipWhispererSettings, is_scope
from leaklab.capture.settings import Settings
from leaklab.capture.simulator.bench import CYCLE_LIMIT
from leaklab.settings.toml import find_config, read_toml, validate
from leaklab.traces import InputError


class SimulatorSettings(Settings):
    kind: Literal["simulator"] = "simulator"
    description: str = ""
    workers: int | None = Field(None, ge=1, le=1024)
    cycle_limit: int = Field(CYCLE_LIMIT, ge=1)
    model: LeakageModel = LeakageModel()


def bench_settings(name: str | Path, **changes: Any) -> SimulatorSettings | ChipWhispererSettings:
    """What a TOML file or a shipped name describes, with any changes. No hardware is touched."""
    path = find_config(name, "benches")
    document = read_toml(path) | changes
    match document.get("kind", "simulator"):
        case "simulator":
            return validate(SimulatorSettings, document, path)
        case "chipwhisperer":
            return validate(ChipWhispererSettings, document, path)
        case kind:
            raise InputError(f'{path}: kind is "simulator" or "chipwhisperer", not {kind!r}')


def unmodelled_on(bench: Bench) -> tuple[str, ...]:
    """What a simulator and its forks have let through since it was programmed, in words."""
    return tuple(getattr(bench, "unmodelled", ()))


def open_bench(bench: Bench | str | Path | Any = "simulator", **changes: Any) -> Bench:
    """The bench that a TOML file or a shipped name describes, or one around a scope that you have set up.

    `changes` override settings. A bench is returned as it is. A ChipWhisperer bench frees its scope when it
    is closed or no longer referred to.
    """
    if isinstance(bench, str | Path):
        settings = bench_settings(bench, **changes)
        if isinstance(settings, ChipWhispererSettings):
            return ChipWhispererBench(settings)
        return SimulatorBench(settings.model, settings.cycle_limit, settings.workers)
    if is_scope(bench):
        return ChipWhispererBench(validate(ChipWhispererSettings, changes, "the bench"), bench)
    if not hasattr(bench, "program"):
        raise InputError(f"a {type(bench).__name__} is not a bench, a bench's name or a connected scope")
    if changes:
        raise InputError("the settings of a bench that is already open cannot be changed")
    return bench
