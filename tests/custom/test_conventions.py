"""Random prototypes, called by leaklab and compiled by GCC: both must agree on where every byte lies."""

from dataclasses import dataclass
from random import Random

import pytest

from leaklab.capture import SimulatorBench, run_trial
from leaklab.capture.subject.config import FirmwareConfig
from leaklab.capture.subject.elf import read_image
from leaklab.capture.subject.harness import Harness
from tests.custom.projects import build

FUNCTIONS = 10
MOST = 9  # parameters
SLOT = 16  # bytes of `seen` for each


@dataclass(frozen=True)
class Kind:
    name: str
    size: int
    signed: bool | None = None  # None is a struct


NUMBERS = [Kind(f"{u}int{8 * size}_t", size, not u) for size in (1, 2, 4, 8) for u in ("", "u")]
STRUCTS = [Kind(f"struct s{size}", size) for size in (1, 2, 3, 4, 5, 8, 9, 16)]
PROMOTED = [Kind("int", 2, True), Kind("unsigned", 2, False), *NUMBERS[4:]]
PRELUDE = f"""
#include <stdarg.h>
{"".join(f"{kind.name} {{ uint8_t b[{kind.size}]; }};" for kind in STRUCTS)}
union {{ int64_t number; uint8_t b[{SLOT}]; }} seen[{MOST}];
uint8_t answer[{SLOT}] __attribute__((aligned(2)));
static APART void copy(void *to, const void *from, uint8_t n) {{
    while (n--) ((volatile uint8_t *)to)[n] = ((const uint8_t *)from)[n];
}}
"""


def prototype(rng):
    """The result, the named parameters, and those after a `...`."""
    pool = rng.choice([NUMBERS, NUMBERS * 2 + STRUCTS])
    named = rng.choices(pool, k=rng.randint(1, MOST))
    if rng.random() < 0.25:  # C wants the last named parameter to be one that is not promoted
        return (
            rng.choice(pool),
            [*named[:3], rng.choice(PROMOTED)],
            rng.choices(PROMOTED, k=rng.randint(1, 4)),
        )
    return rng.choice(pool), named, []


def source(number, result, named, more):
    """Each number is widened, which shows a sign that was extended wrongly."""
    parameters = [f"{kind.name} p{n}" for n, kind in enumerate(named)]
    lines = [
        f"copy(&seen[{n}], &p{n}, {kind.size});" if kind.signed is None else f"seen[{n}].number = p{n};"
        for n, kind in enumerate(named)
    ]
    if more:
        parameters.append("...")
        lines.append(f"va_list rest; va_start(rest, p{len(named) - 1});")
        lines += [f"seen[{n}].number = va_arg(rest, {kind.name});" for n, kind in enumerate(more, len(named))]
    body = "\n".join(lines)
    return f"{result.name} f{number}({', '.join(parameters)}) {{ {body} return *({result.name} *)answer; }}\n"


def check(image, rng, number, result, named, more):
    fields = {
        "seen": {"role": "output", "bytes": MOST * SLOT, "symbol": "seen"},
        "result": {"role": "output", "bytes": result.size, "order": "little"},
        "answer": {"role": "random", "bytes": result.size, "symbol": "answer"},
    }
    values = {"seen": bytes(MOST * SLOT), "result": bytes(result.size), "answer": rng.randbytes(result.size)}
    arguments, expected = [], b""
    for n, kind in enumerate(named + more):
        data, order = rng.randbytes(kind.size), rng.choice(["big", "little"])
        value = int.from_bytes(data, order, signed=bool(kind.signed))
        if rng.random() < 0.5:
            fields[f"p{n}"], values[f"p{n}"] = {"role": "random", "bytes": kind.size, "order": order}, data
            arguments.append({"value": f"p{n}"})
        elif kind.signed is None:
            arguments.append({"struct": {"b": list(data)}})
        else:
            arguments.append(value if n < len(named) else {"number": value, "bytes": kind.size})
        expected += (data if kind.signed is None else (value % 2**64).to_bytes(8, "little")).ljust(
            SLOT, b"\0"
        )
    call = {"function": f"f{number}", "arguments": arguments, "result": "result"}
    harness = Harness(FirmwareConfig.model_validate({"image": "x", "fields": fields, "call": call}), image)
    bench = SimulatorBench()
    bench.program(harness.image)
    output = run_trial(bench, harness.trial(values, b"", False)).output
    assert output == expected.ljust(MOST * SLOT, b"\0") + values["answer"], source(
        number, result, named, more
    )


def corners():
    """What chance seldom brings: bytes packed on the stack, a split value, and a register passed over."""
    i8, i16, i32, i64 = NUMBERS[::2]
    lists = [i64, i8, i8, i16, i8], [i16, i32, i32, i8], [i16, i64, i32, i32, i8], [i64, i64, i32, i8]
    return [(STRUCTS[-1] if n % 2 else i64, named, []) for n, named in enumerate(lists)]


@pytest.mark.parametrize("level", ["-Os", "-O2"])
@pytest.mark.parametrize("target", ["atmega328p", "atmega2560", "cw308-msp430"])
def test_arguments_and_results_lie_where_gcc_expects_them(tmp_path, target, level):
    rng = Random(target + level)
    prototypes = corners() + [prototype(rng) for _ in range(FUNCTIONS)]
    text = PRELUDE + "".join(source(number, *each) for number, each in enumerate(prototypes))
    image = read_image(build(tmp_path, text, target, level, "-gdwarf-2", "-fno-strict-aliasing"), target)
    for number, each in enumerate(prototypes):
        check(image, rng, number, *each)
