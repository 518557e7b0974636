"""Writes what these tests compare with. Run it from the root with the release's Python, never today's:

RELEASE/.venv/bin/python -P tests/released/record.py
"""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from typer.testing import CliRunner

from leaklab.cli import app
from leaklab.firmware import TOOLCHAINS
from leaklab.traces import TraceWriter

TESTS = Path(__file__).resolve().parents[1]
sys.path.append(str(TESTS.parent))

from tests.released import commands, stored  # noqa: E402


def run(arguments):
    return json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)


def compile_images():
    flags = "-mmcu=atxmega128d4 -std=gnu99 -Os -gdwarf-2 -gno-record-gcc-switches -nostdlib start.s"
    compiler = [TOOLCHAINS["avr"].compiler(), *flags.split(), f"-fdebug-prefix-map={Path.cwd()}=."]
    subprocess.run([*compiler, "remask.c", "-o", "remask.elf"], check=True)
    for version in (11, 21):
        source = ["../../custom/stock.c", f"-DVERSION={version}"]
        subprocess.run([*compiler, *source, "-o", f"serial{version}.elf"], check=True)


def store(name, traces):
    append = TraceWriter.append

    def stopping(writer, *trace):
        if len(writer) < traces:
            return append(writer, *trace)
        if name == "call-killed":
            os._exit(0)
        raise KeyboardInterrupt

    Path(f"{name}.h5").unlink(missing_ok=True)
    with patch.object(TraceWriter, "append", stopping):
        run(stored.capture_command(name, traces + stored.ADDED if name in stored.UNFINISHED else traces))


def outcome(name, traces):
    found = {"opened": stored.contents(f"{name}.h5")}
    if name not in stored.REBUILT:
        if "--plan" in stored.CAPTURES[name][1]:
            found["located"] = stored.located(run(["tvla", f"{name}.h5", "--locate"]), name)
        assert "error" not in run([*stored.capture_command(name, traces + stored.ADDED), "--resume"])
        found["resumed"] = stored.contents(f"{name}.h5")
    return found


def write(name, entries):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    (TESTS / "released" / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    with chdir(stored.FOLDER):
        compile_images()
        for name, (traces, _) in stored.CAPTURES.items():
            process = multiprocessing.get_context("fork").Process(target=store, args=(name, traces))
            process.start()
            process.join()
        for lock in Path().glob(".*"):
            lock.unlink()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        shutil.copytree(stored.FOLDER, folder, dirs_exist_ok=True)
        files = {name: outcome(name, traces) for name, (traces, _) in stored.CAPTURES.items()}
        compilers = {name: toolchain.version() for name, toolchain in TOOLCHAINS.items()}
        write("stored.json", {"compilers": compilers, **files})
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        commands.prepare(Path(folder))
        write(
            "keys.json", {line: sorted(commands.key_paths(run(line.split()))) for line in commands.COMMANDS}
        )


if __name__ == "__main__":
    main()
