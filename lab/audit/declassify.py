"""From the names in `declassify` to the cells that they stand for."""

from collections.abc import Iterator, Sequence
from typing import Any

from leaklab.capture import Subject
from leaklab.capture.subject import audit_config
from leaklab.capture.subject.arguments import NO_TYPES
from leaklab.capture.subject.config import blaming
from leaklab.capture.symbols import find_variable, function_copies
from leaklab.firmware import Image
from leaklab.firmware.debug.symbols import Definition
from leaklab.firmware.debug.types import Signature, Types, integer
from leaklab.traces import InputError
from leaklab.traces.errors import reading

from .flows import Declassified

_Wish = audit_config.Declassified


def resolve(subject: Subject[Any], wishes: Sequence[_Wish]) -> list[Declassified]:
    types = Types(subject.image)
    found: list[Declassified] = []
    for wish in wishes:
        with blaming(f"declassify {wish}"), reading("the image"):
            found += _resolve(subject, types, wish)
    return found


def _resolve(subject: Subject[Any], types: Types, wish: _Wish) -> Iterator[Declassified]:
    image = subject.image
    if wish.buffer is None and (buffer := _buffer(subject, wish.function, wish.size, certain=False)):
        yield buffer
        return
    for copy in function_copies(image, wish.function):
        signature = types.signature(copy.address, copy.symbol)
        if wish.buffer is None:
            yield _result(image, wish, copy, signature)
        elif (number := _parameter(wish.buffer, signature)) is not None:
            yield _argument(image, wish, copy, signature, number)
        elif buffer := _buffer(subject, wish.buffer, wish.size, certain=True):
            yield buffer._replace(name=str(wish), function=copy.address)
        else:
            known = f"it is {signature}" if signature else f"count its parameters from 1, or {NO_TYPES}"
            raise InputError(f"{wish.buffer} is no field, variable or parameter of {wish.function}; {known}")


def _result(image: Image, wish: _Wish, copy: Definition, signature: Signature | None) -> Declassified:
    convention = image.convention
    result = signature.result if signature else integer(wish.size or convention.int_bytes)
    if not result.size or result.kind == "pointer":
        raise InputError(
            f"it is {signature}, which returns no value to declassify; name a buffer that it fills, as in "
            f"{wish.function}(out:32)"
        )
    if (cells := convention.result(result)) is None:
        raise InputError(f"it returns {result} through memory; name that buffer, as in {wish.function}(1:32)")
    return Declassified(str(wish), copy.address, tuple(cells))


def _parameter(name: str, signature: Signature | None) -> int | None:
    if name.isdecimal() and len(name) < 3:
        return int(name) - 1
    names = [each.name for each in signature.parameters] if signature else []
    return names.index(name) if name in names else None


def _argument(
    image: Image, wish: _Wish, copy: Definition, signature: Signature | None, number: int
) -> Declassified:
    """Without DWARF, each parameter is as wide as a pointer."""
    convention, size = image.convention, wish.size
    if copy.is_clone:
        raise InputError(
            f"the compiler has made {copy.symbol} of it, whose arguments may differ from the source's; "
            "mark it __attribute__((noinline, noclone))"
        )
    passed = [integer(convention.pointer_bytes)] * (number + 1)
    if signature:
        types = [each.type for each in signature.parameters]
        if not 0 <= number < len(types) or types[number].kind != "pointer":
            raise InputError(f"that is no pointer among the parameters of {signature}")
        passed = convention.passed(types)
        if (target := types[number].target).kind in ("struct", "array"):
            size = size or target.size
        if convention.result(signature.result) is None:
            passed, number = [integer(convention.pointer_bytes), *passed], number + 1
    if number < 0:
        raise InputError("parameters count from 1")
    if not size:
        raise InputError(f"say how many bytes it has, as in {wish.function}({wish.buffer}:32)")
    placed = convention.arguments(passed, len(passed) if signature and signature.variadic else None)
    return Declassified(str(wish), copy.address, size=size, pointer=tuple(placed[number]))


def _buffer(subject: Subject[Any], name: str, size: int | None, certain: bool) -> Declassified | None:
    """A field or a variable. Unless it is `certain` to be one, a function of that name comes first."""
    named = {each.is_function for each in subject.image.definitions if name in (each.name, each.symbol)}
    fields = subject.data_fields
    if True in named and not certain:
        return None
    if name in fields:
        if fields[name].role in ("secret", "mask") and not certain:
            raise InputError(f"{name} would never be secret; give it the role fixed or random")
        whole = Declassified(name, size=fields[name].size, field=name)
    elif False in named:
        variable = find_variable(subject.image, name)
        if variable.space != "data":
            raise InputError(f"{name} is not in RAM")
        whole = Declassified(name, size=variable.size, address=variable.address)
    else:
        return None
    if size and size > whole.size:
        raise InputError(f"{name} has {whole.size} bytes, not {size}")
    return whole._replace(size=size or whole.size)
