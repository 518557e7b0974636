"""Known answers, which the firmware must give before anything is said of it."""

from collections.abc import Callable, Mapping
from typing import Annotated

from pydantic import Discriminator, Field, Tag

from leaklab.traces import InputError

from ..settings import Settings
from .fields import Fields, Values, any_values, find_field, hex_bytes

MOST_VECTORS = 1000


class Vector(Settings):
    name: str = ""
    fields: dict[str, str] = Field({})  # hex
    output: Annotated[  # hex: the whole output, or some of a call's output fields
        Annotated[str, Tag("<plain>")] | Annotated[dict[str, str], Field(min_length=1), Tag("<table>")],
        Discriminator(lambda value: "<table>" if isinstance(value, dict) else "<plain>"),
    ]

    def title(self, number: int) -> str:
        return f"vector {number} ({self.name})" if self.name else f"vector {number}"

    def values(self, fields: Fields) -> Values:
        """Before masking. A mask that is left out is random, as the answer must not depend on it."""
        given = {
            name: hex_bytes(text, find_field(fields, name).size, name) for name, text in self.fields.items()
        }
        for name, field in fields.items():
            if name not in given and not field.given and field.role not in ("output", "mask"):
                raise ValueError(f'it gives no value for {name}; add fields.{name} = "..." in hex')
        return any_values(fields) | given

    def expected(self, size: int, parts: Mapping[str, slice]) -> list[tuple[str, slice, bytes]]:
        """What to call each piece of an output of `size` bytes, where it lies, and what it must be."""
        if isinstance(self.output, str):
            return [("the output", slice(0, size), hex_bytes(self.output, size, "the output"))]
        if unknown := self.output.keys() - parts.keys():
            known = f"those are {', '.join(parts)}" if parts else 'there are none, so write output = "..."'
            raise ValueError(f"{min(unknown)} is not an output field; {known}")
        return [
            (name, parts[name], hex_bytes(text, parts[name].stop - parts[name].start, f"output.{name}"))
            for name, text in self.output.items()
        ]


def check_vectors(
    vectors: list[Vector], fields: Fields, parts: Mapping[str, slice], run: Callable[[Values], bytes]
) -> None:
    for number, vector in enumerate(vectors, 1):
        try:
            output = run(vector.values(fields))
        except Exception as error:
            error.add_note(f"This was the run of {vector.title(number)}")
            raise
        for what, part, expected in vector.expected(len(output), parts):
            if output[part] != expected:
                raise InputError(
                    f"the firmware fails {vector.title(number)}: {what} should be {expected.hex()}, and is "
                    f"{output[part].hex()}; check the vector, the order of the fields and of their bytes, "
                    "and the code"
                )
