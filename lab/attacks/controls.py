"""Which target is an attack's control, and whether a user's own can stand for one."""

from pathlib import Path
from typing import Any, Literal

from leaklab.api.firmware import load_firmware
from leaklab.capture import Subject
from leaklab.traces import InputError

from .registry import ATTACKS

_FIELDS: tuple[Literal["secret", "input"], ...] = "secret", "input"


def control_of(name: str, subject: Subject[Any]) -> Subject[Any] | None:
    if subject.attack.control is None:
        return subject.rebuilt(**ATTACKS[name].control)
    own = subject.describe()
    other = load_firmware(Path(own["firmware_config"]).parent / subject.attack.control)
    if other.title.target != subject.title.target:
        raise InputError(f"attack.control: {other} is for another chip than {subject}")
    return other


def objection(name: str, victim: Subject[Any], control: Subject[Any]) -> str | None:
    """Why a user's control says nothing of the victim. A slip in what the attack takes on trust stops it as a
    countermeasure would."""
    own, theirs = _assumed(name, victim), _assumed(name, control)
    if differing := ", ".join(key for key in own if key in theirs and own[key] != theirs[key]):
        return f"differs in {differing}"
    return "is the same firmware" if _program(victim) == _program(control) else None


def _assumed(name: str, subject: Subject[Any]) -> dict[str, object]:
    attack, keys = subject.attack, ATTACKS[name].assumes
    table = attack.model_dump() | {each: attack.number(each) for each in ("n", "order")}
    table["function"] = bool(attack.function)  # its name may change with the countermeasure
    unused: set[str] = {each for each in _FIELDS if not table[each]}
    if attack.loop not in (None, "window"):
        unused.add("window_bits")
    orders = {f"the byte order of the {each}": subject.byte_order(each) for each in _FIELDS if each in keys}
    return orders | {key: table[key] for key in keys if key not in unused}


def _program(subject: Subject[Any]) -> dict[str, Any]:
    """What runs, apart from what the attacker is told of it."""
    described = subject.describe()
    told = "attack", "description", "image"
    interface = {key: value for key, value in described["interface"].items() if key not in told}
    return described | {"firmware_config": None, "label": None, "interface": interface}
