"""Which part of an operation raises the trigger."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from leaklab.firmware.names import look_up
from leaklab.traces import InputError, Window

# The marks of firmware/src/app/trigger.h.
_BLIND, _CORE, _FIRST_ITERATION, _UNBLIND, _END = 0, 1, 2, 0xFFFE, 0xFFFF

PHASES = {
    "blind": (_BLIND, _CORE),
    "core": (_CORE, _UNBLIND),
    "unblind": (_UNBLIND, _END),
    "all": (_BLIND, _END),
}


@dataclass(frozen=True)
class Span:
    """A phase. `core` may be narrowed to passes of the exponent loop, counted on through both CRT halves.

    Either may be narrowed to calls of a function, counted from the trigger; by default to all of them.
    """

    phase: str = "core"
    iterations: Window | None = None
    function: str | None = None
    calls: Window | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "phase", look_up("phase", self.phase, {name: name for name in PHASES}))
        if self.iterations and self.phase != "core":
            raise InputError(f"only the core phase has iterations, not {self.phase}")
        if self.iterations and self.iterations.start + _FIRST_ITERATION >= _UNBLIND:
            raise InputError(f"the iterations {self.iterations} lie past the end of the loop")
        if self.calls and self.function is None:
            raise InputError(f"calls {self.calls} of which function? Name it with --function")

    def __str__(self) -> str:
        part = f"phase {self.phase}"
        if self.iterations:
            part = f"iterations {self.iterations} of {part}"
        if self.function is not None:
            part = f"{f'calls {self.calls}' if self.calls else 'the calls'} of {self.function} in {part}"
        return part

    @classmethod
    def parse(
        cls,
        phase: str = "core",
        iterations: Window | str | None = None,
        function: str | None = None,
        calls: Window | str | None = None,
    ) -> Self:
        passes, chosen = (Window.parse(each) if each else None for each in (iterations, calls))
        return cls(phase, passes, function, None if function and chosen == Window() else chosen)

    @classmethod
    def stored(cls, attributes: Mapping[str, Any]) -> Self:
        """The reverse of `describe`."""
        iterations = None if attributes["iterations"] == "all" else attributes["iterations"]
        return cls.parse(attributes["phase"], iterations, attributes.get("function"), attributes.get("calls"))

    def describe(self) -> dict[str, str]:
        calls = {"function": self.function, "calls": str(self.calls or Window())} if self.function else {}
        return {"phase": self.phase, "iterations": str(self.iterations or "all"), **calls}

    @property
    def marks(self) -> tuple[int, int]:
        """Where the trigger rises and falls."""
        if not self.iterations:
            return PHASES[self.phase]
        stop = self.iterations.stop or _UNBLIND
        return _FIRST_ITERATION + self.iterations.start, min(_FIRST_ITERATION + stop, _UNBLIND)


WHOLE = Span("all")
