"""Laying out a config's calls: their buffers, arguments and results."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from leaklab.firmware import Image
from leaklab.firmware.debug.types import Signature, Type, Types, integer
from leaklab.traces import InputError
from leaklab.traces.errors import reading

from ..simulator.calls import Frame, Move, Moves, Script, Slice, cell_moves, moves, pass_arguments
from ..simulator.runner import CYCLE_LIMIT
from ..symbols import find_function
from .arguments import NO_TYPES, Binder, Buffer, Offsets, number_bytes
from .call_config import Call
from .config import FirmwareConfig, blaming


class Callee(NamedTuple):
    entry: int
    signature: Signature | None


def find_callee(image: Image, types: Types, name: str, file: str) -> Callee:
    function = find_function(image, name)
    with reading(file):
        # A clone such as f.constprop.0 does not take the parameters that its DWARF lists.
        return Callee(
            function.address,
            None if function.is_clone else types.signature(function.address, function.symbol),
        )


class Layout:
    """The buffers lie on the stack, so that the simulator sees it if they and the frames do not fit.

    `sp` is the stack pointer below them, and `gap` leaves room after each for a guard.
    """

    def __init__(
        self,
        config: FirmwareConfig,
        image: Image,
        callees: list[Callee],
        placed: Mapping[str, Buffer],
        sp: int,
        status: int = 0,
        gap: int = 0,
    ) -> None:
        self._config, self._convention, self._sp, self._status = config, image.convention, sp, status
        self._word = self._convention.int_bytes  # the result where its type is not known
        self._binder = binder = Binder(image, config.fields, placed, sp + self._convention.alignment, gap)
        listed = config.outputs
        self._result: tuple[Slice, ...] = ()
        frames = []
        for number, (call, callee) in enumerate(zip(config.calls, callees, strict=True)):
            with blaming(config.call_key(number)):
                frames.append(self._frame(call, callee, number == config.measured and not listed))
        self.buffers = binder.buffers
        self.room = binder.end - sp
        results = [call.result for call in config.calls]
        for name in listed:
            if name not in self.buffers and name not in results:
                raise InputError(f"the output {name} is not one of the call's buffers, nor a `result`")
        # Buffers are loaded once, and go back to the record where a later call or the output needs them.
        for number, frame in enumerate(frames):
            fresh = [results[number - 1]] if number else self.buffers
            wanted = listed if number == len(frames) - 1 else sorted(binder.read)
            loads, stores = self._moves(fresh) + frame.loads, self._moves(wanted) + frame.stores
            frames[number] = replace(frame, loads=loads, stores=stores)
        outputs = tuple((binder.offsets(name)[0], config.fields[name].size) for name in listed)
        self.script = Script(
            bytes(binder.constants.data), tuple(frames), config.measured, outputs or self._result
        )

    def _moves(self, names: Any) -> Moves:
        found = [(self.buffers[name], self._binder.offsets(name)) for name in names if name in self.buffers]
        return tuple(Move(*buffer, offsets[0], len(offsets)) for buffer, offsets in found)

    def _frame(self, call: Call, callee: Callee, gives_output: bool) -> Frame:
        binder, convention, signature = self._binder, self._convention, callee.signature
        limit = call.cycle_limit
        if self._config.elf and signature:  # such a config does all that it did before calls had types
            if "cycle_limit" not in call.model_fields_set:
                limit = CYCLE_LIMIT
            if self._in_words(call, signature):
                signature = None
        binder.loads = ()
        named = _named_parameters(call, signature)
        passed = [
            self._pass(call, number, argument, signature, named)
            for number, argument in enumerate(_in_order(call, signature, self._spare(call)))
        ]
        result, offsets = self._result_of(call, signature, gives_output)
        if (cells := convention.result(result, named is not None)) is not None:
            stores = cell_moves(cells, offsets, "data", 0)
        else:
            address = binder.allocate(result.size)
            stores = moves("data", range(address, address + result.size), offsets)
            passed.insert(0, (convention.pointer_bytes, binder.pointer(address)))
            named = named and named + 1
        placed = convention.arguments([type_ for type_, _ in passed], named)
        values = [value for _, value in passed]
        sp, loads = pass_arguments(convention, self._sp, placed, values, binder.constants)
        return Frame(
            call.function,
            callee.entry,
            sp,
            self._status if call.interrupts else self._status & ~convention.interrupt_enable,
            binder.loads + loads,
            stores,
            convention.kept,
            limit,
            "" if signature else f"; its types are not known, so numbers were passed as ints: {NO_TYPES}",
        )

    def _in_words(self, call: Call, signature: Signature) -> bool:
        """Whether the arguments fill the parameters as words: a wide number in parts, or -1 for 0xffff."""
        if isinstance(call.arguments, dict):
            return False
        types = [parameter.type for parameter in signature.parameters]
        given = [self._binder.guess_type(each, False).size for each in call.arguments if _is_plain(each)]
        other_sign = any(
            isinstance(number, int) and number in integer(type_.size).numbers and number not in type_.numbers
            for number, type_ in zip(call.arguments, types, strict=False)
            if type_.kind == "integer"
        )
        filled = len(given) == len(call.arguments) and sum(given) == sum(
            t.size + -t.size % self._word for t in types
        )
        return filled and (len(given) > len(types) or other_sign)

    def _spare(self, call: Call) -> list[str]:
        """Under the key `elf`, public buffers could always be passed to a function that ignores them."""
        config, arguments = self._config, list(call.arguments)
        public = config.named("random", "fixed") if config.elf else []
        return [name for name in public if arguments.count(name) == 1]

    def _pass(
        self, call: Call, number: int, argument: Any, signature: Signature | None, named: int | None
    ) -> tuple[Type | int, Offsets]:
        """What is passed, and its bytes with those that fill the rest of its register."""
        binder, parameters = self._binder, signature.parameters if signature else ()
        name, type_ = parameters[number] if number < len(parameters) else ("", None)
        declared = f" ({name}: {type_})" if name else ""
        with blaming(f"argument {number + 1} of {call.function}{declared}"):
            type_ = type_ or binder.guess_type(argument, promoted=named is not None and number >= named)
            if (
                type_.kind == "pointer"
                and not type_.in_flash
                and type_.size != self._convention.pointer_bytes
            ):
                raise InputError(f"its pointers have {type_.size} bytes; build for the small memory model")
            value = binder.bind(argument, type_)
        if self._convention.by_reference(type_):
            return self._convention.pointer_bytes, binder.pointer(binder.in_memory(value))
        if self._convention.extends and type_.signed:
            return type_, value + [~value[-1]] * self._word
        negative = type_.kind == "integer" and isinstance(argument, int) and argument < 0
        return type_, value + binder.constants.add(number_bytes(-negative, integer(self._word)))

    def _result_of(self, call: Call, signature: Signature | None, gives_output: bool) -> tuple[Type, Offsets]:
        """Its type, and where its bytes go. A number is kept with its highest byte first."""
        field = None if call.result is None else self._config.fields[call.result]
        result = signature.result if signature else integer(field.size if field else self._word)
        if call.result is not None and field:
            if field.size != result.size:
                raise InputError(
                    f"{call.function} returns {result}, of {result.size} bytes, and its result "
                    f"{call.result} has {field.size}"
                )
            offsets, big = self._binder.offsets(call.result), field.order == "big"
        elif gives_output:
            # Traces that were stored under the key `elf` hold 16 bits, whatever the function returns.
            if self._config.elf and self._convention.result(result) is not None and self._word == 2:
                result = integer(self._word)
            offsets, big = self._binder.constants.add(bytes(result.size)), True
            self._result = ((offsets[0], len(offsets)),) if offsets else ()
        else:
            return result, []
        return result, offsets[::-1] if big and result.kind != "struct" else offsets


def _is_plain(argument: Any) -> bool:
    return isinstance(argument, str | int) or getattr(argument, "model_fields_set", None) == {"value"}


def _named_parameters(call: Call, signature: Signature | None) -> int | None:
    if signature is None:
        return call.variadic
    named = len(signature.parameters) if signature.variadic else None
    if call.variadic not in (None, named):
        raise InputError(f"variadic is {call.variadic}, and the function is {signature}; leave it out")
    return named


def _in_order(call: Call, signature: Signature | None, spare: list[str]) -> list[Any]:
    arguments = call.arguments
    if signature is None:
        if isinstance(arguments, dict):
            raise InputError(
                f"the parameters of {call.function} are not known by name; list the arguments in order, "
                f"or {NO_TYPES}"
            )
        return arguments
    names = [parameter.name for parameter in signature.parameters]
    if isinstance(arguments, dict):
        if unknown := [name for name in arguments if name not in names]:
            raise InputError(f"{call.function} has no parameter {unknown[0]!r}; it is {signature}")
        missing = [name or f"argument {n}" for n, name in enumerate(names, 1) if name not in arguments]
        arguments = [arguments[name] for name in names if name in arguments]
    else:
        missing = [name or f"argument {n}" for n, name in enumerate(names, 1)][len(arguments) :]
    if missing:
        raise InputError(f"the arguments leave out {', '.join(missing)}; the function is {signature}")
    if not signature.variadic and any(each not in spare for each in arguments[len(names) :]):
        raise InputError(f"there are {len(arguments)} arguments, and {signature} takes {len(names)}")
    return arguments
