"""Whether the mark in `1,744` or `1.744` parts thousands or decimals. The other numbers have to tell."""

import re
from dataclasses import dataclass, field

from .dialect import split
from .lines import Line

_OTHER = {",": ".", ".": ","}
_BEFORE, _AFTER = r"(?<![\w.,])", r"(?![\w.,])"
_GROUPED = {
    mark: re.compile(rf"{_BEFORE}[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{other}]\d+)?{_AFTER}")
    for mark, other in _OTHER.items()
}
_WHOLE = rf"(?<![\w.,+-])[-+]?\d+{_AFTER}"
_WHOLE_FIRST, _WHOLE_LATER = re.compile(rf"^ *{_WHOLE}", re.MULTILINE), re.compile(rf"\S[ \t]+{_WHOLE}")


@dataclass
class Marks:
    """What the numbers seen so far show."""

    separator: str | None
    decimal: set[str] = field(default_factory=set)  # as in 0,5
    grouping: set[str] = field(default_factory=set)  # as in 1,744.5 or 1,744,000
    either: dict[str, str] = field(default_factory=dict)  # the first such cell, and where it is
    whole_first: bool = False  # some row starts with a number that has no mark
    whole_later: bool = False
    semicolons: bool = False

    def see(self, lines: list[Line]) -> None:
        raw = "".join(line for _, line in lines)
        self.semicolons = self.semicolons or ";" in raw
        commas = "," in raw and (self.separator != "," or '"' in raw)
        present = [mark for mark, found in ((",", commas), (".", "." in raw)) if found]
        if present and self.decimal.issuperset(present):
            return
        text = "\n".join(self._tabbed(line) for _, line in lines)
        for mark in {*present} - self.decimal:
            if mark in _GROUPED[mark].sub("", text):
                self.decimal.add(mark)
            elif cells := _GROUPED[mark].findall(text):
                if any(cell.count(mark) > 1 or _OTHER[mark] in cell for cell in cells):
                    self.grouping.add(mark)
                number = next(number for number, line in lines if cells[0] in line)
                self.either.setdefault(mark, f"{cells[0]!r} in line {number}")
        self.whole_first = self.whole_first or bool(_WHOLE_FIRST.search(text))
        self.whole_later = self.whole_later or bool(_WHOLE_LATER.search(text))

    def _tabbed(self, line: str) -> str:
        if '"' in line:
            return "\t".join(split(line, self.separator))
        return line.replace(self.separator or " ", "\t")

    @property
    def thousands(self) -> str | None:
        """The mark that is known to part thousands."""
        known = (mark for mark in self._undecided if mark in self.grouping or _OTHER[mark] in self.decimal)
        return next(known, None)

    @property
    def doubt(self) -> str | None:
        """A cell that may be either. A point may only between semicolons, which go with decimal commas."""
        marks = [mark for mark in self._undecided if mark == "," or self.semicolons]
        return self.either[marks[0]] if marks and not self.thousands else None

    @property
    def _undecided(self) -> list[str]:
        return sorted({*self.either} - self.decimal)
