"""The steps that look at the code itself: the audit and the profile."""

from typing import Literal

from pydantic import Field

from leaklab.attacks.runs import Memo
from leaklab.attacks.victim import Victim
from leaklab.audit import run_audit
from leaklab.cost.profile import profile

from .step import Finding, Step


class AuditStep(Step):
    kind: Literal["audit"]
    secrets: int = 8
    inputs: int | None = None
    allow: list[str] = Field([])

    def run(self, victim: Victim, memo: Memo | None = None) -> Finding:
        rig = victim.rig
        options = self.model_dump(include={"secrets", "inputs", "allow"})
        found = run_audit(rig.subject, **options, seed=rig.seed, progress=rig.progress)
        failing = sum(not finding.allowed for finding in found.findings)
        places = f"{failing} place{'s' if failing > 1 else ''}"
        headline = f"leak, {places}" if failing else found.verdict
        runs = found.secrets * found.inputs
        return Finding(
            found.verdict,
            headline,
            found.summary(),
            runs,
            found.to_json(),
            unit="run",
            lines=found.rows(),
            grounds=f"the secret shows in {places}" if failing else "",
        )


class ProfileStep(Step):
    kind: Literal["profile"]

    def run(self, victim: Victim, memo: Memo | None = None) -> Finding:
        rig = victim.rig
        found = profile(rig.subject, seed=rig.seed)
        table, (name, cycles) = found.table(), next(iter(found.functions.items()))
        headline = f"{cycles / found.cycles:.0%} in {name}"
        summary = f"One simulated run takes {found.cycles:,} cycles, {headline}."
        return Finding(None, headline, summary, 0, found.to_json(), lines=[table.headers, *table.rows])
