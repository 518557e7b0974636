"""What the user says about how a file is to be read."""

from typing import Self

from .errors import InputError

_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Selection(str):
    """A channel's name, empty for none, with the options for text. It goes wherever a `channel` does.

    So the options reach each place that opens the file again, such as another thread or a cluster's worker.
    """

    delimiter: str | None
    skip_rows: int

    def __new__(cls, channel: str | None = None, delimiter: str | None = None, skip_rows: int = 0) -> Self:
        if delimiter is not None:
            delimiter = _NAMED.get(delimiter.lower(), delimiter)
            if len(delimiter) != 1 or delimiter.isalnum() or delimiter in '.+-"\r\n':
                raise InputError(
                    f"--delimiter takes one character such as ';', or tab or space; not {delimiter!r}"
                )
        if skip_rows < 0:
            raise InputError(f"--skip-rows takes a number of lines, not {skip_rows}")
        selection = super().__new__(cls, channel or "")
        selection.delimiter = delimiter or getattr(channel, "delimiter", None)
        selection.skip_rows = skip_rows or getattr(channel, "skip_rows", 0)
        return selection
