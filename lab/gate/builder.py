"""Compiling the builds of a matrix, and making subjects of them."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from functools import cache, cached_property
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from leaklab.api.firmware import load_firmware
from leaklab.capture.subject.config import FirmwareConfig, blaming
from leaklab.capture.subject.custom import CustomFirmware
from leaklab.capture.subject.elf import read_image
from leaklab.firmware import ToolchainError, architecture_of, find_chip
from leaklab.firmware.toolchains.toolchain import run_tool
from leaklab.settings.toml import read_toml, validate
from leaklab.traces import InputError, temporary_folder
from leaklab.traces.errors import reading

from .config import MatrixCheck
from .matrix import Build, matching, words

# With a section for each, the linker drops the functions that are not audited, and all that they would need.
_FLAGS = ("-gdwarf-2", "-ffunction-sections", "-fdata-sections")
_OF_THE_LIBRARIES = ("-mfloat-abi=", "-mfpu=", "-mhwmult=", "-mlarge", "-mrelax")
_MAIN = "__attribute__((weak)) int main(void) { for (;;) {} }\n"


class Builder(ExitStack):
    """Checks share the files that it has compiled, until it is closed. Paths count from `folder`."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder, self._object = folder, cache(self._compile)

    def subject(self, check: MatrixCheck) -> CustomFirmware:
        config = self._folder / check.firmware if isinstance(check.firmware, str) else None
        document = read_toml(config) if config else {}
        build, named = check.build, f"{document} {check.call} {check.declassify}"
        image = self._folder / build.image if build.image else self._link(check, named)
        if config is None:
            return load_firmware(image, check.masks, target=build.target, call=check.call)
        settings = validate(
            FirmwareConfig, document | {"elf" if "elf" in document else "image": image.name}, config
        )
        loaded = read_image(image, build.target or settings.target, settings.adjust)
        with blaming(str(config)):
            return CustomFirmware(settings, loaded, image.with_name(config.name).as_posix(), check.masks)

    def version(self, build: Build) -> str:
        return run_tool([self._program(build), "--version"]).partition("\n")[0]

    @cached_property
    def _scratch(self) -> Path:
        return self.enter_context(temporary_folder())

    def _link(self, check: MatrixCheck, named: str) -> Path:
        """Whatever the text `named` has the name of is kept."""
        assert check.matrix
        build, flags = check.build, tuple(words(*check.matrix.flags, check.build.options))
        objects = [self._object(build, flags, each) for each in matching(check.matrix.sources, self._folder)]
        kept = {name for each in objects for name in _defined(each)}.intersection(re.findall(r"\w+", named))
        place = Path(tempfile.mkdtemp(dir=self._scratch))
        (place / "main.c").write_text(_MAIN)
        arguments = [
            *(each for each in flags if each.startswith(_OF_THE_LIBRARIES)),
            *("-Wl,--gc-sections", *(f"-Wl,-u,{name}" for name in sorted(kept))),
            *map(str, (*objects, place / "main.c")),
            *words(*check.matrix.link),
        ]
        image = place / f"{build.slug[-100:]}.elf"
        self._run(build._replace(compiler="gcc") if build.is_clang else build, arguments, image)
        return image

    def _compile(self, build: Build, flags: tuple[str, ...], source: str) -> Path:
        output = Path(tempfile.mkdtemp(dir=self._scratch), "unit.o")
        cross = (
            ["--target=arm-none-eabi", "-mfloat-abi=soft", *_newlib(build.target)] if build.is_clang else []
        )
        path = f"./{source}" if source.startswith(("-", "@")) else source
        self._run(build, [*cross, *_FLAGS, *flags, "-c", path], output)
        return output

    def _run(self, build: Build, arguments: list[str], output: Path) -> None:
        chip = find_chip(build.target or "")
        toolchain = architecture_of(chip).toolchain
        own = toolchain.user_flags(toolchain, chip, output.parent, arguments)
        command = [self._program(build), *own, *arguments, "-o", str(output)]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, errors="replace")
        if done.returncode or not output.is_file():
            raise InputError(f"{build} cannot be built: {done.stderr.strip()[-2000:]}")

    def _program(self, build: Build) -> str:
        if build.compiler == "gcc":
            return str(architecture_of(find_chip(build.target or "")).toolchain.compiler())
        found = shutil.which(
            self._folder.absolute() / build.compiler if os.sep in build.compiler else build.compiler
        )
        if not found:
            raise ToolchainError(f"{build.compiler} was not found; install it, or take it out of the matrix")
        return str(found)


@cache
def _newlib(target: str) -> list[str]:
    """Clang has no C library of its own, and takes the one that GCC will link."""
    gcc = architecture_of(find_chip(target)).toolchain.compiler()
    needed = subprocess.run(
        [gcc, "-M", "-xc", "-"], input="#include <string.h>", capture_output=True, text=True
    )
    header = re.search(r"((?:\\ |\S)+)/string\.h", needed.stdout)
    return ["-idirafter", header[1].replace("\\ ", " ")] if header else []


def _defined(path: Path) -> list[str]:
    """The global symbols."""
    with reading(path), path.open("rb") as file:
        return [
            symbol.name
            for table in ELFFile(file).iter_sections()
            if isinstance(table, SymbolTableSection)
            for symbol in map(table.get_symbol, range(table["sh_info"], table.num_symbols()))
            if symbol["st_shndx"] != "SHN_UNDEF"
        ]
