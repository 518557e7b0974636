"""P-256's variants and sources.

`blinded` cannot hide a point with x = 0. That would take a secret random point, for which the F149 has no
RAM.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import SpecError
from ..kernels import Kernels
from ..kernels.arm import p256 as arm_field
from ..kernels.avr import p256 as avr_field
from ..variants import PLAIN, Variant
from .scheme import Program, Scheme

if TYPE_CHECKING:
    from ..spec import Spec

_SHARED = ("field", "kernel", "curve", "scalar", "key", "operate")
_METHODS = {
    "binary": ("binary", "jacobian"),
    "ladder": ("ladder", "coz"),
    "window": ("window", "coz", "jacobian"),
}


def _variant(name: str, summary: str, method: str, window_bits: int = 1, blinded: bool = False) -> Variant:
    """Blinding the message is giving the point a random Z; blinding the exponent is adding r n."""
    switches = replace(PLAIN, exponentiation=method, window_bits=window_bits, subtraction="masked")
    return Variant(name, summary, replace(switches, message_blinding=blinded, exponent_blinding=blinded))


_VARIANTS = (
    _variant("double-add", "a doubling for every bit, and an addition for a set one", "binary"),
    _variant("co-z-ladder", "Park's regular ladder; one cycle count", "ladder"),
    _variant("constant-time", "signed 5-bit windows over a co-Z table; one cycle count", "window", 5),
    _variant(
        "blinded", "a random Z, and a 64-bit multiple of the order added to the scalar", "window", 5, True
    ),
)


def _check(spec: "Spec") -> None:
    switches = spec.switches
    if spec.crt:
        raise SpecError("P-256 has no CRT; leave out --crt")
    if "subtraction" in spec.overrides:
        raise SpecError("P-256 has no final subtraction to choose; leave out --subtraction")
    if "exponentiation" in spec.overrides:
        raise SpecError("for P-256 the variant sets the method; leave out `exponentiation`")
    if switches.exponentiation == "window":
        if switches.window_bits < 2:
            raise SpecError("a signed window is at least 2 bits wide")
    elif spec.window_bits is not None:
        raise SpecError(f"{spec.variant} has no window; leave out --window-bits")
    elif switches.exponent_blinding:
        raise SpecError(f"{spec.variant} cannot blind its scalar; use constant-time or blinded")
    elif switches.message_blinding and switches.exponentiation == "binary":
        raise SpecError(f"{spec.variant} cannot take a random Z; use any other variant")


def _program(spec: "Spec") -> Program:
    _check(spec)
    chip, switches = spec.chip, spec.switches

    def field_kernels(multiplier: str, _: Kernels) -> dict[str, str]:
        """With any other multiplier, the C twins reduce its products."""
        field = arm_field if chip.core == "cortex-m4" else avr_field if chip.architecture == "avr" else None
        return {"field.S": field.generate(chip)} if field and multiplier == "fast" else {}

    return Program(
        (*(f"p256/{name}.c" for name in (*_SHARED, *_METHODS[switches.exponentiation])), "random/random.c"),
        operand_bytes=32,
        defines={
            "WINDOW_BITS": switches.window_bits,
            "MESSAGE_BLINDING": switches.message_blinding,
            "EXPONENT_BLINDING": switches.exponent_blinding,
        },
        draws_random=switches.message_blinding or switches.exponent_blinding,
        files=field_kernels,
        advice="Try a narrower --window-bits, or co-z-ladder",
    )


P256 = Scheme(
    "p256",
    "P-256",
    {variant.name: variant for variant in _VARIANTS},
    bits=range(256, 257),
    usual_bits=(256,),
    program=_program,
    usual_targets=("cw308-xmega", "atmega128"),
)
