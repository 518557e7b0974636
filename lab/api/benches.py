"""Choosing a bench by name or config."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from leaklab.capture import Bench, LeakageModel, SimulatorBench
from leaklab.capture.hardware import ChipWhispererBench, ChipWhispererSettings, is_scope
from leaklab.capture.settings import Settings
from leaklab.capture.simulator import PowerModel
from leaklab.capture.simulator.model import Jitter, Noise
from leaklab.capture.simulator.runner import CYCLE_LIMIT
from leaklab.settings.models import choose_model, is_model_name
from leaklab.settings.toml import find_config, read_toml, validate
from leaklab.traces import InputError


def _kind_of_model(value: object) -> str:
    return "<plain>" if isinstance(value, str) else "<whole>" if isinstance(value, PowerModel) else "<table>"


class SimulatorSettings(Settings):
    kind: Literal["simulator"] = "simulator"
    description: str = ""
    workers: int | None = Field(None, ge=1, le=1024)
    cycle_limit: int = Field(CYCLE_LIMIT, ge=1)
    model: Annotated[
        Annotated[LeakageModel, Tag("<table>")]
        | Annotated[PowerModel, Tag("<whole>")]
        | Annotated[str, Tag("<plain>")],
        Discriminator(_kind_of_model),
    ] = LeakageModel()  # a table of the classic model's settings, a name, or a file from `fit`
    noise: Noise | None = None  # in place of the model's, in its units
    noise_scale: float = Field(1.0, ge=0, le=1000)
    jitter: Jitter | None = None


def bench_settings(name: str | Path, **changes: Any) -> SimulatorSettings | ChipWhispererSettings:
    """What a TOML file or a shipped name describes, with any changes. No hardware is touched."""
    path = find_config(name, "benches")
    document = read_toml(path)
    if isinstance(model := document.get("model"), str) and not is_model_name(model):
        document["model"] = str(path.parent / model)
    if isinstance(changes.get("model"), Path):
        changes["model"] = str(changes["model"].absolute())
    document |= changes
    match document.get("kind", "simulator"):
        case "simulator":
            return validate(SimulatorSettings, document, f"the bench {name}" if changes else path)
        case "chipwhisperer" if changes.keys() & {"model", "noise", "noise_scale", "jitter"}:
            raise InputError(f"{name} is a real board, so it takes no model, noise or jitter")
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
        model = choose_model(settings.model, settings.noise, settings.noise_scale, settings.jitter)
        return SimulatorBench(model, settings.cycle_limit, settings.workers)
    if is_scope(bench):
        return ChipWhispererBench(validate(ChipWhispererSettings, changes, "the bench"), bench)
    if not hasattr(bench, "program"):
        raise InputError(f"a {type(bench).__name__} is not a bench, a bench's name or a connected scope")
    if changes:
        raise InputError("the settings of a bench that is already open cannot be changed")
    return bench
