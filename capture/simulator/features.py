"""The features of a cycle: small counts, of which a model's power is a weighted sum.

A cycle has one activity, one finer class, and a count for each wire. A `_weight` counts the set bits of a
value. The other wires count the bits in which two values differ, which is how two shares meet:

    _overwrite         a register's or RAM cell's old and new value
    _edges             this cycle's value and the last one's, on a bus that rests at zero; a load drives its
                       destination's old value first
    bank_distance      a read, and the last one from its SRAM bank (one parity of address in a 4 KB block),
                       however long ago
    lane_distance      the last read of that parity, and what the bank still holds
    port_              the registers that two successive instructions select, even by a field that is no
                       operand
    word_distance      successive whole words of memory, for a byte's access too
    other _distance    a value, and the last one in that latch or on that bus

`decoder_glitch` is an opcode 1111 after a 1001. `buffered_store_weight` stands for `store_weight` where an M3
or M4 writes a cycle late; on the ARM both count a byte four times, as the bus repeats it. `flash_read` is a
read of the SAM4S's flash array, which takes a line of 128 bits and the next one ahead.

A new feature takes a line here and in native/core/features.hpp, a call of the probe in each core, and a new
fit by `benchmarks/silicon.py --ship`.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native

ACTIVITIES = _native.ACTIVITIES  # a cycle has one of these,
CLASSES = _native.CLASSES  # and one of these, which are finer: each with its activity
FEATURES = (*ACTIVITIES, *_native.WIRES, *CLASSES)
DELAYS = _native.DELAYS  # a feature may show in its own cycle and in the next few


class Wire(NamedTuple):
    place: str  # what holds or carries the values
    is_distance: bool  # it counts the bits in which two values differ, and else the set bits of one


def _distance(place: str) -> Wire:
    return Wire(place, True)


def _weight(place: str) -> Wire:
    return Wire(place, False)


WIRES = {
    "register_distance": _distance("register"),
    "data_weight": _weight("the data bus"),
    "data_distance": _distance("the data bus"),
    "address_weight": _weight("the address bus"),
    "address_distance": _distance("the address bus"),
    "fetch_distance": _distance("the bus that fetches instructions"),
    "instruction_distance": _distance("the instruction register"),
    "instruction_weight": _weight("the instruction register"),
    "decoder_glitch": _weight("the instruction decoder"),
    "port_a_distance": _distance("the register file's first read port"),
    "port_b_distance": _distance("the register file's second read port"),
    "operand_a_distance": _distance("the ALU's first operand register"),
    "operand_b_distance": _distance("the ALU's second operand register"),
    "operand_weight": _weight("the ALU's inputs"),
    "result_distance": _distance("the ALU's result bus"),
    "result_edges": _distance("the ALU's result bus"),
    "result_weight": _weight("the ALU's result bus"),
    "shifter_distance": _distance("the shifter's latch"),
    "alu_overwrite": _distance("register"),
    "load_overwrite": _distance("register"),
    "pointer_overwrite": _distance("register"),
    "product_overwrite": _distance("register"),
    "factor_weight": _weight("the multiplier's inputs"),
    "factor_distance": _distance("the multiplier's inputs"),
    "product_weight": _weight("the multiplier's output"),
    "load_weight": _weight("the data bus"),
    "store_weight": _weight("the data bus"),
    "destination_weight": _weight("the data bus"),
    "load_address_weight": _weight("the address bus"),
    "store_address_weight": _weight("the address bus"),
    "data_edges": _distance("the data bus"),
    "address_edges": _distance("the address bus"),
    "ram_edges": _distance("the line that selects RAM"),
    "io_edges": _distance("the line that selects I/O"),
    "lane_distance": _distance("SRAM read lane"),
    "bank_distance": _distance("SRAM bank"),
    "cell_overwrite": _distance("RAM cell"),
    "read_latch_distance": _distance("the read latch"),
    "write_latch_distance": _distance("the write latch"),
    "word_distance": _distance("the memory's word bus"),
    "io_weight": _weight("the I/O bus"),
    "io_address_weight": _weight("the I/O address bus"),
    "flash_weight": _weight("the bus from flash"),
    "flash_word_weight": _weight("the bus from flash"),
    "flash_word_distance": _distance("the bus that fetches instructions"),
    "flash_address_weight": _weight("the flash's address bus"),
    "flash_read": _weight("the line that reads the flash array"),
    "buffered_store_weight": _weight("the data bus"),
}

SINGLE_LINES = frozenset({"decoder_glitch", "ram_edges", "io_edges", "flash_read"})  # wires of one bit

_ONLY_ARM = {
    *("flash_read", "buffered_store_weight", "divide", "multiply_long", "extend", "if_then"),
    *("floating_point", "load_paired", "load_multiple", "store_multiple"),
}
_NOT_AVR = {"word_distance", "operate", *_ONLY_ARM}
_MSP430_CLASSES = {
    "nop",
    "sleep",
    "operate",
    "multiply_first",
    "ram_load",
    "ram_store",
    "io_load",
    "io_store",
    "jump",
}
_NOT_MSP430 = {
    *(name for name in WIRES if name.startswith(("flash_", "instruction_")) or name.endswith("_edges")),
    *("decoder_glitch", "product_overwrite", *CLASSES.keys() - _MSP430_CLASSES, *_ONLY_ARM),
}
_NOT_ARM = {
    *(name for name in WIRES if name.endswith("_edges")),
    *(name for name in CLASSES if name.startswith(("call_", "return_", "late_", "word_"))),
    *("instruction_weight", "decoder_glitch", "destination_weight", "lane_distance", "bank_distance"),
    *("io_address_weight", "flash_word_distance", "flash_address_weight", "count", "move_pair", "operate"),
    *("pop_request", "push", "io_wait", "flash_request", "skip", "short_call_end"),
}


def features_of(architecture: str) -> frozenset[str]:
    """Those that its cores can drive."""
    return frozenset(FEATURES) - {"avr": _NOT_AVR, "msp430": _NOT_MSP430, "arm": _NOT_ARM}[architecture]


# A wire that is driven. Its feature counts the set bits of `before ^ after`, over all its changes in a cycle.
CHANGE = np.dtype(
    [
        ("cycle", np.int64),  # from the window's first
        ("earlier_cycle", np.int64),  # in which `before` was put there
        ("feature", np.uint32),  # an index into FEATURES
        ("slot", np.uint32),  # the register's or the bank's number, or the cell's address
        ("before", np.uint32),  # zero for a weight
        ("after", np.uint32),
        ("earlier", np.uint32),  # the instruction that put `before` there; NO_ADDRESS if it ran untraced
    ],
    align=True,
)


class ChangeBlock(NamedTuple):
    """A value for each cycle, and the changes of those cycles in the order of execution."""

    instruction: NDArray[np.uint32]  # the byte address of the instruction that is running
    kind: NDArray[np.uint8]  # the cycle's class, as an index into FEATURES
    data: NDArray[np.uint32]  # the address that it reads or writes, or NO_ADDRESS
    changes: NDArray[np.void]  # of CHANGE

    @classmethod
    def join(cls, blocks: Iterable["ChangeBlock"]) -> "ChangeBlock":
        none = cls(*(np.empty(0, kind) for kind in (np.uint32, np.uint8, np.uint32, CHANGE)))
        return cls(*map(np.concatenate, zip(none, *blocks, strict=True)))
