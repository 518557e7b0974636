"""The command line. Each module has a `COMMANDS` table, and loads heavy code only inside its commands."""

from importlib import import_module

import typer

from .command import command

# Modules, and the heading under which `--help` lists their commands.
_SECTIONS: dict[str, str] = {
    "experiments": "Start here",
    "firmware": "Build and capture",
    "compiler": "Build and capture",
    "files": "Trace files",
    "signal": "Trace files",
    "spa": "Attack",
    "attacks": "Attack",
    "template": "Attack",
    "cpa": "Attack",
    "leakage": "Test for leakage",
    "audit": "Test for leakage",
    "gate": "Test for leakage",
    "calibration": "Match the simulator to silicon",
    "cost": "Compare costs",
    "paillier": "Compute on ciphertexts",
    "machine": "Set up",
}

app = typer.Typer(
    help="A side-channel evaluation lab for cryptographic code on small microcontrollers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)

for _module, _heading in _SECTIONS.items():
    for _name, _function in import_module(f"{__name__}.{_module}").COMMANDS.items():
        _group, _, _name = _name.rpartition(" ")
        if _group:  # such as `toolchain install`
            _parent = typer.Typer(help=_function.__doc__, no_args_is_help=True)
            app.add_typer(_parent, name=_group, rich_help_panel=_heading)
            _parent.command(_name)(command(_function))
        else:
            _settings = {"ignore_unknown_options": _name == "cc"}  # those are for the compiler
            app.command(_name, rich_help_panel=_heading, context_settings=_settings)(command(_function))


def main() -> None:
    app(prog_name="leaklab")
