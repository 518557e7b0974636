"""Loading a user's own firmware, from its config or from its image and a call."""

from pathlib import Path

from leaklab.capture.subject.config import FirmwareConfig, blaming
from leaklab.capture.subject.custom import CustomFirmware
from leaklab.capture.subject.elf import read_image
from leaklab.capture.subject.shorthand import EXAMPLE, read_with_call
from leaklab.firmware import find_chip
from leaklab.settings.toml import read_toml, validate
from leaklab.traces import InputError
from leaklab.traces.errors import reading


def load_firmware(
    config: Path | str, masks: bool = True, *, target: str | None = None, call: str | None = None
) -> CustomFirmware:
    """The subject that a TOML file describes, for `record` and `run_audit`. See docs/firmware-config.md.

    In place of the TOML file, give an ELF or HEX file and a `call` such as "verify(key=secret:16)".
    `target` is for an image or a config that does not name its chip.
    """
    path = Path(config)
    if not path.is_file():
        raise InputError(f"there is no firmware {'config' if call is None else 'image'} {path}")
    if call is not None:
        if path.suffix.lower() == ".toml":
            raise InputError(f"{path} says itself what to call; leave out --call, or give the image")
        image, document = read_with_call(path, target, call)
        settings = validate(FirmwareConfig, document, "--call")
    elif _is_image(path):
        raise InputError(
            f"{path} is an image; add a call such as --call {EXAMPLE}, or give the TOML file that names it "
            "and describes its fields"
        )
    else:
        settings = validate(FirmwareConfig, read_toml(path), path)
        with blaming(f"{path}: target"):
            if len({find_chip(each) for each in (settings.target, target) if each is not None}) > 1:
                raise InputError(f"it is {settings.target}, not {target}; leave out --target")
        chosen = target if settings.target is None else settings.target
        image = read_image(path.parent / settings.file, chosen, settings.adjust)
    with blaming(str(path)):
        return CustomFirmware(settings, image, path.as_posix(), masks)


def _is_image(path: Path) -> bool:
    with reading(path), path.open("rb") as file:
        return path.suffix.lower() in (".elf", ".hex") or file.read(4).startswith((b"\x7fELF", b":"))
