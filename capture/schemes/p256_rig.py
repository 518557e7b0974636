"""Calling P-256's field routines one at a time in the simulator, with Python integers."""

from leaklab.firmware import Spec, build

from ..kernels import Timed
from ..simulator import SimulatorBench

_BYTES = 32


class FieldRig:
    """The routines of firmware/src/p256/field.h, on numbers of 256 bits as they lie in memory."""

    def __init__(self, target: str, multiplier: str | None = None) -> None:
        self.image = build(Spec(scheme="p256", target=target, variant="co-z-ladder", multiplier=multiplier))
        self.bench = SimulatorBench.running(self.image)

    def call(self, routine: str, *operands: int) -> Timed:
        """`routine` is add, sub, mul, sqr or invert."""
        result, *places = (self.image.symbols["ll_curve"].address + _BYTES * index for index in range(3))
        for place, operand in zip(places, operands, strict=False):
            self.bench.poke(place, operand.to_bytes(_BYTES, "little"))
        self.bench.call(f"ll_fe_{routine}", result, *places)
        return Timed(int.from_bytes(self.bench.peek(result, _BYTES), "little"), self.bench.trigger_cycles())
