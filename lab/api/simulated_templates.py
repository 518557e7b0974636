"""Attacking a recording with templates that have seen nothing but the simulator."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from leaklab.analysis.attacks.cpa.inputs import byte_rows, known_pair, varied_rows
from leaklab.analysis.attacks.cpa.models import PLAINTEXTS, Hypotheses, hypotheses_of
from leaklab.analysis.attacks.profiled.key_bytes import (
    FEWEST_TRACES,
    KeyTemplateResult,
    KeyTemplates,
    read_key,
)
from leaklab.analysis.keys.aes import BLOCK
from leaklab.attribution.aligned import own_alignment
from leaklab.calibration import RecordedRuns, compare, power_of
from leaklab.capture.simulator import Model
from leaklab.capture.simulator.choice import describe
from leaklab.capture.subject.custom import CustomFirmware
from leaklab.capture.subject.randomness import stream
from leaklab.settings.models import AUTO, choose_model
from leaklab.traces import InputError, Progress, TraceSet, Window, reporting

from .firmware import load_firmware

TRAINING = 2000  # traces; a byte's 24 slopes are then known to a few percent
LEAST_TRAINING = 200
MOST_BYTES = 64

_MOST_VALUES = 1 << 24  # traces x cycles, in training and in the target
_COMPARED_PATHS = 32
_ALIGNED_TRACES = 200


@dataclass(frozen=True)
class SimulatedTemplates:
    """Templates for the bytes of a firmware's secret, each of which meets that byte of its random input."""

    firmware: CustomFirmware
    model: Model
    hypotheses: Hypotheses = field(repr=False)
    cycles: range  # from the trigger, up to where the runs part
    templates: KeyTemplates = field(repr=False)
    traces: int

    @classmethod
    def train(
        cls,
        firmware: CustomFirmware | Path | str,
        value: str | Callable[..., ArrayLike] = "aes-sbox",
        model: Model | Path | str | None = None,
        *,
        traces: int = TRAINING,
        seed: int = 0,
        progress: Progress | None = None,
    ) -> "SimulatedTemplates":
        """On random keys and inputs. `value` is as `cpa`'s model, and `model` by default the chip's."""
        subject = load_firmware(firmware) if isinstance(firmware, Path | str) else firmware
        hypotheses, chosen = hypotheses_of(value), choose_model(model or AUTO).on(subject.image.chip)
        if hypotheses.fields != PLAINTEXTS or hypotheses.table is None:
            raise InputError("these templates need a value of one byte of the input, such as aes-sbox")
        if not LEAST_TRAINING <= traces <= _MOST_VALUES // LEAST_TRAINING:
            raise InputError(f"train on {LEAST_TRAINING} to {_MOST_VALUES // LEAST_TRAINING:,} traces")
        width = _width(subject)
        fresh = [
            subject.varied(subject.fixed(seed), ["key", "input", "mask"], stream(seed, "template", row))
            for row in range(traces)
        ]
        trials, runs = [subject.trial_of(each) for each in fresh], RecordedRuns(subject, traces)

        paths = [
            runs.instructions(trial, Window(0, _MOST_VALUES // traces)) for trial in trials[:_COMPARED_PATHS]
        ]
        shortest = min(map(len, paths))
        apart = np.any([path[:shortest] != paths[0][:shortest] for path in paths], axis=0)
        cycles = range(int(np.append(apart, True).argmax()))
        power = np.zeros((traces, len(cycles)))
        for row, trial in reporting(zip(power, trials if cycles else (), strict=False), progress, traces):
            own = power_of(chosen, runs.features(trial, Window(0, cycles.stop)))
            row[: len(own)] = own
        inputs, keys = (
            np.array(
                [list(b"".join(each[name] for name in subject.config.named(role))[:width]) for each in fresh],
                np.uint8,
            )
            for role in ("random", "secret")
        )
        templates = KeyTemplates.learn(power, inputs, keys, hypotheses)
        if not any(len(part.points) for part in templates.parts):
            raise InputError(
                f"no byte of {hypotheses.name} shows in the {len(cycles):,} cycles that the simulated runs "
                f"of {subject} have in step, so there is nothing to learn"
            )
        return cls(subject, chosen, hypotheses, cycles, templates, traces)

    def attack(
        self, traces: TraceSet, *, samples_per_cycle: float | None = None, curve: bool = False
    ) -> KeyTemplateResult:
        """The traces need their inputs. They are aligned with runs under a made-up key, so that
        neither the file's key nor the config's has a part.

        With `curve`, ever fewer traces are read too, for `against`.
        """
        subject, width = self.firmware, len(self.templates.parts)
        names = subject.config.named("random")
        inputs = byte_rows(traces, None, [*PLAINTEXTS, "textin", *(names if len(names) == 1 else ())])
        sizes = [subject.config.fields[name].size for name in names]
        if inputs.shape[1] != sum(sizes):
            raise InputError(
                f"the traces' input has {inputs.shape[1]} bytes, and {subject} takes {sum(sizes)}"
            )
        if len(traces) < FEWEST_TRACES:
            raise InputError(
                f"the attack compares traces with each other, so it needs at least {FEWEST_TRACES}"
            )
        rows = varied_rows(traces, inputs)[: max(_MOST_VALUES // len(self.cycles), FEWEST_TRACES)].tolist()

        made_up = subject.varied(subject.fixed(0), ["key"], stream(0, "made up"))
        columns = dict(zip(names, np.split(inputs, np.cumsum(sizes)[:-1], axis=1), strict=True))
        runs = RecordedRuns(subject.with_values(subject.secrets(made_up)), len(traces), columns)
        comparison = compare(
            traces,
            runs,
            self.model,
            samples_per_cycle=samples_per_cycle,
            rows=rows[:_ALIGNED_TRACES],
            data=False,
        )
        if comparison.doubt:
            raise InputError(f"the templates cannot be laid on these traces, since {comparison.doubt}")
        alignment = own_alignment(comparison)
        power = np.array([alignment.pulses(traces.trace(row), row, self.cycles) for row in rows])
        pair = known_pair(traces) if self.hypotheses.is_aes and width == BLOCK else None
        found = read_key(
            self.templates,
            power,
            inputs[rows, :width],
            pair,
            source=traces.source,
            training=self.traces,
            curve=curve,
        )
        return replace(found, model=describe(self.model, subject.image.chip)["model_label"])


def _width(subject: CustomFirmware) -> int:
    """How many bytes of the secret have a byte of the input."""
    fields = subject.config.fields
    width = min(
        sum(fields[name].size for name in subject.config.named(role)) for role in ("secret", "random")
    )
    if not width:
        raise InputError(f"{subject} needs a field whose role is secret, and one whose role is random")
    return min(width, MOST_BYTES)
