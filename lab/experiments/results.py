"""What an experiment found, as one table of variant against step."""

import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from leaklab.api.operations import Execution
from leaklab.attacks.victim import Victim
from leaklab.capture import Subject
from leaklab.cost.overhead import Cost, Overhead, figures_of
from leaklab.reporting.tables import Table

from .config import Experiment
from .step import Finding


def cell_name(row: str, heading: str) -> str:
    """The stem of a cell's files."""
    return re.sub(r"\W+", "-", f"{row} {heading}".lower()).strip("-")[:200]


@dataclass(frozen=True)
class Row:
    name: str  # the words that tell it from the other rows
    victim: Victim
    cost: Execution | None  # a recording has none
    findings: dict[str, Finding]  # by the step's heading
    model: str | None
    settings: str  # of its bench, as JSON
    let_through: tuple[str, ...]  # by the simulator, outside the steps

    @property
    def operation(self) -> Subject[Any] | None:
        return self.victim.subject

    @property
    def unmodelled(self) -> list[str]:
        lists = [self.let_through, *(each.details.get("unmodelled", ()) for each in self.findings.values())]
        return list(dict.fromkeys(chain.from_iterable(lists)))


@dataclass(frozen=True)
class Results:
    experiment: Experiment
    rows: tuple[Row, ...]
    folder: Path | None = None  # where its files were written

    @property
    def source(self) -> str:
        return " and ".join(dict.fromkeys(row.victim.source for row in self.rows))

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(row.model for row in self.rows if row.model))

    @property
    def unmodelled(self) -> list[str]:
        return list(dict.fromkeys(each for row in self.rows for each in row.unmodelled))

    def costs(self) -> Overhead | None:
        costs = [
            Cost(
                *row.victim.title[:2],
                0,
                row.victim.title.label,
                source=row.cost.source,
                **figures_of(row.cost),
            )
            for row in self.rows
            if row.cost
        ]
        return Overhead(tuple(costs)) if costs else None

    def table(self) -> Table:
        """What all rows share goes into the title, and the rest into columns."""
        titles, costs = [row.victim.title for row in self.rows], [row.cost for row in self.rows]
        jobs, targets = [each.job for each in titles], [each.target for each in titles]
        columns = {
            **({"operation": jobs} if len({*jobs}) > 1 else {}),
            **({"target": targets} if len({*targets}) > 1 else {}),
            "variant": [each.label for each in titles],
            **{name: [row.findings[name].headline for row in self.rows] for name in self.rows[0].findings},
        }
        notes = []
        if any(costs):
            columns |= {
                "cycles": [f"{cost.cycles:,}" if cost else "" for cost in costs],
                "time": [f"{cost.seconds:.2f} s" if cost else "" for cost in costs],
                "flash": [f"{cost.flash_bytes:,}" if cost else "" for cost in costs],
                "RAM": [f"{cost.ram_bytes:,}" if cost else "" for cost in costs],
            }
            notes.append("Time is at 7.37 MHz; flash and RAM are in bytes.")
        title = f"{', '.join(dict.fromkeys(jobs))} on {', '.join(dict.fromkeys(targets))} ({self.source})"
        if self.models and self.rows[0].findings:
            notes.append(
                f"A simulated pass is evidence about the model, not about silicon: {'; '.join(self.models)}."
            )
        notes += [f"Not modelled: {each}." for each in self.unmodelled]
        return Table(title, list(columns), list(zip(*columns.values(), strict=True)), notes)

    def summary(self) -> str:
        """A line for each row, for when the table would be too wide."""
        lines = [f"Model: {each}." for each in self.models]
        for row in self.rows:
            broken = [name for name, found in row.findings.items() if found.result == "broken"]
            line = f"{row.victim} ({row.victim.source}) falls to: {', '.join(broken) or 'none of these'}"
            unsure = [name for name, found in row.findings.items() if found.verdict == "inconclusive"]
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
                    **row.victim.describe(),
                    **figures_of(row.cost),
                    "model": row.model,
                    "steps": {
                        name: _finding(found, cell_name(row.name, name))
                        for name, found in row.findings.items()
                    },
                }
                for row in self.rows
            ],
        }


def _finding(found: Finding, stem: str) -> dict[str, Any]:
    own = {name: getattr(found, name) for name in ("result", "verdict", "headline", "summary", "traces")}
    return {**found.details, **own, "plot": f"{stem}.png" if found.figure else None}
