"""The default experiment for a user's firmware: all that its fields allow, sized to its length."""

from pathlib import Path
from typing import Any

from leaklab.api.firmware import load_firmware
from leaklab.api.operations import execute
from leaklab.settings.toml import validate

from .config import Experiment, ExperimentSettings

# Each t-test takes about this many samples in all, which is some seconds of simulation.
_SAMPLES = 200_000_000
_FEWEST_TRACES, _MOST_TRACES = 200, 20_000


def survey_of(firmware: Path | str, target: str | None = None, call: str | None = None) -> Experiment:
    """The audit, t-tests and profile; the attacks if the config has [attack]; a control if it has masks."""
    subject = load_firmware(firmware, target=target, call=call)
    config, cycles = subject.config, execute(subject).cycles
    traces = min(max(_SAMPLES // max(cycles, 1), _FEWEST_TRACES), _MOST_TRACES) // 2 * 2
    window = {"window": f"0:{_SAMPLES // traces}"} if traces * cycles > 2 * _SAMPLES else {}
    steps: list[dict[str, Any]] = [{"kind": "audit"}] if config.named("secret") else []
    for plan, role in (("key", "secret"), ("input", "random")):
        if any(field.role == role for field in config.fields.values()):
            steps.append({"kind": "tvla", "plan": plan, "traces": traces, "locate": True, **window})
    if config.attack:
        steps += [{"kind": "mesd"}, {"kind": "template"}]
    own = {"config": Path(firmware), "target": target, "call": call}
    variants = [own, {**own, "masks": False}] if config.named("mask") else [own]
    document = {
        "description": config.description,
        "variants": variants,
        "steps": [*steps, {"kind": "profile"}],
    }
    return Experiment(Path(firmware).stem, Path(), validate(ExperimentSettings, document, firmware))
