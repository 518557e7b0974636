"""`leaklab spa`: the exponent from one trace."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from .attacks import VictimFile, attack_command, run_attack
from .choices import Choices
from .command import Outcome

Direction = Annotated[
    str | None, Option(help="The order in which the loop takes the bits: left-to-right or right-to-left.")
]
Algorithm = Annotated[
    str | None, Option(help="binary (square-and-multiply, double-and-add) or sliding-window.")
]
PublicKey = Annotated[
    Path | None,
    Option(help="An RSA key file, to search doubtful bits and confirm. Default: the key in a capture."),
]
_OPTIONS = {"direction": (Direction, None), "algorithm": (Algorithm, None), "public_key": (PublicKey, None)}


def spa(choices: Choices, file: VictimFile = None, **options: Any) -> Outcome:
    """Read the exponent from one trace by simple power analysis.

    With a file or --firmware, --bits is the exponent's length, or the number of the loop's passes.
    """
    bits = choices.pop("bits", None) if file or choices.get("firmware") else None
    done = run_attack("spa", choices, file, bits=bits, **options)
    lines = [str(done.text)]
    if done.data["exponent"] is None:
        lines += [
            f"candidate {each['exponent']}: {each['probability']:.1%}" for each in done.data["candidates"]
        ]
        lines += [f"bits: {done.data['pattern']}"] if done.data["loop"] == "sliding-window" else []
    return Outcome(done.data, "\n".join(lines))


COMMANDS = {"spa": attack_command("spa", spa, _OPTIONS)}
