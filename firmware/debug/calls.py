"""Which instructions call and return."""

import numpy as np
from numpy.typing import NDArray

from ..image import Image


def read_flows(image: Image) -> NDArray[np.int8]:
    """A `Flow` for each byte address. Every word is taken for an opcode: those that are not never run."""
    memory = np.zeros(max(address + len(data) for address, data in image.segments) // 2 * 2 + 4, np.uint8)
    for address, data in image.segments:
        memory[address : address + len(data)] = np.frombuffer(data, np.uint8)
    flows = np.zeros(len(memory), np.int8)
    for mask, opcode, flow in image.arch.flows:
        flows[::2][memory.view("<u2") & mask == opcode] = flow
    return flows
