"""What an experiment found, as one table of variant against step."""

import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from leaklab.api.operations import Execution
from leaklab.capture import Subject
from leaklab.reporting.tables import Table

from .config import Experiment
from .step import Finding


def cell_name(row: str, heading: str) -> str:
    """The stem of a cell's files."""
    return re.sub(r"\W+", "-", f"{row} {heading}".lower()).strip("-")[:200]


@dataclass(frozen=True)
class Row:
    name: str  # the words that tell it from the other rows
    operation: Subject[Any]
    cost: Execution
    findings: dict[str, Finding]  # by the step's heading

    @property
    def unmodelled(self) -> list[str]:
        """All that the simulator let through in any of its runs."""
        lists = [
            self.cost.unmodelled,
            *(each.details.get("unmodelled", ()) for each in self.findings.values()),
        ]
        return list(dict.fromkeys(chain.from_iterable(lists)))


@dataclass(frozen=True)
class Results:
    experiment: Experiment
    rows: tuple[Row, ...]
    source: str
    folder: Path | None = None  # where its files were written

    @property
    def unmodelled(self) -> list[str]:
        return list(dict.fromkeys(each for row in self.rows for each in row.unmodelled))

    def table(self) -> Table:
        """What all rows share goes into the title, and the rest into columns."""
        titles = [row.operation.title for row in self.rows]
        jobs, targets = [each.job for each in titles], [each.target for each in titles]
        columns = {
            **({"operation": jobs} if len({*jobs}) > 1 else {}),
            **({"target": targets} if len({*targets}) > 1 else {}),
            "variant": [each.label for each in titles],
            **{name: [row.findings[name].headline for row in self.rows] for name in self.rows[0].findings},
            "cycles": [f"{row.cost.cycles:,}" for row in self.rows],
            "time": [f"{row.cost.seconds:.2f} s" for row in self.rows],
            "flash": [f"{row.cost.flash_bytes:,}" for row in self.rows],
            "RAM": [f"{row.cost.ram_bytes:,}" for row in self.rows],
        }
        title = f"{', '.join(dict.fromkeys(jobs))} on {', '.join(dict.fromkeys(targets))} ({self.source})"
        notes = ["Time is at 7.37 MHz; flash and RAM are in bytes."]
        if self.source == "simulated" and self.rows[0].findings:
            notes.append("A simulated pass is evidence about the leakage model, not about silicon.")
        notes += [f"Not modelled: {each}." for each in self.unmodelled]
        return Table(title, list(columns), list(zip(*columns.values(), strict=True)), notes)

    def summary(self) -> str:
        """A line for each row, for when the table would be too wide."""
        lines = []
        for row in self.rows:
            broken = [name for name, found in row.findings.items() if found.result == "broken"]
            line = f"{row.operation} ({self.source}) falls to: {', '.join(broken) or 'none of these'}"
            unsure = [name for name, found in row.findings.items() if found.headline == "inconclusive"]
            lines.append(f"{line}; inconclusive: {', '.join(unsure)}" if unsure else line)
        return "\n".join([*lines, *(f"Not modelled: {each}." for each in self.unmodelled)])

    def to_json(self) -> dict[str, Any]:
        return {
            "experiment": self.experiment.name,
            "source": self.source,
            "settings": self.experiment.settings.model_dump(mode="json", exclude_none=True),
            "unmodelled": self.unmodelled,
            "rows": [
                {
                    **row.operation.describe(),
                    **{
                        name: getattr(row.cost, name)
                        for name in ("cycles", "seconds", "flash_bytes", "ram_bytes")
                    },
                    "steps": {
                        name: _finding(found, cell_name(row.name, name))
                        for name, found in row.findings.items()
                    },
                }
                for row in self.rows
            ],
        }


def _finding(found: Finding, stem: str) -> dict[str, Any]:
    own = {name: getattr(found, name) for name in ("result", "headline", "summary", "traces")}
    return {**found.details, **own, "plot": f"{stem}.png" if found.figure else None}
