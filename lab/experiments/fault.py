"""The step that injects faults."""

from dataclasses import replace
from typing import Literal

from pydantic import Field

from leaklab.attacks.faults import inject_fault
from leaklab.capture import Operation
from leaklab.firmware import build

from .step import Finding, Setting, Step, not_applicable


class FaultStep(Step):
    """Always on the CRT build of the variant, as the attack needs CRT."""

    kind: Literal["fault"]
    faults: int = Field(20, ge=1)

    def default_heading(self) -> str:
        return "CRT fault"

    def run(self, setting: Setting) -> Finding:
        if not (ours := setting.ours):
            return not_applicable()
        spec = ours.spec
        if (spec.scheme, spec.op, setting.bench.source) != ("rsa", "private", "simulated"):
            return not_applicable("Faults are injected into simulated private RSA only.")
        operation = Operation(build(replace(spec, crt=True)), ours.key)
        withheld = 0
        for count in range(1, self.faults + 1):
            fault = inject_fault(operation, setting.seed + count)
            if fault.factor:
                return Finding("broken", "n factored", fault.summary(), count, {}, unit="fault")
            withheld += fault.withheld
        summary = f"None of {count} simulated faults gave a factor of n; {withheld} results were withheld."
        details = {"withheld": withheld}
        if not withheld:
            return Finding("open", "no fault struck", summary, count, details, unit="fault")
        return Finding("held", "withheld", summary, count, details, unit="fault")
