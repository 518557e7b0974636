"""A config in one line, such as `verify(key=secret:16, tag=random:16)`."""

import re
from pathlib import Path
from typing import Any, get_args

from leaklab.firmware import Image
from leaklab.firmware.debug.types import Signature, Type, Types
from leaklab.traces import InputError
from leaklab.traces.errors import reading

from .config import FirmwareConfig, blaming
from .elf import read_image
from .fields import Role
from .layout import find_callee

TEXT_LIMIT = 1 << 16
EXAMPLE = '"verify(key=secret:16, tag=random:16)"'

_ROLES = get_args(Role)
_SETTINGS = ("stop_at", "ram", "unmodelled", "interrupts", "cycle_limit")
_WORDS = {"true": 1, "false": 0, "null": 0, "nullptr": 0}
_NAME = r"[A-Za-z_]\w*"
_WIDTH = r"[ui](8|16|32|64)"
_NUMBER = r"[-+]?(?:0[xX][0-9a-fA-F]{1,16}|0|[1-9]\d{0,19})"
_FORMS = f"write a number, name=fixed:0x0123, or name=role:bytes with a role of {', '.join(_ROLES)}"


def read_with_call(path: Path, target: str | None, text: str) -> tuple[Image, dict[str, Any]]:
    """The image, and the document of its config.

    Semicolons part several calls, of which the last is measured, and settings such as `stop_at=main`.
    """
    with blaming("--call"):
        if len(text) > TEXT_LIMIT:
            raise InputError(f"it has over {TEXT_LIMIT} characters; write a config")
        parts = [each.strip() for each in text.split(";") if each.strip()]
        settings = dict(_setting(each) for each in parts if _is_setting(each))
    image = read_image(path, target, FirmwareConfig.model_construct(ram=settings.get("ram")).adjust)
    with blaming("--call"), reading(path):
        parser = _Parser(image, path.name)
        calls = [parser.call(each) for each in [each for each in parts if not _is_setting(each)] or [text]]
    if len(calls) > 1:
        calls = [call | {"outputs": []} for call in calls[:-1]] + [calls[-1] | {"measure": True}]
    for key, some in (("stop_at", calls[:1]), ("cycle_limit", calls), ("interrupts", calls)):
        if (value := settings.pop(key, None)) is not None:
            for call in some:
                call[key] = value
    document = {"image": path.name, "description": text, "fields": parser.fields}
    return image, document | settings | {"call": calls if calls[1:] else calls[0]}


def _is_setting(text: str) -> bool:
    return "=" in text and "(" not in text


def _setting(text: str) -> tuple[str, Any]:
    key, _, value = (each.strip(" \"'") for each in text.partition("="))
    if key not in _SETTINGS:
        raise InputError(
            f"{text[:80]!r} is neither a call nor a setting ({', '.join(_SETTINGS)}); write {EXAMPLE}"
        )
    if key not in ("ram", "cycle_limit"):
        return key, value
    if not re.fullmatch(_NUMBER, value):
        raise InputError(f"{key} is a whole number, not {value[:80]!r}")
    return key, int(value, 0)


class _Parser:
    def __init__(self, image: Image, file: str) -> None:
        self._image, self._file, self._types = image, file, Types(image)
        self.fields: dict[str, dict[str, Any]] = {}

    def call(self, text: str) -> dict[str, Any]:
        function, bracket, rest = text.strip().partition("(")
        function = function.strip()
        if not (function and bracket and rest.endswith(")")) or re.search(r"[()]", rest[:-1]):
            raise InputError(f"{text.strip()[:80]!r} is not a call; write one in quotes, as in {EXAMPLE}")
        signature = find_callee(self._image, self._types, function, self._file).signature
        items = [_split(each) for each in rest[:-1].split(",")] if rest[:-1].strip() else []
        parameters = signature.parameters if signature else ()
        arguments, changed = [], []
        for number, (name, what) in enumerate(_in_order(items, signature)):
            declared, type_ = parameters[number] if number < len(parameters) else ("", None)
            with blaming(name or f"argument {number + 1} of {function}"):
                unused = declared if declared not in self.fields else ""
                argument = self._argument(name or unused or f"{function}_{number + 1}", what, type_)
            arguments.append(argument)
            if isinstance(argument, str) and type_ and type_.kind == "pointer" and not type_.target.constant:
                changed.append(argument)
        # A function that returns nothing works in place. Its secrets and masks are not for the trace file.
        in_place = signature and not signature.result.size
        outputs = [name for name in changed if in_place and self.fields[name]["role"] in ("random", "fixed")]
        return {"function": function, "arguments": arguments, "outputs": outputs}

    def _argument(self, name: str, what: str, type_: Type | None) -> Any:
        if what.lower() in _WORDS:
            return _WORDS[what.lower()]
        if re.fullmatch(_NUMBER, what):
            return int(what, 0)
        if match := re.fullmatch(f"{_WIDTH}:({_NUMBER})", what):
            return {"number": int(match[2], 0), "bytes": int(match[1]) // 8}
        by_value = type_ is not None and type_.kind != "pointer"
        if what in self.fields:
            return {"value": what} if by_value else what
        spec, _, mask = what.partition("^")
        role, _, size = spec.partition(":")
        if role.lower() in _ROLES:
            if name in self.fields:
                raise InputError(f"it is described twice; to pass it again, write only {name}")
            self.fields[name] = _field(role.lower(), size, type_) | ({"masked_by": mask} if mask else {})
            if type_ is None and re.fullmatch(_WIDTH, size):
                return {"value": name, "bytes": self.fields[name]["bytes"]}
            return {"value": name} if by_value else name
        if not re.fullmatch(rf"&?{_NAME}(::{_NAME})*", what):
            raise InputError(f"{what[:80]!r} is not an argument; {_FORMS}")
        if type_ and type_.enumerators:
            return {"enum": what}
        symbol = what.removeprefix("&")
        known = [each for each in self._image.definitions if symbol in (each.name, each.symbol)]
        if not known:
            raise InputError(f"{symbol} is no role, field, function or variable; {_FORMS}")
        if known[0].is_function:
            return {"function": symbol}
        return {"address": symbol}


def _split(item: str) -> tuple[str, str]:
    name, equals, what = item.partition("=")
    name, what = (name.strip(), what) if equals else ("", name)
    if equals and not re.fullmatch(_NAME, name):
        raise InputError(f"{name[:80]!r} is not a name; {_FORMS}")
    return name, re.sub(r"\s*([:^])\s*", r"\1", what.strip())


def _in_order(items: list[tuple[str, str]], signature: Signature | None) -> list[tuple[str, str]]:
    """By name if the names are the parameters', and else as they stand."""
    declared = [parameter.name for parameter in signature.parameters] if signature else []
    names = [name for name, _ in items]
    if all(names) and sorted(names) == sorted(declared):
        return sorted(items, key=lambda item: declared.index(item[0]))
    if len(names) < len(declared) and all(name and name in declared for name in names):
        missing = ", ".join(name for name in declared if name not in names)
        raise InputError(f"the arguments leave out {missing}; the function is {signature}")
    for number, name in enumerate(names):
        if name and name in declared and declared.index(name) != number:
            raise InputError(
                f"{name} is argument {number + 1} here, and the function is {signature}; "
                "give the arguments in that order, or use all of its names"
            )
    return items


def _field(role: str, size: str, type_: Type | None) -> dict[str, Any]:
    field: dict[str, Any] = {"role": role}
    if match := re.fullmatch(_WIDTH, size):
        field["bytes"] = int(match[1]) // 8
    elif re.fullmatch(r"[1-9]\d{0,4}", size):
        field["bytes"] = int(size)
    elif match := re.fullmatch(r"(?:0[xX])?((?:[0-9a-fA-F]{2})+)", size):
        if role == "secret":
            raise InputError("a call is stored with its traces, so give a secret's value in a config")
        field |= {"bytes": len(match[1]) // 2, "value": match[1]}
    elif not size and (whole := _whole_size(type_)):
        field["bytes"] = whole
    else:
        raise InputError(
            f"say how many bytes it has, as in {role}:16, or give whole bytes, as in fixed:0x0123"
        )
    if role == "fixed":
        field.setdefault("value", "00" * field["bytes"])
    elif type_ and type_.kind == "bool":
        field["bits"] = 1
    return field


def _whole_size(type_: Type | None) -> int:
    """A pointer to a number may be to the first of many, so it says nothing."""
    if type_ and type_.kind == "pointer":
        return type_.target.size if type_.target.kind in ("struct", "array") else 0
    return type_.size if type_ else 0
