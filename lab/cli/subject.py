"""The option that puts a user's own firmware in the place of ours."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .choices import _OPTIONS, Choices

if TYPE_CHECKING:
    from leaklab.audit.variations import Testable

FirmwareFile = Annotated[
    Path | None,
    Option(
        "--firmware",
        metavar="CONFIG",
        help="Your own firmware, as a TOML file describes it.",
        rich_help_panel="Firmware and key",
    ),
]


def choose_subject(choices: Choices, firmware: Path | None, seed: int) -> "Testable":
    from leaklab.api.firmware import load_firmware
    from leaklab.api.operations import prepare
    from leaklab.traces import InputError

    if firmware is None:
        return prepare(**choices, seed=seed)
    subject = load_firmware(firmware)
    for name, value in choices.items():
        if value != _OPTIONS[name][1] and (name, value) != ("target", subject.image.chip.target):
            flag = "--" + name.replace("_", "-")
            raise InputError(f"{firmware} describes the firmware and its values; leave out {flag}")
    return subject
