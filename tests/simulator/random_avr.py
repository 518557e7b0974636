"""Seeded random ATmega128 programs that use every instruction and stay within RAM."""

import random

EDGES = (0, 1, 0x0F, 0x10, 0x7F, 0x80, 0xFF)


def random_program(seed, length):
    rng = random.Random(seed)
    lines = ["ldi r16, 0x10", "out 0x3e, r16", "ldi r16, 0xff", "out 0x3d, r16"]
    for _ in range(length):
        lines += rng.choices((_computation, _memory, _control, _long_arithmetic), (6, 2, 2, 0.5))[0](rng)
    return "\n".join([*lines, "end: rjmp end"])


def _byte(rng):
    return rng.choice(EDGES) if rng.random() < 0.4 else rng.randrange(256)


def _computation(rng):
    def r(low=0, high=32, step=1):
        return f"r{rng.randrange(low, high, step)}"

    def any_of(names):
        return rng.choice(names.split())

    forms = {
        f"{any_of('add adc sub sbc and or eor cp cpc mov mul')} {r()}, {r()}": 10,
        f"{any_of('subi sbci andi ori cpi ldi ldi ldi')} {r(16)}, {_byte(rng)}": 10,
        f"{any_of('com neg inc dec asr lsr ror swap')} {r()}": 6,
        f"{any_of('adiw sbiw')} {r(24, 32, 2)}, {rng.choice((0, 1, 63, rng.randrange(64)))}": 2,
        f"{any_of('muls mulsu fmul fmuls fmulsu')} {r(16, 24)}, {r(16, 24)}": 2,
        f"muls {r(16)}, {r(16)}": 0.3,
        f"movw {r(0, 32, 2)}, {r(0, 32, 2)}": 1,
        f"{any_of('bst bld')} {r()}, {rng.randrange(8)}": 1,
        f"{any_of('bset bclr')} {rng.randrange(8)}": 1,
        f"in {r()}, {rng.choice((0x3D, 0x3E, 0x3F))}": 0.5,
        f"out {rng.choice((0x1B, 0x3F))}, {r()}": 0.5,
        f"{any_of('sbi cbi')} 0x1b, {rng.randrange(8)}": 0.5,
        "nop": 0.1,
    }
    return rng.choices(list(forms), list(forms.values()))


def _long_arithmetic(rng):
    """The runs of instructions that the simulator fuses."""
    d = [rng.choice((0, 1, rng.randrange(32))) for _ in range(5)]
    r = [usual if rng.random() < 0.8 else rng.randrange(32) for usual in (0, 1, 2)]
    product = f"mul r{d[0]}, r{rng.randrange(32)}"
    sums = [f"add r{d[1]}, r{r[0]}", f"adc r{d[2]}, r{r[1]}", f"adc r{d[3]}, r{r[2]}", f"adc r{d[4]}, r2"]
    moved = f"movw r{d[1] & 30}, r{r[0] & 30}"
    return rng.choice(([product, *sums], [product, moved], sums[1:], [f"sbc r{n}, r3" for n in d]))


def _point(low, address):
    return [f"ldi r{low}, lo8({address})", f"ldi r{low + 1}, hi8({address})"]


def _memory(rng):
    register, address = f"r{rng.randrange(26)}", rng.randrange(0x1F0, 0x210)
    name, low = rng.choice((("X", 26), ("Y", 28), ("Z", 30)))
    mode = rng.choice((name, f"{name}+", f"-{name}"))
    displaced = f"{'Y' if low == 28 else 'Z'}+{rng.randrange(64)}"
    flash = [*_point(30, rng.choice((0xFF, rng.randrange(512)))), "ldi r16, 0", "out 0x3b, r16"]
    return rng.choice(
        (
            [*_point(low, address), f"ld {register}, {mode}"],
            [*_point(low, address), f"st {mode}, {register}"],
            [*_point(28 if low == 28 else 30, address), f"ldd {register}, {displaced}"],
            [*_point(28 if low == 28 else 30, address), f"std {displaced}, {register}"],
            [f"lds {register}, {rng.choice((address, rng.randrange(32), 0x5F))}"],
            [f"sts {rng.choice((address, rng.randrange(32), 0x5F))}, {register}"],
            [f"push {register}", *_computation(rng), f"pop r{rng.randrange(32)}"],
            [*flash, rng.choice(("lpm", "elpm")) + rng.choice(("", f" {register}, Z", f" {register}, Z+"))],
        )
    )


def _control(rng):
    a, b, bit = rng.randrange(32), rng.randrange(32), rng.randrange(8)
    one = rng.choice((_computation(rng)[0], f"lds r{a}, 0x200", f"sts 0x201, r{a}", "jmp 1f"))
    if one.startswith(("adiw", "sbiw")):  # simavr 1.6 skips some of these as though they had two words
        one = "nop"
    skip = rng.choice(
        (
            f"cpse r{a}, r{b}",
            f"cpse r{a}, r{a}",
            f"sbrc r{a}, {bit}",
            f"sbrs r{a}, {bit}",
            f"sbic 0x1b, {bit}",
            f"sbis 0x1b, {bit}",
        )
    )
    call = rng.choice((["rcall 2f"], ["call 2f"], [*_point(30, "gs(2f)"), "icall"]))
    return rng.choice(
        (
            [f"{rng.choice(('brbs', 'brbc'))} {bit}, 1f", one, "1:"],
            [skip, one, "1:"],
            [*call, "rjmp 1f", "2:", *_computation(rng), rng.choice(("ret", "reti")), "1:"],
            [*_point(30, "gs(1f)"), "ijmp", one, "1:"],
            ["ldi r16, 3", "1: adc r0, r1", "dec r16", "brne 1b"],
        )
    )
