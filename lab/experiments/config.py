"""An experiment's TOML file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import Field

from leaklab.capture.settings import Settings
from leaklab.settings.choices import Choices
from leaklab.settings.toml import find_config, read_toml, validate

from .steps import AnyStep


class ExperimentSettings(Settings):
    description: str = ""
    seed: int = Field(0, ge=0)
    bench: str = "simulator"
    keep_traces: bool = False
    firmware: Choices = Choices()  # what all variants share
    targets: list[str] = Field([], max_length=20)  # every variant on each of these
    variants: list[Choices] = Field(min_length=1, max_length=200)
    steps: list[AnyStep] = Field([], max_length=50)


@dataclass(frozen=True)
class Experiment:
    name: str
    folder: Path  # from which its paths count
    settings: ExperimentSettings

    @property
    def bench(self) -> str | Path:
        beside = self.folder / self.settings.bench
        return beside if beside.is_file() else self.settings.bench

    def subjects(self) -> list[dict[str, Any]]:
        """The arguments of `prepare` for each variant."""
        settings = self.settings
        shared = [Choices(target=target).over(settings.firmware) for target in settings.targets] or [
            settings.firmware
        ]
        return [each.over(common).arguments(self.folder) for common in shared for each in settings.variants]

    def toml(self) -> str:
        """The settings as they stand, with the defaults filled in."""
        return tomli_w.dumps(self.settings.model_dump(mode="json", exclude_none=True))


def load_experiment(
    config: str | Path, *, bench: str | Path | None = None, seed: int | None = None, **firmware: Any
) -> Experiment:
    """Read a file or a shipped experiment. Arguments that are not None replace its settings."""
    path = find_config(config, "experiments")
    settings = validate(ExperimentSettings, read_toml(path), path)
    if firmware.get("key"):
        firmware["key"] = Path(firmware["key"]).absolute()
    given = validate(Choices, firmware, "the firmware choices")
    sized = {"key": None, "bits": None} if given.key or given.bits else {}  # either replaces both
    changes = {
        "bench": str(Path(bench).absolute() if Path(bench).is_file() else bench) if bench else settings.bench,
        "seed": settings.seed if seed is None else seed,
        "targets": [] if given.target else settings.targets,
        "firmware": given.over(settings.firmware.model_copy(update=sized)),
    }
    return Experiment(path.stem, path.parent, settings.model_copy(update=changes))
