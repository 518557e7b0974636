"""Folders that hold a user's firmware and its config."""

import re

from leaklab import load_firmware
from leaklab.capture import SimulatorBench, run_trial
from leaklab.firmware import CHIPS, architecture_of
from leaklab.firmware.compiler import compile_image

TARGETS = ["cw308-xmega", "cw308-msp430"]

_FRAME = """
#include <stdint.h>
#include "hal/hal.h"
#define APART __attribute__((noinline, noclone))
const int constant = 1;
"""
_MAIN = "\nint main(void) {\n    hal_init();\n    return 0;\n}\n"


def source_of(text):
    return _FRAME + text + _MAIN * ("int main(" not in text)


def write_project(folder, text, config, target="cw308-xmega"):
    """Compile the C `text` into the folder, and return the path of its config."""
    elf = compile_image(CHIPS[target], [], {"program.c": source_of(text)}, trim=False)
    (folder / "program.elf").write_bytes(elf)
    path = folder / "program.toml"
    path.write_text(f'elf = "program.elf"\ntarget = "{target}"\n{config}')
    return path


def build(folder, text, target, *flags):
    """Compile `text` with flags of the test's own, and return the path of the image."""
    chip, source, elf = CHIPS[target], folder / "program.c", folder / "program.elf"
    source.write_text(
        "#include <stdint.h>\n#define APART __attribute__((noinline, noclone))\n"
        + text
        + ("" if "int main(" in text else "\nint main(void) { for (;;) {} }\n")
    )
    architecture_of(chip).toolchain.compile(chip, [*flags, str(source), "-o", str(elf)])
    return elf


def configure(elf, config, target=None, masks=True):
    """The subject that `config` makes of an image."""
    path = elf.with_suffix(".toml")
    path.write_text(f'image = "{elf.name}"\n{config}')
    return load_firmware(path, masks, target=target)


def run(subject, **values):
    """The output of one run, in which the fields have these bytes or else their fixed ones."""
    bench = SimulatorBench()
    bench.program(subject.image)
    return run_trial(bench, subject.trial_of({**subject.fixed(0), **values})).output


def calling(function, size=4, more=""):
    """The config of `function(secret, public)`."""
    return f"""
    {more}
    [fields]
    secret = {{ bytes = {size}, role = "secret" }}
    public = {{ bytes = {size}, role = "random" }}
    [call]
    function = "{function}"
    arguments = ["secret", "public"]
    """


def subject(folder, text, function, target="cw308-xmega", **settings):
    return load_firmware(write_project(folder, text, calling(function, **settings), target))


def lines_marked(text, mark):
    """The numbers of the lines whose comment has the word `mark`."""
    lines = source_of(text).splitlines()
    return {n for n, line in enumerate(lines, 1) if re.search(rf"/\*.*\b{mark}\b", line)}
