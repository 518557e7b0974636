"""The tables of a config that name functions: `[call]`, `[[call]]` and `[stub]`."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator
from typing_extensions import TypeAliasType

from ..settings import Settings
from .fields import Fields, find_field, find_part

CALL_CYCLES = 2_000_000_000  # four and a half minutes on a board, and some seconds here
MOST_ARGUMENTS = 64
MOST_CALLS = 256
NESTING_LIMIT = 16  # of structs and lists in an argument

_FORMS = ("value", "number", "function", "address", "enum", "struct")


def shape(value: Any) -> str:
    """Which branch of a union a TOML value takes. Messages leave out these tags, as they are in brackets."""
    if isinstance(value, dict | Settings):
        return "<table>"
    return "<list>" if isinstance(value, list | tuple) else "<plain>"


def _plain(value: Any) -> Any:
    if not isinstance(value, str | int | float):
        raise ValueError("give a field's name, a number or a table")
    return value


def _shallow(value: Any) -> Any:
    level = [value]
    for _ in range(2 * NESTING_LIMIT):
        lists = (
            each.values() if isinstance(each, dict) else each for each in level if shape(each) != "<plain>"
        )
        level = [inner for each in lists if not isinstance(each, Settings) for inner in each]
    if level:
        raise ValueError(f"structs and lists nest at most {NESTING_LIMIT} deep")
    return value


Argument = TypeAliasType(
    "Argument",
    Annotated[
        Annotated[Any, AfterValidator(_plain), Tag("<plain>")]
        | Annotated["Typed", Tag("<table>")]
        | Annotated["list[Argument]", Tag("<list>")],
        Discriminator(shape),
    ],
)
# An address, as in a HEX file, may be written as a number.
FunctionName = Annotated[
    str, BeforeValidator(lambda name: hex(name) if type(name) is int else name), Field(min_length=1)
]


class Typed(Settings):
    """An argument that is neither a pointer to a field nor a bare number."""

    value: str | None = None  # a field itself
    number: int | None = None
    function: FunctionName | None = None
    address: str | None = None  # of a global variable
    enum: str | None = None
    struct: dict[str, Argument] | None = None
    into: str | None = None  # the field whose buffer holds the struct
    size: int | None = Field(None, alias="bytes", ge=1, le=8)  # of a number whose type is not known

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(getattr(self, form) is not None for form in _FORMS) != 1:
            raise ValueError(f"give exactly one of {', '.join(_FORMS)}")
        if self.into is not None and self.struct is None:
            raise ValueError("into belongs to a struct")
        if self.size is not None and self.number is None and self.value is None:
            raise ValueError("bytes belongs to a number or a value")
        return self


class Call(Settings):
    function: FunctionName
    arguments: Annotated[
        Annotated[list[Argument], Field(max_length=MOST_ARGUMENTS), Tag("<list>")]
        | Annotated[dict[str, Argument], Field(max_length=MOST_ARGUMENTS), Tag("<table>")],
        Discriminator(lambda value: "<table>" if isinstance(value, dict) else "<list>"),
        BeforeValidator(_shallow),
    ] = Field([])
    outputs: list[str] = Field([])  # fields to read back, beside those whose role is output
    stop_at: FunctionName | None = None  # where start-up ends
    result: str | None = None  # the field that takes what it returns
    measure: bool = False  # of several calls, the one that is recorded
    interrupts: bool = True  # False turns them off for the call
    variadic: int | None = Field(None, ge=1)  # the arguments before the `...`, where DWARF does not say
    cycle_limit: int = Field(CALL_CYCLES, ge=1, le=2**53, exclude=True)  # it changes no trace

    def uses(self, fields: Fields) -> set[str]:
        """The fields that its arguments name."""
        arguments = self.arguments
        return set(_named(fields, list(arguments.values()) if isinstance(arguments, dict) else arguments))


def _named(fields: Fields, argument: Any) -> Iterator[str]:
    if isinstance(argument, str):
        yield find_part(fields, argument)[0]
    elif isinstance(argument, list):
        for each in argument:
            yield from _named(fields, each)
    elif isinstance(argument, Typed):
        yield from _named(fields, [argument.value, argument.into, *(argument.struct or {}).values()])


class Stubbed(Settings):
    """What stands in for a function."""

    fills: Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = Field([])
    buffer: Annotated[Any, AfterValidator(_plain)] = None  # a parameter, by name or counted from 1
    length: Annotated[Any, AfterValidator(_plain)] = None
    size: int | None = Field(None, alias="bytes", ge=1, le=0x10000)  # of the buffer, or of the result
    returns: Annotated[Any, AfterValidator(_plain)] = None  # a number, or a field to take the bytes from

    @property
    def pool(self) -> list[str]:
        return [self.returns] if isinstance(self.returns, str) else self.fills

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.fills and isinstance(self.returns, str):
            raise ValueError("a stub that fills a buffer returns a number, not a field")
        if not self.fills and (self.buffer, self.length) != (None, None):
            raise ValueError("buffer and length need `fills`, the fields whose bytes go there")
        if self.length is not None and self.size is not None:
            raise ValueError("give length (a parameter) or bytes (a number), not both")
        return self

    def uses(self, fields: Fields) -> set[str]:
        for name in self.pool:
            if find_field(fields, name).role == "output":
                raise ValueError(f"a stub cannot hand out {name}, which is an output")
        return set(self.pool)
