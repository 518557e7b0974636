"""Calling a multiplier's kernels one at a time in the simulator, with Python integers."""

from typing import NamedTuple

from leaklab.firmware import build_kernels

from .schemes.montgomery import pack_modulus, pack_number, radix
from .simulator import SimulatorBench

_POISON = 0xA5  # fills `t` before a call, so that a kernel cannot rely on zeros


class Timed(NamedTuple):
    value: int  # with any returned carry as its top bit
    cycles: int  # from the first instruction to the end of the return


class KernelRig:
    """The routines of firmware/src/bignum/kernel.h, for operands of `size` bytes and R = `radix`."""

    def __init__(self, target: str, multiplier: str | None, operand_bytes: int) -> None:
        self.image = build_kernels(target, multiplier, operand_bytes)
        self.size = self.image.kernels.operand_bytes
        self.radix = radix(self.image.kernels)
        self.bench = SimulatorBench.running(self.image)

    def add(self, a: int, b: int) -> Timed:
        return self._call("ll_add", 0, 1, a=a, b=b)

    def sub(self, a: int, b: int) -> Timed:
        return self._call("ll_sub", 0, 1, a=a, b=b)

    def copy(self, a: int) -> Timed:
        return self._call("ll_copy", 0, 1, carries=False, a=a)

    def mul(self, a: int, b: int) -> Timed:
        return self._call("ll_mul", 0, 2, carries=False, a=a, b=b)

    def sqr(self, a: int) -> Timed:
        return self._call("ll_sqr", 0, 2, carries=False, a=a)

    def redc(self, t: int, n: int) -> Timed:
        return self._call("ll_redc", 1, 2, t=t, m=n)

    def mul_redc(self, a: int, b: int, n: int) -> Timed:
        return self._call("ll_mul_redc", 1, 2, a=a, b=b, m=n)

    def sqr_redc(self, a: int, n: int) -> Timed:
        return self._call("ll_sqr_redc", 1, 2, a=a, m=n)

    def _call(
        self, name: str, first: int, last: int, carries: bool = True, t: int | None = None, **operands: int
    ) -> Timed:
        """Call name(t, *operands). The result is in operand-sized parts `first` up to `last` of t."""
        bench, symbols = self.bench, self.image.symbols
        work = symbols["rig_t"]
        given = b"" if t is None else t.to_bytes(2 * self.size, "little")
        bench.poke(work.address, given.ljust(work.size, bytes([_POISON])))
        addresses = [symbols[f"rig_{operand}"].address for operand in operands]
        for address, (operand, value) in zip(addresses, operands.items(), strict=True):
            bench.poke(address, (pack_modulus if operand == "m" else pack_number)(value, self.image.kernels))

        returned = bench.call(name, work.address, *addresses) % 256**self.image.arch.toolchain.limb_bytes
        result = bench.peek(work.address + first * self.size, (last - first) * self.size)
        carry = returned << 8 * len(result) if carries else 0
        return Timed(int.from_bytes(result, "little") + carry, bench.trigger_cycles())
