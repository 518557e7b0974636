"""The options that say which runs a recording is of: its firmware, and the values that its file lacks."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import leaklab.traces
from leaklab.traces import InputError

if TYPE_CHECKING:
    from leaklab.calibration import Comparison, RecordedRuns
    from leaklab.traces import TraceSet

SamplesPerCycle = Annotated[
    float | None, Option(help="The recording's samples in a clock cycle. Default: found from its spectrum.")
]

_LONGEST_NAME = 255  # of a file; a value in hex may be longer


def is_file(text: str) -> bool:
    return len(Path(text).name) <= _LONGEST_NAME and Path(text).is_file()


@dataclass(frozen=True)
class Recorded:
    field: Annotated[
        list[str] | None,
        Option(
            "--field",
            metavar="NAME=HEX",
            help="A field that the recording lacks: hex, or a file with a row a trace. Repeatable.",
        ),
    ] = None
    call: Annotated[str | None, Option("--call", help="If --firmware is an image: what was run.")] = None
    target: Annotated[str | None, Option("--target", help="If --firmware is an image: its chip.")] = None
    samples_per_cycle: SamplesPerCycle = None
    cycle: Annotated[
        int | None,
        Option(min=0, max=10**12, help="Near which cycle the traces begin, if far from the trigger."),
    ] = None

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def runs(
        self, traces: "TraceSet", firmware: Path | None, key: str | None = None, inputs: str | None = None
    ) -> "RecordedRuns":
        """`key` is the file of a key for our own firmware. For a user's it is the secret fields, as `inputs`
        is the random ones: in hex, or a file with a row a trace.
        """
        from leaklab.calibration import recorded_runs

        program: Any = firmware
        if self.call or self.target:
            if firmware is None:
                raise InputError("--call and --target are for an image; name it with --firmware")
            program = leaklab.load_firmware(firmware, target=self.target, call=self.call)
        values: dict[str, Any] = {}
        for text in self.field or ():
            name, equals, value = text.partition("=")
            if not equals:
                raise InputError(f"--field takes NAME=HEX or NAME=FILE, not {text!r:.60}")
            if name in values:
                raise InputError(f"the field {name} is given twice; leave out one")
            values[name] = hex_or_rows(value)
        is_ours = firmware is None and "firmware_config" not in traces.attributes
        roles = {"secret": None if is_ours else key, "random": inputs}
        given = {role: hex_or_rows(text) for role, text in roles.items() if text is not None}
        return recorded_runs(traces, program, values, key if is_ours else None, roles=given)

    def compare(self, traces: "TraceSet", runs: "RecordedRuns", model: str | None = None) -> "Comparison":
        return leaklab.compare(
            traces, runs, model, samples_per_cycle=self.samples_per_cycle, cycle=self.cycle
        )

    def aligned(
        self, traces: "TraceSet", firmware: Path | None, key: str | None, model: str | None = None
    ) -> "Comparison | None":
        """None for our own simulated traces, whose cycles are known."""
        from leaklab.attribution.replay import has_known_cycles

        if not has_known_cycles(traces):
            return self.compare(traces, self.runs(traces, firmware, key), model)
        if self or model:
            raise InputError(
                "a simulated capture holds its call, target, fields, model and sample rate; leave those out"
            )
        return None


def hex_or_rows(text: str) -> Any:
    return leaklab.traces.read_byte_rows(Path(text)) if is_file(text) else text
