"""Which model a bench uses, which may depend on the chip that it is programmed for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from leaklab.firmware import Chip
from leaklab.traces import InputError

from .features import FEATURES, WIRES, features_of
from .model import LeakageModel
from .power import Model, PowerModel

_ARM_GAIN = 0.5  # of a model for all chips: 32 bits would overrun an ADC that is set for 8 or 16


@dataclass(frozen=True)
class ModelChoice:
    model: Model
    by_core: Mapping[str, Model] = field(default_factory=dict)  # these come first
    shipped: bool = False  # chosen by name or by default, so that its numbers may differ between releases
    noise: float | None = None
    noise_scale: float = 1.0
    jitter: int | None = None

    def on(self, chip: Chip | None) -> Model:
        model = self.by_core.get(chip.core, self.model) if chip else self.model
        if chip and isinstance(model, PowerModel):
            _check(model, chip.architecture)
            model = model.on_part(chip.part)
            if chip.architecture == "arm" and model.architecture is None:
                model = model.on_arm(_ARM_GAIN if self.shipped else 1)
        return self._changed(model)

    def stands_for(self, stored: Model, chip: Chip) -> bool:
        """Whether the same words once chose this model, so that a file that holds it may be resumed."""
        if not self.shipped or not (self.by_core or stored.name == self.on(chip).name):
            return False
        if isinstance(stored, LeakageModel):
            return self._changed(LeakageModel()) == stored
        same_name = stored.name == self.on(chip).name
        return same_name and self._changed(stored.changed(noise=stored.own_noise, jitter=0)) == stored

    def _changed(self, model: Model) -> Model:
        if (self.noise, self.noise_scale, self.jitter) == (None, 1, None):
            return model
        noise = self.noise_scale * (model.noise if self.noise is None else self.noise)
        try:
            return model.changed(noise, self.jitter)
        except ValueError:
            raise InputError(f"a noise of {noise:g} is more than the model {model.name} can have") from None


def require_same(now: Model, then: Model) -> None:
    """For resuming a file. Between two classic models, its writer names the settings that differ."""
    if now != then and PowerModel in (type(now), type(then)):
        other = f"the model {then.name}, not {now.name}"
        if then.name == now.name:
            fields = ", ".join(name for name, value in then if value != getattr(now, name, None))
            other = f"a model {then.name} that differs in {fields}"
        raise InputError(
            f"cannot resume a file that was made with other settings: {other}. "
            "Use the same --model, --noise-scale and --jitter, or choose another name"
        )


def _check(model: PowerModel, architecture: str) -> None:
    remedy = "use the model cautious, or `fit` one"
    if (model.architecture or architecture).lower() != architecture:
        raise InputError(
            f"the model {model.name} is for the {model.architecture}, and this chip is an {architecture}; "
            f"{remedy}"
        )
    driven = features_of(architecture) & WIRES.keys()
    if not any(row.any() for name, row in zip(FEATURES, model.matrix(), strict=True) if name in driven):
        raise InputError(
            f"the model {model.name} weighs no wire that an {architecture} has, so nothing could ever leak; "
            f"{remedy}"
        )


def model_of(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """`describe` for the attributes of a set of traces. Empty unless the simulator made them."""
    bench = attributes.get("bench")
    if not isinstance(bench, Mapping) or bench.get("bench") != "simulator":
        return {}
    return {key: bench.get(key, older) for key, older in describe(LeakageModel(), None).items()}


def describe(model: Model, chip: Chip | None) -> dict[str, Any]:
    """What a verdict says of its model."""
    fitted, label = model.is_fitted, model.label
    if chip and isinstance(model, PowerModel):
        fitted, label = model.is_fitted_to(chip.core), model.label_on(chip.core, chip.part)
    return {"model_name": model.name, "model_fitted": fitted, "model_label": label}
