"""The default experiment for a user's firmware and recordings: all that they allow, sized to their length."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from leaklab.api.firmware import load_firmware
from leaklab.api.operations import execute
from leaklab.attacks.victim import Recording
from leaklab.capture.subject.attack_config import Attack
from leaklab.capture.subject.custom import CustomFirmware
from leaklab.settings.toml import validate
from leaklab.traces import open_traces

from .config import Experiment, ExperimentSettings
from .keys import CpaStep, Model

# Each t-test takes about this many samples in all, which is some seconds of simulation.
_SAMPLES = 200_000_000
_FEWEST_TRACES, _MOST_TRACES = 200, 20_000
_CPA_MODELS: tuple[Model, ...] = "aes-sbox", "aes-last-round"

_Steps = list[dict[str, Any]]


def survey_of(
    firmware: Path | str | None,
    target: str | None = None,
    call: str | None = None,
    recordings: Sequence[Path | str] = (),
) -> Experiment:
    """Firmware gets the audit, t-tests and profile; with [attack] the attacks; with masks a control.

    A recording gets the attacks on one trace, a t-test if it has two classes, and CPA if it has AES's blocks.
    """
    own = {"config": firmware and Path(firmware), "target": target, "call": call}
    variants: list[dict[str, Any]] = []
    steps: _Steps = []
    description = ""
    if firmware:
        subject = load_firmware(firmware, target=target, call=call)
        variants = [own, {**own, "masks": False}] if subject.config.named("mask") else [own]
        steps, description = _steps_for(subject), subject.config.description
    for path in recordings:
        variants.append({**own, "recording": Path(path)})
        with open_traces(path) as traces:
            wanted = [{"kind": "spa"}, {"kind": "horizontal"}]
            if plan := (victim := Recording(traces)).plan:
                wanted.insert(0, {"kind": "tvla", "plan": plan})
            ciphers = (CpaStep(kind="cpa", model=each) for each in _CPA_MODELS)
            wanted += [each.model_dump(exclude_none=True) for each in ciphers if each.suits(victim)]
        steps += [step for step in wanted if not any(step.items() <= each.items() for each in steps)]
    name = Path(firmware or recordings[0])
    document = {"description": description, "variants": variants, "steps": steps}
    return Experiment(name.stem, Path(), validate(ExperimentSettings, document, name))


def _steps_for(subject: CustomFirmware) -> _Steps:
    config, cycles = subject.config, execute(subject).cycles
    traces = min(max(_SAMPLES // max(cycles, 1), _FEWEST_TRACES), _MOST_TRACES) // 2 * 2
    window = {"window": f"0:{_SAMPLES // traces}"} if traces * cycles > 2 * _SAMPLES else {}
    steps: _Steps = [{"kind": "audit"}] if config.named("secret") else []
    for plan, role in (("key", "secret"), ("input", "random")):
        if any(field.role == role for field in config.fields.values()):
            steps.append({"kind": "tvla", "plan": plan, "traces": traces, "locate": True, **window})
    return [*steps, *({"kind": name} for name in _attacks(config.attack)), {"kind": "profile"}]


def _attacks(table: Attack | None) -> list[str]:
    """Those for which the table says enough."""
    if table is None:
        return []
    applies = {
        "spa": True,
        "horizontal": table.loop in (None, "window"),
        "mesd": not table.crt,
        "template": not table.crt,
        "zemd": table.n and table.loop and not table.crt,
        "fault": table.fault,
    }
    return [name for name, does in applies.items() if does]
