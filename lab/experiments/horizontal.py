"""The horizontal attack as a step of an experiment."""

from random import Random
from typing import Literal

from pydantic import Field

from leaklab import analysis

from .step import Finding, Result, Setting, Step, not_applicable


class HorizontalStep(Step):
    kind: Literal["horizontal"]
    samples_per_cycle: float = Field(1.0, gt=0)  # the attack needs every cycle, however long the trace

    def default_heading(self) -> str:
        return "Horizontal"

    def run(self, setting: Setting) -> Finding:
        if not (ours := setting.ours):
            return not_applicable()
        spec, key = ours.spec, ours.key
        if (spec.scheme, spec.op, spec.switches.exponentiation) != ("rsa", "private", "window"):
            return not_applicable("The horizontal attack reads the window loop of RSA's private operation.")
        with setting.recording(samples_per_cycle=self.samples_per_cycle) as traces:
            found = analysis.horizontal(traces.trace(), public_key=(key.n, key.e), source=traces.source)
        outcome = _judge(found, key.n, key.e, Random(setting.seed).randrange(2, key.n))
        return Finding(*outcome, found.summary(), 1, found.to_json(), analysis.plot_horizontal(found))


def _judge(found: analysis.HorizontalResult, n: int, e: int, message: int) -> tuple[Result, str]:
    if found.reading is None:  # the attack never reached the defence, so that has not held
        return "open", "finds no loop"
    if found.exponent is None:
        return "held", "fails"
    if pow(pow(message, e, n), found.exponent, n) == message:
        return "broken", "secret recovered"
    return "open", "wrong exponent"
