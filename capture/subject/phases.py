"""Which part of an operation raises the trigger."""

from dataclasses import dataclass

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
    """A phase. `core` may be narrowed to passes of the exponent loop, counted on through both CRT halves."""

    phase: str = "core"
    iterations: Window | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "phase", look_up("phase", self.phase, {name: name for name in PHASES}))
        if self.iterations and self.phase != "core":
            raise InputError(f"only the core phase has iterations, not {self.phase}")
        if self.iterations and self.iterations.start + _FIRST_ITERATION >= _UNBLIND:
            raise InputError(f"the iterations {self.iterations} lie past the end of the loop")

    @property
    def marks(self) -> tuple[int, int]:
        """Where the trigger rises and falls."""
        if not self.iterations:
            return PHASES[self.phase]
        stop = self.iterations.stop or _UNBLIND
        return _FIRST_ITERATION + self.iterations.start, min(_FIRST_ITERATION + stop, _UNBLIND)


WHOLE = Span("all")
