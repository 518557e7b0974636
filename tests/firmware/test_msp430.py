"""What is particular to MSP430 images: FRAM, the 64 KB limit, and the papers' RSA-2048."""

import pytest

from leaklab.firmware import Architecture, Image, SpecError, build_kernels, find_chip
from leaklab.firmware.compiler import compile_image
from tests.firmware.running import programmed


@pytest.mark.parametrize("spare", [0, -2])
def test_variables_go_to_fram_only_if_they_would_crowd_the_stack(spare):
    chip = find_chip("cw308-msp430")
    size = len(chip.ram) - Architecture.stack_reserve - spare
    program = f"volatile char data[{size}]; int main(void) {{ return data[0]; }}"
    image = Image(chip, compile_image(chip, [], {"program.c": program}))
    assert image.static_bytes == size
    assert image.fram_bytes == (size if spare < 0 else 0)
    assert (image.symbols["data"].address in chip.ram) == (spare >= 0)


def test_variables_in_fram_are_cleared_at_reset():
    chip = find_chip("cw308-msp430")
    program = "volatile char data[3000], given = 7; int main(void) { return data[0] + given; }"
    image = Image(chip, compile_image(chip, [], {"program.c": program}))
    bench = programmed(image)
    assert bench.peek(image.symbols["data"].address, 3000) == bytes(3000)
    assert bench.peek(image.symbols["given"].address, 1) == b"\7"


def test_code_beyond_64_kb_is_refused_with_the_sizes():
    with pytest.raises(SpecError, match=r"needs \d+ bytes of flash and the msp430f5529 has 48128"):
        build_kernels("msp430f5529", "fast", 512)
