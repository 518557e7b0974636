"""What an audit found, in numbers and in words."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any, Literal

from leaklab.reporting.tables import aligned

from .lockstep import Kind
from .places import Place

_LINES_LISTED = 4  # of a function with more lines than this, the text gives one row


@dataclass(frozen=True)
class Finding:
    kind: Kind
    place: Place
    times: int  # how often runs differed there
    callers: tuple[str, ...]  # each chain of calls through which it was reached, commonest first
    allowed: bool  # it is reported, and does not fail the audit

    def to_json(self) -> dict[str, Any]:
        own = {"times": self.times, "callers": list(self.callers), "allowed": self.allowed}
        return {"kind": self.kind, **asdict(self.place), **own}


@dataclass(frozen=True)
class AuditResult:
    subject: str
    firmware_hash: str
    phase: str
    secrets: int  # for each input
    inputs: int
    findings: tuple[Finding, ...]
    reason: str = ""  # why it is inconclusive
    notes: tuple[str, ...] = ()
    source: str = "simulated"
    unmodelled: tuple[str, ...] = ()  # what the simulator was told to let through

    @property
    def verdict(self) -> Literal["leak", "pass", "inconclusive"]:
        if any(not finding.allowed for finding in self.findings):
            return "leak"
        return "inconclusive" if self.reason else "pass"

    @property
    def branches(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.kind == "branch"]

    @property
    def addresses(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.kind == "address"]

    def summary(self) -> str:
        runs = f"{self.subject} (simulated; {self.secrets} secrets on each of {self.inputs} inputs)"
        if self.verdict == "inconclusive":
            return f"Inconclusive for {runs}: {self.reason}."
        branches, addresses = _count(self.branches, "branch"), _count(self.addresses, "address")
        return f"{runs}: {branches} and {addresses} found to depend on the secrets."

    def rows(self) -> list[tuple[str, ...]]:
        """A table with a header: a row for each line, or for each function that has many."""
        functions = defaultdict(list)
        for finding in self.findings:
            functions[finding.kind, finding.allowed, finding.place.function].append(finding)
        rows: list[tuple[str, ...]] = [("kind", "line", "function", "instruction", "called from")]
        for (kind, allowed, function), findings in functions.items():
            lines = defaultdict(list)
            for finding in findings:
                lines[finding.place.source].append(finding)
            crowded = kind == "address" and len(lines) > _LINES_LISTED
            for first, *rest in [findings] if crowded else lines.values():
                place = first.place
                rows.append(
                    (
                        kind + " (allowed)" * allowed,
                        place.source + f" and {len(lines) - 1} more" * crowded,
                        function or "?",
                        f"{place.address:#06x} {place.instruction or ''}"
                        + (f" (+{len(rest)})" if rest else ""),
                        first.callers[0],
                    )
                )
        return rows if self.findings else []

    def text(self) -> str:
        notes = [f"Note: {note}." for note in self.notes]
        notes += [f"Not modelled: {each}." for each in self.unmodelled]
        return "\n".join([self.summary(), *aligned(self.rows()), *notes])

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "source": self.source,
            **{
                name: getattr(self, name)
                for name in ("subject", "firmware_hash", "phase", "secrets", "inputs")
            },
            "branches": [finding.to_json() for finding in self.branches],
            "addresses": [finding.to_json() for finding in self.addresses],
            "reason": self.reason or None,
            "notes": list(self.notes),
            "unmodelled": list(self.unmodelled),
            "summary": self.summary(),
        }


def _count(findings: list[Finding], noun: str) -> str:
    allowed = sum(finding.allowed for finding in findings)
    count = f"{len(findings) or 'no'} {noun}{'es' if len(findings) > 1 else ''}"
    return f"{count} ({allowed} allowed)" if allowed else count
