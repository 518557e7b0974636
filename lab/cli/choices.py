"""The options that choose firmware and a key, shared by every command that runs some."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import leaklab

from .command import Options, Outcome, with_parameters
from .options import Jitter, ModelName, NoiseScale

Choices = dict[str, Any]  # keyword arguments of `leaklab.prepare`


def option(kind: Any, flag: str, text: str, **more: Any) -> Any:
    return Annotated[kind, Option(flag, help=text, rich_help_panel="Firmware and key", **more)]


OPTIONS = {
    "target": (
        option(str | None, "--target", "The chip; see `list`. Default: cw308-xmega, or an image's own."),
        None,
    ),
    "variant": (option(str, "--variant", "The countermeasures; see `list`."), "constant-time"),
    "scheme": (option(str, "--scheme", "The cryptographic scheme; see `list`."), "rsa"),
    "op": (option(str, "--op", "The operation: private or public."), "private"),
    "crt": (option(bool, "--crt", "Use the Chinese remainder theorem."), False),
    "key": (option(Path | None, "--key", "A key file: PEM, DER or JSON. It sets the size."), None),
    "bits": (option(int | None, "--bits", "Without --key: the size of a key made from the seed."), None),
    "input": (option(str | None, "--input", "The fixed input. Default: from the seed.", metavar="HEX"), None),
    "nonce": (option(str | None, "--nonce", "The nonce, where the scheme has one.", metavar="HEX"), None),
    "multiplier": (option(str | None, "--multiplier", "The kernels. Default: the fastest that fit."), None),
    "window_bits": (option(int | None, "--window-bits", "Override the width of the exponent window."), None),
    "subtraction": (
        option(str | None, "--subtraction", "Override the final subtraction: branch, liu or gulen."),
        None,
    ),
}


def takes_choices(*left_out: str) -> Callable[[Callable[..., Outcome]], Callable[..., Outcome]]:
    return taking({name: each for name, each in OPTIONS.items() if name not in left_out})


def takes_model(function: Callable[..., Outcome]) -> Callable[..., Outcome]:
    """Give a command with `bench` the options that change a simulator. With any, `bench` arrives opened."""
    options = {"model": (ModelName, None), "noise_scale": (NoiseScale, None), "jitter": (Jitter, None)}

    @functools.wraps(function)
    def run(*first: Any, **arguments: Any) -> Outcome:
        if changes := {name: value for name in options if (value := arguments.pop(name)) is not None}:
            arguments["bench"] = leaklab.open_bench(arguments["bench"] or "simulator", **changes)
        return function(*first, **arguments)

    return with_parameters(run, inspect.signature(function).parameters.values(), options)


def taking(options: Options) -> Callable[[Callable[..., Outcome]], Callable[..., Outcome]]:
    """Give a command these options. It gets their values together, as its first argument."""

    def decorate(function: Callable[..., Outcome]) -> Callable[..., Outcome]:
        @functools.wraps(function)
        def run(**arguments: Any) -> Outcome:
            choices = {name: arguments.pop(name) for name in options}
            if choices.get("target", "") is None:
                del choices["target"]
            return function(choices, **arguments)

        own = list(inspect.signature(function).parameters.values())[1:]
        return with_parameters(run, own, options)

    return decorate
