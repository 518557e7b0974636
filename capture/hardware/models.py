"""The scopes, and what each can do."""

from dataclasses import dataclass

from leaklab.traces.wrapped_step import MOST_STEP


@dataclass(frozen=True)
class Model:
    name: str
    family: str  # as the `scope` setting has it
    product_id: int  # on USB
    adc_bits: tuple[int, ...]  # the default first
    buffer: int  # samples, as the vendor's API states it; the device may report fewer
    top_rate: float  # samples a second
    stream_bits: float  # a second, on the safe side of the vendor's figures; zero if it cannot stream
    multiples: tuple[int, ...]  # of the target's clock at which its ADC can run
    has_fpga: bool = True  # which brings gain, an offset, decimation, a trigger count and PDI

    @property
    def most_step(self) -> int:
        """ADC clocks from one kept sample to the next. Without an FPGA, the host drops the others."""
        return MOST_STEP if self.has_fpga else self.buffer


_ANY = tuple(range(1, 65))

# By the answer of a scope's `get_name`.
MODELS = {
    model.name: model
    for model in (
        Model("ChipWhisperer Nano", "nano", 0xACE0, (8,), 50_000, 20e6, 0, (1, 2), has_fpga=False),
        Model("ChipWhisperer Lite", "lite", 0xACE2, (10,), 24_400, 105e6, 0, (1, 4)),
        Model("ChipWhisperer Pro", "pro", 0xACE3, (10,), 96_000, 105e6, 100e6, (1, 4)),
        Model("ChipWhisperer Husky", "husky", 0xACE5, (12, 8), 131_070, 200e6, 144e6, _ANY),
        Model("ChipWhisperer Husky Plus", "husky", 0xACE6, (12, 8), 327_828, 250e6, 144e6, _ANY),
    )
}
