"""A user's program in several files, built as a user would build it."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

from leaklab.firmware import TOOLCHAINS

FILES = {
    "table.h": """
extern uint8_t table[40];
static inline __attribute__((always_inline)) int pick(uint8_t at) {
    return ((volatile uint8_t *)table)[at & 31]; /* lookup */
}
""",
    "main.c": """
#include <stdint.h>
#include <avr/eeprom.h>
#include <avr/io.h>
#include <avr/pgmspace.h>
#include "table.h"
FUSES = {.low = 0xFF};
uint8_t EEMEM stored[4] = {1, 2, 3, 4};
const uint8_t PROGMEM constants[4] = {9, 8, 7, 6};
uint8_t count = 5, table[40];
int other(uint8_t *), masked(uint8_t);
static __attribute__((noinline)) int helper(const uint8_t *key, int size) {
    int sum = 0;
    while (size--) sum += key[size];
    return sum;
}
int dropped(int a) { return a * 7 + count; }
__attribute__((noinline, noclone, used)) int verify(const uint8_t *key, const uint8_t *tag) {
    if (key[0] < tag[0]) /* compare */
        count += tag[1];
    return pick(key[1]) + helper(key, 3);
}
int main(void) {
    count = verify(table, table + 4) + other(table) + masked(count) + pgm_read_byte(constants + (count & 3));
    if (count == 200) count = eeprom_read_byte(stored);
    for (;;);
}
""",
    "other.c": """
#include <stdint.h>
static uint8_t state[3];
static __attribute__((noinline)) int helper(uint8_t *key) { return key[1] + state[key[0] & 1]++; }
int other(uint8_t *key) { return helper(key) + helper(key + 1); }
""",
    "masked.S": """
    .global masked
masked:
    andi r24, 15
    clr r25 /* widen */
    ret
""",
}


def line_of(file, mark, files=FILES):
    return next(n for n, line in enumerate(files[file].splitlines(), 1) if f"/* {mark} */" in line)


@cache
def built(*flags, part="atmega128", **files):
    """The ELF file of FILES, or of `files`, whose names have `_` for the dot."""
    texts = {name.replace("_", "."): text for name, text in files.items()} or FILES
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in texts.items():
            (folder / file).write_text(text)
        sources = [file for file in texts if not file.endswith(".h")]
        options = [f"-mmcu={part}", "-Os", "-ffunction-sections", "-Wl,--gc-sections", *flags]
        subprocess.run(
            [TOOLCHAINS["avr"].compiler(), *options, *sources, "-o", "a.elf"], cwd=folder, check=True
        )
        return (folder / "a.elf").read_bytes()


def converted(elf, *options, architecture="avr"):
    """What objcopy makes of it."""
    compiler = TOOLCHAINS[architecture].compiler()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in").write_bytes(elf)
        objcopy = compiler.with_name(compiler.name.replace("gcc", "objcopy"))
        subprocess.run([objcopy, *options, "in", "out"], cwd=folder, check=True)
        return (folder / "out").read_bytes()
