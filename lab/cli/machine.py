"""`list`, `doctor` and `toolchain install`."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument

import leaklab
from leaklab.firmware import find_toolchain
from leaklab.firmware.names import look_up

from .command import Outcome, Status, say


def list_all(
    kind: Annotated[str | None, Argument(help="Only this list, such as targets.")] = None,
) -> Outcome:
    """List the targets, variants, multipliers, plans, benches and experiments."""
    from rich.console import Group

    from leaklab.reporting.tables import Table

    lists = leaklab.catalogue()
    if kind:
        lists = {kind.lower(): look_up("list", kind, lists)}
    tables = [
        Table(
            name,
            [key.replace("_", " ") for key in entries[0]],
            [[*map(str, each.values())] for each in entries],
        )
        for name, entries in lists.items()
        if entries
    ]
    return Outcome(dict(lists), Group(*tables))


def doctor() -> Outcome:
    """Check the compilers, the simulator and the optional extras."""

    checks = leaklab.doctor()
    healthy = all(check.ok for check in checks if check.required)
    lines = [
        f"{'ok' if check.ok else 'FAILED' if check.required else 'optional':9}{check.name:18}{check.detail}"
        for check in checks
    ]
    data = {"ok": healthy, "checks": [asdict(check) for check in checks]}
    return Outcome(data, "\n".join(lines), Status.DONE if healthy else Status.FAILURE)


def install(name: Annotated[str, Argument(help="avr, msp430 or arm.")] = "avr") -> Outcome:
    """Install a cross compiler, unless there is one."""

    toolchain = find_toolchain(name)
    compiler = toolchain.install(say)
    data = {"toolchain": toolchain.name, "compiler": compiler, "version": toolchain.version()}
    return Outcome(data, f"{data['version']} is at {compiler}")


COMMANDS = {"list": list_all, "doctor": doctor, "toolchain install": install}
