"""The step that attacks a cipher's key in a recording."""

from typing import Annotated, Literal

from leaklab import analysis
from leaklab.analysis.attacks.cpa.attack import FEWEST_TRACES
from leaklab.analysis.attacks.cpa.inputs import byte_rows, varied_rows
from leaklab.analysis.attacks.cpa.models import MODELS
from leaklab.analysis.keys import aes
from leaklab.attacks.runs import Memo
from leaklab.attacks.victim import Recording, Victim
from leaklab.capture.settings import AnyCase
from leaklab.traces import InputError, NotApplicableError

from .step import Finding, Step

Model = Literal["aes-sbox", "aes-sbox-distance", "aes-last-round", "aes-last-round-distance"]


class CpaStep(Step):
    kind: Literal["cpa"]
    model: Annotated[Model, AnyCase] = "aes-sbox"
    value: str | None = None
    window: str | None = None

    def default_heading(self) -> str:
        return "CPA" if self.model == "aes-sbox" else f"CPA {self.model}"

    def suits(self, victim: Recording) -> bool:
        """Whether enough of its traces have a block of their own, and are not known to be of a power."""
        try:
            blocks = byte_rows(victim.traces, self.value, MODELS[self.model].fields)
            enough = len(varied_rows(victim.traces, blocks)) >= FEWEST_TRACES
        except InputError:
            return False
        return enough and blocks.shape[1] == aes.BLOCK and not victim.public_key

    def run(self, victim: Victim, memo: Memo | None = None) -> Finding:
        if not (isinstance(victim, Recording) and self.suits(victim)):
            if isinstance(victim, Recording) and self.value:
                byte_rows(victim.traces, self.value, ())  # its error lists the fields that there are
            field = self.value or MODELS[self.model].fields[0]
            raise NotApplicableError(
                f"this needs a recording of a cipher, with {FEWEST_TRACES} traces or more whose "
                f"{aes.BLOCK} bytes of {field} vary"
            )
        found = analysis.cpa(
            victim.traces, self.model, values=self.value, window=self.window, progress=victim.progress
        )
        return Finding.of(found, analysis.plot_cpa(found))
