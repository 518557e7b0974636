"""The gate's files. At no moment may they show a pass that the present run has not earned."""

import re
import shutil
from dataclasses import replace
from itertools import count
from pathlib import Path
from textwrap import shorten

from leaklab import analysis
from leaklab.traces import InputError, atomic_output, check_output
from leaklab.traces.errors import writing
from leaklab.traces.inputs import refuse_input

from .formats import MARK, as_json, as_junit, as_markdown, as_sarif
from .result import CheckResult, GateResult

_FORMATS = {"junit": as_junit, "json": as_json, "markdown": as_markdown, "sarif": as_sarif}
_HEAD_BYTES = 256


class Reports:
    def __init__(self, folder: Path, junit: Path | None, sarif: Path | None, force: bool) -> None:
        self._folder, self._force = folder, force
        self.paths = {
            "junit": junit or folder / "junit.xml",
            "json": folder / "gate.json",
            "markdown": folder / "summary.md",
            "sarif": sarif or folder / "gate.sarif",
        }

    def would_replace_others(self) -> bool:
        return any(path.is_file() and not _is_ours(path) for path in self.paths.values())

    def clear(self) -> None:
        """Take an earlier run's files out of the way, and then refuse to replace anyone else's.

        Without `force` they are kept, under names that no CI tool picks up.
        """
        usual = (self._folder / name for name in ("junit.xml", "gate.sarif"))
        places = {*self.paths.values(), *usual, *self._folder.glob("plots/*.png")}
        for path in places:
            with writing(path):
                refuse_input(path)
        earlier = next(path for n in count(1) if not (path := self._folder / "earlier" / str(n)).exists())
        for path in sorted(filter(_is_ours, places)):
            if not path.exists():  # it had two names
                continue
            with writing(path):
                if self._force:
                    path.unlink()
                    continue
                earlier.mkdir(parents=True, exist_ok=True)
                names = (earlier / f"{path.name}{'.old' * n}" for n in count(1))
                shutil.move(path, next(name for name in names if not name.exists()))
        taken = [path.resolve() for path in self.paths.values()]
        for kind in ("junit", "sarif"):
            if taken.count(self.paths[kind].resolve()) > 1:
                raise InputError(
                    f"{self.paths[kind]} is where another report goes; give --{kind} another name"
                )
        for path in self.paths.values():
            check_output(path, self._force)

    def write(self, result: GateResult) -> None:
        """Over the files of this run alone, once `clear` has passed."""
        texts = {self.paths[kind]: render(result) for kind, render in _FORMATS.items()}
        for path, text in texts.items():
            with atomic_output(path, force=True) as scratch:
                scratch.write_text(text, encoding="utf-8", errors="replace")

    def with_plot(self, number: int, check: CheckResult) -> CheckResult:
        if not isinstance(check.found, analysis.TvlaResult):
            return check
        words = re.findall(r"[a-z0-9]+", check.name.lower()[:60])
        name = f"plots/{'-'.join([f'{number:02}', *words])}.png"
        drawable = re.sub("[^ -~\xa1-\xff]", " ", check.name)  # what the font has
        title = shorten(drawable, 64, placeholder="...")
        with atomic_output(self._folder / name, self._force) as scratch:
            figure = analysis.plot_tvla(replace(check.found, subject={"check": title}))
            figure.savefig(scratch, metadata={"Software": MARK})
        return replace(check, plot=name)


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return MARK.encode() in file.read(_HEAD_BYTES)
