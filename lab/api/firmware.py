"""Loading a user's own firmware from its config."""

from pathlib import Path

from leaklab.capture.subject.config import FirmwareConfig
from leaklab.capture.subject.custom import CustomFirmware
from leaklab.capture.subject.elf import read_elf
from leaklab.firmware import find_chip
from leaklab.settings.toml import read_toml, validate
from leaklab.traces import InputError


def load_firmware(
    config: Path | str, masks: bool = True, *, target: str | None = None, call: str | None = None
) -> CustomFirmware:
    """The subject that a TOML file describes, for `record` and `run_audit`. See docs/own-firmware.md."""
    path = Path(config)
    if not path.is_file():
        raise InputError(f"there is no firmware config {path}")
    if path.suffix.lower() in (".elf", ".hex"):
        raise InputError(f"{path} is an image; give the TOML file that names it and describes its fields")
    settings = validate(FirmwareConfig, read_toml(path), path)
    image = read_elf(path.parent / settings.file, find_chip(target or settings.target or ""))
    return CustomFirmware(settings, image, path.as_posix(), masks)
