"""The options that put a user's own firmware in the place of ours."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import leaklab
from leaklab.traces import InputError

from .choices import OPTIONS, Choices, option, taking
from .command import Outcome, say

if TYPE_CHECKING:
    from leaklab.capture import Subject
    from leaklab.capture.subject.fields import Role

FirmwareFile = option(
    Path | None, "--firmware", "Your own firmware: its TOML config, or an image with --call.", metavar="FILE"
)
CallText = option(
    str | None, "--call", 'For an image: what to run, as "verify(key=secret:16, tag=random:16)".'
)

YOURS = {"firmware": (FirmwareFile, None), "call": (CallText, None)}
FieldValues = option(
    list[str] | None,
    "--field",
    "With --firmware: a field's value. Repeatable. --key and --input also take hex, for the secret and the "
    "random fields.",
    metavar="NAME=HEX",
)
_ROLES: dict[str, "Role"] = {"key": "secret", "input": "random"}


def takes_subject(
    *left_out: str, values: bool = False
) -> Callable[[Callable[..., Outcome]], Callable[..., Outcome]]:
    """`takes_choices`, for `choose_subject`. A command that stores no runs can let the user set `values`."""
    ours = {name: each for name, each in OPTIONS.items() if name not in left_out}
    return taking(YOURS | ({"field": (FieldValues, None)} if values else {}) | ours)


def choose_subject(choices: Choices, seed: int) -> "Subject[Any]":
    choices, takes_values = dict(choices), "field" in choices
    firmware, call, fields = (choices.pop(name, None) for name in ("firmware", "call", "field"))
    if firmware is None:
        if call is not None or fields:
            raise InputError(f"{'--field' if fields else '--call'} is for your own firmware; add --firmware")
        return leaklab.prepare(**choices, seed=seed)

    subject = leaklab.load_firmware(firmware, target=choices.pop("target", None), call=call)
    for caveat in subject.image.caveats:
        say(f"warning: {caveat}")
    values: dict[str, str | bytes] = {}
    for name, value in choices.items():
        if value == OPTIONS[name][1]:
            continue
        flag = "--" + name.replace("_", "-")
        if not (takes_values and name in _ROLES):
            raise InputError(f"{firmware} describes the firmware and its values; leave out {flag}")
        values |= subject.split(_ROLES[name], str(value), flag)
    for text in fields or ():
        name, equals, value = text.rpartition("=")
        if not equals:
            raise InputError(f"--field takes a field's name and its bytes, as NAME=HEX, not {text!r:.60}")
        if name in values:
            raise InputError(f"the field {name} is given twice; leave out one")
        values[name] = value
    return subject.with_values(values)
