"""The attacks. Each entry makes a command, a step of experiments and a plot; `mounts` has its function.

This module stays light, as `--help` reads it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from leaklab.firmware.variants import GUARDS

_UNGUARDED = dict.fromkeys(GUARDS, False)
_SECRET = "secret", "recoding", "order", "function"
_FACTS = *_SECRET, "input", "n", "loop", "window_bits", "radix_bits", "subtracts_on_carry", "calls"


class Option(NamedTuple):
    kind: Any
    default: Any
    help: str
    limits: Mapping[str, Any] = {}  # as pydantic names them


@dataclass(frozen=True)
class Attack:
    heading: str
    help: str
    control: Mapping[str, Any]  # the switches that turn off what is meant to stop it
    options: Mapping[str, Option] = field(default_factory=dict)
    reads_files: bool = False  # a recording may take the place of a bench
    one_trace: bool = False
    unit: str = "trace"
    has_plot: bool = True
    assumes: tuple[str, ...] = ()  # the keys of [attack] that it takes on trust, and so a control must share
    build: Mapping[str, Any] = field(default_factory=dict)  # the switches that it needs, if they can be had


def _traces(default: int, least: int = 8) -> dict[str, Option]:
    return {"traces": Option(int, default, "Give up after so many traces of the victim.", {"ge": least})}


def _rate(default: float | None) -> dict[str, Option]:
    return {"samples_per_cycle": Option(float | None, default, "On the bench: the sample rate.", {"gt": 0})}


ATTACKS = {
    "spa": Attack(
        "SPA",
        "Read the exponent from one trace by simple power analysis.",
        {"exponentiation": "binary"},
        _rate(None),
        reads_files=True,
        one_trace=True,
    ),
    "horizontal": Attack(
        "Horizontal",
        "Read the exponent of a fixed window, blinded or not, from one trace.",
        {"masked_table": False},
        _rate(1.0),  # it needs every cycle, however long the trace
        reads_files=True,
        one_trace=True,
    ),
    "mesd": Attack(
        "MESD",
        "Recover a victim's exponent by comparing it with a second device that runs guesses.",
        _UNGUARDED,
        assumes=_SECRET,
    ),
    "subtraction": Attack(
        "Final subtraction",
        "Recover a window method's exponent from the final subtractions seen in many traces.",
        {**_UNGUARDED, "subtraction": "branch"},
        _traces(3000),
        reads_files=True,
        assumes=_FACTS,
    ),
    "zemd": Attack(
        "ZEMD",
        "Recover an exponent by correlating traces with predicted values. It needs no second device.",
        _UNGUARDED,
        _traces(1024),
        reads_files=True,
        assumes=_FACTS,
    ),
    "semd": Attack(
        "SEMD",
        "Recover an exponent by comparing its averaged traces with those of one known exponent.",
        {"exponent_blinding": False},
        _traces(128, least=1),
        assumes=_FACTS,
    ),
    "template": Attack(
        "Templates",
        "Learn on a second device how digits show, then read one trace of the victim.",
        {"masked_table": False},
        {
            "traces": Option(int | None, None, "Train on so many traces.", {"ge": 12}),
            "method": Option(str, "lda", "lda or gaussian."),
        },
        assumes=_SECRET,
    ),
    "fault": Attack(
        "CRT fault",
        "Factor an RSA modulus from one faulty result of CRT, on the simulator.",
        {"fault_check": False},
        {"faults": Option(int, 20, "Give up after so many.", {"ge": 1})},
        unit="fault",
        has_plot=False,
        build={"crt": True},
    ),
}
