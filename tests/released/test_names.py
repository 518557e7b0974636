"""Programs written against a release keep working: its names, parameters and flags."""

import inspect
import re
from functools import cache
from importlib import import_module

import pytest
from typer.main import get_command

from leaklab.cli import app


@pytest.fixture(scope="module")
def released(shared):
    return (shared / "released.txt").read_text().splitlines()


@cache
def commands():
    return get_command(app)


def has_flag(line):
    command = commands()
    for word in line.split()[2:]:
        if word.startswith("-"):
            return any(word in (*each.opts, *each.secondary_opts) for each in command.params)
        if (command := command.commands.get(word)) is None:
            return False
    return True


def find(dotted):
    """Raises AttributeError. A field that only instances have gives None."""
    first, *names = dotted.split(".")
    found = import_module(first)
    for name in names:
        if inspect.ismodule(found) and not hasattr(found, name):
            import_module(f"{found.__name__}.{name}")
        fields = {each for base in getattr(found, "__mro__", ()) for each in inspect.get_annotations(base)}
        found = None if name in fields else getattr(found, name)
    return found


def has_name(line):
    dotted, position, name = re.fullmatch(r"([\w.]+)(?:\((?:#(\d+) )?(\w+)=?\))?", line).groups()
    try:
        found = find(dotted)
    except (AttributeError, ImportError):
        return False
    if name is None:
        return True
    parameters = inspect.signature(found).parameters
    if position is None:
        return name in parameters and parameters[name].kind != inspect.Parameter.POSITIONAL_ONLY
    positional = [each.name for each in parameters.values() if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return positional[int(position) :][:1] == [name]


def test_every_released_flag_is_there(released):
    lines = [line for line in released if line.startswith("$")]
    assert lines and [line for line in lines if not has_flag(line)] == []


def test_every_released_name_and_parameter_is_there(released):
    lines = [line for line in released if line and not line.startswith("$")]
    assert lines and [line for line in lines if not has_name(line)] == []


def test_what_is_missing_is_noticed():
    assert not any(map(has_flag, ("$ leaklab tvla --nothing", "$ leaklab nothing")))
    gone = ("leaklab.nothing", "leaklab.Spec.nothing", "leaklab.record(nothing=)", "leaklab.record(#0 out)")
    assert not any(map(has_name, gone))
