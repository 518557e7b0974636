"""Writes docs/results.md from the output of the other benchmarks: `python -m benchmarks.results [NAME...]`.

With names, only those sections are run again, and the others stay as they are. All take about an hour.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from leaklab.traces import atomic_output

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs/results.md"
OPENING = """# Results

`make results` writes this page, each section from the command that it shows. We measured nothing on a board.
`benchmarks/` has more, and each script says how it measures.
"""


class Section(NamedTuple):
    title: str
    about: str
    command: str  # a module of this folder, and its arguments
    timed: bool = False
    chart: str | None = None  # the option that saves one

    def run(self) -> str:
        module, *arguments = self.command.split()
        picture = f"images/{module.replace('_', '-')}.png"
        if self.chart:
            arguments += [self.chart, f"docs/{picture}"]
        command = ["-m", f"benchmarks.{module}", *arguments]
        done = subprocess.run(
            [sys.executable, *command], cwd=ROOT, stdout=subprocess.PIPE, check=True, text=True
        )
        about = f"{self.about} Timed on {_processor()}." if self.timed else self.about
        parts = [f"## {self.title}", about, f"```text\n$ python {' '.join(command)}\n{done.stdout}```"]
        if self.chart:
            parts.append(f"![{self.title}]({picture})")
        return "\n\n".join(parts) + "\n"


SECTIONS = {
    "cost": Section(
        "Cost", "Simulated, by [this rule](methods.md#counting-cycles). Memory is in bytes.", "cost"
    ),
    "verdicts": Section(
        "What our firmware leaks",
        "First-order TVLA on simulated traces of phase `core`, on the XMEGA unless another chip is named.",
        "verdicts",
    ),
    "recordings": Section(
        "Real recordings",
        "Imported. The methods were developed with these in view, so expect a little less on others.",
        "recordings",
    ),
    "silicon": Section(
        "The simulator against silicon",
        "Imported recordings of XMEGAs (ArneDuyver/UHasselt-CW), beside simulations of the same runs.",
        "silicon",
    ),
    "cortex-m4": Section(
        "The Cortex-M4 against silicon",
        "An imported recording of AES on a SAM4S (newaetech/chipwhisperer-traces). `explained` and "
        "`strictly` are the share of the data's variance that a model predicts, under two estimates of the "
        "noise. The model `registers`, which other simulators use, counts only overwritten registers.",
        "cortex_m4",
    ),
    "spa": Section(
        "SPA",
        "Simulated. Each trace has a fresh key, and one of several compilers' options, chips, models and "
        "disturbances. `bits`: a window's pattern is given and true. `wrong` is any false exponent, "
        "pattern or `regular`. `listed`: the exponent is among the candidates. "
        "`with key`: given the public key.",
        "spa_success --keys 20",
        chart="--plot",
    ),
    "horizontal": Section(
        "The horizontal attack",
        "One simulated trace for each key, attacked bare and with the public key. The controls must "
        "show no leak, and `--each` lists the programs.",
        "horizontal_success --keys 2",
        timed=True,
        chart="--plot",
    ),
    "long-keys": Section(
        "The horizontal attack on long keys",
        "As above, from 512 to 2048 bits, with CRT and without.",
        "horizontal_success --sets large --keys 1",
        timed=True,
    ),
    "templates": Section(
        "Templates",
        "The shares read of simulated RSA-256, at multiples of the noise. Each digit is read alone, from one "
        "trace, so an attacker may do better.",
        "profiled_success --noise 1 3 --victims 4",
        chart="--chart",
    ),
    "real-templates": Section(
        "Templates on real recordings",
        "Imported. The second part uses traces that the shipped model was not fitted to.",
        "template_files",
    ),
    "cpa": Section(
        "CPA", "Synthetic, beside SCALib and scared on one thread.", "cpa --repeats 1", timed=True
    ),
    "false-alarms": Section(
        "False alarms and power",
        "Synthetic. A rate of 1e-5 cannot be counted, so the rule is also run at alpha 0.1.",
        "false_alarms",
    ),
    "simulator": Section("The simulator's speed", "Beside simavr and mspdebug.", "simulator", timed=True),
    "cortex-m": Section(
        "The Cortex-M's cycles and speed",
        "Simulated, beside imported counts of cycles, and beside unicorn and Rainbow.",
        "cortex_m",
        timed=True,
    ),
    "audit": Section(
        "The audit's speed",
        "The stepper beside simavr, and the time and memory of whole audits.",
        "audit",
        timed=True,
    ),
    "ttest": Section("The t-test's speed", "On int16, beside SCALib.", "ttest --cpu-time", timed=True),
    "memory": Section(
        "TVLA's memory",
        "The whole command, on int16 in HDF5. Most of its time goes to the safeguards.",
        "tvla_memory --gigabytes 0.5",
        timed=True,
    ),
}


def _processor() -> str:
    return re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]


def _store(section: Section, text: str) -> None:
    stored = re.split(r"\n(?=## )", PAGE.read_text())[1:] if PAGE.exists() else []
    texts = {each.splitlines()[0].removeprefix("## "): each for each in stored} | {section.title: text}
    page = [OPENING, *(texts[each.title] for each in SECTIONS.values() if each.title in texts)]
    with atomic_output(PAGE, force=True) as scratch:
        scratch.write_text("\n".join(page))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(SECTIONS))
    names = parser.parse_args().names or list(SECTIONS)
    if unknown := set(names) - SECTIONS.keys():
        parser.error(f"there is no section {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    for name in names:
        print(name, flush=True)
        _store(SECTIONS[name], SECTIONS[name].run())


if __name__ == "__main__":
    main()
