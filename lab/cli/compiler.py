"""`cc`."""

from typing import Annotated

from typer import Argument, Option

from .command import Outcome, say


def cc(
    arguments: Annotated[list[str], Argument(help="For GCC: sources, -o FILE, -O2, -DNAME and so on.")],
    target: Annotated[str, Option(help="The chip; see `leaklab list targets`.")],
    ram: Annotated[int | None, Option(help="Link for this many bytes of RAM, as in the config.")] = None,
) -> Outcome:
    """Compile and link your own C for a target, with -Os and debug information unless you say otherwise."""
    from leaklab.firmware import architecture_of, find_chip

    chip = find_chip(target)
    done = architecture_of(chip).toolchain.compile(chip if ram is None else chip.with_ram(ram), arguments)
    if done.stderr:
        say(done.stderr.rstrip())
    return Outcome({"target": chip.target, "compiler": done.args[0]}, done.stdout.rstrip())


COMMANDS = {"cc": cc}
